"""Makes sample records at a steady rate, for dispatch or a file."""

import os
import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import BinaryIO

from django.conf import settings
from django.db.models import F
from django.utils import timezone

from pipeline.inputs.dispatch import Unavailable, dispatch
from pipeline.inputs.log_file import open_without_waiting
from pipeline.inputs.opening import cause
from pipeline.inputs.positions import StalePosition
from pipeline.models import Generator
from pipeline.parser_options import parser_options
from pipeline.paths import ProtectedPath, is_protected, refuse_unsafe
from pipeline.samples import Pace, Samples

MAX_BATCH = 5000
BATCH_INTERVAL = 0.25
IDLE_INTERVAL = 1
MAX_CATCH_UP = timedelta(seconds=5)  # A longer pause is not made up for: that would be a burst.
RATE_WINDOW = 10  # The rate is measured over this many readings.


def store_lines(source: str, lines: bytes, advance: Callable[[], None] | None = None) -> None:
    from pipeline.parsing.parser import Flush, parse

    parsed = parse(lines, parser_options(), state={}, written_at=timezone.now(), flush=Flush.ALL)
    dispatch(source, parsed.frame, advance=advance)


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
        except (OSError, Unavailable) as error:
            problem = f"Cannot write {generator.output or 'the records'}: {cause(error)}."
            Generator.objects.exclude(error=problem).update(error=problem)
            return IDLE_INTERVAL
        return 0 if made >= MAX_BATCH else BATCH_INTERVAL

    def make_due(self, generator: Generator, now: datetime) -> int:
        gap = timedelta(seconds=1 / generator.rate)
        start = max(generator.made_until or now - gap, now - gap - MAX_CATCH_UP)
        # The row's times are rounded to a microsecond.
        count = int(min(MAX_BATCH, generator.pace.due(start.timestamp(), now.timestamp() + 1e-6)))
        if count <= 0:
            return 0
        recipe = (generator.format, generator.levels, generator.seed)
        if recipe != self.recipe:
            self.recipe, self.samples = recipe, Samples(*recipe)
        times = generator.pace.times(start.timestamp(), count)
        # Claimed before the work, so that collectors share it and none is done in vain.
        claim(generator, datetime.fromtimestamp(times[-1], UTC))
        lines, advance = self.samples.lines_at(times), partial(count_made, count)
        if generator.output:
            with open_output(generator.output) as file:
                advance()
                append(file, lines)
            return count
        try:
            store_lines(generator.source, lines, advance)
        except Unavailable:
            if settings.LOGOPS_KAFKA_SERVERS:  # There, the count has committed by itself.
                Generator.objects.update(records=F("records") - count)
            raise
        return count


def claim(generator: Generator, until: datetime) -> None:
    unchanged = Generator.objects.filter(running=True, made_until=generator.made_until)
    if not unchanged.update(made_until=until):
        raise StalePosition


def count_made(count: int) -> None:
    Generator.objects.update(records=F("records") + count, last_batch_at=timezone.now(), error="")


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


def paced(samples: Samples, pace: Pace, *, count: float) -> Iterator[bytes]:
    """Yield batches of lines as they come due, for a run that is this process's own."""
    made_until = time.time()
    offset = made_until - time.monotonic()
    while count:
        now = time.monotonic() + offset
        if batch := int(min(MAX_BATCH, count, pace.due(made_until, now))):
            times = pace.times(made_until, batch)
            yield samples.lines_at(times)
            made_until, count = times[-1], count - batch
        if count and batch < MAX_BATCH:
            time.sleep(max(0, now + BATCH_INTERVAL - offset - time.monotonic()))


def unpaced(samples: Samples, *, count: int, start: float, step: float) -> Iterator[bytes]:
    for made in range(0, count, MAX_BATCH):
        yield samples.lines(min(MAX_BATCH, count - made), start=start + made * step, step=step)
