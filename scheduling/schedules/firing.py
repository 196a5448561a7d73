"""Gives each slot that has come exactly one job, or one recorded reason.

The job or reason commits together with the schedule's advance, under the schedule's row lock. So
any number of beats can be active at once, and one that is killed leaves nothing half done.
"""

import logging
from collections import Counter
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

from django.db import DatabaseError, DataError, IntegrityError, transaction
from django.db.models import Count, Min, QuerySet, prefetch_related_objects
from django.dispatch import receiver

from scheduling import sql
from scheduling.jobs.actions import cancel_pending, stop_running
from scheduling.jobs.finishing import scheduled_jobs_ended
from scheduling.models import Job, Schedule, Status
from scheduling.schedules.recording import create_jobs, record_gaps
from scheduling.triggers.timing import INSTANT, Timing

BATCH = 1_000  # Bounds how long a beat holds its locks.
MAX_CATCH_UP = 100
MAX_QUEUED = 100  # Jobs of one schedule that may wait behind each other.
SCHEDULER_DOWN = "The scheduler was not running."
NOT_NEEDED_TO_FIRE = ["description", "payload", "declared", "row_digest"]

logger = logging.getLogger(__name__)


def fire_due(now: datetime) -> int:
    """Deal with the next slot of a batch of due schedules, and return how many there were."""
    due = Schedule.objects.due(now).order_by("next_run_at").defer(*NOT_NEEDED_TO_FIRE)
    try:
        return _fire(due, now)
    except (IntegrityError, DataError):
        # The database refuses some schedule's job. Find out whose, so that the others go on.
        suspects = list(due[:BATCH])
        for schedule in suspects:
            try:
                _fire(due.filter(pk=schedule.pk), now)
            except (IntegrityError, DataError) as error:
                _mark_broken(schedule, error)
        return len(suspects)


@transaction.atomic
def _fire(due: QuerySet[Schedule], now: datetime) -> int:
    if schedules := list(due.select_for_update(skip_locked=True, no_key=True)[:BATCH]):
        Round(schedules, now).take_next_slots()
    return len(schedules)


def _mark_broken(schedule: Schedule, error: Exception) -> None:
    # PostgreSQL's further lines quote the row, payload and all.
    schedule.problem = f"{type(error).__name__}: {error}".splitlines()[0]
    logger.error("Schedule %s is broken. %s", schedule, schedule.problem)
    Schedule.objects.filter(pk=schedule.pk).update(problem=schedule.problem)


def settle(schedules: Sequence[Schedule], now: datetime) -> None:
    """Account for all of some locked schedules' slots up to now, as they are about to change."""
    while due := [each for each in schedules if each.next_run_at and each.next_run_at <= now]:
        Round(due[:BATCH], now).take_next_slots()


def hindrance(schedule: Schedule, moment: datetime) -> tuple[Status, str] | None:
    """What keeps the schedule from running then. A pause ends on time, beat or no beat."""
    over = schedule.paused_until and schedule.paused_until <= moment and not schedule.orphaned
    if not (schedule.enabled or over):
        return Status.SKIPPED, schedule.pause_note
    if schedule.problem:
        return Status.MISSED, f"The schedule was broken. {schedule.problem}"
    return None


class Round:
    """One slot of each of some locked schedules. Its queries do not grow with their number."""

    def __init__(self, schedules: Sequence[Schedule], now: datetime) -> None:
        self.schedules, self.now = schedules, now
        self.runs: list[tuple[Schedule, datetime]] = []
        self.gaps: list[Job] = []
        self.under_way: dict[int, tuple[int, int]] = {}
        allow = Schedule.Overlap.ALLOW
        if watchful := [each.pk for each in schedules if each.delay or each.overlap != allow]:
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
        if hindered := hindrance(schedule, slot):
            until = self.now
            if schedule.paused_until and slot < schedule.paused_until <= until:
                until = schedule.paused_until - INSTANT
            self.leave_out(schedule, timing, slot, until, *hindered)
            return schedule.slot_after(until)

        if self.now - slot > schedule.grace:
            resumed = self.catch_up_from(schedule, timing, slot)
            if resumed != slot:
                until = resumed - INSTANT if resumed else self.now
                self.leave_out(schedule, timing, slot, until, Status.MISSED, SCHEDULER_DOWN)
            if resumed is None:
                return schedule.slot_after(self.now)
            slot = resumed

        started = self.offer(schedule, slot)
        if schedule.delay:  # A job that is under way sets the next slot when it ends.
            return (
                None if started or schedule.pk in self.under_way else schedule.slot_after(self.now)
            )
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
        overlapped = f"It would have overlapped job {oldest}, which had not ended."
        if schedule.delay:  # Under any other policy, one job run by hand would upset all to come.
            return overlapped
        if schedule.overlap == Schedule.Overlap.REPLACE:
            jobs, reason = Job.objects.filter(schedule=schedule), "Replaced by the next slot's job."
            cancel_pending(jobs, reason)
            stop_running(jobs, reason)
            return None
        catching_up = late and schedule.misfire == Schedule.Misfire.ALL
        if schedule.overlap == Schedule.Overlap.SKIP and not catching_up:
            return overlapped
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
        _mark_broken(schedule, error)
        schedule.next_run_at = None
        reason = f"The schedule was broken. {schedule.problem}"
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
