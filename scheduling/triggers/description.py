"""A cron expression in English."""

from collections.abc import Callable, Sequence
from itertools import pairwise, product
from typing import TYPE_CHECKING

from scheduling.triggers.cron_days import LAST, Days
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
        step = _step(cron.years)
        years = f"every {_ordinal(step)} year from {cron.years[0]} to {cron.years[-1]}"
        dates += f" in {years if step > 1 and len(cron.years) > 4 else _spans(cron.years, str)}"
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
        return f"from {clock(first, minutes[0], seconds[0])} to {clock(last, *latest)}"

    latest = minutes[-1], seconds[-1]
    if _lists_times(cron):
        return f"at {join([clock(*time) for time in product(hours, minutes, seconds)])}"

    if len(minutes) == len(seconds) == 1:
        step = _step(hours)
        if not step:
            return f"at {join([clock(hour, *latest) for hour in hours])}"
        if len(hours) * step != 24 or hours[0]:
            return f"{_every(step, 'hour')} {between(hours[0], hours[-1])}"
        past = "" if latest == (0, 0) else f" at {clock(0, *latest)[2:]}"
        return _every(step, "hour") + past

    parts = [] if seconds == (0,) else [_within_sixty(seconds, "second")]
    if len(minutes) < 60 or not parts or parts[0].startswith("at"):
        parts.append(_within_sixty(minutes, "minute"))
    if len(parts) == 2:
        parts[1] = f"of {_in_minutes(minutes)}"
    if len(hours) == 24:
        if len(minutes) < 60 and parts[-1].startswith(("at", "of minute")):
            parts.append("of every hour")
    elif (step := _step(hours)) > 1 and len(hours) > 3:
        parts.append(f"in every {_ordinal(step)} hour {between(hours[0], hours[-1])}")
    else:
        parts.append(join([between(first, last) for first, last in runs_of(hours, shortest=2)]))
    return " ".join(parts)


def _within_sixty(values: tuple[int, ...], unit: str) -> str:
    step = _step(values)
    if len(values) * step == 60 and values[0] == 0:
        return _every(step, unit)
    if step > 1 and len(values) > 4:
        return f"at every {_ordinal(step)} {unit} from {values[0]} to {values[-1]}"
    return f"at {unit}{'s' * (len(values) > 1)} {_spans(values, str)}"


def _in_minutes(minutes: tuple[int, ...]) -> str:
    text = _within_sixty(minutes, "minute")
    if text.startswith("at "):
        return text.removeprefix("at ")
    return text if len(minutes) == 60 else f"every {_ordinal(_step(minutes))} minute"


def _dates(cron: "Cron") -> str:
    days = cron.days
    months = _spans(cron.months, lambda month: MONTH_NAMES[month - 1])
    every_month = len(cron.months) == 12
    of_months = "of the month" if every_month else f"of {months}"
    in_months = "" if every_month else f" in {months}"

    def weekdays(conjunction: str, of: str, otherwise: str) -> str:
        # A week that starts on Monday keeps Saturday and Sunday together.
        numbers = tuple(sorted(day or 7 for day in days.weekdays))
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
        return f"{dates}, or on any {weekdays('or', of_months, in_months)}".replace(
            "any the", "the"
        )
    return f"{dates}, and only if it is {weekdays('or', 'of the month', '')}"


def _days_of_month(days: Days) -> str:
    def name(date: int) -> str:
        if date > 0:
            return f"the {_ordinal(date)}"
        return "the last day" if date == LAST else f"the {_ordinal(-date)}-to-last day"

    dates = tuple(date for date in days.dates if date > 0)
    if (step := _step(dates)) > 1 and len(dates) > 4:
        words = [f"every {_ordinal(step)} day from {name(dates[0])} to {name(dates[-1])}"]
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
