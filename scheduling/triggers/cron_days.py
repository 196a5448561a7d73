"""The two day fields of a cron expression, with their ?, L, W and #."""

import calendar
import re
from functools import lru_cache
from typing import NamedTuple

from scheduling.triggers.cron_fields import (
    DAY,
    QUARTZ,
    SPRING,
    UNIX,
    WEEKDAY,
    CronError,
    read_field,
)

SUNDAY, SATURDAY = 0, 6
LAST = -1
ALL_DATES = tuple(range(1, 32))
ALL_WEEKDAYS = tuple(range(7))


class Days(NamedTuple):
    """The days on which an expression fires. A negative date counts back from the month's end."""

    dates: tuple[int, ...] = ALL_DATES
    weekdays: tuple[int, ...] = ALL_WEEKDAYS  # Sunday is 0, whatever the dialect.
    weekday_nearest: tuple[int, ...] = ()  # The dates written with W.
    nth_weekdays: tuple[tuple[int, int], ...] = ()  # (1 to 5 or LAST, weekday)
    either: bool = False  # One of the two fields is enough.
    skips_final_sunday: bool = False  # Spring's 30W, in a month that ends on Sunday the 30th.

    @property
    def any_date(self) -> bool:
        return self.dates[-31:] == ALL_DATES

    @property
    def any_weekday(self) -> bool:
        return self.weekdays == ALL_WEEKDAYS


@lru_cache(maxsize=4096)
def read_days(of_month: str, of_week: str, dialect: str) -> Days:
    if dialect == QUARTZ and (of_month == "?") == (of_week == "?"):
        raise CronError(
            f"Quartz needs ? in exactly one of the day of month ('{of_month}') and the "
            f"day of week ('{of_week}'): write ? in the one that does not matter."
        )
    of_month, of_week = ("*" if text == "?" else text for text in (of_month, of_week))
    dates, nearest = _read_dates(of_month, dialect)
    weekdays, nth = _read_weekdays(of_week, dialect)
    days = Days(
        dates,
        weekdays,
        nearest,
        nth,
        # Debian cron looks only at the first character, so */2 counts as a star.
        either=dialect == UNIX and "*" not in (of_month[0], of_week[0]),
        skips_final_sunday=dialect == SPRING and any(date >= 28 for date in nearest),
    )
    return Days() if days.either and (days.any_date or days.any_weekday) else days


@lru_cache(maxsize=16_384)
def days_in_month(days: Days, year: int, month: int) -> tuple[int, ...]:
    """The days of that month that match, in order."""
    weekday_of_first, length = calendar.monthrange(year, month)
    weekday = {day: (weekday_of_first + day) % 7 for day in range(1, length + 1)}

    def counted(date: int) -> int:
        return date if date > 0 else length + 1 + date

    by_date = {counted(date) for date in days.dates}
    for date in days.weekday_nearest:
        day = counted(date)
        if weekday.get(day) == SATURDAY:
            by_date.add(day - 1 if day > 1 else 3)
        elif weekday.get(day) != SUNDAY:
            by_date.add(day)
        elif day < length:
            by_date.add(day + 1)
        elif date < 0 or not days.skips_final_sunday:
            by_date.add(day - 2)
    by_weekday = {
        day
        for day in weekday
        if weekday[day] in days.weekdays
        or ((day + 6) // 7, weekday[day]) in days.nth_weekdays
        or (day + 7 > length and (LAST, weekday[day]) in days.nth_weekdays)
    }
    matching = by_date | by_weekday if days.either else by_date & by_weekday
    return tuple(day for day in weekday if day in matching)


def _read_dates(text: str, dialect: str) -> tuple[tuple[int, ...], tuple[int, ...]]:
    dates: set[int] = set()
    nearest: set[int] = set()
    for term in text.split(","):
        if last := re.fullmatch(r"L(?:-([0-9]+))?(W?)", term):
            offset = int(last[1] or 0)
            if last[1] and not 0 < offset <= 30 and (offset or dialect == SPRING):
                raise DAY.error(term, "is not allowed: use L, or L-1 to L-30")
            if last[1] and last[2] and dialect == SPRING:
                raise DAY.error(term, "is not allowed in Spring: use the quartz dialect")
            (nearest if last[2] else dates).add(LAST - offset)
        elif re.fullmatch(r"[0-9]+W", term):
            nearest.add(DAY.number(term[:-1]))
        else:
            dates.update(read_field(term or text, DAY, dialect))
    return tuple(sorted(dates)), tuple(sorted(nearest))


def _read_weekdays(text: str, dialect: str) -> tuple[tuple[int, ...], tuple[tuple[int, int], ...]]:
    field = WEEKDAY[dialect]
    sunday = field.number("SUN")
    if dialect == QUARTZ and text == "L":
        text = "SAT"  # The last day of the week.
    weekdays: set[int] = set()
    nth: set[tuple[int, int]] = set()
    for term in text.split(","):
        if match := re.fullmatch(r"([0-9]+|[A-Z]{3})(?:L|#([0-9]+))", term):
            number = field.number(match[1])
            if match[2] and not 1 <= int(match[2]) <= 5:
                raise field.error(term, "is not allowed: use #1 to #5")
            if dialect == UNIX and term.isalpha():
                raise field.error(term, f"needs a number before the L: write {number}L")
            if dialect == QUARTZ and term != text:
                raise field.error(text, f"is not allowed in Quartz: {term} must stand alone")
            nth.add((int(match[2] or LAST), (number - sunday) % 7))
        else:
            weekdays.update((n - sunday) % 7 for n in read_field(term or text, field, dialect))
    return tuple(sorted(weekdays)), tuple(sorted(nth))
