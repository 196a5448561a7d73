"""Writes the jobs and the gaps of many schedules' slots, in a fixed number of statements."""

import random
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from django.db.models import OuterRef, Subquery

from scheduling import sql
from scheduling.jobs.waking import wake_on_commit
from scheduling.models import Job, Schedule


def create_jobs(
    runs: Sequence[tuple[Schedule, datetime | None]], now: datetime, *, by: str = ""
) -> list[int]:
    """Insert a job for each schedule and slot that has none yet, and return their ids."""
    rows = [
        (
            each.pk,
            slot,
            slot + each.jitter * random.random() if slot and each.jitter else slot or now,
        )
        for each, slot in runs
    ]
    table, parameters = sql.values("(%s, %s{time}, %s{time})", rows)
    created = sql.execute(
        f"""INSERT INTO scheduling_job (
            schedule_id, slot, run_at, created_at, submitted_by, exclusive,
            type, payload, priority, queue, timeout, max_attempts, retry_delay
        )
        SELECT id, run.column2, run.column3, %s, %s, overlap <> 'allow',
            type, payload, priority, queue, timeout, max_attempts, retry_delay
        FROM {table} AS run JOIN scheduling_schedule ON id = run.column1
        WHERE TRUE ORDER BY run.column2
        ON CONFLICT DO NOTHING RETURNING id""",
        [now, by, *parameters],
    )
    wake_on_commit(each.queue for each, _ in runs)
    _count_runs([each.periodic_task_id for each, _ in runs], now)
    return sorted(pk for (pk,) in created)


def _count_runs(periodic_task_ids: list[int], now: datetime) -> None:
    # django-celery-beat's counters are a courtesy, and never worth waiting for a lock.
    sql.execute(
        """UPDATE django_celery_beat_periodictask
        SET last_run_at = %s, total_run_count = total_run_count + 1
        WHERE id IN (
            SELECT id FROM django_celery_beat_periodictask
            WHERE id {among} {skip_locked}
        )""",
        [now, periodic_task_ids],
    )


def record_gaps(gaps: list[Job], now: datetime) -> None:
    """Save slots that did not run. Those that continue a schedule's newest row extend it."""
    newest = Job.objects.filter(schedule=OuterRef("pk")).order_by("-id").values("id")[:1]
    schedules = Schedule.objects.filter(pk__in={gap.schedule_id for gap in gaps if gap.schedule_id})
    open_ranges = Job.objects.filter(pk__in=schedules.values(newest=Subquery(newest)))
    open_by_schedule: dict[int | None, Any] = {
        schedule_id: (pk, status, error)
        for schedule_id, pk, status, error in open_ranges.values_list(
            "schedule", "pk", "status", "error"
        )
    }
    extensions, fresh = [], []
    for gap in gaps:
        pk, *why = open_by_schedule.pop(gap.schedule_id, [None])
        if why == [gap.status, gap.error]:
            extensions.append((pk, gap.last_slot, gap.slot_count))
        else:
            fresh.append(gap)
    Job.objects.bulk_create(fresh)
    if extensions:
        table, parameters = sql.values("(%s, %s{time}, CAST(%s AS bigint))", extensions)
        sql.execute(
            f"""UPDATE scheduling_job
            SET finished_at = %s, last_slot = more.column2, slot_count = slot_count + more.column3
            FROM {table} AS more WHERE id = more.column1""",
            [now, *parameters],
        )
