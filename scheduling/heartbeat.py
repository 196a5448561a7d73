"""How beats and workers show that they are alive, and notice those that are not."""

import logging
import os
import secrets
import socket
import time
from typing import Any

from django.db.models import Case, Value, When
from django.db.models.functions import Now
from django.utils import timezone

from scheduling.jobs.finishing import settle_orphans
from scheduling.models import Job, Process
from scheduling.models.processes import HEARTBEAT, LEASE

logger = logging.getLogger(__name__)


def process_name(name: str) -> str:
    return f"{name}@{socket.gethostname()}:{os.getpid()}.{secrets.token_hex(2)}"


class Heartbeat:
    def __init__(self, name: str, **description: Any) -> None:
        self.row = Process.objects.filter(pk=name)
        self.name, self.description = name, description
        self.last_at: float | None = None
        self.steady_since = 0.0

    def pulse(self) -> bool:
        """Renew the lease if it is time to. Return False if it has been lost."""
        # The wall clock, because the monotonic one stands still while a laptop sleeps.
        now = time.time()
        if self.last_at is None:
            self.revive()
        elif 0 <= now - self.last_at < HEARTBEAT.total_seconds():
            return True
        elif not self.row.filter(state__in=Process.LIVING).update(seen_at=Now()):
            return False

        if self.last_at is None or abs(now - self.last_at) > 2 * HEARTBEAT.total_seconds():
            self.steady_since = now
        self.last_at = now
        # After an outage, everyone else gets a full lease to be heard from again.
        if now - self.steady_since >= LEASE.total_seconds():
            rescue_abandoned()
        return True

    def revive(self) -> None:
        fields = self.description | {"state": Process.State.RUNNING, "seen_at": Now()}
        Process.objects.update_or_create(pk=self.name, defaults=fields)

    def mark(self, state: Process.State) -> None:
        self.row.filter(state__in=Process.LIVING).update(state=state, seen_at=Now())


def rescue_abandoned() -> None:
    """Give up on silent processes, and end the attempts of workers that are gone."""
    if silent := list(Process.objects.silent().values_list("pk", flat=True)):
        was_leaving = When(state=Process.State.STOPPING, then=Value(Process.State.STOPPED))
        Process.objects.silent().update(state=Case(was_leaving, default=Value(Process.State.LOST)))
        logger.warning("No heartbeat from %s", ", ".join(silent), extra={"event": "process.lost"})

    living = Process.objects.filter(state__in=Process.LIVING)
    abandoned = Job.objects.running().exclude(worker__in=living)
    for worker in set(abandoned.values_list("worker", flat=True)):
        settle_orphans(worker, f"The worker stopped responding: {worker}", now=timezone.now())
