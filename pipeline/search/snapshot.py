"""One consistent view of the store: the live segments, and the rows that are in none yet."""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import timedelta
from functools import cache
from itertools import compress, groupby
from typing import Any, Literal

import polars as pl
from django.db import connection, transaction
from django.db.models import Q

from pipeline.models import RecordCounter, Segment
from pipeline.search import shortcuts, unsealed
from pipeline.search.criteria import Search
from pipeline.search.errors import SearchFailed
from pipeline.search.matching import effort
from pipeline.storage import files, table

TIME_LIMIT = timedelta(seconds=30)
# Segments are read in groups, which bounds the memory used and the time between two looks at
# the clock. The more conditions a search has, the smaller its groups.
GROUP_BYTES = 1 << 30
NO_RECORDS = files.SCHEMA.to_frame()

_unlimited = ContextVar("unlimited", default=False)
GROUP_SECONDS = 1  # A slow search, such as one for a hard pattern, keeps its groups small.
# Polars cannot be stopped within a scan, so a search of more effort than this goes slice by slice.
MAX_EFFORT = 16
FIRST_SLICE_RECORDS = 100
SLICE_SECONDS = 0.2


@dataclass
class Snapshot:
    counter: RecordCounter
    deadline: float
    deletions: int  # The segments that retention deleted later are still part of the view.

    def undo_deletions_after(self, deletions: int) -> None:
        """Go on with a search that began before them, for as long as their files are kept."""
        missed = self.counter.deletions - deletions
        if missed and Segment.objects.filter(deletion__gt=deletions).count() != missed:
            raise SearchFailed("Retention has deleted records since the first page. Search again.")
        self.deletions = deletions

    def waiting(self, search: Search, *wanted: pl.Expr, newest: int = 0) -> pl.LazyFrame:
        """The matching rows that are in no segment, with the columns that `wanted` needs.

        With `newest`, as few as that many rows may be tested.
        """
        if not self.counter.waiting_records:
            return NO_RECORDS.lazy()
        needs = (pl.col("id"), *search.conditions, *wanted)
        columns = {name for expression in needs for name in expression.meta.root_names()}
        if (rows := unsealed.kept(self.counter)) is None:
            bounds = search.row_bounds
            if newest:
                by_time = table.waiting(self.counter).filter(bounds).order_by("-time", "-id")
                bounds = Q(id__in=by_time[:newest])
            rows = unsealed.read(self.counter, bounds, columns)
        return self.matches(search, rows.lazy())

    def segments(self, search: Search) -> list[Segment]:
        """The segments that may hold a match, starting with the one that has the newest record."""
        visible = Segment.objects.as_of(self.deletions)
        segments = visible.filter(search.segment_bounds).order_by("-max_time").defer("arrived_by")
        known = [
            condition
            for condition in search.conditions
            if set(condition.meta.root_names()) <= {"source", "level"}
        ]
        if not known:
            return list(segments.defer("contents"))
        contents = pl.DataFrame(
            [
                (segment.pk, source, level)
                for segment in segments
                for source, levels in segment.contents.items()
                for level in levels
            ],
            schema={"segment": pl.Int64, "source": pl.String, "level": files.SCHEMA["level"]},
            orient="row",
        )
        promising = set(contents.filter(pl.all_horizontal(known))["segment"])
        return [segment for segment in segments if segment.pk in promising]

    def gather(
        self,
        search: Search,
        segments: Sequence[Segment],
        plan: Callable[[pl.LazyFrame], pl.LazyFrame],
        *,
        placed: bool = False,
    ) -> pl.DataFrame:
        """Run a plan on the segments' matches, reading as little as their indexes allow.

        If `placed`, each match has the id of its segment as `place`.
        """
        self.check_clock()
        rows, fitted = shortcuts.promising_rows(search, segments), cache(search.fitted)
        apart = placed or effort(search.tree) > MAX_EFFORT

        def treatment(segment: Segment) -> object:
            alone = apart or segment.pk in rows
            return segment.pk if alone else (files.alike(segment), shortcuts.layout_of(segment))

        def matches_in(first: Segment, *alike: Segment) -> pl.LazyFrame:
            records = files.scan(first, *alike)
            if first.pk in rows:
                promising = pl.any_horizontal(rows[first.pk])
                records = records.with_row_index("row").filter(promising).drop("row")
            matches = self.matches(fitted(shortcuts.layout_of(first)), records)
            return matches.with_columns(place=pl.lit(first.pk, pl.Int64))

        self.skip(segment for segment in segments if rows.get(segment.pk) == [])
        if not (needed := [segment for segment in segments if rows.get(segment.pk) != []]):
            return plan(NO_RECORDS.with_columns(place="id").lazy()).collect()
        # One scan and one plan for as many files as possible, as each has a price of its own.
        with self.reading(needed):
            return plan(
                pl.concat(matches_in(*run) for _, run in groupby(needed, treatment))
            ).collect()

    def matches(self, search: Search, records: pl.LazyFrame) -> pl.LazyFrame:
        if effort(search.tree) <= MAX_EFFORT:
            return search.filter(records)
        roots = [set(each.meta.root_names()) for each in search.conditions]
        bounds = compress(search.conditions, (names <= {"time", "id"} for names in roots))
        records = records.filter(True, *bounds)
        rest = records.select({"id"}.union(*roots)).collect()
        found, size = [rest["id"].clear()], FIRST_SLICE_RECORDS
        while rest.height:
            self.check_clock()
            started = time.monotonic()
            found.append(search.filter(rest.head(size).lazy()).select("id").collect()["id"])
            rest = rest.slice(size)
            growth = SLICE_SECONDS / max(time.monotonic() - started, SLICE_SECONDS / 8)
            size = max(FIRST_SLICE_RECORDS, int(size * growth))
        return records.filter(pl.col("id").is_in(pl.concat(found).implode()))

    def check_clock(self) -> None:
        if time.monotonic() > self.deadline:
            raise SearchFailed(
                f"The search took more than {TIME_LIMIT.seconds} s. "
                "Narrow its time range, or name a source or level."
            )

    @contextmanager
    def reading(self, segments: Sequence[Segment]) -> Iterator[None]:
        self.check_clock()
        with failing_the_search(), files.reading(segments):
            yield

    def skip(self, segments: Iterable[Segment]) -> None:
        """Their indexes answer for these segments, but must not hide the loss of their files."""
        with failing_the_search():
            for segment in segments:
                files.glance_at(segment)


@contextmanager
def failing_the_search() -> Iterator[None]:
    try:
        yield
    except files.SegmentError as error:
        raise SearchFailed(f"The search cannot be completed. {error}", error.retry_after) from error


def in_groups(
    segments: Sequence[Segment], search: Search, needs: Literal["some", "all", "a total"] = "some"
) -> Iterator[list[Segment]]:
    """Groups start small and grow: slowly, if the caller may stop early.

    A total takes no more memory however much is read, so its groups may be larger.
    """
    most_growth = 2 if needs == "some" else 16
    is_cheap = needs == "a total" and effort(search.tree) <= MAX_EFFORT
    passes = sum(len(condition.meta.root_names()) for condition in search.conditions)
    most = GROUP_BYTES * (4 if is_cheap else 1) // max(1, passes)
    group: list[Segment] = []
    size = room = 0
    for segment in segments:
        group.append(segment)
        size += segment.memory_bytes
        if size >= room:
            started = time.monotonic()
            yield group
            growth = GROUP_SECONDS / max(time.monotonic() - started, GROUP_SECONDS / most_growth)
            group, size, room = [], 0, min(int(growth * size), most)
    if group:
        yield group


@contextmanager
def take_snapshot() -> Iterator[Snapshot]:
    """Refuses to run inside another transaction, whose view may be stale or may shift."""
    deadline = math.inf if _unlimited.get() else time.monotonic() + TIME_LIMIT.total_seconds()
    outermost = not connection.in_atomic_block
    with without_write_lock(), transaction.atomic(durable=True):
        if outermost and connection.vendor == "postgresql":
            with connection.cursor() as cursor:
                cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
        counter = RecordCounter.read()
        yield Snapshot(counter, deadline, counter.deletions)


@contextmanager
def without_time_limit() -> Iterator[None]:
    """For searches that nobody is waiting on."""
    token = _unlimited.set(True)
    try:
        yield
    finally:
        _unlimited.reset(token)


@contextmanager
def without_write_lock() -> Iterator[None]:
    """Our SQLite transactions begin by taking the write lock. A search must not hold up intake."""
    if connection.vendor != "sqlite":
        yield
        return
    sqlite: Any = connection
    sqlite.ensure_connection()
    usual, sqlite.transaction_mode = sqlite.transaction_mode, "DEFERRED"
    try:
        yield
    finally:
        sqlite.transaction_mode = usual
