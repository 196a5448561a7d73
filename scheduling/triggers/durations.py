"""Durations as people write them: 90s, 1h30m, 500ms, PT1M, or a number of seconds."""

import re
from datetime import timedelta
from decimal import Decimal

LONGEST = timedelta(days=36_500)  # Leaves room to add a duration to any real date.
MICROSECOND = timedelta(microseconds=1)
MICROSECONDS_IN = {
    "w": 604_800_000_000,
    "d": 86_400_000_000,
    "h": 3_600_000_000,
    "m": 60_000_000,
    "s": 1_000_000,
    "ms": 1_000,
    "us": 1,
}

NUMBER = r"(?:[0-9]{1,20}(?:\.[0-9]{1,20})?|\.[0-9]{1,20})"


def _amounts(*units: str) -> str:
    return "".join(rf"(?:(?P<{unit}>{NUMBER}) *{unit} *)?" for unit in units)


SHORT = re.compile(_amounts(*MICROSECONDS_IN))
ISO_8601 = re.compile(rf"p{_amounts('w', 'd')}(?:t(?=.){_amounts('h', 'm', 's')})?")


def parse_duration(value: str | int | float | timedelta) -> timedelta:
    """Read a duration from zero to LONGEST. Raise ValueError for anything else."""
    if isinstance(value, timedelta):
        microseconds: float | Decimal = value // MICROSECOND
    elif isinstance(value, int | float) and not isinstance(value, bool):
        microseconds = value * MICROSECONDS_IN["s"]
    else:
        microseconds = _read(str(value))
    if not 0 <= microseconds <= LONGEST // MICROSECOND:
        raise ValueError(f"'{value}' is not a duration between 0s and {format_duration(LONGEST)}.")
    return round(microseconds) * MICROSECOND


def format_duration(duration: timedelta) -> str:
    """The short spelling, such as 1h30m, which parse_duration reads back exactly."""
    rest, text = abs(duration) // MICROSECOND, ""
    for unit in ("d", "h", "m", "s", "ms", "us"):
        amount, rest = divmod(rest, MICROSECONDS_IN[unit])
        text += f"{amount}{unit}" if amount else ""
    return f"-{text}" if duration < timedelta(0) else text or "0s"


def _read(value: str) -> Decimal:
    text = value.strip().lower()
    if re.fullmatch(NUMBER, text):
        text += "s"
    match = SHORT.fullmatch(text) or ISO_8601.fullmatch(text.replace(",", "."))
    if not match or not match.lastgroup:
        raise ValueError(f"'{value}' is not a duration: {_advice(text)}")
    amounts = match.groupdict(default="0")
    return sum((Decimal(n) * MICROSECONDS_IN[unit] for unit, n in amounts.items()), Decimal())


def _advice(text: str) -> str:
    if misplaced := re.fullmatch(rf"pt({NUMBER}[dw])(.*)", text):
        days, time = misplaced.group(1).upper(), misplaced.group(2).upper()
        return f"did you mean P{days}{time and 'T'}{time}?"
    if re.match(rf"p{NUMBER}[ym]|{NUMBER} *(y|mo)", text):
        return "months and years vary in length, so give days, such as 30d."
    if text.startswith("-"):
        return "it cannot be negative."
    return "write it like 90s, 1h30m, 500ms, 2d or PT1M."
