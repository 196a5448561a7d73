"""The time that a report covers, and the steps in which it is counted."""

from datetime import datetime, timedelta
from typing import NamedTuple, Self

import polars as pl
from django.utils import timezone

from pipeline.search.criteria import read_time

DEFAULT_LENGTH = timedelta(hours=24)
MAX_STEPS = 62
YEARS = range(1900, 2200)


class Step(NamedTuple):
    every: str  # As Polars spells it.
    seconds: int
    name: str
    label: str  # The format of a time on a chart's axis.


DAY = 86_400
STEPS = (
    Step("1s", 1, "second", "%H:%M:%S"),
    Step("10s", 10, "10 seconds", "%H:%M:%S"),
    Step("1m", 60, "minute", "%H:%M"),
    Step("5m", 300, "5 minutes", "%H:%M"),
    Step("15m", 900, "15 minutes", "%H:%M"),
    Step("1h", 3_600, "hour", "%a %H:%M"),
    Step("6h", 21_600, "6 hours", "%d %b %H:%M"),
    Step("1d", DAY, "day", "%d %b"),
    Step("1w", 7 * DAY, "week", "%d %b %Y"),
    Step("1mo", 30 * DAY, "month", "%b %Y"),
    Step("1y", 365 * DAY, "year", "%Y"),
)


class Period(NamedTuple):
    start: datetime
    end: datetime  # Not included.

    @classmethod
    def parse(cls, since: str, until: str, now: datetime) -> Self:
        start, end = read_time("since", since, now), read_time("until", until, now) or now
        if any(each.year not in YEARS for each in (start or end, end)):
            raise ValueError(f"A report covers the years {YEARS[0]} to {YEARS[-1]} at most.")
        if start and start >= end:
            raise ValueError(f"The start, {since}, is not before the end, {until or 'now'}.")
        return cls(start or end - DEFAULT_LENGTH, end)

    def __str__(self) -> str:
        start, end = (f"{timezone.localtime(each):%d %b %Y %H:%M}" for each in self)
        return f"{start} to {end} ({timezone.get_current_timezone_name()})"

    @property
    def step(self) -> Step:
        seconds = (self.end - self.start).total_seconds()
        return next((each for each in STEPS if seconds / each.seconds <= MAX_STEPS), STEPS[-1])

    def step_of(self, time: pl.Expr) -> pl.Expr:
        """When a time's step starts on the local clock, so that days are the reader's days."""
        local = time.dt.convert_time_zone(timezone.get_current_timezone_name())
        return local.dt.replace_time_zone(None).dt.truncate(self.step.every).alias("time")

    def steps(self) -> list[datetime]:
        first, last = (
            self.step_of(pl.lit(each))
            for each in (self.start, self.end - timedelta(microseconds=1))
        )
        return pl.select(pl.datetime_range(first, last, self.step.every)).to_series().to_list()
