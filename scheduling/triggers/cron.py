"""Cron expressions in the Unix, Spring and Quartz dialects, and when they next fire."""

from bisect import bisect_left, bisect_right
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import lru_cache
from typing import NamedTuple
from zoneinfo import ZoneInfo

from scheduling.triggers.clock_changes import ONE_SECOND, change_around
from scheduling.triggers.cron_days import Days, days_in_month, read_days
from scheduling.triggers.cron_fields import (
    DIALECTS,
    HOUR,
    MINUTE,
    MONTH,
    QUARTZ,
    SECOND,
    SPRING,
    UNIX,
    YEAR,
    CronError,
    read_field,
)
from scheduling.triggers.description import describe

__all__ = ["DIALECTS", "Cron", "CronError", "parse_cron"]

MAX_LENGTH = 1000
CALENDAR_CYCLE = range(2000, 2028)  # In 28 years, every date falls on every day of the week.
MACROS = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}
LAYOUTS = {
    UNIX: "Unix has 5 (minute, hour, day of month, month, day of week)",
    SPRING: "Spring has 6 (a second, then the five of Unix)",
    QUARTZ: "Quartz has 6 or 7 (a second, the five of Unix, then perhaps a year)",
}
DIALECTS_WITH = {5: (UNIX,), 6: (SPRING, QUARTZ), 7: (QUARTZ,)}


class Written(NamedTuple):
    """The text of each field, in upper case."""

    second: str
    minute: str
    hour: str
    day: str
    month: str
    weekday: str
    year: str = "*"


@dataclass(frozen=True, slots=True)
class Cron:
    """The allowed values of each field, in order. Equal ones fire at the same moments."""

    dialect: str = field(compare=False)
    written: Written = field(compare=False)
    seconds: tuple[int, ...]
    minutes: tuple[int, ...]
    hours: tuple[int, ...]
    days: Days
    months: tuple[int, ...]
    years: tuple[int, ...]
    follows_real_time: bool

    def next_after(self, moment: datetime, zone: ZoneInfo) -> datetime | None:
        """The first firing strictly after `moment`, in UTC, or None if there is no other.

        Clock changes follow Debian cron. A fixed time that is skipped fires at the jump, and one
        that is repeated fires in the first pass. If the minute or hour starts with *, it fires
        whenever the clock shows a matching time: never in a gap, and in both passes.
        """
        local = moment.astimezone(UTC).astimezone(zone)
        if repeat := change_around(local, zone):
            for fold in range(local.fold, 2 if self.follows_real_time else 1):
                wall = self.next_on_wall(local if fold == local.fold else repeat.start - ONE_SECOND)
                if wall and wall < repeat.end:
                    return wall.replace(fold=fold).astimezone(UTC)
            local = repeat.end - ONE_SECOND
        while wall := self.next_on_wall(local):
            change = change_around(wall, zone)
            if not change or not change.skips:
                return wall.astimezone(UTC)
            if not self.follows_real_time:
                return change.at
            local = change.end - ONE_SECOND
        return None

    def next_on_wall(self, after: datetime) -> datetime | None:
        """The first matching wall time after this one, as if the clocks never changed."""
        today = (after.year, after.month, after.day)
        time = self._next_time(after.hour, after.minute, after.second)
        date = self._first_date_from(after.year, after.month, after.day + (0 if time else 1))
        if not time or date != today:
            time = (self.hours[0], self.minutes[0], self.seconds[0])
        return datetime(*date, *time, tzinfo=after.tzinfo) if date else None

    def _next_time(self, hour: int, minute: int, second: int) -> tuple[int, int, int] | None:
        hours, minutes, seconds = self.hours, self.minutes, self.seconds
        if hour in hours:
            if second < seconds[-1] and minute in minutes:
                return hour, minute, seconds[bisect_right(seconds, second)]
            if minute < minutes[-1]:
                return hour, minutes[bisect_right(minutes, minute)], seconds[0]
        if hour < hours[-1]:
            return hours[bisect_right(hours, hour)], minutes[0], seconds[0]
        return None

    def _first_date_from(self, year: int, month: int, day: int) -> tuple[int, int, int] | None:
        for index in range(bisect_left(self.years, year), len(self.years)):
            y = self.years[index]
            for m in self.months[bisect_left(self.months, month) if y == year else 0 :]:
                days = days_in_month(self.days, y, m)
                earliest = day if (y, m) == (year, month) else 1
                if days and days[-1] >= earliest:
                    return y, m, days[bisect_left(days, earliest)]
        return None


@lru_cache(maxsize=32_768)
def parse_cron(expression: str, dialect: str | None = None) -> Cron:
    """Read an expression, inferring the dialect unless it is given.

    Raise CronError if it is malformed, is ambiguous or matches no date. One whose years have
    passed is accepted: its `next_after` is None.
    """
    if dialect and dialect not in DIALECTS:
        raise CronError(f"'{dialect}' is not a dialect: use unix, spring or quartz.")
    if len(expression) > MAX_LENGTH:
        raise CronError(f"A cron expression can have at most {MAX_LENGTH:,} characters.")
    texts = _expand_macro(expression.strip(), dialect).upper().split()
    fitting = [d for d in DIALECTS_WITH.get(len(texts), ()) if not dialect or d == dialect]
    if not fitting:
        layout = LAYOUTS[dialect] if dialect else "; ".join(LAYOUTS.values())
        fields = "1 field" if len(texts) == 1 else f"{len(texts)} fields"
        raise CronError(f"'{expression.strip()}' has {fields}, but {layout}.")
    written = Written("0", *texts) if fitting == [UNIX] else Written(*texts)
    cron = _read(written, fitting[0]) if len(fitting) == 1 else _read_spring_or_quartz(written)

    years = CALENDAR_CYCLE if written.year == "*" else cron.years
    if not any(days_in_month(cron.days, year, month) for year in years for month in cron.months):
        raise CronError(
            f"'{expression.strip()}' can never fire: no date has day of month '{written.day}', "
            f"month '{written.month}' and day of week '{written.weekday}'"
            f"{'' if written.year == '*' else f' in {written.year}'}. "
            "Change one of them; L is the last day of any month."
        )
    return cron


def _expand_macro(text: str, dialect: str | None) -> str:
    if not text.startswith("@"):
        return text
    if dialect == QUARTZ:
        raise CronError(f"Quartz has no macros such as '{text}': use the unix dialect.")
    if text.lower().startswith("@every"):
        raise CronError(f"'{text}' is not a cron macro: use a fixed rate ('every') instead.")
    if text.lower() not in MACROS:
        raise CronError(f"'{text}' is not a macro that names a time: use {', '.join(MACROS)}.")
    return ("0 " if dialect == SPRING else "") + MACROS[text.lower()]


def _read(written: Written, dialect: str) -> Cron:
    return Cron(
        dialect=dialect,
        written=written,
        seconds=read_field(written.second, SECOND, dialect),
        minutes=read_field(written.minute, MINUTE, dialect),
        hours=read_field(written.hour, HOUR, dialect),
        days=read_days(written.day, written.weekday, dialect),
        months=read_field(written.month, MONTH, dialect),
        years=read_field(written.year, YEAR, dialect),
        follows_real_time="*" in (written.minute[0], written.hour[0]),
    )


def _read_spring_or_quartz(written: Written) -> Cron:
    quartz = None
    with suppress(CronError):
        quartz = _read(written, QUARTZ)
    try:
        spring = _read(written, SPRING)
    except CronError:
        if quartz is None:
            raise
        return quartz
    if quartz and quartz != spring:
        raise CronError(
            f"'{' '.join(written[:6])}' has two readings. Spring: {describe(spring)}. "
            f"Quartz: {describe(quartz)}. Set the dialect to spring or quartz."
        )
    return spring
