"""A piece of an input, which any thread can make into a batch. Importing this loads Polars."""

from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

import polars as pl

from pipeline.inputs.log_file import SAMPLE
from pipeline.parsing.parser import Flush, NotText, Options, Parsed, State, parse
from pipeline.storage.batches import MAX_TABLE_BATCH, Commit, prepare


class Place(NamedTuple):
    """A point in an input: the parser's state there, and the bytes by which a file is known."""

    offset: int
    state: State
    head: bytes = b""
    tail: bytes = b""

    def after(self, data: bytes, count: int, state: State) -> "Place":
        """The place that lies `count` bytes into the `data` that starts here."""
        head = self.head
        if count and self.offset < SAMPLE:
            head = (self.tail + data[: min(count, SAMPLE)])[:SAMPLE]
        tail = (self.tail + data[max(0, count - SAMPLE) : count])[-SAMPLE:]
        return Place(self.offset + count, state, head, tail)


class Step(NamedTuple):
    """How far a batch takes its reader."""

    records: int
    consumed: int
    end: Place
    written_at: datetime


class Batch(NamedTuple):
    step: Step
    extra: pl.Series  # Of each record. The rest is let go once it is encoded.
    commit: Commit


class Piece(NamedTuple):
    source: str
    data: bytes
    start: Place
    options: Options
    written_at: datetime
    backlog: bool = False
    flush: Flush = Flush.NONE

    def batch(self) -> Batch:
        parsed = self.parse_from(0)
        commit = prepare(self.source, parsed.frame, backlog=self.backlog)
        return Batch(self.step(parsed), parsed.frame["extra"], commit)

    def step(self, parsed: Parsed) -> Step:
        end = self.start.after(self.data, parsed.consumed, parsed.state)
        return Step(parsed.frame.height, parsed.consumed, end, self.written_at)

    def likely_end(self, last_bytes: int) -> Place:
        """Where the batch will end, judged from the last bytes: the parser has a short memory."""
        skipped = max(0, len(self.data) - last_bytes) // 4 * 4  # UTF-16 and UTF-32 stay in step.
        try:
            _, consumed, state = self.parse_from(skipped)
        except NotText:  # That is for the file's start to tell.
            return self.start
        return self.start.after(self.data, skipped + consumed, state)

    def parse_from(self, skipped: int) -> Parsed:
        return parse(
            self.data[skipped:],
            replace(self.options, with_wording=True),
            state=self.start.state,
            written_at=self.written_at,
            flush=self.flush,
            max_records=None if self.backlog else MAX_TABLE_BATCH,
        )
