from typing import TYPE_CHECKING
from zoneinfo import ZoneInfo

from django.conf import settings

if TYPE_CHECKING:
    from pipeline.parsing.parser import Options


def parser_options(format: str = "", timezone: str = "", encoding: str = "utf-8") -> "Options":
    """Turn what a user typed into the parser's options, or raise ValueError. Loads Polars."""
    from pipeline.parsing.parser import Options

    try:
        zone = ZoneInfo(timezone or settings.TIME_ZONE)
    except (KeyError, ValueError, OSError):
        raise ValueError(f"Unknown time zone {timezone!r}. Use one like Europe/Berlin.") from None
    return Options(format or None, zone, encoding)
