"""Excluded dates and maintenance windows, one rule a line."""

import re
from collections.abc import Callable
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache
from zoneinfo import ZoneInfo

from scheduling.triggers.cron import parse_cron
from scheduling.triggers.durations import parse_duration

MAX_RULES = 1_000
LEAP_YEAR = 2000
FORMS = (
    "a date (2030-12-25), a yearly date (12-25), a range of either or of times "
    "(2030-03-01 22:00..2030-03-02 02:00), or a cron and a length (0 2 * * SUN for 2h)"
)

Rule = Callable[[datetime, ZoneInfo], bool]


def excluding_rule(rules: str, moment: datetime, zone: ZoneInfo) -> str | None:
    """The first line that covers the moment."""
    return next((line for line, covers in parse_rules(rules) if covers(moment, zone)), None)


@lru_cache(maxsize=256)
def parse_rules(text: str) -> list[tuple[str, Rule]]:
    rules = []
    for number, line in enumerate(text.removeprefix("\ufeff").splitlines(), start=1):
        # A comment's # follows a space, which the # in `MON#1` does not.
        if rule := re.split(r"(?:^|\s)#", line)[0].strip():
            try:
                rules.append((line.strip(), _parse_rule(rule.upper())))
            except (ValueError, OverflowError) as error:
                raise ValueError(f"Line {number}, '{rule}': {error}") from None
    if len(rules) > MAX_RULES:
        raise ValueError(f"A calendar can have at most {MAX_RULES:,} rules.")
    return rules


def _parse_rule(text: str) -> Rule:
    expression, is_window, length = text.partition(" FOR ")
    if is_window:
        return _recurring_window(expression, parse_duration(length))
    ends = [end.strip() for end in text.split("..", maxsplit=1)]
    if all(re.fullmatch(r"\d\d-\d\d", end) for end in ends):
        return _yearly(ends[0], ends[-1])
    if all(re.fullmatch(r"\d{4}-\d\d-\d\d", end) for end in ends):
        day_after = datetime.fromisoformat(ends[-1]) + timedelta(days=1)
        return _window(datetime.fromisoformat(ends[0]), day_after)
    if len(ends) == 2 and all(re.match(r"\d{4}-\d\d-\d\d[ T]\d\d:", end) for end in ends):
        return _window(*map(datetime.fromisoformat, ends))
    raise ValueError(f"write {FORMS}.")


def _yearly(first: str, last: str) -> Rule:
    for day in (first, last):
        date.fromisoformat(f"{LEAP_YEAR}-{day}")

    def covers(moment: datetime, zone: ZoneInfo) -> bool:
        day = f"{moment.astimezone(zone):%m-%d}"
        return first <= day <= last if first <= last else not last < day < first

    return covers


def _window(start: datetime, end: datetime) -> Rule:
    def instant(time: datetime, zone: ZoneInfo) -> datetime:
        return time.replace(tzinfo=time.tzinfo or zone).astimezone(UTC)

    if instant(start, ZoneInfo("UTC")) >= instant(end, ZoneInfo("UTC")):
        raise ValueError("it ends before it starts.")
    return lambda moment, zone: instant(start, zone) <= moment < instant(end, zone)


def _recurring_window(expression: str, length: timedelta) -> Rule:
    cron = parse_cron(expression)

    def covers(moment: datetime, zone: ZoneInfo) -> bool:
        opened = cron.next_after(moment.astimezone(UTC) - length, zone)
        return opened is not None and opened <= moment

    return covers
