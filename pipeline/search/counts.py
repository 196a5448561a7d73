"""Counts matches, in all or by the value of a field."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from datetime import timedelta
from itertools import groupby, islice
from typing import Any, NamedTuple

import polars as pl

from pipeline.models import Segment
from pipeline.parsing import frame
from pipeline.search import shortcuts
from pipeline.search.criteria import Search
from pipeline.search.errors import InvalidSearch
from pipeline.search.matching import ATTRIBUTES, value_of
from pipeline.search.snapshot import Snapshot, in_groups, take_snapshot

COUNT = pl.len().cast(pl.Int64).alias("count")
MAX_VALUES = 2_000_000
MAX_VALUE_BYTES = 96 << 20
SUMMARIES_AT_ONCE = 200  # Bounds the memory that they take.
# What JSON writes back unchanged, and any reader of JSON holds exactly.
JSON_SCALAR = re.compile(r"true|false|0|-?[1-9][0-9]{0,14}|-?(0|[1-9][0-9]*)\.[0-9]+")


class Groups(NamedTuple):
    field: str
    counts: pl.DataFrame  # `value` as text, and `count`; in no order.
    missing: int  # Matches that lack the field.

    @property
    def total(self) -> int:
        return int(self.counts["count"].sum()) + self.missing

    def ranked(self, limit: int | None = None) -> pl.DataFrame:
        """Largest first. Polars picks out the first few without sorting the rest."""
        counts = self.counts.lazy().sort("count", "value", descending=[True, False])
        return counts.slice(0, limit).collect(engine="in-memory")

    def largest(self, limit: int | None = None) -> Iterator[dict[str, Any]]:
        for value, count in self.ranked(limit).iter_rows():
            yield {"value": typed(self.field, value), "count": count}


def typed(field: str, text: str) -> Any:
    if field in (*ATTRIBUTES, *frame.TEXT_FIELDS) or not JSON_SCALAR.fullmatch(text):
        return text
    value = json.loads(text)
    return value if json.dumps(value) == text else text


def count(search: Search) -> int:
    return int(tally(search)["count"].sum())


def check_field_name(field: str) -> None:
    if not field.strip() or not field.isprintable() or "\\" in field:
        raise InvalidSearch("by", f"{field!r} cannot be used as the name of a field.")


def count_by(search: Search, field: str) -> Groups:
    check_field_name(field)
    counts = tally_by(search, lambda layout: [value_of(field, layout).alias("value")], {})
    missing = int(counts.filter(pl.col("value").is_null())["count"].sum())
    return Groups(field, counts.drop_nulls(), missing)


def count_over_time(search: Search, step: timedelta, by_level: bool) -> pl.DataFrame:
    """`time`, perhaps `level`, and `count`, oldest first, for each step that has a match.

    `time` is the step's start: a whole number of steps after 1970 began in UTC.
    """
    start = pl.col("time").dt.truncate(f"{step // timedelta(microseconds=1)}us")
    keys = [start, pl.col("level")] if by_level else [start]
    whole_minutes = not step % timedelta(minutes=1)
    return tally_by(search, lambda _: keys, {}, whole_minutes=whole_minutes).sort(
        pl.exclude("count")
    )


def tally(search: Search, *keys: pl.Expr, **examples: pl.Expr) -> pl.DataFrame:
    """The `count` of matches for each combination of the keys, and one value of each example."""
    return tally_by(search, lambda layout: keys, examples)


def tally_by(
    search: Search,
    keys_for: Callable[[frame.Layout], Sequence[pl.Expr]],
    examples: dict[str, pl.Expr],
    *,
    whole_minutes: bool = False,
) -> pl.DataFrame:
    """With `whole_minutes`, the caller vouches that no key tells times in one minute apart."""
    keys = keys_for(frame.ANY_LAYOUT)
    samples = [each.max().alias(name) for name, each in examples.items()]
    merged = [pl.col("count").sum(), *(pl.col(name).max() for name in examples)]

    def counted(rows: pl.LazyFrame, by: Sequence[pl.Expr], size: pl.Expr = COUNT) -> pl.LazyFrame:
        return rows.group_by(by).agg(size, *samples) if keys else rows.select(size, *samples)

    def merge(counts: pl.DataFrame) -> pl.DataFrame:
        by = pl.exclude("count", *examples)
        counts = counts.group_by(by).agg(merged) if keys else counts.select(merged)
        if is_too_large(counts):
            raise InvalidSearch(
                "by",
                f"There are too many different values to count: over {MAX_VALUES:,}, or "
                f"{MAX_VALUE_BYTES >> 20} MiB of them. Narrow the search or its time range.",
            )
        return counts

    def parts(
        snapshot: Snapshot, layout: frame.Layout, group: list[Segment]
    ) -> Iterator[pl.DataFrame]:
        fitted, by = search.fitted(layout), keys_for(layout)
        columns = {name for each in (*by, *samples) for name in each.meta.root_names()}
        if not examples and (whole_minutes or "time" not in columns):
            summary, unread = shortcuts.summaries(fitted, group, columns)
            snapshot.skip(set(group) - set(unread))
            group = unread
            if summary is not None:
                size = pl.col("count").cast(pl.Int64).sum()
                yield counted(summary, by, size).collect(engine="in-memory")
        for some in in_groups(group, fitted, "all" if keys else "a total"):
            yield snapshot.gather(search, some, lambda matches: counted(matches, by))

    with take_snapshot() as snapshot:
        waiting = snapshot.waiting(search, *keys, *examples.values())
        counts = counted(waiting, keys).collect(engine="in-memory")
        segments = sorted(snapshot.segments(search), key=shortcuts.layout_of)
        for layout, alike in groupby(segments, shortcuts.layout_of):
            while group := list(islice(alike, SUMMARIES_AT_ONCE)):
                for more in parts(snapshot, layout, group):
                    counts = counts.vstack(more)
                    if is_too_large(counts):
                        counts = merge(counts)
    return merge(counts)


def is_too_large(counts: pl.DataFrame) -> bool:
    return counts.height > MAX_VALUES or counts.estimated_size() > MAX_VALUE_BYTES
