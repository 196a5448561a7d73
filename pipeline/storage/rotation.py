"""The upkeep of the store, as a series of short steps that are each safe to interrupt."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta

from django.utils import timezone

from pipeline.models import RecordCounter
from pipeline.storage import compaction, files, sealing, segments, table

TIME_BUDGET = timedelta(seconds=60)  # What is left then waits for the next rotation.
OUTCOMES = ("files_deleted", "records_sealed", "rows_trimmed", "segments_compacted")


class RotationError(Exception):
    """Some segments could not be handled. The work on all others is done."""


def rotate(*, now: datetime | None = None, budget: timedelta = TIME_BUDGET) -> dict[str, int]:
    """Delete unused files, seal, trim and compact. Any number of rotations may run at once."""
    deadline = time.monotonic() + budget.total_seconds()
    done = dict.fromkeys(OUTCOMES, 0)
    problems: list[str] = []
    for outcome, count in steps(now or timezone.now(), problems):
        done[outcome] += count
        if time.monotonic() >= deadline:
            break
    if problems:
        more = f" So did {len(problems) - 1} more." if len(problems) > 1 else ""
        raise RotationError(f"A step of the rotation failed: {problems[0]}{more}")
    return done


def steps(now: datetime, problems: list[str]) -> Iterator[tuple[str, int]]:
    # Deleting comes first: on a full disk, it makes the room that the other steps need.
    for segment in segments.past_their_grace(now):
        with noting(problems):
            segments.delete(segment)
            yield "files_deleted", 1

    last_id = RecordCounter.read().last_id
    with noting(problems):
        while (counter := RecordCounter.read()).sealed_id < last_id:
            if not (sealed := sealing.seal(counter)):
                break
            yield "records_sealed", sealed

    for trimmed in table.trim():
        yield "rows_trimmed", trimmed

    for group in compaction.plan():
        sound = []
        for segment in group:
            with noting(problems):
                files.verify(segment)  # Or damage would get a fresh checksum, and pass for sound.
                sound.append(segment)
        with noting(problems):
            yield "segments_compacted", compaction.merge(sound) if len(sound) > 1 else 0


@contextmanager
def noting(problems: list[str]) -> Iterator[None]:
    try:
        yield
    except files.SegmentError as error:
        problems.append(str(error))
