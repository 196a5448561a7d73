"""Keeps searches from taking every thread of a web process."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from pipeline.search.errors import TooBusy

PLACES = 5  # Of eight threads.
SLOW_SECONDS = 1.0
# Searches and pushes together leave a thread for pages, probes and the rest of the API.
SHARED_PLACES = threading.Semaphore(7)

_started: list[float] = []  # When each running search began, oldest first.
_changed = threading.Condition()


@contextmanager
def admitted() -> Iterator[None]:
    """Wait for a place behind quick searches. Behind a slow one, raise TooBusy at once."""
    arrived = time.monotonic()
    with _changed:
        while len(_started) >= PLACES:
            patience = min(arrived, _started[0]) + SLOW_SECONDS - time.monotonic()
            if patience <= 0:
                raise TooBusy("Too many searches are running.")
            _changed.wait(patience)
        _started.append(started := time.monotonic())
    try:
        if not SHARED_PLACES.acquire(timeout=SLOW_SECONDS):
            raise TooBusy("Too many searches and pushes are running.")
        try:
            yield
        finally:
            SHARED_PLACES.release()
    finally:
        with _changed:
            _started.remove(started)
            _changed.notify_all()
