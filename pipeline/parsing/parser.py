"""Bytes in, records out. However the input is cut into calls, the records are the same."""

import re
from dataclasses import dataclass, field
from datetime import datetime
from enum import Enum, auto
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import polars as pl

from pipeline.parsing.access import wording
from pipeline.parsing.custom import from_w3c
from pipeline.parsing.formats import FORMAT_NAMES, FORMATS, Format, named
from pipeline.parsing.frame import SCHEMA, add_fields, distinct, member, widen
from pipeline.parsing.joining import (
    join_container_traces,
    join_continuations,
    join_fragments,
    join_json,
)
from pipeline.parsing.levels import SPELLINGS
from pipeline.parsing.lines import (
    RECORD_LIMIT,
    NotText,
    check_encoding,
    check_text,
    split_lines,
    text_style,
)
from pipeline.parsing.recognition import in_order, open_envelopes, read_lines
from pipeline.parsing.times import DATE_ORDERS, Calendar

__all__ = [
    "FORMAT_NAMES",
    "RECORD_LIMIT",
    "Flush",
    "NotText",
    "Options",
    "Parsed",
    "parse",
    "parse_each",
]

State = dict[str, Any]

_LEVEL_ENDING = re.compile(r"(?<=.)(?:\.0?|[+-][0-9])$")  # Go's slog writes WARN+2.
_DIRECTIVE = "^#(?:Software|Version|Date|Start-Date|End-Date|Remark|Fields):"
# Text copied from a web page has no-break spaces for all its spaces, or for those in a run.
_PASTED = r"^[^ {]*\xa0|^[^{].{0,40}(?: \xa0|\xa0 )"


class Flush(Enum):
    NONE = auto()  # Hold back a last record that might still continue.
    LINES = auto()  # Emit every complete line.
    ALL = auto()  # Emit an unfinished last line too.


@dataclass(frozen=True)
class Options:
    format: str | Format | None = None  # None recognises each line's format.
    zone: ZoneInfo = field(default_factory=lambda: ZoneInfo("UTC"))
    encoding: str = "utf-8"
    date_order: str | None = None  # How to read a date such as 01/02/2024.
    inherit_times: bool = True  # If not, a record that states no time gets `written_at`.
    with_wording: bool = False  # Add the columns by which a segment can do without `raw`.

    def __post_init__(self) -> None:
        if isinstance(self.format, str) and self.format not in ("", *FORMAT_NAMES):
            raise ValueError(f"Unknown format {self.format!r}. Use {', '.join(FORMAT_NAMES)}.")
        if self.date_order not in (None, *DATE_ORDERS):
            choices = ", ".join(DATE_ORDERS)
            raise ValueError(f"Unknown date order {self.date_order!r}. Use {choices}.")
        check_encoding(self.encoding)

    @property
    def formats(self) -> tuple[Format, ...]:
        if isinstance(self.format, Format):
            return (self.format,)
        return named(self.format) if self.format else FORMATS


class Parsed(NamedTuple):
    frame: pl.DataFrame
    consumed: int  # The leading bytes that are done with. Present the rest again.
    state: State  # Goes with the byte after those.


def parse(
    data: bytes,
    options: Options,
    *,
    state: State,
    written_at: datetime,
    flush: Flush,
    max_records: int | None = None,
) -> Parsed:
    """Read the records at the start of `data`. Raise NotText if it opens a binary file.

    `state` is `{}` at the start of a file. Given twice RECORD_LIMIT, something is always consumed.
    """
    calendar = Calendar(options.zone, options.date_order, written_at)
    # A caller who wants few records should not pay for all the data.
    size = 512 * max_records if max_records else len(data)
    while size < len(data):
        parsed = _parse(data[:size], options, calendar, dict(state), Flush.NONE, max_records)
        if parsed.frame.height == max_records:
            return parsed
        size *= 4
    parsed = _parse(data, options, calendar, dict(state), flush, max_records)
    if not parsed.consumed and len(data) >= 2 * RECORD_LIMIT:
        return _parse(data, options, calendar, dict(state), Flush.LINES, max_records)
    return parsed


def parse_each(lines: pl.Series, options: Options, *, written_at: datetime) -> pl.DataFrame:
    """A record for each text. Unlike `parse`, this neither cuts at newlines nor joins lines."""
    readings = open_envelopes(read_lines(lines, options.formats))
    calendar = Calendar(options.zone, options.date_order, written_at)
    return _finish(readings.with_columns(raw=lines, continued=False), options, calendar, {})


def _parse(
    data: bytes,
    options: Options,
    calendar: Calendar,
    state: State,
    flush: Flush,
    max_records: int | None,
) -> Parsed:
    text = state.get("text") or text_style(data, options.encoding)
    encoding = text["encoding"]
    if text["bare_cr"]:
        data = data.replace(b"\r", b"\n")
    lines = split_lines(
        data, encoding, final=flush is Flush.ALL, continued=state.get("unfinished", False)
    )
    if lines.is_empty():
        return Parsed(SCHEMA.to_frame(), 0, state)
    if not state.get("is_text"):
        for row in (lines["raw"] != "").arg_true()[:1].to_list():
            check_text(data[lines["start"][row] : lines["end"][row]], encoding)

    records, consumed = _records(
        lines, options, state, wait=flush is Flush.NONE, pasted=b"\xa0" in data
    )
    count = records.height
    if flush is Flush.NONE and count and records["takes"][-1]:
        count -= 1
    if max_records is not None:
        count = min(count, max_records)
    if count < records.height:
        records, consumed = records.head(count), records["start"][count]
    if not consumed:
        return Parsed(SCHEMA.to_frame(), 0, state)

    done = lines.head(int((lines["end"] <= consumed).sum()))
    state |= {"text": text, "unfinished": done["unfinished"][-1]}
    frame = _finish(records, options, calendar, state) if count else SCHEMA.to_frame()
    _remember(state, done, records, consumed)
    if flush is not Flush.NONE and done.height == lines.height:
        state.pop("inherited", None)  # What comes after a pause was not written at that time.
    return Parsed(frame, consumed, state)


def _records(
    lines: pl.DataFrame, options: Options, state: State, *, wait: bool, pasted: bool
) -> tuple[pl.DataFrame, int]:
    """The records in the lines, and where the lines that have to wait for more input start."""
    end = lines["end"][-1]
    if any(each.name == "json" for each in options.formats):
        lines = join_json(lines, wait=wait)
        end = lines["end"][-1] if lines.height else 0
    text = lines["raw"].alias("text")
    if pasted:
        spaced = text.str.replace_all("\xa0", " ", literal=True)
        text = spaced.zip_with(text.str.contains(_PASTED), text)
    lines = _read(lines, text, options, state.get("fields"))
    lines, waiting = join_fragments(lines, state.get("taken", {}), wait=wait)
    lines = join_container_traces(open_envelopes(lines))
    return join_continuations(lines, state), end if waiting is None else waiting


def _read(
    lines: pl.DataFrame, text: pl.Series, options: Options, directive: str | None
) -> pl.DataFrame:
    """Add each line's reading. W3C directives are left out, and set the format of what follows."""
    raw = pl.col("raw")
    if lines["continued"].any():  # The rest of a line that was cut is no line of any format.
        text = text.set(lines["continued"], "")
    w3c = options.format in (None, "", "w3c")
    if not (w3c and (directive or (lines["initial"] == "#").any())):
        return lines.hstack(read_lines(text, options.formats))
    fields = pl.when(raw.str.starts_with("#Fields:")).then(raw).forward_fill()
    lines = lines.with_columns(text, directive=fields.fill_null(directive or ""))
    lines = lines.filter(~raw.str.contains(_DIRECTIVE)).with_row_index("row")
    readings = [
        read_lines(
            part["text"], (from_w3c(key), *options.formats) if key else options.formats
        ).with_columns(part["row"])
        for (key,), part in (
            lines.partition_by("directive", as_dict=True) or {("",): lines}
        ).items()
    ]
    return lines.drop("row", "text", "directive").hstack(in_order(readings))


def _remember(state: State, lines: pl.DataFrame, records: pl.DataFrame, consumed: int) -> None:
    """Note what the lines and records just consumed mean for those to come."""
    if not state.get("is_text") and (lines["raw"] != "").any():
        state["is_text"] = True
    for line in lines["raw"].filter(lines["initial"] == "#").to_list():
        if line.startswith("#Fields:"):
            state["fields"] = line[:4096]
    if records.height:
        state |= {"takes": records["takes"][-1], "timed": records["timed"][-1]}
    taken = state.pop("taken", {})
    if "reach" in records.columns:
        taken = taken | dict(
            records.filter(pl.col("reach") > consumed).select("stream", "reach").rows()
        )
    if ahead := {stream: end - consumed for stream, end in taken.items() if end > consumed}:
        state["taken"] = ahead


def _finish(
    records: pl.DataFrame, options: Options, calendar: Calendar, state: State
) -> pl.DataFrame:
    """Turn what the records say into SCHEMA's values."""
    more = wording(records).get_columns() if options.with_wording else []
    records = widen(records, SCHEMA)
    stated = calendar.instants(records["time"], state)
    # A record with no time of its own is filed beside the one before it.
    first = state.get("inherited", round(calendar.written_at.timestamp() * 1e6))
    times = (stated.forward_fill() if options.inherit_times else stated).fill_null(first)
    if stated.count() and options.inherit_times:
        state["inherited"] = times[-1]
    if stated.count() < records["time"].count() or records["continued"].any():
        unread = pl.when(stated.is_null()).then("time")
        ambiguous = unread.is_in(calendar.ambiguous(records.select(unread).to_series()))
        records = records.with_columns(
            pl.when(~pl.col("continued") | pl.col("envelope")).then("message"),
            add_fields(
                member("ambiguous_time", pl.when(ambiguous).then(unread)),
                member("unread_time", pl.when(~ambiguous).then(unread)),
                member("continued", pl.when("continued").then(True)),
            ),
        )
    records = records.with_columns(time=times.cast(SCHEMA["time"]), level=_level(records))
    return records[SCHEMA.names()].hstack(more)


def _level(records: pl.DataFrame) -> pl.Expr:
    """The level that a record states, or else the one that its HTTP status implies."""

    def level(name: str) -> pl.Expr:
        return pl.lit(name, SCHEMA["level"])

    words = {
        word: SPELLINGS.get(_LEVEL_ENDING.sub("", word.strip().lower()))
        for word in distinct(records["level"])
    }
    status = pl.col("status")
    request = pl.any_horizontal(pl.col("client", "method", "path").is_not_null())
    implied = (
        pl.when(~request | (status.fill_null(0) < 100)).then(level("unknown"))
        .when(status >= 500).then(level("error"))
        .when(status >= 400).then(level("warning"))
        .otherwise(level("info"))
    )  # fmt: skip
    if not words:
        return implied
    stated = pl.col("level").replace_strict(words, default=None, return_dtype=SCHEMA["level"])
    return pl.coalesce(stated, implied)
