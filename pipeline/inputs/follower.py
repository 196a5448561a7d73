"""Follows one file through growth, truncation and rotation."""

import logging
import math
import os
import time
from collections.abc import Callable, Iterator, Sized
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from django.db import InterfaceError, OperationalError, connection

from pipeline.inputs.discovery import Found
from pipeline.inputs.log_file import LogFile
from pipeline.inputs.opening import READ_ERRORS, cause
from pipeline.inputs.positions import Duplicate, StalePosition, holds, resume
from pipeline.storage import disk

if TYPE_CHECKING:
    from pipeline.inputs.readers import FileReader
    from pipeline.parsing.parser import Flush

logger = logging.getLogger(__name__)

POLL_INTERVAL = 0.25
# Seconds of quiet after which an open record is stored, and then an unfinished line too.
RECORD_WAIT = 0.5
LINE_WAIT = 60
ROTATED_LINE_WAIT = 1  # A writer needs a moment to finish its line and turn to the new file.
MAX_RETRY_WAIT = 600


def is_outage(error: Exception) -> bool:
    # PostgreSQL raises the same kind of error for a single value that is past one of its limits.
    return isinstance(error, InterfaceError | OperationalError) and (
        connection.vendor == "sqlite" or not connection.is_usable()
    )


class Follower:
    """Times are those of `time.monotonic()`."""

    def __init__(self, found: Found, on_batch: Callable[[Sized], object]) -> None:
        self.found = found
        self.file = LogFile(found.path)
        self.on_batch = on_batch
        self.reader: FileReader | None = None
        self.error = ""
        self.seen: tuple[int, int] | None = None
        self.changed_at = self.renamed_at = self.served_at = -math.inf
        self.check_at = self.read_at = math.inf
        self.retry_wait = POLL_INTERVAL
        # What was read but not yet stored when the file was truncated, and when to store it.
        self.remainders: list[tuple[float, FileReader]] = []

    @property
    def lag(self) -> int:
        return self.reader.waiting() if self.reader and self.read_at < math.inf else 0

    @property
    def due_at(self) -> float:
        return min(self.read_at, self.remainders[0][0]) if self.remainders else self.read_at

    def rename(self, found: Found, now: float) -> None:
        if found.new_path and not self.found.new_path:
            self.check_at = now
        self.found, self.file.path = found, found.path
        self.renamed_at = now
        self.read_at = min(self.read_at, now + ROTATED_LINE_WAIT)

    def is_spent(self, now: float) -> bool:
        """Whether a file that has left its folder can be let go."""
        return self.due_at == math.inf and now > max(self.changed_at, self.renamed_at) + LINE_WAIT

    def is_dormant(self, now: float) -> bool:
        return now > self.changed_at + LINE_WAIT and self.check_at == self.due_at == math.inf

    def poll(self, now: float) -> bool:
        """Notice a change, and return whether there is anything to store, now or later."""
        status = os.fstat(self.file.descriptor)
        version = (status.st_size, status.st_mtime_ns)
        if version != self.seen:
            # The file's own time is trusted only so far: a file server's clock may be off.
            age = max(0, time.time() - status.st_mtime)
            self.changed_at = now - (min(age, POLL_INTERVAL) if self.seen else age)
            self.seen, self.check_at, self.retry_wait = version, now, POLL_INTERVAL
        if self.check_at <= now:
            with self.keeping_errors(now):
                self.check(now)
                self.check_at = math.inf
        return self.read_at < math.inf or bool(self.remainders)

    def check(self, now: float) -> None:
        if self.reader and not self.reader.is_intact():
            position = self.reader.position
            if self.reader.pending and not (position.offset and holds(self.file, position)):
                # It waits, because a copy of the file may have the rest of its last line.
                self.reader.detached = True
                self.remainders.append((now + ROTATED_LINE_WAIT, self.reader))
            self.reader = None
        if self.reader is None:
            unread = resume(self.file, new_path=self.found.new_path)
            if unread is None:
                self.error = ""
                return
            from pipeline.inputs.readers import FileReader

            source = self.found.source
            self.reader = FileReader(self.file, unread, source.name, source.options())
            self.reader.on_batch = self.on_batch
        self.read_at = now

    def serve(self, now: float) -> None:
        """Store one batch."""
        self.served_at = now
        with self.keeping_errors(now):
            if self.remainders and self.remainders[0][0] <= now:
                self.store_remainder(now)
            else:
                self.store_batch(now)

    def store_remainder(self, now: float) -> None:
        from pipeline.parsing.parser import Flush

        _, reader = self.remainders[0]
        self.remainders[0] = (now + ROTATED_LINE_WAIT, reader)  # In case this fails.
        with suppress(StalePosition, ValueError):  # The copy was read instead, or it is not text.
            while reader.store_batch(Flush.ALL):
                pass
        del self.remainders[0]

    def store_batch(self, now: float) -> None:
        if self.reader is None:
            self.read_at = math.inf
            return
        disk.check()  # Before a batch is parsed in vain.
        if self.reader.store_batch(self.flush(now)):
            self.read_at, self.error = now, ""
        else:
            self.caught_up(now)

    def flush_times(self) -> tuple[float, float]:
        """When an open record is to be stored, and when an unfinished line."""
        if self.file.compressed:
            return -math.inf, -math.inf  # Unless it is whole, reading it fails.
        all_at = self.changed_at + LINE_WAIT
        if self.reader and (self.file.name != self.reader.position.path or self.file.moved):
            all_at = max(self.changed_at, self.renamed_at) + ROTATED_LINE_WAIT
        return self.changed_at + RECORD_WAIT, all_at

    def flush(self, now: float) -> "Flush":
        from pipeline.parsing.parser import Flush

        lines_at, all_at = self.flush_times()
        return Flush.ALL if now >= all_at else Flush.LINES if now >= lines_at else Flush.NONE

    def caught_up(self, now: float) -> None:
        self.served_at, self.read_at, self.error = now, math.inf, ""
        if self.reader and self.reader.pending:
            self.read_at = next((at for at in self.flush_times() if at > now), math.inf)
        elif self.file.compressed:
            self.reader = None

    @contextmanager
    def keeping_errors(self, now: float) -> Iterator[None]:
        """Keep one file's trouble from the others: note it, and look again later."""
        try:
            yield
        except StalePosition:
            if self.reader and not self.reader.is_intact():
                self.read_at, self.check_at = math.inf, now  # The check keeps its remainder.
            else:
                self.start_over(now + POLL_INTERVAL)
        except disk.DiskFull as error:
            if self.error != cause(error):
                logger.warning("Collecting %s is paused: %s", self.file.path, error)
            self.error, self.read_at = cause(error), now + disk.RETRY_SECONDS
        except Duplicate:
            self.error = ""
            self.back_off(now)
        except Exception as error:
            if is_outage(error):
                raise
            if self.error != cause(error):
                expected = isinstance(error, (*READ_ERRORS, ValueError))
                logger.warning(
                    "Cannot collect %s: %s", self.file.path, cause(error), exc_info=not expected
                )
            self.error = cause(error)
            self.back_off(now)

    def back_off(self, now: float) -> None:
        self.start_over(now + self.retry_wait)
        self.retry_wait = min(2 * self.retry_wait, MAX_RETRY_WAIT)

    def start_over(self, at: float) -> None:
        self.reader, self.read_at, self.check_at = None, math.inf, at


def serve_together(followers: list[Follower], now: float) -> None:
    """Serve those of one source's files that can share a batch. The others stay due."""
    by_reader = {each.reader: each for each in followers if each.reader and not each.remainders}
    if len(by_reader) < 2:
        return
    from pipeline.inputs.together import store_together

    # Nothing is stored then, and each file meets the trouble again when it is served alone.
    with suppress(Exception):
        for reader in store_together({key: each.flush(now) for key, each in by_reader.items()}):
            by_reader[reader].caught_up(now)
