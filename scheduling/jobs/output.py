"""What attempts print: captured from the process's own descriptors, so subprocesses count too."""

import codecs
import os
import select
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from django.db.models import F
from django.db.models.functions import Length

from scheduling.models import OutputChunk

KEPT_AT_EACH_END = 5 * 1024 * 1024
CHUNK_BYTES = 256 * 1024


@dataclass(slots=True)
class Unsaved:
    """An attempt's output that is still in memory. It stays bounded however fast it comes."""

    job_id: int
    attempt: int
    head: bytearray = field(default_factory=bytearray)
    tail: bytearray = field(default_factory=bytearray)
    printed: int = 0
    printed_at_last_take: int = 0

    def add(self, data: bytes) -> None:
        room = max(KEPT_AT_EACH_END - self.printed, 0)
        self.head += data[:room]
        self.tail += data[room:]
        del self.tail[:-KEPT_AT_EACH_END]
        self.printed += len(data)

    def take(self, *, everything: bool) -> list[OutputChunk]:
        """Hand over whole lines. An unfinished one waits for as long as it keeps growing."""
        everything = everything or self.printed == self.printed_at_last_take
        self.printed_at_last_take = self.printed
        chunks = []
        for data, end in (
            (self.head, min(self.printed, KEPT_AT_EACH_END)),
            (self.tail, self.printed),
        ):
            while data:
                size = data.rfind(b"\n", 0, CHUNK_BYTES) + 1
                if not size and (everything or len(data) >= CHUNK_BYTES):
                    size = CHUNK_BYTES
                if not size:
                    break
                chunks.append(
                    OutputChunk(
                        job_id=self.job_id,
                        attempt=self.attempt,
                        start=end - len(data),
                        data=bytes(data[:size]),
                    )
                )
                del data[:size]
        return chunks


class Capture:
    """One for each pool process."""

    def __init__(self) -> None:
        self.reading, self.writing = os.pipe()
        os.set_blocking(self.reading, False)
        self.unread = select.poll()
        self.unread.register(self.reading, select.POLLIN)
        self.originals = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
        with self.redirected():
            self._open_streams()
        self.lock = threading.Lock()
        self.current: Unsaved | None = None
        self.ended: list[OutputChunk] = []
        threading.Thread(target=self._keep_reading, daemon=True).start()

    @contextmanager
    def redirected(self) -> Iterator[None]:
        for descriptor in self.originals:
            os.dup2(self.writing, descriptor)
        try:
            yield
        finally:
            for descriptor, original in self.originals.items():
                os.dup2(original, descriptor)

    def begin(self, job_id: int, attempt: int) -> None:
        self.current = Unsaved(job_id, attempt)

    def flush(self) -> None:
        """Send on what a task printed, and mend the streams if it closed or replaced them."""
        with suppress(AttributeError, ValueError):
            sys.stdout.flush()
            sys.stderr.flush()
            if [sys.stdout, sys.stderr] == self.streams:
                return
        self._open_streams()

    def _open_streams(self) -> None:
        # By the line, so that output keeps its order with what is logged.
        sys.stdout, sys.stderr = self.streams = [
            open(number, "w", 1, "utf-8", "backslashreplace", closefd=False)  # noqa: SIM115
            for number in self.originals
        ]

    def end(self) -> None:
        with self.lock:
            if self.unread.poll(0):
                self._read()
            if self.current and self.current.printed:
                self.ended += self.current.take(everything=True)
            self.current = None

    def take(self) -> list[OutputChunk]:
        with self.lock:
            chunks, self.ended = self.ended, []
            return chunks + (self.current.take(everything=False) if self.current else [])

    def _keep_reading(self) -> None:
        poll = select.poll()
        poll.register(self.reading, select.POLLIN)
        while poll.poll():
            with self.lock:
                self._read()

    def _read(self) -> None:
        # One read empties a pipe, and a subprocess that was left running cannot keep us here.
        with suppress(BlockingIOError):
            data = os.read(self.reading, CHUNK_BYTES)
            if self.current:
                self.current.add(data)


def save_output(chunks: list[OutputChunk]) -> None:
    """Save chunks, which may have been saved before, and drop what no longer is the tail."""
    OutputChunk.objects.bulk_create(chunks, ignore_conflicts=True)
    for last in {(chunk.job_id, chunk.attempt): chunk for chunk in chunks}.values():
        tail_start = last.start + len(last.data) - KEPT_AT_EACH_END
        if tail_start > KEPT_AT_EACH_END:
            OutputChunk.objects.filter(
                job=last.job_id,
                attempt=last.attempt,
                start__range=(KEPT_AT_EACH_END, tail_start - 1),
            ).delete()


def read_output(job_id: int, attempt: int, *, offset: int = 0, final: bool) -> tuple[str, int]:
    """An attempt's output from a byte offset on, and the offset to ask for next."""
    chunks = OutputChunk.objects.alias(end=F("start") + Length("data")).filter(
        job=job_id, attempt=attempt, end__gt=offset
    )
    decoder = codecs.getincrementaldecoder("utf-8")("backslashreplace")
    texts = []
    for start, data in chunks.order_by("start").values_list("start", "data"):
        if start > offset:
            texts.append(decoder.decode(b"", final=True))
            texts.append(f"\n[{start - offset:,} bytes of output left out]\n")
        texts.append(decoder.decode(bytes(data[max(offset - start, 0) :])))
        offset = start + len(data)
    texts.append(decoder.decode(b"", final=final))
    return "".join(texts).replace("\0", "\\x00"), offset - len(decoder.getstate()[0])


def size_of_output(job_id: int, attempt: int) -> int:
    """How many bytes the attempt has printed, counting those that were left out."""
    chunks = OutputChunk.objects.filter(job=job_id, attempt=attempt).order_by("-start")
    return chunks.values_list(F("start") + Length("data"), flat=True).first() or 0
