"""What each line says by itself, whatever its neighbours are."""

import re
from collections.abc import Iterator
from functools import lru_cache

import polars as pl

from pipeline.parsing.access import mostly_combined, read_combined
from pipeline.parsing.formats import FORMATS, USUAL_ACCESS, Format
from pipeline.parsing.frame import (
    COMMON_FIELDS,
    INTEGER_FIELDS,
    add_fields,
    member,
    members_of,
    widen,
)
from pipeline.parsing.shapes import read_structured
from pipeline.parsing.threads import in_parallel

# Every reading has these columns, beside those of the common fields that it found.
READING = pl.Schema(
    {
        **dict.fromkeys(("time", "level", "message", "format", "extra", "stream"), pl.String()),
        **dict.fromkeys(("opens", "multiline", "envelope", "fragment"), pl.Boolean()),
    }
)
# In any other group, a dash or nothing stands for no value.
_VERBATIM = ("level", "message", "_row", "_extra", "_fragment", "_line_ending", "_line_bytes")
_COLOUR = r"\x1b\[[0-9;]*m"
_GROUP = re.compile(r"(?<!\\)\(\?P<\w+>")
_LAST_GROUP = re.compile(r"\(\?P<(\w+)>\.\*\)$")


def read_lines(texts: pl.Series, formats: tuple[Format, ...]) -> pl.DataFrame:
    """One reading for each text, in order. `opens` is true of those that surely open a record."""

    def read(share: pl.Series) -> pl.DataFrame:
        return in_order(list(_readings(share.to_frame("text").with_row_index("row"), formats)))

    return in_parallel(read, texts)


def in_order(readings: list[pl.DataFrame]) -> pl.DataFrame:
    """Put readings of parts of the input together by their `row`."""
    whole = pl.concat(readings, how="diagonal").sort("row") if readings[1:] else readings[0]
    return widen(whole, READING).drop("row")


def open_envelopes(records: pl.DataFrame) -> pl.DataFrame:
    """Read the line inside each envelope. What the envelope itself states wins.

    `inner_opens` and `inner_multiline` are that line's `opens` and `multiline`.
    """
    if not records["envelope"].any():
        return records
    lines = records.select(pl.when("envelope").then("message").fill_null("")).to_series()
    inner = read_lines(lines, FORMATS)
    names = [name for name in ("level", *COMMON_FIELDS) if name in inner.columns]
    return widen(records, inner.schema).with_columns(
        *(pl.coalesce(name, inner[name]) for name in names),
        pl.coalesce(inner["message"], "message"),
        add_fields(members_of(pl.lit(inner["extra"]))) if inner["extra"].count() else "extra",
        inner_opens=inner["opens"].fill_null(False),
        inner_multiline=inner["multiline"].fill_null(False),
    )


def _readings(lines: pl.DataFrame, formats: tuple[Format, ...]) -> Iterator[pl.DataFrame]:
    """Take out the lines of one format after another, led by a sample of those that are left."""
    if formats and formats[0] is USUAL_ACCESS and mostly_combined(lines["text"]):
        groups, taken = read_combined(lines["text"])
        yield _read_groups(_taken(groups, lines, taken), USUAL_ACCESS)
        if taken.all():
            return
        lines = lines.filter(~taken)
    if lines["text"].str.contains("\x1b", literal=True).any():
        lines = lines.with_columns(pl.col("text").str.replace_all(_COLOUR, ""))
    while True:
        number = _first_fit(lines["text"].slice(lines.height // 2, 1), formats)
        texts = lines["text"]
        if number and lines.height > 1:
            earlier = pl.col("text").str.contains(_any_of(formats[:number]))
            texts = lines.select(pl.when(~earlier).then("text")).to_series()
        if number == len(formats):
            taken = texts.is_not_null()
            yield lines.filter(taken).select("row", format=pl.lit("plain"))
        elif syntax := formats[number].syntax:
            taken = texts.str.contains(f"^{formats[number].pattern}").fill_null(False)
            yield from map(_read_keys, read_structured(_where(taken, lines), syntax))
        else:
            groups, refine = _groups(texts, formats[number].pattern), formats[number].refine
            taken = groups["_head"].is_not_null()
            groups = _taken(groups.drop("_head"), lines, taken)
            yield _read_groups(refine(groups) if refine else groups, formats[number])
        if taken.all():
            return
        lines = lines.filter(~taken)


def _taken(groups: pl.DataFrame, lines: pl.DataFrame, taken: pl.Series) -> pl.DataFrame:
    return _where(taken, groups.hstack([lines["row"].alias("_row")]))


def _where(taken: pl.Series, rows: pl.DataFrame) -> pl.DataFrame:
    return rows if taken.all() else rows.filter(taken)


def _first_fit(sample: pl.Series, formats: tuple[Format, ...]) -> int:
    """The index of the sample's format, or one past the last."""
    if not formats or sample.is_empty():
        return len(formats)
    groups = sample.str.extract_groups(_any_of(formats))[0] or {}
    fitting = (n for n in range(len(formats)) if groups.get(f"_{n}") is not None)
    return next(fitting, len(formats))


@lru_cache(maxsize=256)
def _any_of(formats: tuple[Format, ...]) -> str:
    bare = (_GROUP.sub("(?:", _LAST_GROUP.sub("", each.pattern)) for each in formats)
    return f"^(?:{'|'.join(f'(?P<_{number}>{pattern})' for number, pattern in enumerate(bare))})"


def _read_keys(reading: pl.DataFrame) -> pl.DataFrame:
    reading, time = widen(reading, READING), pl.col("time")
    if "nanoseconds" in reading.columns:
        exact = time + "." + pl.col("nanoseconds").str.zfill(9)
        reading = reading.with_columns(time=pl.coalesce(exact, time)).drop("nanoseconds")
    # Anything less may be a payload that the record before it prints.
    worded = reading["level"].is_not_null() & reading["message"].is_not_null()
    return reading.with_columns(opens=time.is_not_null() | worded)


def _groups(texts: pl.Series, pattern: str) -> pl.DataFrame:
    """The pattern's named groups. A last one that takes the rest is sliced, not matched."""
    groups = texts.str.extract_groups(f"^(?P<_head>{_LAST_GROUP.sub('', pattern)})").struct.unnest()
    if last := _LAST_GROUP.search(pattern):
        groups = groups.with_columns(pl.lit(texts).str.strip_prefix(pl.col("_head")).alias(last[1]))
    return groups[[name for name in groups.columns if not name.isdigit()]]


def _read_groups(groups: pl.DataFrame, declared: Format) -> pl.DataFrame:
    values = pl.col([name for name in groups.columns if name not in _VERBATIM])
    groups = groups.with_columns(pl.when((values != "") & (values != "-")).then(values))
    columns, members = [], []
    for group in groups.get_columns():
        if group.name in INTEGER_FIELDS:
            columns.append(numbers := group.cast(pl.Int64, strict=False))
            if numbers.count() < group.count():
                members.append(member(group.name, pl.when(numbers.is_null()).then(group)))
        elif group.name in (*_VERBATIM, "time", *COMMON_FIELDS):
            columns.append(group.alias(group.name.removeprefix("_")))
        elif group.count():
            members.append(member(group.name, pl.lit(group)))
    return widen(pl.DataFrame(columns), READING).with_columns(
        *([add_fields(*members)] if members else []),
        format=pl.lit(declared.name),
        opens=declared.name != "plain",
        multiline=declared.multiline,
        envelope=declared.envelope,
    )
