from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Self

import polars as pl
from django.db.models import Q
from django.utils import timezone

from pipeline.search import matching, query
from pipeline.search.errors import InvalidSearch
from pipeline.search.times import parse_time


@dataclass(frozen=True, eq=False)
class Search:
    """Which records are wanted. With no arguments, all of them."""

    conditions: tuple[pl.Expr, ...] = ()
    bounds: tuple[Q, ...] = ()  # What a segment must meet to hold any of them.
    asked_at: datetime = field(default_factory=timezone.now)  # What ages like 15m count from.

    @classmethod
    def parse(
        cls, q: str = "", since: str = "", until: str = "", now: datetime | None = None
    ) -> Self:
        """Read what a user typed, or raise InvalidSearch. `since` is included; `until` is not."""
        now = now or timezone.now()
        search = cls(tuple(matching.conditions(query.parse(q), now)), asked_at=now)
        start, end = read_time("since", since, now), read_time("until", until, now)
        if start and end and start > end:
            raise InvalidSearch("since", f"The start, {since}, is later than the end, {until}.")
        if start:
            search = search.since(start)
        if end:
            search = search.narrowed(pl.col("time") < end, Q(min_time__lt=end))
        return search

    def narrowed(self, condition: pl.Expr, bound: Q) -> Self:
        return replace(self, conditions=(*self.conditions, condition), bounds=(*self.bounds, bound))

    def since(self, time: datetime) -> Self:
        return self.narrowed(pl.col("time") >= time, Q(max_time__gte=time))

    def older_than(self, time: datetime, record_id: int) -> Self:
        # In two steps, as only a plain comparison lets Polars skip row groups.
        tie = (pl.col("time") < time) | (pl.col("id") < record_id)
        return self.narrowed(pl.col("time") <= time, Q(min_time__lte=time)).narrowed(tie, Q())

    def after_id(self, record_id: int) -> Self:
        return self.narrowed(pl.col("id") > record_id, Q(max_id__gt=record_id))

    def through_id(self, record_id: int) -> Self:
        return self.narrowed(pl.col("id") <= record_id, Q(min_id__lte=record_id))

    def filter(self, records: pl.LazyFrame) -> pl.LazyFrame:
        return records.filter(pl.all_horizontal(self.conditions)) if self.conditions else records


def read_time(parameter: str, text: str, now: datetime) -> datetime | None:
    try:
        return parse_time(text, now) if text else None
    except ValueError as error:
        raise InvalidSearch(parameter, str(error)) from None
