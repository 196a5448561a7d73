from argparse import ArgumentParser
from typing import TYPE_CHECKING, Any
from zoneinfo import ZoneInfo

from django.conf import settings
from django.core.management import CommandError

if TYPE_CHECKING:
    from pipeline.parsing.parser import Options


OPTION_NAMES = ("format", "timezone", "encoding", "date_order")


def add_parser_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", metavar="PATH", help="- is standard input")
    parser.add_argument("--format", help="read as this format; by default it is recognised")
    parser.add_argument("--timezone", help="of times that name no zone")
    parser.add_argument("--encoding", default="utf-8")
    parser.add_argument("--date-order", help="of dates such as 01/02/2024: dmy, mdy or ymd")


def options_from_arguments(given: dict[str, Any]) -> "Options":
    try:
        return parser_options(**{name: given[name] for name in OPTION_NAMES})
    except ValueError as error:
        raise CommandError(error) from None


def parser_options(
    format: str = "", timezone: str = "", encoding: str = "utf-8", date_order: str = ""
) -> "Options":
    """Turn what a user typed into the parser's options, or raise ValueError. Loads Polars."""
    from pipeline.parsing.parser import Options

    try:
        zone = ZoneInfo(timezone or settings.TIME_ZONE)
    except (KeyError, ValueError, OSError):
        raise ValueError(f"Unknown time zone {timezone!r}. Use one like Europe/Berlin.") from None
    return Options(format or None, zone, encoding, date_order or None)
