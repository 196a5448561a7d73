"""The time that a report covers, and the steps in which it is counted."""

from datetime import datetime, timedelta
from typing import NamedTuple, Self

import polars as pl
from django.utils import timezone

from pipeline.search.criteria import read_time
from pipeline.search.steps import Step

DEFAULT_LENGTH = timedelta(hours=24)
MAX_STEPS = 62
YEARS = range(1900, 2200)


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
        return Step.fitting(self.end - self.start, MAX_STEPS)

    def step_of(self, time: pl.Expr) -> pl.Expr:
        return self.step.start_of(time).alias("time")

    def steps(self) -> list[datetime]:
        return self.step.on_the_clock(self.start, self.end - timedelta(microseconds=1))
