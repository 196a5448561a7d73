"""Tells workers that a queue has work.

The database is the truth and a message only wakes a worker, so a lost one harms nothing: each
worker's keeper also looks for ready jobs.
"""

import logging
import time
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache

from celery import current_app
from django.conf import settings
from django.db import transaction

WORK_TASK = "logops.work"
QUIET_SECONDS = 5  # After a failure, so that a dead broker delays only one caller in that time.

logger = logging.getLogger(__name__)
_quiet_until = 0.0


def wake(queue: str, slots: int = 1) -> None:
    global _quiet_until
    # Few threads hold a producer at once. Those that wait for one learn here how the others fared.
    with current_app.producer_or_acquire() as producer:
        if time.monotonic() < _quiet_until:
            return
        try:
            producer.connection.ensure_connection(max_retries=0)
            for _ in range(slots):
                current_app.send_task(
                    WORK_TASK, [queue], queue=queue, producer=producer, ignore_result=True
                )
        except Exception as error:
            _quiet_until = time.monotonic() + QUIET_SECONDS
            logger.warning("Cannot reach the broker, so jobs will wait for it: %s", error)


def wake_on_commit(queues: Iterable[str]) -> None:
    """Wake a slot for each of these new jobs' queues, up to a worker's worth."""
    counts = Counter(queues)

    def wake_all() -> None:
        for queue, count in counts.items():
            # Messages that nobody reads would pile up in the broker.
            if queue in _queues_with_readers(int(time.monotonic())):
                wake(queue, min(count, settings.LOGOPS_WORKERS))

    transaction.on_commit(wake_all, robust=True)


@lru_cache(maxsize=1)
def _queues_with_readers(second: int) -> set[str]:
    from scheduling.models import Process

    return Process.objects.alive().queues()
