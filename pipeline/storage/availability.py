"""Whether this host reaches the catalogue's own segment store, behind a circuit breaker.

The store holds an empty marker file whose name the catalogue knows. Only a failure to read that
counts against the store, so no damaged segment can open the breaker.
"""

import functools
import math
import secrets
import time
import zlib
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import pybreaker
from django.conf import settings
from django.db import transaction

from pipeline.models import RecordCounter
from pipeline.storage.errors import StoreUnavailable
from pipeline.storage.places import place

FAILURES = 3  # In a row, in one process.
PAUSE_SECONDS = 10


class HostState(pybreaker.CircuitMemoryStorage):
    """Open while a file exists, so that a host's processes agree, and other hosts go on."""

    def __init__(self, flag: Path) -> None:
        super().__init__(pybreaker.STATE_CLOSED)
        self.flag = flag

    @property
    def state(self) -> str:
        return pybreaker.STATE_OPEN if self.flag.exists() else self._state

    @state.setter
    def state(self, state: str) -> None:
        if state == pybreaker.STATE_OPEN:
            self._state = pybreaker.STATE_CLOSED  # For when another process ends the pause.
            with suppress(OSError):
                self.flag.touch()
        else:
            self._state = state
            self.flag.unlink(missing_ok=True)

    @property
    def opened_at(self) -> datetime | None:
        with suppress(FileNotFoundError):
            return datetime.fromtimestamp(self.flag.stat().st_mtime, UTC)
        return None

    @opened_at.setter
    def opened_at(self, moment: datetime) -> None:
        pass  # It is the file's time.

    def seconds_left(self) -> int:
        opened_at = self.opened_at
        return math.ceil(opened_at.timestamp() + PAUSE_SECONDS - time.time()) if opened_at else 0


@functools.cache
def breaker_for(url: str) -> tuple[pybreaker.CircuitBreaker, HostState]:
    state = HostState(settings.LOGOPS_DATA_DIR / f"breaker-{zlib.crc32(url.encode()):08x}.lock")
    breaker = pybreaker.CircuitBreaker(
        FAILURES, PAUSE_SECONDS, state_storage=state, throw_new_error_on_trip=False
    )
    return breaker, state


def check() -> None:
    """Raise StoreUnavailable unless the store answers and is the right one."""
    if not (marker := RecordCounter.read().store_marker):
        return  # Nothing has been written yet.
    breaker, state = breaker_for(settings.LOGOPS_SEGMENT_URL)
    try:
        breaker.call(place().read, marker)
        return
    except pybreaker.CircuitBreakerError:
        problem = f"keeps failing, and is tried again in {max(1, state.seconds_left())} s"
    except FileNotFoundError:
        problem = (
            f"lacks the file {marker}, so it is not the one that holds this database's segments. "
            "Mount that one, or correct LOGOPS_SEGMENT_URL. If this is the right store, "
            "make an empty file of that name"
        )
    except OSError as error:
        problem = f"cannot be reached: {error.strerror}"
    raise unavailable(problem, max(1, state.seconds_left()))


def check_if_failing() -> None:
    """Costs no request while the breaker is closed."""
    if breaker_for(settings.LOGOPS_SEGMENT_URL)[0].current_state != pybreaker.STATE_CLOSED:
        check()


def claim() -> None:
    """Check the store before writing to it. The first to write makes its store the right one."""
    if not RecordCounter.read().store_marker:
        marker = f"{secrets.token_hex(8)}.store"
        try:
            place().write(marker, b"")
        except OSError as error:
            raise unavailable(f"cannot be written: {error.strerror}", 1) from error
        with transaction.atomic():
            counter = RecordCounter.lock()
            counter.store_marker = counter.store_marker or marker
            counter.save()
    check()


def unavailable(problem: str, retry_after: int) -> StoreUnavailable:
    message = f"The segment store {settings.LOGOPS_SEGMENT_URL} {problem}."
    return StoreUnavailable(message, retry_after)


def status() -> dict[str, Any]:
    problem = retry_after = None
    try:
        check()
    except StoreUnavailable as error:
        problem, retry_after = str(error), error.retry_after
    breaker = breaker_for(settings.LOGOPS_SEGMENT_URL)[0].current_state
    return {"breaker": breaker, "problem": problem, "retry_after": retry_after}
