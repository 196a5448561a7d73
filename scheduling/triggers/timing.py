"""Every kind of trigger as one thing: a sequence of slots."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import islice

INSTANT = timedelta(microseconds=1)
MAX_COUNTED = 10_000  # Counting a cron's slots means visiting each.

NextAfter = Callable[[datetime], datetime | None]


@dataclass(frozen=True)
class FixedRate:
    """Slots lie on a grid, so lateness never becomes drift."""

    anchor: datetime
    every: timedelta

    def __call__(self, moment: datetime) -> datetime:
        # In UTC, because Python subtracts times of one zone by the wall clock.
        anchor = self.anchor.astimezone(UTC)
        return anchor + ((moment - anchor) // self.every + 1) * self.every


def once(at: datetime) -> NextAfter:
    return lambda moment: at if moment < at else None


def never(moment: datetime) -> None:
    """For triggers whose next slot waits on an event, not on the clock."""


@dataclass(frozen=True)
class Timing:
    trigger: NextAfter
    starts_at: datetime | None = None
    ends_at: datetime | None = None

    def next_after(self, moment: datetime) -> datetime | None:
        if self.starts_at and moment < self.starts_at:
            moment = self.starts_at.astimezone(UTC) - INSTANT
        slot = self.trigger(moment)
        return None if slot and self.ends_at and slot > self.ends_at else slot

    def slots(self, after: datetime, until: datetime | None = None) -> Iterator[datetime]:
        slot = self.next_after(after)
        while slot and (until is None or slot <= until):
            yield slot
            slot = self.next_after(slot)

    def last_slots(self, first: datetime, until: datetime, count: int) -> list[datetime]:
        """The last `count` slots from the slot `first` to `until`, without visiting them all."""
        window = timedelta(seconds=1)
        while until - window > first:
            if len(found := deque(self.slots(until - window, until), count)) == count:
                return list(found)
            window *= 4
        return [first, *deque(self.slots(first, until), count)][-count:]

    def count(self, first: datetime, last: datetime) -> int | None:
        """How many slots there are from one to another, or None if too many to count."""
        if isinstance(self.trigger, FixedRate):
            return (last - first) // self.trigger.every + 1
        counted = 1 + sum(1 for _ in islice(self.slots(first, last), MAX_COUNTED))
        return counted if counted <= MAX_COUNTED else None
