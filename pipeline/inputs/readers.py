"""Cuts a run of bytes into batches and stores them. Importing this loads Polars."""

import math
import zlib
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import closing

import polars as pl
from django.utils import timezone

from pipeline.inputs.log_file import LogFile
from pipeline.inputs.opening import read_up_to
from pipeline.inputs.pieces import Batch, Piece, Place, Step
from pipeline.inputs.positions import StalePosition, move
from pipeline.models import FilePosition, RotationPolicy
from pipeline.parsing.parser import Flush, Options
from pipeline.parsing.threads import ahead, side_by_side, start
from pipeline.storage.batches import MAX_TABLE_BATCH
from pipeline.storage.disk import MIB

PROBE = 64 * 1024  # Enough text to judge the length of its lines.
MIN_BACKLOG = 4 * MAX_TABLE_BATCH  # Fewer records are not worth a segment of their own.
MAX_BACKLOG = 135_000  # With short lines, memory follows the records rather than the bytes.
GUESS_RECORDS = 100  # Enough to foresee how a batch ends.


class Reader:
    """Stores the bytes in `pending`, which a subclass may top up from its input."""

    max_batch_bytes = 8 * MIB

    def __init__(self, name: str, options: Options) -> None:
        self.name = name
        self.options = options
        self.pending = b""
        self.place = Place(0, {})  # Where `pending` starts.
        self.written_at = timezone.now()
        self.damage: Exception | None = None  # What ended the input early.
        self.stored_records = 0
        self.stored_bytes = 0
        self.later_bytes = 0  # What other inputs will store after this one.
        self.table_records = 0  # Loaded before cutting, as the thread that cuts has no database.
        # Is given the records' `extra`, in their transaction.
        self.on_batch: Callable[[pl.Series], object] = lambda _: None

    def fill(self, size: int) -> None:
        """Make at least `size` bytes pending, if the input has them."""

    def waiting(self) -> int:
        """About how many bytes are known to wait, read or not."""
        return len(self.pending)

    def advance(self, step: Step) -> None:
        """Note in the batch's transaction how far the input is stored."""

    def note_stored(self, step: Step) -> None:
        self.stored_records += step.records
        self.stored_bytes += step.consumed

    def go_to(self, place: Place) -> None:
        self.pending, self.place = self.pending[place.offset - self.place.offset :], place

    def reach_end(self) -> None:
        if self.damage:
            raise self.damage

    def store_batch(self, flush: Flush) -> bool:
        """Store the next batch, and return whether more could be stored at once.

        `flush` says what to do with an open record at the end of the input.
        """
        self.table_records = RotationPolicy.load().window
        batch, more = self.cut(flush)
        self.commit(batch)
        self.go_to(batch.step.end)
        if not more:
            self.reach_end()
        return more

    def batches(self) -> Iterator[None]:
        """Store everything up to the end of the input. After a failure, the reader is of no use."""
        self.table_records = RotationPolicy.load().window
        with closing(ahead(self.cut_all())) as coming:
            yield from map(self.commit, coming)
        self.reach_end()

    def commit(self, batch: Batch) -> None:
        def advance() -> None:
            self.advance(batch.step)
            self.on_batch(batch.extra)

        if batch.step.consumed:
            batch.commit(advance)
            self.note_stored(batch.step)

    def cut_all(self) -> Iterator[Batch]:
        more = True
        while more:
            yield from self.cut_side_by_side()
            batch, more = self.cut(Flush.ALL)
            self.go_to(batch.step.end)
            yield batch

    def cut_side_by_side(self) -> Iterator[Batch]:
        """Work on several pieces of a backlog at once, each from where the last should end.

        A batch is given only if it began just where, and in just the state, that the last ended.
        """
        under_way: deque[tuple[Piece, Place, Future[Batch]]] = deque()
        while True:
            # With one more in line, no thread has to wait for its next piece to be read.
            while len(under_way) <= side_by_side() and (piece := self.whole_backlog_piece()):
                coming = start(piece.batch)
                self.go_to(piece.likely_end(int(GUESS_RECORDS * self.record_bytes())))
                under_way.append((piece, self.place, coming))
            if not under_way:
                return
            piece, guess, coming = under_way[0]
            yield (batch := coming.result())
            if batch.step.end != guess or not batch.step.consumed:
                taken = (each.data[: end.offset - each.start.offset] for each, end, _ in under_way)
                self.pending, self.place = b"".join((*taken, self.pending)), piece.start
                return self.go_to(batch.step.end)
            under_way.popleft()

    def whole_backlog_piece(self) -> Piece | None:
        size, backlog = self.plan()
        piece = self.piece(size, backlog)
        return piece if backlog and len(piece.data) == size else None

    def cut(self, flush: Flush) -> tuple[Batch, bool]:
        """The batch at the start of what is pending, and whether another may follow at once."""
        size, backlog = self.plan()
        while len((piece := self.piece(size, backlog)).data) == size:
            if (batch := piece.batch()).step.consumed:
                return batch, True
            size *= 2  # One record is longer than the batch.
        batch = piece._replace(flush=Flush.LINES if self.damage else flush).batch()
        return batch, batch.step.records == MAX_TABLE_BATCH

    def piece(self, size: int, backlog: bool = False) -> Piece:
        self.fill(size)
        data = self.pending[:size]
        return Piece(self.name, data, self.place, self.options, self.written_at, backlog)

    def plan(self) -> tuple[int, bool]:
        """Return the next batch's size in bytes, and whether it is too old for the table."""
        record_bytes = self.record_bytes()
        window = record_bytes * self.table_records
        surplus = self.waiting() - max(0, window - self.later_bytes)
        backlog = surplus >= record_bytes * MIN_BACKLOG
        # A little under a full batch, so that no text is parsed only to be put back.
        size = record_bytes * (MAX_BACKLOG if backlog else MAX_TABLE_BATCH * 0.97)
        size = min(size, self.max_batch_bytes)
        # Equal shares of a backlog leave no remainder that is too small to count as one.
        return int(surplus / math.ceil(surplus / size) if backlog else size), backlog

    def record_bytes(self) -> float:
        self.fill(PROBE)
        if self.stored_records > MAX_TABLE_BATCH:
            return self.stored_bytes / self.stored_records
        return PROBE / max(1, self.pending.count(b"\n", 0, PROBE))


class FileReader(Reader):
    """Stores a file from its position on, moving the position with each batch."""

    def __init__(self, file: LogFile, position: FilePosition, name: str, options: Options) -> None:
        super().__init__(name or position.path, options)
        self.file = file
        self.position = position
        tail = file.before(position.offset)
        self.place = Place(position.offset, position.state, bytes(position.head), tail)
        self.detached = False  # The file has other content now; only `pending` is left of ours.
        if zlib.crc32(tail) != position.tail_checksum:
            raise StalePosition

    def is_intact(self) -> bool:
        """Whether the file still has what was read from it."""
        if self.file.compressed:
            return True
        head, end = self.place.head, self.place.after(self.pending, len(self.pending), {})
        return self.file.read(0, len(head)) == head and self.file.before(end.offset) == end.tail

    def fill(self, size: int) -> None:
        if self.detached or self.damage or len(self.pending) >= size:
            return
        if self.file.compressed:
            self.pending, self.damage = read_up_to(size, self.file.content, self.pending)
        else:
            # Reading the few pending bytes again is far cheaper than joining them to the rest.
            data = self.file.read(self.place.offset, size)
            # Checked after the read, as a truncation could fall between a check and the read.
            if not (data.startswith(self.pending) and self.is_intact()):
                raise StalePosition
            self.pending = data
        self.written_at = self.file.written_at

    def waiting(self) -> int:
        length = 0 if self.detached else self.file.estimated_length()
        return max(len(self.pending), length - self.place.offset)

    def advance(self, step: Step) -> None:
        move(self.position, **position_after(step))

    def note_stored(self, step: Step) -> None:
        super().note_stored(step)
        vars(self.position).update(position_after(step))

    def reach_end(self) -> None:
        super().reach_end()
        if self.file.compressed:
            move(self.position, finished=self.file.version)


def position_after(step: Step) -> dict[str, object]:
    offset, state, head, tail = step.end
    return {
        "offset": offset,
        "state": state,
        "head": head,
        "head_checksum": zlib.crc32(head),
        "tail_checksum": zlib.crc32(tail),
        "written_at": step.written_at,
    }
