"""Stores the few new lines of many files at once. Importing this loads Polars.

A parse or a transaction costs about the same for five lines as for a thousand. Files share them
only where each gets just what it would alone: every line is a whole record that states its time.
"""

import re
from collections import defaultdict
from dataclasses import replace
from datetime import datetime, timedelta
from typing import NamedTuple

import polars as pl
from django.db import transaction
from django.utils import timezone

from pipeline.inputs.readers import FileReader
from pipeline.parsing.parser import Flush, Options, Parsed, State, parse
from pipeline.storage.batches import MAX_TABLE_BATCH, store

MAX_BYTES = 32 * 1024  # A file with more is worth a batch of its own.
RECENT = timedelta(minutes=5)  # A time with no year or date is read by when it was written.
CLOCK_CHANGE = timedelta(hours=3)  # Near one, a time is read by the file's earlier times.
CONTINUATION = re.compile(rb"^\s", re.MULTILINE)
# The parser's state after such a line, but for its time and whether a stack trace may follow.
REGULAR = {
    "text": {"encoding": "utf-8", "bare_cr": False},
    "is_text": True,
    "timed": True,
    "unfinished": False,
}


class Share(NamedTuple):
    lines: bytes
    flush: Flush


def is_regular(state: State) -> bool:
    rest = {key: state[key] for key in state.keys() - {"time", "inherited", "takes"}}
    return rest == REGULAR and state["takes"] in (None, "any")


def store_together(flushes: dict[FileReader, Flush]) -> list[FileReader]:
    """Store the whole lines of those of one source's readers that can share. Return them."""
    groups: dict[str | None, dict[FileReader, Share]] = defaultdict(dict)
    room = MAX_TABLE_BATCH
    for reader, flush in flushes.items():
        state = reader.place.state
        if flush is Flush.ALL or not is_regular(state) or reader.waiting() > MAX_BYTES:
            continue
        reader.fill(MAX_BYTES)
        lines = reader.pending[: reader.pending.rfind(b"\n") + 1]
        if (
            0 < lines.count(b"\n") <= room
            and reader.waiting() == len(reader.pending)
            and abs(timezone.now() - reader.written_at) < RECENT
            and not CONTINUATION.search(lines)
        ):
            groups[state["takes"]][reader] = Share(lines, flush)
            room -= lines.count(b"\n")
    batches: dict[FileReader, Parsed] = {}
    for takes, shares in groups.items():
        if len(shares) > 1:
            options = next(iter(shares)).options
            parts = parse_together(list(shares.values()), options, takes, timezone.now())
            batches |= zip(shares, parts, strict=False)
    commit({reader: parsed for reader, parsed in batches.items() if parsed.consumed})
    return list(batches)


def parse_together(
    shares: list[Share], options: Options, takes: str | None, written_at: datetime
) -> list[Parsed]:
    """Return what `parse` would for each share, or nothing if any line is not regular."""
    state = REGULAR | {"takes": takes}
    data = b"".join(share.lines for share in shares)
    # The first line once more, so that the last is not held back for what might follow it.
    frame, _, after = parse(
        data + data[: data.index(b"\n") + 1],
        replace(options, inherit_times=False),
        state=state,
        written_at=written_at,
        flush=Flush.NONE,
    )
    if not (
        frame.height == data.count(b"\n") + (takes is None)
        and is_regular(after)
        and after["takes"] == takes
        and frame["format"].n_unique() == 1
        and written_at not in frame["time"]
        and not is_near_clock_change(frame["time"], options)
    ):
        return []
    parts, start, times = [], 0, frame["time"].dt.epoch("us").to_list()
    for lines, flush in shares:
        count = lines.count(b"\n")
        if takes and flush is Flush.NONE:
            lines = lines[: lines.rfind(b"\n", 0, -1) + 1]
        taken = lines.count(b"\n")
        keys = ("time", "inherited") if flush is Flush.NONE else ("time",)
        last = dict.fromkeys(keys, times[start + taken - 1])
        parts.append(Parsed(frame.slice(start, taken), len(lines), state | last))
        start += count
    return parts


def is_near_clock_change(times: pl.Series, options: Options) -> bool:
    offsets = {
        (hour + shift).astimezone(options.zone).utcoffset()
        for hour in times.dt.truncate("1h").unique()
        for shift in (-CLOCK_CHANGE, CLOCK_CHANGE)
    }
    return len(offsets) > 1


def commit(batches: dict[FileReader, Parsed]) -> None:
    if not batches:
        return
    steps = {reader: reader.piece(each.consumed).step(each) for reader, each in batches.items()}
    by_name = defaultdict(list)
    with transaction.atomic():
        # All positions first and in one order, or two collectors could wait for each other.
        for reader in sorted(batches, key=lambda reader: reader.position.pk):
            reader.advance(steps[reader])
            by_name[reader.name].append(batches[reader].frame)
        reader.on_batch(pl.concat(parsed.frame["extra"] for parsed in batches.values()))
        for name, frames in by_name.items():
            store(name, pl.concat(frames, rechunk=True))
    for reader, step in steps.items():
        reader.note_stored(step)
        reader.go_to(step.end)
