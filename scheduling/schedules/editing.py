"""The one way in which schedules are created, changed and deleted."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import Any, NamedTuple

from django.core.exceptions import ValidationError
from django.db import transaction
from django.utils import timezone
from django_celery_beat.models import PeriodicTask

from scheduling import sql
from scheduling.audit import audit, audit_all
from scheduling.errors import Conflict
from scheduling.jobs.actions import cancel_pending
from scheduling.models import Job
from scheduling.models.schedules import NO_TRIGGER, TRIGGERS, Calendar, Schedule
from scheduling.schedules.beat_rows import write_rows
from scheduling.schedules.documents import differences, to_document
from scheduling.schedules.firing import settle

TIMING_FIELDS = (*TRIGGERS, "dialect", "starts_at")
DELETED = "Its schedule was deleted."


def create_schedule(fields: Mapping[str, Any], *, by: str) -> Schedule:
    """Raise a ValidationError keyed by field if the schedule could not run."""
    edit = apply_changes(Schedule(), fields, by=by, now=timezone.now())
    save([edit], by=by)
    return edit.schedule


def update_schedule(schedule_id: int, changes: Mapping[str, Any], *, by: str) -> Schedule:
    """Change only these fields. Naming one trigger replaces the other."""
    with settled(schedule_id) as ([schedule], now):
        save([apply_changes(schedule, changes, by=by, now=now)], by=by)
    return schedule


@contextmanager
def settled(*schedule_ids: int) -> Iterator[tuple[list[Schedule], datetime]]:
    """Lock schedules, with each slot so far accounted for under the definition it had then."""
    with transaction.atomic():
        # The tasks' rows first, as a program that saves one will have done.
        tasks = PeriodicTask.objects.filter(logops_schedule__in=schedule_ids).order_by("pk")
        list(tasks.select_for_update(of=["self"], no_key=True).values("pk"))
        locked = Schedule.objects.select_for_update(no_key=True).order_by("pk")
        schedules = list(locked.filter(pk__in=schedule_ids).prefetch_related("after", "calendar"))
        if len(schedules) < len(set(schedule_ids)):
            raise Conflict("The schedule has just been deleted.")
        now = timezone.now()
        settle(schedules, now)
        yield schedules, now


class Edit(NamedTuple):
    """A new or settled schedule that has been changed and checked, but not saved."""

    schedule: Schedule
    differences: list[str]


@transaction.atomic
def save(edits: Sequence[Edit], *, by: str) -> None:
    schedules = [edit.schedule for edit in edits]
    audit_all(
        by,
        [
            ("changed" if schedule.pk else "created", schedule, "\n".join(changed))
            for schedule, changed in edits
            if changed
        ],
    )
    write_rows(schedules)
    store(schedules)


def store(schedules: Sequence[Schedule]) -> None:
    # An upsert, as bulk_update takes many times as long.
    fields = [field.name for field in Schedule._meta.fields if not field.primary_key]
    Schedule.objects.bulk_create(
        schedules, update_conflicts=True, unique_fields=["id"], update_fields=fields
    )


def apply_changes(
    schedule: Schedule, changes: Mapping[str, Any], *, by: str, now: datetime, strict: bool = True
) -> Edit:
    """Check the changes and plan the next slot. Unless `strict`, there need not be one."""
    is_new, before = schedule.pk is None, to_document(schedule)
    named = [name for name in TRIGGERS if changes.get(name) not in (None, "")]
    for name, value in ((NO_TRIGGER if named else {}) | dict(changes)).items():
        setattr(schedule, name, value)
    if before["cron"] and schedule.cron == before["cron"] and "dialect" not in changes:
        schedule.dialect = before["dialect"]
    validate(schedule)
    if schedule.name != before["name"]:
        rivals = PeriodicTask.objects.filter(name=schedule.name)
        if rivals.exclude(pk=schedule.periodic_task_id).exists():
            raise ValidationError({"name": f"There already is a schedule named {schedule.name!r}."})

    after = to_document(schedule)
    changed = {name for name, value in after.items() if value != before[name]}
    retimed = is_new or bool(changed.intersection(TIMING_FIELDS))
    if retimed:
        schedule.planned_at = now
    if retimed or schedule.problem or changed & {"timezone", "ends_at"}:
        if retimed and strict:
            schedule.check_can_fire(now)
        waits_for_job = before["delay"] and schedule.delay and schedule.jobs.active().exists()
        schedule.next_run_at = None if waits_for_job else schedule.slot_after(now)
    note_pause(schedule, by)
    schedule.problem = ""
    return Edit(schedule, differences(before, after))


def validate(schedule: Schedule) -> None:
    # Field by field first, as `clean` relies on each having a value of the right kind.
    schedule.clean_fields(
        exclude=[each.name for each in Schedule._meta.fields if not each.editable]
    )
    schedule.clean()


def note_pause(schedule: Schedule, by: str) -> None:
    if schedule.enabled:
        schedule.pause_note, schedule.paused_until = "", None
    elif not schedule.pause_note:
        schedule.pause_note = f"Paused by {by}."


def delete_schedules(*schedule_ids: int, by: str) -> None:
    """Delete all of these or none. Their past jobs stay in the history."""
    with settled(*schedule_ids) as (schedules, _):
        if obstacle := obstacle_to_deleting(*schedules):
            raise Conflict(obstacle)
        audit_all(by, [("deleted", schedule, "") for schedule in schedules])
        cancel_pending(Job.objects.filter(schedule__in=schedule_ids), DELETED)
        doomed = Schedule.objects.filter(pk__in=schedule_ids)
        doomed.update(after=None)
        doomed.delete()
        # Through the ORM, django-celery-beat would spend several queries on each.
        sql.execute(
            "DELETE FROM django_celery_beat_periodictask WHERE id {among}",
            [[schedule.periodic_task_id for schedule in schedules]],
        )


def obstacle_to_deleting(*schedules: Schedule) -> str | None:
    for schedule in schedules:
        if schedule.declared and not schedule.orphaned:
            return f"{schedule} is declared in code and would come back. Pause it instead."
    ids = [schedule.pk for schedule in schedules]
    if follower := Schedule.objects.filter(after__in=ids).exclude(pk__in=ids).first():
        return f"{follower} runs after {follower.after}. Change or delete that first."
    return None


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
