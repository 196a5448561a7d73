import math
import os
import re
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from django.core.management import BaseCommand, CommandError, CommandParser
from django.utils.text import Truncator

from pipeline.search.errors import InvalidSearch, NoSuchRecord, QueryError, SearchFailed

if TYPE_CHECKING:
    from polars import DataFrame

    from pipeline.search.criteria import Search

DEFAULT_LIMIT = 100
FOLLOW_LIMIT = 10
BAR_WIDTH = 40
VALUE_WIDTH = 60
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
        mode.add_argument("--histogram", action="store_true", help="count over time")
        mode.add_argument("--stats", metavar="FIELD", help="sum up a field's numbers")
        mode.add_argument("--fields", action="store_true", help="list fields and their top values")
        mode.add_argument("--patterns", action="store_true", help="group messages into templates")
        mode.add_argument(
            "--around", type=int, metavar="ID", help="print a record among its source's others"
        )
        parser.add_argument("--step", default="", help="of the histogram, such as 5m or 1d")

    def handle(self, *args: Any, **options: Any) -> None:
        from pipeline.search.criteria import Search

        if (options["limit"] or 0) < 0:
            raise CommandError("--limit cannot be negative. 0 means every match.")
        query = " ".join(options["query"]).strip()
        if options["step"] and not options["histogram"]:
            raise CommandError("--step goes with --histogram.")
        if options["around"] is not None and (query or options["since"] or options["until"]):
            raise CommandError("--around shows every neighbour, so it takes no query or times.")
        try:
            self.answer(Search.parse(query, options["since"], options["until"]), options)
        except QueryError as error:
            raise CommandError(error.pointing_into(query)) from error
        except (InvalidSearch, NoSuchRecord, SearchFailed) as error:
            raise CommandError(error) from error

    def answer(self, search: "Search", options: dict[str, Any]) -> None:
        from pipeline.search import counts, fields, output

        form, limit = options["output"], options["limit"]
        if options["count"]:
            self.print([f"{counts.count(search)}\n"])
        elif (field := options["count_by"]) is not None:
            groups = fields.count_by(search, field)
            self.print(output.render_groups(groups, form, limit or None))
            self.note_missing(search, field, groups.counts.height, groups.missing)
        elif (field := options["stats"]) is not None:
            stats = fields.stats(search, field)
            self.print(output.render_table([stats], form))
            self.note_missing(search, field, stats["count"], stats["missing"], "a number in ")
        elif options["histogram"]:
            self.print(output.render_table(self.buckets(search, options["step"], form), form))
        elif options["fields"]:
            self.print(output.render_table(self.fields(search, limit or None, form), form))
        elif options["patterns"]:
            self.print(output.render_table(self.patterns(search, limit, form), form))
        else:
            wanted = not (options["no_color"] or os.environ.get("NO_COLOR"))
            colour = options["force_color"] or (wanted and self.stdout.isatty())
            self.print(output.render_records(self.find(search, options), form, colour=colour))

    def note_missing(
        self, search: "Search", field: str, found: int, missing: int, what: str = ""
    ) -> None:
        from pipeline.search.fields import similar_names

        if missing:
            self.note(f"Matching records without {what}{field}: {missing:,}.")
        if missing and not found and (names := similar_names(search, field)):
            self.note(f"Did you mean {' or '.join(map(repr, names))}?")

    def buckets(self, search: "Search", step: str, form: str) -> list[dict[str, Any]]:
        from pipeline.search.histogram import histogram

        buckets = histogram(search, step)["buckets"]
        most = max((bucket["count"] for bucket in buckets), default=0) or 1
        for bucket in buckets:
            if form == "csv":
                bucket |= bucket.pop("levels")
            elif form == "text":
                levels = bucket.pop("levels")
                bucket["errors"] = levels["error"] + levels["critical"]
                bucket[""] = "#" * math.ceil(BAR_WIDTH * bucket["count"] / most)
        return buckets

    def fields(self, search: "Search", limit: int | None, form: str) -> list[dict[str, Any]]:
        from pipeline.search.fields import overview

        found = overview(search, limit)
        if found["sampled"]:
            self.note(f"From the newest {found['records']:,} matches.")
        if form != "jsonl":
            for field in found["fields"]:
                values = (
                    f"{Truncator(each['value']).chars(VALUE_WIDTH)} ({each['count']})"
                    for each in field["values"]
                )
                field["values"] = ", ".join(values)
        return found["fields"]

    def patterns(self, search: "Search", limit: int | None, form: str) -> list[dict[str, Any]]:
        from pipeline.search.patterns import patterns

        found = patterns(search, DEFAULT_LIMIT if limit is None else limit or None)
        if found["sampled"]:
            self.note(f"From the last {found['records']:,} matches to arrive.")
        if limit is None and found["distinct"] > DEFAULT_LIMIT:
            self.note(f"These are {DEFAULT_LIMIT} of {found['distinct']:,}. --limit 0 shows all.")
        if form != "text":
            return found["patterns"]
        return [
            {"count": each["count"], "": "new" if each["new"] else "", "pattern": each["pattern"]}
            for each in found["patterns"]
        ]

    def find(self, search: "Search", options: dict[str, Any]) -> Iterator["DataFrame"]:
        from pipeline.search import neighbours, records

        limit = options["limit"]
        if options["around"] is not None:
            yield neighbours.context(options["around"], limit, limit)
            return
        if options["follow"]:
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
