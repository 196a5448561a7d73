"""Reads pipes, which have no position to resume from."""

import threading
import time
from collections.abc import Iterator

from django.utils import timezone

from pipeline.inputs.follower import LINE_WAIT, POLL_INTERVAL, RECORD_WAIT
from pipeline.inputs.opening import READ_ERRORS, open_input
from pipeline.inputs.readers import Reader
from pipeline.parsing.parser import Flush, Options
from pipeline.storage.disk import MIB

READ_AHEAD = 96 * MIB  # Bounds what waits in memory.


class StreamReader(Reader):
    """A thread reads ahead, so that a fast writer shows as a backlog and a slow one is not kept."""

    def __init__(self, path: str, name: str, options: Options) -> None:
        super().__init__(name, options)
        self.arrived = bytearray()
        self.taken = bytearray()  # What had arrived when the batch's `flush` was chosen.
        self.arrived_at = time.monotonic()
        self.ended = False
        self.failure: Exception | None = None
        self.changed = threading.Condition()
        threading.Thread(target=self.read_ahead, args=[path], daemon=True).start()

    def read_ahead(self, path: str) -> None:
        try:
            with open_input(path) as stream:
                while piece := stream.read1(MIB):
                    with self.changed:
                        self.arrived += piece
                        self.arrived_at = time.monotonic()
                        if self.is_full():
                            self.changed.notify()
                            self.changed.wait_for(lambda: not self.is_full())
        except READ_ERRORS as error:
            self.failure = error
        finally:
            with self.changed:
                self.ended = True
                self.changed.notify()

    def is_full(self) -> bool:
        return len(self.arrived) + self.waiting() >= READ_AHEAD

    def waiting(self) -> int:
        return len(self.taken) + len(self.pending)

    def fill(self, size: int) -> None:
        lacking = max(0, size - len(self.pending))
        self.pending += memoryview(self.taken)[:lacking]
        del self.taken[:lacking]

    def batches(self) -> Iterator[None]:
        more = False
        while True:
            with self.changed:
                self.changed.notify()
                # Behind a busy writer, wait for it: only then does a backlog come into view.
                busy = time.monotonic() - self.arrived_at < POLL_INTERVAL / 10
                if busy or not more:
                    self.changed.wait_for(lambda: self.ended or self.is_full(), POLL_INTERVAL)
                if self.arrived:
                    self.written_at = timezone.now()
                self.taken += self.arrived
                self.arrived.clear()
                ended, quiet = self.ended, time.monotonic() - self.arrived_at
            if ended:
                self.damage = self.failure
                yield from super().batches()
                return
            flush = Flush.LINES if quiet >= RECORD_WAIT else Flush.NONE
            more = bool(self.waiting()) and self.store_batch(
                Flush.ALL if quiet >= LINE_WAIT else flush
            )
            yield
