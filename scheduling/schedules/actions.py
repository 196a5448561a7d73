"""What an operator can do to a schedule. Each action is audited."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from itertools import islice

from django.core.exceptions import ValidationError
from django.utils import timezone

from scheduling.audit import audit, audit_all
from scheduling.errors import Conflict
from scheduling.jobs.payloads import storable
from scheduling.models import Job, Schedule
from scheduling.schedules.beat_rows import write_switch
from scheduling.schedules.editing import settled, store
from scheduling.schedules.firing import BATCH
from scheduling.schedules.recording import create_jobs
from scheduling.triggers.timing import INSTANT

MAX_BACKFILL = 1_000


def pause(*schedule_ids: int, by: str, reason: str = "", until: datetime | None = None) -> None:
    """Skip the schedules' slots from now on. Jobs that they already have are left alone."""
    if until and until <= timezone.now():
        raise ValidationError({"until": "The end of a pause must be in the future."})
    note = f"Paused by {by}" + (f": {storable(reason)}" if reason else ".")
    with settled(*schedule_ids) as (schedules, _):
        switch(schedules, enabled=False, note=note, until=until, by=by)


def resume(*schedule_ids: int, by: str) -> None:
    """Go on with the next slot. Those that passed during the pause stay skipped."""
    with settled(*schedule_ids) as (schedules, _):
        switch([each for each in schedules if not each.enabled], enabled=True, by=by)


def end_timed_pauses(now: datetime) -> None:
    ended = Schedule.objects.filter(paused_until__lte=now, orphaned=False)
    if ids := ended.values_list("pk", flat=True)[:BATCH]:
        with suppress(Conflict), settled(*ids) as (schedules, _):
            over = [each for each in schedules if each.paused_until and each.paused_until <= now]
            switch(over, enabled=True, by="the end of its pause")


def switch(
    schedules: Sequence[Schedule],
    *,
    enabled: bool,
    by: str,
    note: str = "",
    until: datetime | None = None,
) -> None:
    """Pause or resume settled schedules. Unlike an edit, this works on broken ones too."""
    write_switch(schedules, enabled)
    for schedule in schedules:
        schedule.enabled, schedule.pause_note, schedule.paused_until = enabled, note, until
    store(schedules)
    detail = f"{note} Until {until.isoformat()}." if until else note
    audit_all(by, [("resumed" if enabled else "paused", each, detail) for each in schedules])


def run_now(schedule_id: int, *, by: str) -> Job:
    """Submit a job outside any slot, even while paused. It waits rather than overlap."""
    with settled(schedule_id) as ([schedule], now):
        _refuse_if_broken(schedule)
        (job_id,) = create_jobs([(schedule, None)], now, by=by)
        audit(by, "ran", schedule, f"Job {job_id}")
    return Job.objects.get(pk=job_id)


def backfill(schedule_id: int, start: datetime, end: datetime, *, by: str) -> list[int]:
    """Give a job to each slot from `start` to `end` that has none, and return their ids."""
    with settled(schedule_id) as ([schedule], now):
        _refuse_if_broken(schedule)
        if schedule.delay or schedule.after_id:
            raise Conflict(f"{schedule} has no fixed slots to fill: its trigger follows jobs.")
        if not start <= end <= now:
            raise ValidationError({"end": "The end must lie between the start and now."})
        slots = list(islice(schedule.timing().slots(start - INSTANT, end), MAX_BACKFILL + 1))
        if len(slots) > MAX_BACKFILL:
            raise ValidationError({"end": f"The range holds more than {MAX_BACKFILL:,} slots."})
        runs = [(schedule, slot) for slot in slots if not schedule.exclusion(slot)]
        job_ids = create_jobs(runs, now, by=by) if runs else []
        detail = f"{len(job_ids)} jobs from {start.isoformat()} to {end.isoformat()}"
        audit(by, "backfilled", schedule, detail)
    return job_ids


def _refuse_if_broken(schedule: Schedule) -> None:
    if schedule.problem:
        raise Conflict(f"{schedule} is broken. {schedule.problem}")
