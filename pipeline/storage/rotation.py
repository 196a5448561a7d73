"""The upkeep of the store, as a series of short steps that are each safe to interrupt."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta

from django.db.models import F
from django.utils import timezone

from pipeline.models import RecordCounter, Rotation, RotationPolicy
from pipeline.storage import compaction, disk, files, retention, sealing, segments, table
from pipeline.storage.errors import SegmentError

TIME_BUDGET = timedelta(seconds=60)  # What is left then waits for the next rotation.
MAX_PROBLEMS = 20  # In a run's record.
COMPACTION_ROOM = 128 << 20  # Free bytes. A merge takes space long before it gives any back.


class RotationError(Exception):
    """Some segments could not be handled. The work on all others is done."""


def rotate(
    *, now: datetime | None = None, budget: timedelta = TIME_BUDGET, seal_all: bool = False
) -> dict[str, int]:
    """Carry out the policy, and record what was done. Any number of rotations may run at once."""
    deadline = time.monotonic() + budget.total_seconds()
    policy = RotationPolicy.load()
    if seal_all:
        policy.seal_records = 0
    done = dict.fromkeys(Rotation.OUTCOMES, 0)
    problems: list[str] = []

    run = Rotation.objects.filter(pk=Rotation.objects.create(started_at=timezone.now()).pk)
    Rotation.prune()
    try:
        for outcome, count in steps(policy, now or timezone.now(), problems):
            done[outcome] += count
            if count:  # Step by step, so that a run that is killed has said what it deleted.
                run.update(**{outcome: F(outcome) + count})
            if time.monotonic() >= deadline:
                run.update(out_of_time=True)
                break
    except Exception as error:
        problems.insert(0, f"{type(error).__name__}: {error}")
        raise
    finally:
        run.update(finished_at=timezone.now(), problems="\n".join(problems[:MAX_PROBLEMS]))
    if problems:
        more = f" So did {len(problems) - 1} more." if len(problems) > 1 else ""
        raise RotationError(f"A step of the rotation failed: {problems[0]}{more}")
    return done


def steps(policy: RotationPolicy, now: datetime, problems: list[str]) -> Iterator[tuple[str, int]]:
    # Deleting comes first: on a full disk, it makes the room that the other steps need.
    for segment in segments.past_their_grace(now):
        deleted = 0
        with noting(problems):
            segments.delete(segment)
            deleted = 1
        yield "files_deleted", deleted

    for segment in retention.expired(policy, now):
        deleted = 0
        with noting(problems):
            # The rows are only copies, so no search notices if a crash comes between these two.
            table.delete_copies(segment)
            deleted = retention.count_out(segment)
        yield "records_deleted", deleted

    counter = RecordCounter.read()
    last_id = counter.last_id if sealing.is_wanted(counter, policy, now) else 0
    with noting(problems):
        while (counter := RecordCounter.read()).sealed_id < last_id:
            if not (sealed := sealing.seal(counter)):
                break
            yield "records_sealed", sealed

    for trimmed in table.trim():
        yield "rows_trimmed", trimmed

    cold_before = now - policy.cold_after
    for group in compaction.plan(cold_before) if policy.compact else ():
        if disk.fullest()[0] < COMPACTION_ROOM:
            break
        sound, compacted = [], 0
        for segment in group:
            with noting(problems):
                files.verify(segment)  # Or damage would get a fresh checksum, and pass for sound.
                sound.append(segment)
        with noting(problems):
            compacted = compaction.merge(sound) if compaction.pays(sound, cold_before) else 0
        yield "segments_compacted", compacted


@contextmanager
def noting(problems: list[str]) -> Iterator[None]:
    try:
        yield
    except SegmentError as error:
        if str(error) not in problems:
            problems.append(str(error))
