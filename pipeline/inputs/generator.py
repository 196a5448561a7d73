"""Makes sample records at a steady rate, into storage or a file."""

import os
import time
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from functools import partial
from typing import BinaryIO

from django.db.models import F
from django.utils import timezone

from pipeline.inputs.log_file import open_without_waiting
from pipeline.inputs.opening import cause
from pipeline.inputs.positions import StalePosition
from pipeline.models import Generator
from pipeline.parser_options import parser_options
from pipeline.paths import ProtectedPath, is_protected, refuse_unsafe
from pipeline.samples import Samples

MAX_BATCH = 5000
BATCH_INTERVAL = 0.25
IDLE_INTERVAL = 1
MAX_CATCH_UP = timedelta(seconds=5)  # A longer pause is not made up for: that would be a burst.
RATE_WINDOW = 10  # The rate is measured over this many readings.


def store_lines(source: str, lines: bytes, advance: Callable[[], None] | None = None) -> None:
    from pipeline.parsing.parser import Flush, parse
    from pipeline.storage.batches import store

    parsed = parse(lines, parser_options(), state={}, written_at=timezone.now(), flush=Flush.ALL)
    store(source, parsed.frame, advance=advance)


def open_output(path: str) -> BinaryIO:
    """Open a file for appending, unless it is one of logops's own."""
    if is_protected(path):
        raise ProtectedPath
    file = open(path, "ab", opener=open_without_waiting)  # noqa: SIM115
    try:
        refuse_unsafe(path, os.fstat(file.fileno()))
    except OSError:
        file.close()
        raise
    return file


def append(file: BinaryIO, lines: bytes) -> None:
    file.write(lines)
    file.flush()


class SharedGenerator:
    """One collector's part in running the generator.

    The row says up to when records have been made. Whichever collector moves that time on makes
    the records in between, so all of them together keep one rate.
    """

    def __init__(self) -> None:
        self.recipe: tuple[str, str, int | None] | None = None

    def step(self, _: float) -> float:
        generator = Generator.objects.filter(running=True).first()
        if generator is None:
            self.recipe = None
            return IDLE_INTERVAL
        try:
            made = self.make_due(generator, timezone.now())
        except StalePosition:
            return BATCH_INTERVAL
        except OSError as error:
            problem = f"Cannot write {generator.output or 'the records'}: {cause(error)}."
            Generator.objects.exclude(error=problem).update(error=problem)
            return IDLE_INTERVAL
        return 0 if made == MAX_BATCH else BATCH_INTERVAL

    def make_due(self, generator: Generator, now: datetime) -> int:
        gap = timedelta(seconds=1 / generator.rate)
        start = max(generator.made_until or now - gap, now - gap - MAX_CATCH_UP)
        # Not in whole gaps: a microsecond is too coarse a unit at high rates.
        count = min(MAX_BATCH, int(((now - start).total_seconds() + 1e-6) * generator.rate))
        if count <= 0:
            return 0
        recipe = (generator.format, generator.levels, generator.seed)
        if recipe != self.recipe:
            self.recipe, self.samples = recipe, Samples(*recipe)
        lines = self.samples.lines(count, start=start.timestamp(), step=1 / generator.rate)
        advance = partial(
            claim, generator, count, start + timedelta(seconds=count / generator.rate)
        )
        if generator.output:
            with open_output(generator.output) as file:
                advance()
                append(file, lines)
        else:
            store_lines(generator.source, lines, advance)
        return count


def claim(generator: Generator, count: int, until: datetime) -> None:
    unchanged = Generator.objects.filter(running=True, made_until=generator.made_until)
    changes = {"made_until": until, "last_batch_at": timezone.now(), "error": ""}
    if not unchanged.update(records=F("records") + count, **changes):
        raise StalePosition


def measure_rate(now: datetime) -> float:
    """Work out and save the rate at which records were really made of late."""
    generator = Generator.objects.first()
    if generator is None:
        return 0
    readings, rate = [], 0.0
    patience = MAX_CATCH_UP + timedelta(seconds=1 / generator.rate)
    if generator.running and generator.last_batch_at and now - generator.last_batch_at < patience:
        # A reading is timed by its batch, as the task's own time would fall anywhere between two.
        readings = generator.readings
        if generator.made_until and (not readings or readings[-1][1] != generator.records):
            reading = [generator.last_batch_at.timestamp(), generator.records]
            readings = [*readings[-RATE_WINDOW:], reading]
        if readings and (seconds := readings[-1][0] - readings[0][0]) > 0:
            rate = round((readings[-1][1] - readings[0][1]) / seconds, 2)
    if (readings, rate) != (generator.readings, generator.measured_rate):
        same_run = Generator.objects.filter(rate=generator.rate, running=generator.running)
        same_run.update(readings=readings, measured_rate=rate)
    return rate


def paced(samples: Samples, *, rate: float, count: float) -> Iterator[bytes]:
    """Yield batches of lines as they come due, for a run that is this process's own."""
    started, start_time, made = time.monotonic(), time.time(), 0
    while made < count:
        due = int(min(count, (time.monotonic() - started) * rate))
        if batch := min(MAX_BATCH, due - made):
            yield samples.lines(batch, start=start_time + made / rate, step=1 / rate)
            made += batch
        if made == due:
            time.sleep(max(0, min(BATCH_INTERVAL, started + count / rate - time.monotonic())))


def unpaced(samples: Samples, *, count: int, start: float, step: float) -> Iterator[bytes]:
    for made in range(0, count, MAX_BATCH):
        yield samples.lines(min(MAX_BATCH, count - made), start=start + made * step, step=step)
