"""Hands the most urgent ready jobs to a worker.

A queue's pending jobs fall into lanes, one for each task and priority, and each lane is ordered by
`run_at`. Only the head of a lane is ever looked at, so neither delayed jobs nor those of a task at
its concurrency limit slow a claim down, however many there are.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from msgspec.json import decode as read_json

from scheduling import sql
from scheduling.jobs.context import RunningJob
from scheduling.jobs.registry import all_tasks
from scheduling.models import Job, Status, TaskState


@dataclass(frozen=True)
class Slot:
    """One pool process of a worker."""

    worker: str
    pid: int


@dataclass(frozen=True, order=True)
class Lane:
    priority: int
    ready_at: datetime
    queue: str
    type: str
    limit: int | None


# Steps through the index from one lane's head to the next. The steps carry all that is wanted, as
# PostgreSQL expects 100 lanes, and to join so many it would read the whole of a modest table.
LANE_HEADS = """
    WITH RECURSIVE head AS (
        SELECT queue, type, priority, run_at FROM scheduling_job WHERE id = (
            SELECT id FROM scheduling_job WHERE status = 'PENDING' AND queue = %s
            ORDER BY type, priority, run_at, id LIMIT 1
        )
        UNION ALL
        SELECT job.queue, job.type, job.priority, job.run_at
        FROM head JOIN scheduling_job job ON job.id = COALESCE((
            SELECT id FROM scheduling_job
            WHERE status = 'PENDING' AND queue = head.queue AND type = head.type
                AND priority > head.priority
            ORDER BY priority, run_at, id LIMIT 1
        ), (
            SELECT id FROM scheduling_job
            WHERE status = 'PENDING' AND queue = head.queue AND type > head.type
            ORDER BY type, priority, run_at, id LIMIT 1
        ))
    )
    SELECT priority, run_at, type,
        (SELECT concurrency FROM scheduling_taskstate WHERE id = head.type)
    FROM head WHERE NOT EXISTS (SELECT 1 FROM scheduling_queue WHERE name = %s AND paused)
"""

CLAIM = """
    WITH chosen AS MATERIALIZED (
        SELECT id, run_at, attempt_count FROM scheduling_job job
        WHERE status = 'PENDING' AND queue = %s AND type = %s AND priority = %s AND run_at <= %s
            AND NOT (exclusive AND (
                EXISTS (
                    SELECT 1 FROM scheduling_job
                    WHERE schedule_id = job.schedule_id AND status = 'RUNNING'
                ) OR EXISTS (
                    SELECT 1 FROM scheduling_job
                    WHERE schedule_id = job.schedule_id AND status = 'PENDING' AND id < job.id
                )
            ))
            AND EXISTS (SELECT 1 FROM scheduling_process WHERE id = %s AND state = 'RUNNING')
        ORDER BY run_at, id LIMIT SIZE {skip_locked}
    )
    UPDATE scheduling_job
    SET status = 'RUNNING', attempt_count = attempt_count + 1, worker = %s, pid = %s,
        started_at = %s, progress = NULL
    WHERE id IN (
        -- A job that has been tried before may be the one that crashed a group, so it runs alone.
        SELECT id FROM chosen WHERE (SELECT MAX(attempt_count) FROM chosen) = 0
        UNION ALL SELECT (SELECT id FROM chosen ORDER BY run_at, id LIMIT 1)
    )
    RETURNING id, payload{text}, attempt_count, schedule_id, slot
"""


def lanes_of(queue: str) -> list[Lane]:
    """The queue's lanes, most urgent first. A paused queue has none."""
    tasks = all_tasks()
    return sorted(
        Lane(
            priority,
            sql.aware(ready_at),
            queue,
            task_id,
            limit or (tasks[task_id].concurrency if task_id in tasks else None),
        )
        for priority, ready_at, task_id, limit in sql.execute(LANE_HEADS, [queue, queue])
    )


def has_room(lane: Lane) -> bool:
    return lane.limit is None or Job.objects.running().filter(type=lane.type).count() < lane.limit


def claim(lane: Lane, slot: Slot, *, now: datetime, size: int = 1) -> list[RunningJob]:
    """Start attempts on up to `size` of the lane's ready jobs. Call this in a transaction.

    Raise IntegrityError if another worker has just started an exclusive job of the same schedule.
    """
    if lane.limit is not None:
        # The task's row is the lock under which its running jobs are counted.
        list(TaskState.objects.select_for_update().filter(pk=lane.type))
        if not has_room(lane):
            return []
        size = 1
    where = [lane.queue, lane.type, lane.priority, now, slot.worker]
    # With the size as a parameter, PostgreSQL would plan the statement anew each time.
    rows = sorted(
        sql.execute(CLAIM.replace("SIZE", str(size)), [*where, slot.worker, slot.pid, now])
    )
    return [
        RunningJob(
            pk, lane.type, read_json(payload), attempt, now, schedule, due and sql.aware(due)
        )
        for pk, payload, attempt, schedule, due in rows
    ]


def release(group: Sequence[RunningJob]) -> bool:
    """Give back members of a group that were never started. Return whether all were still ours."""
    ours = Job.objects.filter(
        pk__in=[job.id for job in group], pid__isnull=False, attempt_count=1, ending=""
    )
    untouched = {"attempt_count": 0, "started_at": None, "worker": "", "pid": None}
    return ours.update(status=Status.PENDING, **untouched) == len(group)
