"""Gives each slot that has come exactly one job, or one recorded reason.

The job or reason commits together with the schedule's advance, under the schedule's row lock. So
any number of beats can be active at once, and one that is killed leaves nothing half done.
"""

import logging
import random
from collections import Counter
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

from django.db import DatabaseError, transaction
from django.db.models import Count, Min, OuterRef, Subquery, prefetch_related_objects
from django.dispatch import receiver

from scheduling import sql
from scheduling.jobs.actions import cancel_pending, stop_running
from scheduling.jobs.finishing import scheduled_jobs_ended
from scheduling.jobs.waking import wake_on_commit
from scheduling.models import Job, Schedule, Status
from scheduling.triggers.timing import INSTANT, Timing

BATCH = 1_000  # Bounds how long a beat holds its locks.
MAX_CATCH_UP = 100
MAX_QUEUED = 100  # Jobs of one schedule that may wait behind each other.
SCHEDULER_DOWN = "The scheduler was not running."
NOT_NEEDED_TO_FIRE = ["description", "payload", "declared", "row_digest"]

logger = logging.getLogger(__name__)


def fire_due(now: datetime) -> int:
    """Deal with the next slot of a batch of due schedules, and return how many there were."""
    with transaction.atomic():
        due = Schedule.objects.due(now).order_by("next_run_at").defer(*NOT_NEEDED_TO_FIRE)
        schedules = list(due.select_for_update(skip_locked=True, no_key=True)[:BATCH])
        if schedules:
            Round(schedules, now).take_next_slots()
    return len(schedules)


def settle(schedule: Schedule, now: datetime) -> None:
    """Account for all of a locked schedule's slots up to now, as it is about to change."""
    while schedule.next_run_at and schedule.next_run_at <= now:
        Round([schedule], now).take_next_slots()


def hindrance(schedule: Schedule) -> tuple[Status, str] | None:
    """What keeps every slot of the schedule from running just now."""
    if not schedule.enabled:
        return Status.SKIPPED, schedule.pause_note
    return (
        (Status.MISSED, f"The schedule was broken. {schedule.problem}")
        if schedule.problem
        else None
    )


class Round:
    """One slot of each of some locked schedules. Its queries do not grow with their number."""

    def __init__(self, schedules: Sequence[Schedule], now: datetime) -> None:
        self.schedules, self.now = schedules, now
        self.runs: list[tuple[Schedule, datetime]] = []
        self.gaps: list[Job] = []
        self.under_way: dict[int, tuple[int, int]] = {}
        if watchful := [each.pk for each in schedules if each.overlap != Schedule.Overlap.ALLOW]:
            jobs = Job.objects.active().filter(schedule__in=watchful).values("schedule")
            counts = jobs.values_list("schedule", Min("id"), Count("id"))
            self.under_way = {pk: (oldest, count) for pk, oldest, count in counts}
        if any(each.calendar_id for each in schedules):
            prefetch_related_objects(list(schedules), "calendar")

    def take_next_slots(self) -> None:
        for schedule in self.schedules:
            slot = schedule.next_run_at
            assert slot
            try:
                schedule.next_run_at = self.take(schedule, slot)
            except DatabaseError:
                raise
            except Exception as error:
                self.give_up(schedule, slot, error)
        table, parameters = sql.values(
            "(%s, %s{time})", [(each.pk, each.next_run_at) for each in self.schedules]
        )
        sql.execute(
            f"""UPDATE scheduling_schedule SET next_run_at = advanced.column2
            FROM {table} AS advanced WHERE id = advanced.column1""",
            parameters,
        )
        self.save()

    def take(self, schedule: Schedule, slot: datetime) -> datetime | None:
        """Decide on this slot, and on any that misfired with it. Return the one to follow."""
        timing = schedule.timing()
        if hindered := hindrance(schedule):
            self.leave_out(schedule, timing, slot, self.now, *hindered)
            return schedule.slot_after(self.now)

        if self.now - slot > schedule.grace:
            resumed = self.catch_up_from(schedule, timing, slot)
            if resumed != slot:
                until = resumed - INSTANT if resumed else self.now
                self.leave_out(schedule, timing, slot, until, Status.MISSED, SCHEDULER_DOWN)
            if resumed is None:
                return schedule.slot_after(self.now)
            slot = resumed

        started = self.offer(schedule, slot)
        if schedule.delay:  # A job that was started sets the next slot when it ends.
            return None if started else schedule.slot_after(self.now)
        return timing.next_after(slot)

    def catch_up_from(self, schedule: Schedule, timing: Timing, first: datetime) -> datetime | None:
        """The earliest slot that the misfire policy still lets run."""
        recent = timing.last_slots(first, self.now, MAX_CATCH_UP)
        on_time = [slot for slot in recent if self.now - slot <= schedule.grace]
        if schedule.misfire == Schedule.Misfire.ALL:
            return recent[0]
        if on_time or schedule.misfire == Schedule.Misfire.SKIP:
            return on_time[0] if on_time else None
        return next((slot for slot in reversed(recent) if not schedule.exclusion(slot)), recent[0])

    def offer(self, schedule: Schedule, slot: datetime) -> bool:
        """Give the slot a job unless the calendar or the overlap policy forbids it."""
        late = self.now - slot > schedule.grace
        # A catch-up must not land in a maintenance window either.
        reason = schedule.exclusion(slot) or (late and schedule.exclusion(self.now))
        if not reason and schedule.pk in self.under_way:
            reason = self.resolve_overlap(schedule, late=late)
        if reason:
            self.note_gap(schedule, slot, slot, 1, Status.SKIPPED, reason)
        else:
            self.runs.append((schedule, slot))
        return not reason

    def resolve_overlap(self, schedule: Schedule, *, late: bool) -> str | None:
        oldest, count = self.under_way[schedule.pk]
        if schedule.overlap == Schedule.Overlap.REPLACE:
            jobs, reason = Job.objects.filter(schedule=schedule), "Replaced by the next slot's job."
            cancel_pending(jobs, reason)
            stop_running(jobs, reason)
            return None
        catching_up = late and schedule.misfire == Schedule.Misfire.ALL
        if schedule.overlap == Schedule.Overlap.SKIP and not catching_up:
            return f"It would have overlapped job {oldest}, which had not ended."
        return f"{MAX_QUEUED} jobs were already queued." if count >= MAX_QUEUED else None

    def leave_out(
        self,
        schedule: Schedule,
        timing: Timing,
        first: datetime,
        until: datetime,
        status: Status,
        reason: str,
    ) -> None:
        (last,) = timing.last_slots(first, until, 1)
        self.note_gap(schedule, first, last, timing.count(first, last), status, reason)

    def give_up(self, schedule: Schedule, slot: datetime, error: Exception) -> None:
        """Mark a schedule whose slots cannot be worked out, so that the others go on."""
        problem = f"{type(error).__name__}: {error}"
        logger.error("Schedule %s is broken. %s", schedule, problem)
        Schedule.objects.filter(pk=schedule.pk).update(problem=problem)
        schedule.problem, schedule.next_run_at = problem, None
        reason = f"The schedule was broken. {problem}"
        self.note_gap(schedule, slot, self.now, None, Status.MISSED, reason)

    def note_gap(
        self,
        schedule: Schedule,
        first: datetime,
        last: datetime,
        count: int | None,
        status: Status,
        reason: str,
    ) -> None:
        gap = Job(schedule=schedule, type=schedule.type, queue=schedule.queue, status=status)
        gap.slot, gap.last_slot, gap.slot_count, gap.error = first, last, count, reason
        gap.run_at, gap.finished_at = first, self.now
        self.gaps.append(gap)

    def save(self) -> None:
        if self.gaps:
            record_gaps(self.gaps, self.now)
        if self.runs:
            create_jobs(self.runs, self.now)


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


@receiver(scheduled_jobs_ended)
def follow_up(schedule_ids: list[int], status: Status, now: datetime, **_: Any) -> None:
    """The triggers that wait for a job to end: fixed delay, and after another's success."""
    waiting = sql.execute(
        """SELECT id FROM scheduling_schedule WHERE id {among} AND delay IS NOT NULL
        UNION SELECT id FROM scheduling_schedule WHERE after_id {among}""",
        [schedule_ids, schedule_ids],
    )
    if not waiting:
        return
    ended = Counter(schedule_ids)
    locked = Schedule.objects.select_for_update(no_key=True).order_by("pk")
    for schedule in locked.filter(pk__in=[pk for (pk,) in waiting]):
        if schedule.delay:
            Schedule.objects.filter(pk=schedule.pk).update(next_run_at=schedule.slot_after(now))
        elif status == Status.COMPLETED and (schedule.starts_at or now) <= now <= (
            schedule.ends_at or now
        ):
            for number in range(ended[schedule.after_id or 0]):
                schedule.next_run_at = now - timedelta(microseconds=number)  # Slots are unique.
                Round([schedule], now).take_next_slots()
