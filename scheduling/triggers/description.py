"""A cron expression in English."""

from collections.abc import Callable, Sequence
from itertools import pairwise, product
from typing import TYPE_CHECKING

from scheduling.triggers.cron_days import LAST, SATURDAY, Days
from scheduling.triggers.cron_fields import MONTH_NAMES, WEEKDAY_NAMES, YEAR, runs_of

if TYPE_CHECKING:
    from scheduling.triggers.cron import Cron

MOST_TIMES_LISTED = 6
NTH = {1: "first", 2: "second", 3: "third", 4: "fourth", 5: "fifth", LAST: "last"}


def describe(cron: "Cron") -> str:
    """A phrase such as "At 09:00 on Monday to Friday", with no full stop."""
    times = _times(cron)
    dates = _dates(cron) or ("every day" if _lists_times(cron) else "")
    if len(cron.years) <= YEAR.high - YEAR.low:
        dates += f" in {_stepped(cron.years, 'year') or _spans(cron.years, str)}"
    text = f"{times} {dates.strip()}".strip()
    if cron.days.skips_final_sunday:
        text += ", but not when that date is a Sunday that ends the month"
    return text[0].upper() + text[1:]


def join(words: Sequence[str], conjunction: str = "and") -> str:
    return f" {conjunction} ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def _lists_times(cron: "Cron") -> bool:
    return len(cron.hours) * len(cron.minutes) * len(cron.seconds) <= MOST_TIMES_LISTED


def _times(cron: "Cron") -> str:
    hours, minutes, seconds = cron.hours, cron.minutes, cron.seconds

    def clock(hour: int, minute: int, second: int) -> str:
        return f"{hour:02}:{minute:02}" + ("" if seconds == (0,) else f":{second:02}")

    def between(first: int, last: int) -> str:
        start, end = clock(first, minutes[0], seconds[0]), clock(last, minutes[-1], seconds[-1])
        return f"from {start} to {end}"

    step = _step(hours)
    once_an_hour = len(minutes) == len(seconds) == 1
    if _lists_times(cron) or (once_an_hour and not step):
        return f"at {join([clock(*time) for time in product(hours, minutes, seconds)])}"
    if minutes == seconds == (0,) and _is_even(hours, 24):
        return _every(step, "hour")
    if once_an_hour and len(hours) < 24:
        return f"{_every(step, 'hour')} {between(hours[0], hours[-1])}"

    within = _within_hour(minutes, seconds)
    if len(hours) == 24:
        return within if _is_even(minutes) else f"{within} of every hour"
    if step > 1 and len(hours) > 3:
        return f"{within} of every {_ordinal(step)} hour {between(hours[0], hours[-1])}"
    return f"{within} {join([between(*run) for run in runs_of(hours, shortest=2)])}"


def _within_hour(minutes: tuple[int, ...], seconds: tuple[int, ...]) -> str:
    def at(values: tuple[int, ...], unit: str) -> str:
        return _every(_step(values), unit) if _is_even(values) else f"at {_which(values, unit)}"

    if seconds == (0,):
        return at(minutes, "minute")
    if len(minutes) == 60 and _is_even(seconds):
        return at(seconds, "second")
    return f"{at(seconds, 'second')} of {_which(minutes, 'minute')}"


def _which(values: tuple[int, ...], unit: str) -> str:
    step = _step(values)
    if _is_even(values):
        return f"every {unit}" if step == 1 else f"every {_ordinal(step)} {unit}"
    return _stepped(values, unit) or f"{unit}{'s' * (len(values) > 1)} {_spans(values, str)}"


def _stepped(values: tuple[int, ...], unit: str, name: Callable[[int], str] = str) -> str:
    """Evenly spaced values that are too many to list, or else nothing."""
    step = _step(values)
    if step < 2 or len(values) < 5:
        return ""
    return f"every {_ordinal(step)} {unit} ({name(values[0])} to {name(values[-1])})"


def _is_even(values: tuple[int, ...], cycle: int = 60) -> bool:
    """Whether the values start at 0 and cut their cycle into equal parts."""
    return values[0] == 0 and len(values) * _step(values) == cycle


def _dates(cron: "Cron") -> str:
    days = cron.days
    months = _spans(cron.months, lambda month: MONTH_NAMES[month - 1])
    every_month = len(cron.months) == 12
    of_months = "of the month" if every_month else f"of {months}"
    in_months = "" if every_month else f" in {months}"

    def weekdays(conjunction: str, of: str, otherwise: str) -> str:
        numbers = days.weekdays
        if SATURDAY in numbers:  # Keep the weekend together, at the end.
            numbers = tuple(sorted(day or 7 for day in numbers))
        words = _span_words(numbers, lambda day: WEEKDAY_NAMES[day % 7])
        if not days.nth_weekdays:
            return join(words, conjunction) + otherwise
        nth = [f"the {NTH[n]} {WEEKDAY_NAMES[day]}" for n, day in days.nth_weekdays]
        return f"{join(words + nth, conjunction)} {of}"

    if days.any_date:
        if days.any_weekday:
            return in_months and f"{'every day' * _lists_times(cron)}{in_months}"
        return f"on {weekdays('and', of_months, in_months)}"
    dates = f"on {_days_of_month(days)} {of_months}"
    if days.any_weekday:
        return dates
    if days.either:
        return f"{dates}, or on {weekdays('or', of_months, in_months)}"
    return f"{dates}, and only if it is {weekdays('or', 'of the month', '')}"


def _days_of_month(days: Days) -> str:
    def name(date: int) -> str:
        if date > 0:
            return f"the {_ordinal(date)}"
        return "the last day" if date == LAST else f"the {_ordinal(-date)}-to-last day"

    dates = tuple(date for date in days.dates if date > 0)
    if stepped := _stepped(dates, "day", _ordinal):
        words = [stepped]
    else:
        words = _span_words(dates, _ordinal)
        words[:1] = [f"the {word}" for word in words[:1]]
    words += [name(date) for date in days.dates if date < 0]
    words += [
        "the last weekday" if date == LAST else f"the weekday nearest {name(date)}"
        for date in days.weekday_nearest
    ]
    return join(words)


def _step(values: tuple[int, ...]) -> int:
    """The distance between evenly spaced values, or 0."""
    gaps = {later - earlier for earlier, later in pairwise(values)}
    return gaps.pop() if len(gaps) == 1 else 0


def _every(step: int, unit: str) -> str:
    return f"every {unit}" if step == 1 else f"every {step} {unit}s"


def _spans(values: tuple[int, ...], name: Callable[[int], str]) -> str:
    return join(_span_words(values, name))


def _span_words(values: tuple[int, ...], name: Callable[[int], str]) -> list[str]:
    return [name(a) if a == b else f"{name(a)} to {name(b)}" for a, b in runs_of(values)]


def _ordinal(number: int) -> str:
    suffixes = {} if 11 <= number % 100 <= 13 else {1: "st", 2: "nd", 3: "rd"}
    return f"{number}{suffixes.get(number % 10, 'th')}"
