"""The steps in which time is counted. They follow the local clock, so days are local days."""

from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import polars as pl
from django.utils import timezone

from pipeline.search.errors import InvalidSearch
from scheduling.triggers.durations import format_duration, parse_duration

HOUR, DAY = 3_600, 86_400


class Step(NamedTuple):
    every: str  # As Polars spells it.
    seconds: int
    name: str = ""
    label: str = ""  # The format of a time on a chart's axis.

    @classmethod
    def parse(cls, text: str) -> "Step":
        if named := [step for step in STEPS if step.every == text]:
            return named[0]
        try:
            length = parse_duration(text)
        except ValueError as error:
            raise InvalidSearch("step", str(error)) from None
        if not length or length.microseconds:
            raise InvalidSearch("step", "A step is whole seconds, such as 30s, 5m, 1d or 1mo.")
        return cls(format_duration(length), int(length.total_seconds()))

    @staticmethod
    def fitting(length: timedelta, most: int) -> "Step":
        """The finest round step of which `length` holds at most `most`."""
        fits = (step for step in STEPS if length.total_seconds() / step.seconds <= most)
        return next(fits, STEPS[-1])

    def start_of(self, time: pl.Expr) -> pl.Expr:
        """What the local clock showed when a time's step began."""
        local = time.dt.convert_time_zone(timezone.get_current_timezone_name())
        return local.dt.replace_time_zone(None).dt.truncate(self.every)

    def on_the_clock(self, first: datetime, last: datetime) -> list[datetime]:
        """`start_of` each step, from the one that holds `first` to the one that holds `last`."""
        ends = self.start_of(pl.lit(first)), self.start_of(pl.lit(last))
        return pl.select(pl.datetime_range(*ends, self.every)).to_series().to_list()

    def starts(self, first: datetime, last: datetime) -> list[datetime]:
        """The same as moments. Short steps go twice through an hour that the clock repeats."""
        if self.seconds > HOUR:
            moments = map(timezone.make_aware, self.on_the_clock(first, last))
            return sorted({moment.astimezone(UTC) for moment in moments})
        [shown] = self.on_the_clock(first, first)
        start = first - (timezone.make_naive(first) - shown)
        length = timedelta(seconds=self.seconds)
        return [start + number * length for number in range((last - start) // length + 1)]


STEPS = (
    Step("1s", 1, "second", "%H:%M:%S"),
    Step("10s", 10, "10 seconds", "%H:%M:%S"),
    Step("1m", 60, "minute", "%H:%M"),
    Step("5m", 300, "5 minutes", "%H:%M"),
    Step("15m", 900, "15 minutes", "%H:%M"),
    Step("1h", HOUR, "hour", "%a %H:%M"),
    Step("6h", 6 * HOUR, "6 hours", "%d %b %H:%M"),
    Step("1d", DAY, "day", "%d %b"),
    Step("1w", 7 * DAY, "week", "%d %b %Y"),
    Step("1mo", 30 * DAY, "month", "%b %Y"),
    Step("1y", 365 * DAY, "year", "%Y"),
)
