from datetime import UTC, datetime

from django.utils import timezone

from scheduling.triggers.durations import parse_duration


def parse_time(text: str, now: datetime) -> datetime:
    """Read an ISO 8601 time, `now`, or a duration, which means that long ago."""
    text = text.strip()
    if text.lower() == "now":
        return now
    try:
        moment = datetime.fromisoformat(text.upper())
        return (moment if moment.tzinfo else timezone.make_aware(moment)).astimezone(UTC)
    except (ValueError, OverflowError):
        pass
    if text.isdigit() and len(text) > 8:
        raise ValueError(f"{text} could be a Unix time or an age. Give a date, or {text}s.")
    try:
        return now - parse_duration(text.removeprefix("-"))
    except ValueError:
        raise ValueError(
            f"{text!r} is neither a time, such as 2026-03-01 or 2026-03-01T09:30:00Z, "
            "nor a duration, such as 15m or 2d."
        ) from None
