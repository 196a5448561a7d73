"""What each line says by itself, whatever its neighbours are."""

import re
from collections.abc import Iterator
from functools import lru_cache

import polars as pl

from pipeline.parsing.formats import FORMATS, Format
from pipeline.parsing.frame import (
    COMMON_FIELDS,
    INTEGER_FIELDS,
    add_fields,
    member,
    members_of,
    widen,
)
from pipeline.parsing.shapes import read_structured

# Every reading has these columns, beside those of the common fields that it found.
READING = pl.Schema(
    {
        **dict.fromkeys(("time", "level", "message", "format", "extra", "stream"), pl.String()),
        **dict.fromkeys(("opens", "multiline", "envelope", "fragment"), pl.Boolean()),
    }
)
_COLOUR = r"\x1b\[[0-9;]*m"
_LAST_GROUP = re.compile(r"\(\?P<(\w+)>\.\*\)$")


def read_lines(texts: pl.Series, formats: tuple[Format, ...]) -> pl.DataFrame:
    """One reading for each text, in order. `opens` is true of those that surely open a record."""
    if texts.str.contains("\x1b", literal=True).any():
        texts = texts.str.replace_all(_COLOUR, "")
    return in_order(list(_readings(texts.to_frame("text").with_row_index("row"), formats)))


def in_order(readings: list[pl.DataFrame]) -> pl.DataFrame:
    """Put readings of parts of the input together by their `row`."""
    whole = pl.concat(readings, how="diagonal").sort("row") if readings[1:] else readings[0]
    return widen(whole, READING).drop("row")


def open_envelopes(records: pl.DataFrame) -> pl.DataFrame:
    """Read the line inside each envelope. What the envelope itself states wins."""
    if not records["envelope"].any():
        return records
    lines = records.select(pl.when("envelope").then("message").fill_null("")).to_series()
    inner = read_lines(lines, FORMATS)
    names = [name for name in ("level", *COMMON_FIELDS) if name in inner.columns]
    return widen(records, inner.schema).with_columns(
        *(pl.coalesce(name, inner[name]) for name in names),
        pl.coalesce(inner["message"], "message"),
        add_fields(members_of(pl.lit(inner["extra"]))) if inner["extra"].count() else "extra",
    )


def _readings(lines: pl.DataFrame, formats: tuple[Format, ...]) -> Iterator[pl.DataFrame]:
    """Take out the lines of one format after another, led by a sample of those that are left."""
    if lines.is_empty():
        yield lines.select("row")
    while lines.height:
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
            for reading in read_structured(lines.filter(taken), syntax):
                # Bare data may be a payload that the record before it prints.
                parts = [name for name in ("time", "level", "message") if name in reading.columns]
                stated = pl.any_horizontal(False, *(pl.col(name).is_not_null() for name in parts))
                yield reading.with_columns(opens=stated)
        else:
            groups = _groups(texts, formats[number].pattern).with_columns(lines["row"])
            taken = groups["_head"].is_not_null()
            yield _read_groups(groups.drop("_head").filter(taken), formats[number])
        lines = lines.filter(~taken)


def _first_fit(sample: pl.Series, formats: tuple[Format, ...]) -> int:
    """The index of the sample's format, or one past the last."""
    if not formats:
        return 0
    groups = sample.str.extract_groups(_any_of(formats))[0] or {}
    fitting = (n for n in range(len(formats)) if groups.get(f"f{n}") is not None)
    return next(fitting, len(formats))


@lru_cache(maxsize=256)
def _any_of(formats: tuple[Format, ...]) -> str:
    bare = (re.sub(r"\(\?P?<\w+>", "(?:", _LAST_GROUP.sub("", each.pattern)) for each in formats)
    return f"^(?:{'|'.join(f'(?P<f{number}>{pattern})' for number, pattern in enumerate(bare))})"


def _groups(texts: pl.Series, pattern: str) -> pl.DataFrame:
    """The pattern's named groups. A last one that takes the rest is sliced, not matched."""
    groups = texts.str.extract_groups(f"^(?P<_head>{_LAST_GROUP.sub('', pattern)})").struct.unnest()
    if last := _LAST_GROUP.search(pattern):
        groups = groups.with_columns(pl.lit(texts).str.strip_prefix(pl.col("_head")).alias(last[1]))
    return groups.drop(name for name in groups.columns if name.isdigit())


def _read_groups(groups: pl.DataFrame, declared: Format) -> pl.DataFrame:
    if declared.refine:
        groups = declared.refine(groups)
    names = [
        name
        for name in groups.columns
        if name not in ("row", "level", "message", "fragment", "extra")
    ]
    values = pl.col(names)
    groups = groups.with_columns(
        pl.when((values != "") & (values != "-")).then(values),
        format=pl.lit(declared.name),
        opens=declared.name != "plain",
        multiline=declared.multiline,
        envelope=declared.envelope,
    )
    others = {name: groups[name] for name in names if name not in (*COMMON_FIELDS, *READING)}
    groups = groups.drop(others)
    for name in set(names) & set(INTEGER_FIELDS):
        numbers = groups[name].cast(pl.Int64, strict=False)
        if numbers.count() < groups[name].count():
            others[name] = groups[name].set(numbers.is_not_null(), None)  # type: ignore[arg-type]
        groups = groups.with_columns(numbers)
    members = [member(name, pl.lit(values)) for name, values in others.items() if values.count()]
    return widen(groups, READING).with_columns(add_fields(*members)) if members else groups
