import sys
from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from django.core.management.base import BaseCommand, CommandError, CommandParser

from pipeline.inputs.opening import READ_ERRORS, STANDARD_INPUT, cause, open_input, read_up_to
from pipeline.parser_options import add_parser_arguments, options_from_arguments
from pipeline.paths import printable

if TYPE_CHECKING:
    import polars as pl

    from pipeline.parsing.parser import Options

CHUNK = 4 * 1024 * 1024


class Command(BaseCommand):
    help = "Print the records in log files as JSON Lines, in file order. Stores nothing."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        add_parser_arguments(parser)

    def handle(self, *args: Any, paths: list[str], **given: Any) -> None:
        from pipeline.parsing.parser import NotText

        options = options_from_arguments(given)
        problems = []
        for path in paths:
            try:
                problems += self.print_records(path, options)
            except BrokenPipeError:
                raise  # No fault of the file.
            except (NotText, *READ_ERRORS) as error:
                problems.append(f"{path}: {cause(error)}")
        if problems:
            raise CommandError("\n".join(problems))

    def print_records(self, path: str, options: "Options") -> list[str]:
        """Print a file's records and a count by format. Return what is wrong with its times."""
        import polars as pl

        from pipeline.parsing.frame import field, records_jsonl

        source = printable(path)
        formats: Counter[str] = Counter()
        problems: list[str] = []
        for frame in read(path, options):
            # JSON is UTF-8, whatever the locale.
            sys.stdout.buffer.write(
                records_jsonl(frame.with_columns(source=pl.lit(source))).encode()
            )
            sys.stdout.buffer.flush()
            formats.update(dict(frame["format"].value_counts().rows()))
            problems = problems or [
                f"{path}: the date in {time!r} is ambiguous. Give --date-order dmy, mdy or ymd."
                for time in frame.select(field("ambiguous_time").drop_nulls().head(1)).to_series()
            ]
        counts = ", ".join(f"{count:,} {name}" for name, count in formats.most_common())
        self.stderr.write(f"{source}: {counts or 'no records'}", style_func=str)
        return problems


def read(path: str, options: "Options") -> Iterator["pl.DataFrame"]:
    from pipeline.parsing.parser import Flush, parse

    with open_input(path) as file:
        modified = None if path == STANDARD_INPUT else Path(path).stat().st_mtime
        data, state, flush = b"", dict[str, Any](), Flush.NONE
        while flush is Flush.NONE:
            held = len(data)
            # A pipe's lines are printed as they come.
            data, damage = read_up_to(held + (1 if modified is None else CHUNK), file, data)
            flush = Flush.LINES if damage else Flush.NONE if len(data) > held else Flush.ALL
            written_at = datetime.fromtimestamp(modified, UTC) if modified else datetime.now(UTC)
            frame, consumed, state = parse(
                data, options, state=state, written_at=written_at, flush=flush
            )
            data = data[consumed:]
            yield frame
            if damage:
                raise damage
