"""What a cron expression will do, for the command, the API and the schedule form."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from scheduling.triggers.cron import CronError, parse_cron
from scheduling.triggers.description import describe
from scheduling.triggers.surprises import surprises
from scheduling.triggers.zones import parse_zone, read_time

DEFAULT_COUNT = 5
MAX_COUNT = 1000


class PreviewError(CronError):
    """Bad input. `field` says which: cron, timezone, after or count."""

    def __init__(self, field: str, message: str) -> None:
        super().__init__(message)
        self.field = field


@dataclass(frozen=True)
class Preview:
    next: list[datetime]  # In the zone asked for.
    description: str
    dialect: str
    warnings: list[str]


def preview(
    expression: str,
    *,
    dialect: str | None = None,
    zone: ZoneInfo | str,
    after: datetime | str | None = None,
    count: int = DEFAULT_COUNT,
) -> Preview:
    """`after` defaults to now, and is in `zone` if it has no offset. Raise PreviewError."""
    with _blaming("cron"):
        cron = parse_cron(expression, dialect)
    with _blaming("timezone"):
        zone = parse_zone(zone) if isinstance(zone, str) else zone
    with _blaming("after"):
        start = read_time(after, zone) if after else datetime.now(UTC)
    if not 1 <= count <= MAX_COUNT:
        raise PreviewError("count", f"{count} is not a count from 1 to {MAX_COUNT:,}.")

    times: list[datetime] = []
    while len(times) < count and (moment := cron.next_after(times[-1] if times else start, zone)):
        times.append(moment.astimezone(zone))
    warnings = surprises(cron, zone, start)
    if len(times) < count:
        last = times[-1] if times else start.astimezone(zone)
        warnings.append(f"It never fires after {last.isoformat(timespec='seconds')}.")
    return Preview(times, describe(cron), cron.dialect, warnings)


@contextmanager
def _blaming(field: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise PreviewError(field, str(error)) from error
