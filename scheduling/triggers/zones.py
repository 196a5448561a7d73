"""Time zones by name, and times as people write them."""

from datetime import UTC, datetime
from difflib import get_close_matches
from functools import cache
from zoneinfo import ZoneInfo, available_timezones


def parse_zone(name: str) -> ZoneInfo:
    """Find an IANA zone, in any letter case. Raise ValueError, with a suggestion, if none fits."""
    names = _names_by_lower_case()
    wanted = name.strip().lower().replace(" ", "_")
    if wanted in names:
        return ZoneInfo(names[wanted])
    # Only places: the nearest name to AEST is EST, and Etc/GMT+2 is two hours behind GMT.
    places = [known for known in names if "/" in known and not known.startswith("etc/")]
    cities = [known for known in places if known.endswith(f"/{wanted}")]
    close = cities or get_close_matches(wanted, places, n=1, cutoff=0.8)
    advice = f"did you mean {names[close[0]]}?" if close else "use a name such as Europe/Berlin."
    raise ValueError(f"'{name}' is not a time zone: {advice}")


def read_time(value: object, zone: ZoneInfo) -> datetime:
    """Read ISO 8601, giving UTC. A time without an offset is in `zone`. Raise ValueError."""
    try:
        moment = datetime.fromisoformat(str(value).strip().upper())
    except ValueError:
        raise ValueError(f"{value!r} is not a time such as 2030-01-31T09:00:00+01:00.") from None
    if not 1970 <= moment.year < 9000:
        raise ValueError(f"{moment:%Y-%m-%d} is not between the years 1970 and 9000.")
    if not moment.tzinfo and zone.utcoffset(moment) != zone.utcoffset(moment.replace(fold=1)):
        raise ValueError(f"The clocks in {zone} skip or repeat {value}. Add its offset.")
    return moment.replace(tzinfo=moment.tzinfo or zone).astimezone(UTC)


@cache
def _names_by_lower_case() -> dict[str, str]:
    return {name.lower(): name for name in sorted(available_timezones())}
