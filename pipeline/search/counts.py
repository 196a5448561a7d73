"""Counts matches, in all or by the value of a field."""

import json
import re
from collections.abc import Iterator
from datetime import timedelta
from typing import Any, NamedTuple

import polars as pl

from pipeline.parsing import frame
from pipeline.search.criteria import Search
from pipeline.search.errors import InvalidSearch
from pipeline.search.matching import ATTRIBUTES, value_of
from pipeline.search.snapshot import in_groups, take_snapshot
from pipeline.storage import files

COUNT = pl.len().cast(pl.Int64).alias("count")
# What JSON writes back unchanged, and any reader of JSON holds exactly.
JSON_SCALAR = re.compile(r"true|false|0|-?[1-9][0-9]{0,14}|-?(0|[1-9][0-9]*)\.[0-9]+")


class Groups(NamedTuple):
    field: str
    counts: pl.DataFrame  # `value` as text, and `count`; largest first.
    missing: int  # Matches that lack the field.

    @property
    def total(self) -> int:
        return int(self.counts["count"].sum()) + self.missing

    def largest(self, limit: int | None = None) -> Iterator[dict[str, Any]]:
        for value, count in self.counts[:limit].iter_rows():
            yield {"value": self.typed(value), "count": count}

    def typed(self, text: str) -> Any:
        if self.field in (*ATTRIBUTES, *frame.TEXT_FIELDS) or not JSON_SCALAR.fullmatch(text):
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
    counts = tally(search, value_of(field).alias("value"))
    missing = int(counts.filter(pl.col("value").is_null())["count"].sum())
    ranked = counts.drop_nulls().sort("count", "value", descending=[True, False])
    return Groups(field, ranked, missing)


def count_over_time(search: Search, step: timedelta, by_level: bool) -> pl.DataFrame:
    """`time`, perhaps `level`, and `count`, oldest first, for each step that has a match.

    `time` is the step's start: a whole number of steps after 1970 began in UTC.
    """
    start = pl.col("time").dt.truncate(f"{step // timedelta(microseconds=1)}us")
    keys = [start, pl.col("level")] if by_level else [start]
    return tally(search, *keys).sort(pl.exclude("count"))


def tally(search: Search, *keys: pl.Expr, **examples: pl.Expr) -> pl.DataFrame:
    """The `count` of matches for each combination of the keys, and one value of each example."""
    measures = [COUNT, *(each.max().alias(name) for name, each in examples.items())]
    merged = [pl.col("count").sum(), *(pl.col(name).max() for name in examples)]

    def counted(matches: pl.LazyFrame) -> pl.LazyFrame:
        return matches.group_by(keys).agg(measures) if keys else matches.select(measures)

    with take_snapshot() as snapshot:
        counts = counted(snapshot.waiting(search, *keys, *examples.values())).collect()
        for group in in_groups(snapshot.segments(search), search):
            more = snapshot.collect(group, lambda each: counted(search.filter(files.scan(each))))
            counts = counts.vstack(more)
            by = pl.exclude("count", *examples)
            counts = counts.group_by(by).agg(merged) if keys else counts.select(merged)
    return counts
