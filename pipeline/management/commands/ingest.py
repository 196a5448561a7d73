import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from django.core.management import BaseCommand, CommandError, CommandParser

from pipeline.inputs.opening import READ_ERRORS, cause
from pipeline.inputs.positions import Duplicate
from pipeline.parser_options import add_parser_arguments, options_from_arguments
from pipeline.paths import printable
from pipeline.storage.disk import waiting_for_room

# Polars gives memory back within a second, and each batch would pay to have it mapped again.
KEEP_FREED_MEMORY = "dirty_decay_ms:10000,oversize_threshold:0"


class Command(BaseCommand):
    help = "Store the records in log files. Run again, it adds only what is new."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        add_parser_arguments(parser)
        parser.add_argument("--source", default="", help="the records' source; by default the path")

    def handle(self, *, paths: list[str], source: str, **given: Any) -> None:
        os.environ.setdefault("_RJEM_MALLOC_CONF", KEEP_FREED_MEMORY)  # Before Polars is loaded.
        from pipeline.inputs.ingestion import Ingestion, bytes_after_each, expand, size_of

        options = options_from_arguments(given)
        inputs = [(path, size_of(path)) for path in expand(paths)]
        total = sum(size for _, size in inputs)
        started, done, records, problems = time.monotonic(), 0, 0, []
        with progress_bar(total) as show, waiting_for_room(say):
            for (path, size), later in zip(inputs, bytes_after_each(inputs), strict=True):
                label = printable(path)
                ingestion = Ingestion(path, printable(source), options, later_bytes=later)
                try:
                    for bytes_done in ingestion.run():
                        show(done + bytes_done)
                except Duplicate as original:
                    say(f"{label}: passed over, as it is a copy of {original}.")
                except (ValueError, *READ_ERRORS) as error:
                    problems.append(f"{label}: {cause(error)}")
                except KeyboardInterrupt:
                    message = "Interrupted. Run it again to store the rest of the files."
                    raise CommandError(message, returncode=130) from None
                else:
                    if size and not ingestion.records:
                        say(f"{label}: nothing new.")
                done, records = done + size, records + ingestion.records
                show(done)
        seconds = time.monotonic() - started
        say(f"Stored {records:,} record{'s' * (records != 1)} in {seconds:.1f} s.")
        if problems:
            raise CommandError("\n".join(problems))


def say(message: str) -> None:
    print(message, file=sys.stderr)  # The progress bar swaps this stream, to print above itself.


@contextmanager
def progress_bar(total: int) -> Iterator[Callable[[int], None]]:
    if not sys.stderr.isatty():
        yield lambda done: None
        return
    from rich import progress
    from rich.console import Console

    columns = [
        progress.BarColumn(),
        progress.DownloadColumn(),
        progress.TransferSpeedColumn(),
        progress.TimeRemainingColumn(),
    ]
    with progress.Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("", total=total or None)
        yield lambda done: bar.update(task, completed=done)
