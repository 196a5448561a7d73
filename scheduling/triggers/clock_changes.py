"""When a time zone's clocks jump, and which times on the wall they skip or repeat."""

from bisect import bisect_left
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

ONE_SECOND = timedelta(seconds=1)
ONE_DAY = timedelta(days=1)


class ClockChange(NamedTuple):
    """At the moment `at`, the wall times from `start` up to `end` are skipped or begin again."""

    at: datetime
    start: datetime
    end: datetime
    skips: bool


def change_around(wall: datetime, zone: ZoneInfo) -> ClockChange | None:
    """The change that skips or repeats this wall time, if there is one."""
    other = wall.replace(fold=1 - wall.fold)
    if zone.utcoffset(wall) == zone.utcoffset(other):
        return None
    return _find_change(*sorted([wall.astimezone(UTC), other.astimezone(UTC)]), zone=zone)


def changes_in_year_after(moment: datetime, zone: ZoneInfo) -> Iterator[ClockChange]:
    start = moment.astimezone(UTC)
    for _ in range(365):
        if _offset(start, zone) != _offset(start + ONE_DAY, zone):
            yield _find_change(start, start + ONE_DAY, zone=zone)
        start += ONE_DAY


def _find_change(before: datetime, after: datetime, *, zone: ZoneInfo) -> ClockChange:
    # zoneinfo does not list its transitions, so search for the second at which the offset turns.
    old, new = _offset(before, zone), _offset(after, zone)
    before = before.replace(microsecond=0)
    seconds = range((after - before) // ONE_SECOND + 1)
    turn = bisect_left(seconds, True, key=lambda n: _offset(before + n * ONE_SECOND, zone) == new)
    at = before + turn * ONE_SECOND
    start, end = sorted((at + offset).replace(tzinfo=zone) for offset in (old, new))
    return ClockChange(at, start, end, skips=new > old)


def _offset(moment: datetime, zone: ZoneInfo) -> timedelta:
    return moment.astimezone(zone).utcoffset() or timedelta(0)
