"""Follows changes that are made to django-celery-beat's rows rather than to a schedule."""

import copy
import logging
from datetime import datetime
from typing import Any

from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import QuerySet
from django.db.models.signals import post_save, pre_delete
from django.dispatch import receiver
from django.utils import timezone
from django_celery_beat import models as beat

from scheduling.audit import audit
from scheduling.errors import Conflict
from scheduling.jobs.actions import cancel_pending
from scheduling.jobs.options import DEFAULT_QUEUE
from scheduling.jobs.registry import explain
from scheduling.models import Schedule
from scheduling.schedules.beat_rows import Row, digest_of, read_row, rows_of
from scheduling.schedules.documents import differences, to_document
from scheduling.schedules.editing import DELETED, apply_changes, note_pause, settled

ACTOR = "a change to its django-celery-beat rows"
# Celery neither retries a task by itself nor keeps its runs apart.
CELERY_POLICIES = {"overlap": Schedule.Overlap.ALLOW, "max_attempts": 1}
SCAN_BATCH = 1_000

logger = logging.getLogger(__name__)


@receiver(post_save, sender=beat.PeriodicTask)
def on_task_saved(instance: Any, raw: bool, **_: Any) -> None:
    if not raw:
        follow_rows(beat.PeriodicTask.objects.filter(pk=instance.pk))


@receiver(post_save, sender=beat.IntervalSchedule)
@receiver(post_save, sender=beat.CrontabSchedule)
@receiver(post_save, sender=beat.SolarSchedule)
@receiver(post_save, sender=beat.ClockedSchedule)
def on_trigger_saved(instance: Any, created: bool, **_: Any) -> None:
    if not created:
        follow_rows(instance.periodictask_set.all())


@receiver(pre_delete, sender=beat.PeriodicTask)
def on_task_deleted(instance: Any, origin: Any, **_: Any) -> None:
    deleted = getattr(origin, "model", type(origin))
    if deleted._meta.app_label == "django_celery_beat" and deleted is not beat.PeriodicTask:
        # The row is shared, perhaps with schedules that the program knows nothing of.
        raise Conflict(f"The schedule {instance.name} uses this row. Delete its task first.")
    for schedule in Schedule.objects.filter(periodic_task=instance):
        audit(ACTOR, "deleted", schedule)
        cancel_pending(schedule.jobs.all(), DELETED)


def scan(after_id: int) -> int:
    """Look at the next rows for changes that sent no signal. Return where to go on from."""
    ids = follow_rows(beat.PeriodicTask.objects.filter(pk__gt=after_id).order_by("pk")[:SCAN_BATCH])
    return ids[-1] if len(ids) == SCAN_BATCH else 0


def follow_rows(periodic_tasks: QuerySet[Any]) -> list[int]:
    rows = list(rows_of(periodic_tasks))
    for row in rows:
        if digest_of(row) != row["logops_schedule__row_digest"]:
            follow(row["id"])
    return [row["id"] for row in rows]


@transaction.atomic
def follow(periodic_task_id: int) -> None:
    """Make the task's schedule say what its rows say, or mark it broken with the cause."""
    tasks = beat.PeriodicTask.objects.filter(pk=periodic_task_id)
    run_counts = list(tasks.select_for_update(no_key=True).values_list("total_run_count"))
    if not run_counts:
        return
    row = rows_of(tasks).get()
    if existing := Schedule.objects.filter(periodic_task=periodic_task_id).first():
        with settled(existing.pk) as ([schedule], now):
            _update(schedule, row, now)
        return

    now = timezone.now()
    schedule = Schedule(periodic_task_id=periodic_task_id, planned_at=now, **CELERY_POLICIES)
    schedule = _update(schedule, row, now)
    if row["one_off"] and not schedule.problem:
        if run_counts != [(0,)]:
            schedule.next_run_at = None
        elif schedule.at:
            schedule.next_run_at = schedule.at  # Celery runs it even if that time has passed.
        schedule.save()


def _update(stored: Schedule, row: Row, now: datetime) -> Schedule:
    before = to_document(stored)
    stored.name, stored.description = row["name"], row["description"]
    stored.type, stored.enabled = row["task"], row["enabled"]
    stored.row_digest = digest_of(row)
    schedule = copy.copy(stored)
    try:
        apply_changes(schedule, read_row(row, stored), by=ACTOR, now=now, strict=False)
        if row["one_off"] and not row["clocked__clocked_time"]:
            # It ends with its first slot, whenever that was or will be.
            schedule.ends_at = schedule.timing().next_after(schedule.planned_at)
            schedule.next_run_at = schedule.slot_after(now)
    except ValidationError as error:
        schedule = stored
        schedule.problem, schedule.queue = explain(error), stored.queue or DEFAULT_QUEUE
        note_pause(schedule, ACTOR)
        logger.warning("Schedule %s is broken. %s", schedule, schedule.problem)
    action = "changed" if schedule.pk else "adopted"
    schedule.save()
    if changed := differences(before, to_document(schedule)):
        audit(ACTOR, action, schedule, "\n".join(changed))
    return schedule


def recheck_all() -> None:
    """Find the schedules that this code can no longer run, or can run again."""
    for schedule in Schedule.objects.iterator():
        try:
            schedule.clean_work()
        except ValidationError:
            follow(schedule.periodic_task_id)
        else:
            if schedule.problem:
                follow(schedule.periodic_task_id)
