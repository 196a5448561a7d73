import math
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from functools import partial
from typing import Any

from django.core.exceptions import ValidationError
from django.core.management import BaseCommand, CommandError, CommandParser

from pipeline.inputs.dispatch import Unavailable
from pipeline.inputs.generator import append, open_output, paced, store_lines, unpaced
from pipeline.inputs.opening import cause
from pipeline.models import Generator
from pipeline.paths import absolute
from pipeline.samples import FORMATS, MIXED, Samples

STANDARD_OUTPUT = "-"
UNPACED_STEP = 0.01  # Seconds between the times of records that are made all at once.
SEEDED_START = datetime(2025, 1, 1, tzinfo=UTC)  # So that a seed always gives the same file.


class Command(BaseCommand):
    help = "Make sample log records, or start and stop the generator that the collector runs."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "--rate", type=float, help="records a second; 10 unless --count is given"
        )
        parser.add_argument("--burst-factor", type=float, help="a burst multiplies the rate by it")
        parser.add_argument("--burst-every", type=int, metavar="SECONDS", help="by default 60")
        parser.add_argument("--burst-seconds", type=int, metavar="SECONDS", help="by default 5")
        parser.add_argument("--format", choices=[MIXED, *FORMATS])
        parser.add_argument("--levels", help="the level mix, such as info=90,error=10")
        parser.add_argument("--seed", type=int, help="the same seed gives the same events")
        parser.add_argument("--source", help="the records' source; by default `generator`")
        parser.add_argument(
            "--output", metavar="FILE", help="append here, not to storage; - prints"
        )
        mode = parser.add_mutually_exclusive_group()
        mode.add_argument("--count", type=int, help="stop after this many records")
        shared: dict[str, Any] = {"dest": "running", "action": "store_const"}
        mode.add_argument("--start", const=True, help="start the collector's generator", **shared)
        mode.add_argument("--stop", const=False, help="stop the collector's generator", **shared)

    def handle(self, *, count: int | None, **options: Any) -> None:
        given = {name: options[name] for name in Generator.SETTINGS if options[name] is not None}
        shared = "running" in given
        printing = given.get("output") == STANDARD_OUTPUT and not shared
        if given.get("output"):
            given["output"] = "" if printing else absolute(given["output"])
        generator = Generator.load() if shared else Generator()
        for name, value in given.items():
            setattr(generator, name, value)
        try:
            generator.full_clean(validate_unique=False, validate_constraints=False)
        except ValidationError as error:
            problems = (
                f"--{name.replace('_', '-')}: {texts[0]}"
                for name, texts in error.message_dict.items()
            )
            raise CommandError("\n".join(problems)) from None
        if count is not None and count < 0:
            raise CommandError("--count: Give 0 or more.")

        if shared:
            generator.save()
            state = (
                f"set to {generator.rate:g} records a second" if generator.running else "stopped"
            )
            self.stderr.write(f"The generator is {state}.", style_func=str)
            return
        samples = Samples(generator.format, generator.levels, generator.seed)
        if count is None or given.keys() & Generator.PACE:
            batches = paced(samples, generator.pace, count=math.inf if count is None else count)
        else:
            repeatable = "seed" in given and "output" in given
            start = SEEDED_START.timestamp() if repeatable else time.time() - count * UNPACED_STEP
            batches = unpaced(samples, count=count, start=start, step=UNPACED_STEP)
        made = 0
        try:
            with suppress(KeyboardInterrupt, BrokenPipeError), sink(generator, printing) as write:
                for lines in batches:
                    write(lines)
                    made += lines.count(b"\n")
        except (OSError, Unavailable) as error:
            raise CommandError(
                f"Cannot write {generator.output or 'the records'}: {cause(error)}."
            ) from None
        self.stderr.write(f"Made {made:,} records.", style_func=str)


@contextmanager
def sink(generator: Generator, printing: bool) -> Iterator[Callable[[bytes], object]]:
    if not (printing or generator.output):
        yield partial(store_lines, generator.source)
        return
    with (
        open(sys.stdout.fileno(), "wb", closefd=False)
        if printing
        else open_output(generator.output) as file
    ):
        yield partial(append, file)
