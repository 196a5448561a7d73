from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Self

import polars as pl
from django.db.models import Q
from django.utils import timezone

from pipeline.parsing.frame import Layout
from pipeline.search import matching
from pipeline.search.cursor import MICROSECOND, Cursor
from pipeline.search.errors import InvalidSearch
from pipeline.search.query import Field, Node, parse, terms
from pipeline.search.times import parse_time


@dataclass(frozen=True, eq=False)
class Search:
    """Which records are wanted. With no arguments, all of them."""

    conditions: tuple[pl.Expr, ...] = ()
    # The conditions on time and id again, for the database to skip rows and segments by.
    row_bounds: Q = field(default_factory=Q)
    segment_bounds: Q = field(default_factory=Q)
    asked_at: datetime = field(default_factory=timezone.now)  # What ages like 15m count from.
    # What was asked, if it came from `parse`.
    query: str = ""
    since: datetime | None = None
    until: datetime | None = None
    is_relative: bool = False  # The same words will mean other times a moment later.
    tree: Node | None = None  # The query, from which the first conditions come.

    @classmethod
    def parse(
        cls, q: str = "", since: str = "", until: str = "", now: datetime | None = None
    ) -> Self:
        """Read what a user typed, or raise InvalidSearch. `since` is included; `until` is not."""
        now = now or timezone.now()
        tree = parse(q)
        conditions = tuple(matching.conditions(tree, now))
        start, end = read_time("since", since, now), read_time("until", until, now)
        if start and end and start > end:
            raise InvalidSearch("since", f"The start, {since}, is later than the end, {until}.")
        times = [since, until, *map(compared_time, terms(tree))]
        is_relative = any(
            parse_time(text, now) != parse_time(text, now - MICROSECOND) for text in times if text
        )
        search = cls(
            conditions,
            asked_at=now,
            query=q,
            since=start,
            until=end,
            is_relative=is_relative,
            tree=tree,
        )
        if start:
            search = search.at_least("time", start)
        if end:
            search = search.at_most("time", end).where(pl.col("time") < end)
        return search

    def at_least(self, column: str, value: datetime | int) -> Self:
        return replace(
            self,
            conditions=(*self.conditions, pl.col(column) >= value),
            row_bounds=self.row_bounds & Q(**{f"{column}__gte": value}),
            segment_bounds=self.segment_bounds & Q(**{f"max_{column}__gte": value}),
        )

    def at_most(self, column: str, value: datetime | int) -> Self:
        return replace(
            self,
            conditions=(*self.conditions, pl.col(column) <= value),
            row_bounds=self.row_bounds & Q(**{f"{column}__lte": value}),
            segment_bounds=self.segment_bounds & Q(**{f"min_{column}__lte": value}),
        )

    def where(self, condition: pl.Expr) -> Self:
        return replace(self, conditions=(*self.conditions, condition))

    def continued(self, cursor: Cursor) -> Self:
        older = (pl.col("time") < cursor.time) | (pl.col("id") < cursor.record_id)
        return self.at_most("time", cursor.time).at_most("id", cursor.last_id).where(older)

    def fitted(self, layout: Layout) -> Self:
        """The same search, made quicker for records of this layout."""
        if self.tree is None or not layout.typed:
            return self
        quicker = matching.conditions(self.tree, self.asked_at, layout)
        return replace(self, conditions=(*quicker, *self.conditions[len(quicker) :]))

    def filter(self, records: pl.LazyFrame) -> pl.LazyFrame:
        return records.filter(pl.all_horizontal(self.conditions)) if self.conditions else records


def compared_time(term: Node) -> str:
    if isinstance(term, Field) and term.name == "time" and term.operator != ":":
        return term.value
    return ""


def read_time(parameter: str, text: str, now: datetime) -> datetime | None:
    try:
        return parse_time(text, now) if text else None
    except ValueError as error:
        raise InvalidSearch(parameter, str(error)) from None
