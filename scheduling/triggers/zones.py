"""Time zones by name."""

from difflib import get_close_matches
from functools import cache
from zoneinfo import ZoneInfo, available_timezones


def parse_zone(name: str) -> ZoneInfo:
    """Find an IANA zone, in any letter case. Raise ValueError, with a suggestion, if none fits."""
    names = _names_by_lower_case()
    wanted = name.strip().lower().replace(" ", "_")
    if wanted in names:
        return ZoneInfo(names[wanted])
    cities = [known for known in names if known.endswith(f"/{wanted}")]
    close = cities or get_close_matches(wanted, names, n=1, cutoff=0.8)
    advice = f"did you mean {names[close[0]]}?" if close else "use a name such as Europe/Berlin."
    raise ValueError(f"'{name}' is not a time zone: {advice}")


@cache
def _names_by_lower_case() -> dict[str, str]:
    return {name.lower(): name for name in sorted(available_timezones())}
