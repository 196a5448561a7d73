"""The one way in which schedules are created, changed and deleted."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from typing import Any

from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models.signals import pre_delete
from django.dispatch import receiver
from django.utils import timezone
from django_celery_beat.models import PeriodicTask

from scheduling.audit import audit
from scheduling.errors import Conflict
from scheduling.jobs.actions import cancel_pending
from scheduling.models.schedules import NO_TRIGGER, TRIGGERS, Calendar, Schedule
from scheduling.schedules.beat_rows import write_rows
from scheduling.schedules.documents import differences, to_document
from scheduling.schedules.firing import settle

TIMING_FIELDS = (*TRIGGERS, "dialect", "starts_at")


def create_schedule(fields: Mapping[str, Any], *, by: str) -> Schedule:
    """Raise a ValidationError keyed by field if the schedule could not run."""
    with transaction.atomic():
        return _save(Schedule(), fields, by=by, action="created", now=timezone.now())


def update_schedule(
    schedule_id: int, changes: Mapping[str, Any], *, by: str, action: str = "changed"
) -> Schedule:
    """Change only these fields. Naming one trigger replaces the other."""
    with settled(schedule_id) as (schedule, now):
        return _save(schedule, changes, by=by, action=action, now=now)


@contextmanager
def settled(schedule_id: int, until: datetime | None = None) -> Iterator[tuple[Schedule, datetime]]:
    """Lock a schedule, with each slot so far accounted for under the definition it had then."""
    with transaction.atomic():
        # The task's row first, as a program that saves it will have done.
        tasks = PeriodicTask.objects.filter(logops_schedule=schedule_id)
        list(tasks.select_for_update(of=["self"], no_key=True).values("pk"))
        schedule = Schedule.objects.select_for_update(no_key=True).get(pk=schedule_id)
        now = until or timezone.now()
        settle(schedule, now)
        yield schedule, now


def _save(
    schedule: Schedule, changes: Mapping[str, Any], *, by: str, action: str, now: datetime
) -> Schedule:
    before = to_document(schedule)
    apply_changes(schedule, changes, by=by, now=now)
    write_rows(schedule)
    schedule.problem = ""
    schedule.save()
    if changed := differences(before, to_document(schedule)):
        audit(by, action, schedule, "\n".join(changed))
    return schedule


def apply_changes(
    schedule: Schedule, changes: Mapping[str, Any], *, by: str, now: datetime, strict: bool = True
) -> None:
    """Check the changes and plan the next slot. Unless `strict`, there need not be one."""
    is_new, before = schedule.pk is None, to_document(schedule)
    named = [name for name in TRIGGERS if changes.get(name) not in (None, "")]
    for name, value in ((NO_TRIGGER if named else {}) | dict(changes)).items():
        setattr(schedule, name, value)
    if before["cron"] and schedule.cron == before["cron"] and "dialect" not in changes:
        schedule.dialect = before["dialect"]
    validate(schedule)

    changed = {name for name, value in to_document(schedule).items() if value != before[name]}
    retimed = is_new or bool(changed.intersection(TIMING_FIELDS))
    if retimed:
        schedule.planned_at = now
    if retimed or schedule.problem or changed & {"timezone", "ends_at"}:
        if retimed and strict:
            schedule.check_can_fire(now)
        waits_for_job = not is_new and schedule.delay and schedule.jobs.active().exists()
        schedule.next_run_at = None if waits_for_job else schedule.slot_after(now)
    note_pause(schedule, by)


def validate(schedule: Schedule) -> None:
    # Field by field first, as `clean` relies on each having a value of the right kind.
    schedule.clean_fields(
        exclude=[each.name for each in Schedule._meta.fields if not each.editable]
    )
    schedule.clean()
    rivals = PeriodicTask.objects.filter(name=schedule.name).exclude(pk=schedule.periodic_task_id)
    if rivals.exists():
        raise ValidationError({"name": f"There already is a schedule named {schedule.name!r}."})


def note_pause(schedule: Schedule, by: str) -> None:
    if schedule.enabled:
        schedule.pause_note, schedule.paused_until = "", None
    elif not schedule.pause_note:
        schedule.pause_note = f"Paused by {by}."


@transaction.atomic
def delete_schedule(schedule: Schedule, *, by: str) -> None:
    """Delete a schedule. Its past jobs stay in the history."""
    if obstacle := obstacle_to_deleting(schedule):
        raise Conflict(obstacle)
    audit(by, "deleted", schedule)
    PeriodicTask.objects.filter(pk=schedule.periodic_task_id).delete()


def obstacle_to_deleting(schedule: Schedule) -> str | None:
    if schedule.declared and not schedule.orphaned:
        return f"{schedule} is declared in code and would come back. Pause it instead."
    if follower := schedule.followers.first():
        return f"{follower} runs after {schedule}. Change or delete that first."
    return None


@receiver(pre_delete, sender=Schedule)
def cancel_waiting_jobs(instance: Schedule, **_: Any) -> None:
    cancel_pending(instance.jobs.all(), "Its schedule was deleted.")


@transaction.atomic
def save_calendar(calendar: Calendar, *, by: str) -> None:
    action = "changed" if calendar.pk else "created"
    calendar.full_clean()
    calendar.save()
    audit(by, action, calendar, calendar.rules)


@transaction.atomic
def delete_calendar(calendar: Calendar, *, by: str) -> None:
    if user := calendar.schedule_set.first():
        raise Conflict(f"The schedule {user} uses this calendar.")
    audit(by, "deleted", calendar)
    calendar.delete()
