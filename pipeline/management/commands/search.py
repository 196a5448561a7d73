import os
import re
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from django.core.management import BaseCommand, CommandError, CommandParser

from pipeline.search.errors import InvalidSearch, QueryError, SearchFailed

if TYPE_CHECKING:
    from polars import DataFrame

    from pipeline.search.criteria import Search

DEFAULT_LIMIT = 100
FOLLOW_LIMIT = 10
NEGATED = re.compile(r"-(?!-|(h|f|v[0-3]?)$)")


class Command(BaseCommand):
    help = "Search the stored logs, newest first."
    requires_system_checks = []

    def create_parser(self, prog_name: str, subcommand: str, **options: Any) -> CommandParser:
        # Or a search for --force would pass for --force-color, and match everything.
        return super().create_parser(prog_name, subcommand, allow_abbrev=False, **options)

    def run_from_argv(self, argv: list[str]) -> None:
        # A space in front keeps argparse from taking a negated term, such as -health, for options.
        super().run_from_argv([f" {word}" if NEGATED.match(word) else word for word in argv])

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "query",
            nargs="*",
            help="such as 'timeout level>=warning'; put -- before text such as --force",
        )
        parser.add_argument("--since", default="", metavar="T", help="a time, or an age like 15m")
        parser.add_argument("--until", default="", metavar="T", help="the same; not included")
        parser.add_argument(
            "--limit", type=int, metavar="N", help=f"{DEFAULT_LIMIT} records by default; 0 for all"
        )
        parser.add_argument("--output", choices=["text", "jsonl", "csv"], default="text")
        mode = parser.add_mutually_exclusive_group()
        mode.add_argument("--follow", "-f", action="store_true", help="go on with new records")
        mode.add_argument("--count", action="store_true", help="print the number of matches")
        mode.add_argument("--count-by", metavar="FIELD", help="count each value of a field")

    def handle(self, *args: Any, **options: Any) -> None:
        from pipeline.search.criteria import Search

        if (options["limit"] or 0) < 0:
            raise CommandError("--limit cannot be negative. 0 means every match.")
        query = " ".join(options["query"]).strip()
        try:
            self.answer(Search.parse(query, options["since"], options["until"]), options)
        except QueryError as error:
            raise CommandError(error.pointing_into(query)) from error
        except (InvalidSearch, SearchFailed) as error:
            raise CommandError(error) from error

    def answer(self, search: "Search", options: dict[str, Any]) -> None:
        from pipeline.search import counts, output

        if options["count"]:
            self.print([f"{counts.count(search)}\n"])
        elif (field := options["count_by"]) is not None:
            groups = counts.count_by(search, field)
            self.print(output.render_groups(groups, options["output"], options["limit"] or None))
            if groups.missing:
                self.note(f"Matching records without {field}: {groups.missing:,}.")
        else:
            wanted = not (options["no_color"] or os.environ.get("NO_COLOR"))
            colour = options["force_color"] or (wanted and self.stdout.isatty())
            chunks = self.find(search, options["limit"], follow=options["follow"])
            self.print(output.render_records(chunks, options["output"], colour=colour))

    def find(self, search: "Search", limit: int | None, *, follow: bool) -> Iterator["DataFrame"]:
        from pipeline.search import records

        if follow:
            yield from records.follow(search, FOLLOW_LIMIT if limit is None else limit)
            return
        shown = 0
        for page in records.pages(search, DEFAULT_LIMIT if limit is None else limit):
            shown += page.records.height
            yield page.records
        if page.next and limit is None:
            self.note(f"These are the newest {shown} matches. --limit 0 shows all.")
        elif not shown:
            self.note("No record matches.")

    def print(self, pieces: Iterable[str]) -> None:
        for piece in pieces:
            self.stdout.write(piece, ending="")
            self.stdout.flush()

    def note(self, message: str) -> None:
        self.stderr.write(message, style_func=str)
