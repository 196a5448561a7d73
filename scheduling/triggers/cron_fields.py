"""One cron field: its lists, ranges, steps and names, as each dialect reads them."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

UNIX, SPRING, QUARTZ = DIALECTS = ("unix", "spring", "quartz")

MONTH_NAMES = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)
WEEKDAY_NAMES = ("Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday")

TERM = re.compile(r"(?:(?P<star>\*)|(?P<first>\w+)(?:-(?P<last>\w+))?)?(?:/(?P<step>[0-9]+))?")


class CronError(ValueError):
    """An expression that cannot be used. The message says why, and what to write instead."""


class Field(NamedTuple):
    name: str
    low: int
    high: int
    names: tuple[str, ...] = ()  # Of the values from `low` upwards.

    def error(self, text: str, problem: str) -> CronError:
        return CronError(f"'{text}' in the {self.name} field {problem}.")

    def number(self, text: str) -> int:
        abbreviations = [name[:3].upper() for name in self.names]
        if text in abbreviations:
            return self.low + abbreviations.index(text)
        # Spring takes 0 for Sunday too, but its * starts at Monday.
        low = 0 if self == WEEKDAY[SPRING] else self.low
        if text.isascii() and text.isdigit() and low <= int(text) <= self.high:
            return int(text)
        names = f" or {abbreviations[0]} to {abbreviations[-1]}" if self.names else ""
        raise self.error(text, f"is not allowed: use {low} to {self.high}{names}")


SECOND = Field("second", 0, 59)
MINUTE = Field("minute", 0, 59)
HOUR = Field("hour", 0, 23)
DAY = Field("day of month", 1, 31)
MONTH = Field("month", 1, 12, MONTH_NAMES)
YEAR = Field("year", 1970, 2199)
WEEKDAY = {
    UNIX: Field("day of week", 0, 7, WEEKDAY_NAMES),
    SPRING: Field("day of week", 1, 7, WEEKDAY_NAMES[1:] + WEEKDAY_NAMES[:1]),
    QUARTZ: Field("day of week", 1, 7, WEEKDAY_NAMES),
}


@lru_cache(maxsize=4096)
def read_field(text: str, field: Field, dialect: str) -> tuple[int, ...]:
    """The values that an upper-case field allows, in order."""
    terms = text.split(",")
    if "" in terms:
        raise field.error(text, "has an empty item: remove the extra comma")
    return tuple(sorted({value for term in terms for value in _read_term(term, field, dialect)}))


def _read_term(term: str, field: Field, dialect: str) -> list[int]:
    match = TERM.fullmatch(term)
    if not match or (term.startswith("/") and dialect != QUARTZ):
        low, high = field.low, field.high
        raise field.error(term, f"cannot be read: write it like *, {low}, {low}-{high} or */2")
    step = int(match["step"] or 1)
    if step == 0:
        raise field.error(term, "has a step of 0: use 1 or more")
    if dialect == QUARTZ and step > field.high and not match["last"]:
        raise field.error(term, f"has too long a step for Quartz: use 1 to {field.high}")
    if not match["first"]:
        return [*range(field.low, field.high + 1, step)]

    first = field.number(match["first"])
    if dialect == QUARTZ and match["first"].isalpha() and match["step"]:
        return _read_term(term.partition("/")[0], field, dialect)  # Quartz stops at the slash.
    if not match["last"]:
        return [*range(first, field.high + 1, step)] if match["step"] else [first]
    last = field.number(match["last"])
    if field == WEEKDAY[SPRING] and first == 7:
        first = 0  # So SUN-THU runs forwards.
    if first <= last:
        return [*range(first, last + 1, step)]
    if field == YEAR:
        raise field.error(term, f"runs backwards: write {last}-{first}")
    # Where Sunday is both 0 and 7, it must count once.
    low = 1 if field.name == "day of week" else field.low
    wrapped = [*range(first, field.high + 1), *range(low, last + 1)][::step]
    if dialect != QUARTZ:
        raise field.error(term, f"runs backwards: to wrap around, write {spell(sorted(wrapped))}")
    return wrapped


def spell(values: Sequence[int]) -> str:
    """Ordered values as a field that lists them."""
    return ",".join(str(a) if a == b else f"{a}-{b}" for a, b in runs_of(values))


def runs_of(values: Sequence[int], shortest: int = 3) -> list[tuple[int, int]]:
    """Ordered values as (first, last) pairs. Values in a run below `shortest` stand alone."""
    pairs: list[tuple[int, int]] = []
    for _, group in groupby(enumerate(values), key=lambda item: item[1] - item[0]):
        run = [value for _, value in group]
        pairs += [(run[0], run[-1])] if len(run) >= shortest else [(n, n) for n in run]
    return pairs
