from argparse import ArgumentParser
from pathlib import Path
from typing import TYPE_CHECKING, Any
from zoneinfo import ZoneInfo

from django.conf import settings
from django.core.management import CommandError
from django.db import connection

if TYPE_CHECKING:
    from pipeline.parsing.formats import Format
    from pipeline.parsing.parser import Options


OPTION_NAMES = ("format", "timezone", "encoding", "date_order")


def add_parser_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", metavar="PATH", help="- is standard input")
    parser.add_argument("--format", help="a built-in or custom format; by default it is recognised")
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
    return Options(find_format(format) if format else None, zone, encoding, date_order or None)


def find_format(name: str) -> "str | Format":
    """Only a name that is not built in is looked up, so `parse` mostly needs no database."""
    from pipeline.models import CustomFormat
    from pipeline.parsing.formats import FORMAT_NAMES

    if name in FORMAT_NAMES:
        return name
    # To ask an embedded database that does not exist would create it.
    exists = connection.vendor != "sqlite" or Path(connection.settings_dict["NAME"]).exists()
    ready = exists and CustomFormat._meta.db_table in connection.introspection.table_names()
    custom = {each.name: each for each in CustomFormat.objects.defer("sample")} if ready else {}
    if name not in custom:
        raise ValueError(f"Unknown format {name!r}. Use {', '.join([*FORMAT_NAMES, *custom])}.")
    return custom[name].compiled()
