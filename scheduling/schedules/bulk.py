"""Saves many new schedules at once, as SQLite's one writer must not be held for long."""

import json
from collections.abc import Collection
from typing import Any

from django_celery_beat.models import PeriodicTask

from scheduling.models import AuditEntry
from scheduling.models.schedules import NO_TRIGGER, Schedule
from scheduling.schedules.beat_rows import _trigger_row, digest_of, rows_of
from scheduling.schedules.documents import differences, to_document


def insert(schedules: Collection[Schedule], *, by: str) -> None:
    """Do as `create_schedule` does for schedules that `apply_changes` has checked."""
    triggers: dict[tuple[Any, ...], dict[str, Any]] = {}
    for schedule in schedules:
        key = (schedule.timezone, *(getattr(schedule, name) for name in NO_TRIGGER))
        if key not in triggers:
            triggers[key] = _trigger_row(schedule)
        schedule.periodic_task = PeriodicTask(
            name=schedule.name,
            description=schedule.description,
            task=schedule.type,
            kwargs=json.dumps(schedule.payload),
            queue=schedule.queue,
            enabled=schedule.enabled,
            one_off="clocked" in triggers[key],
            start_time=schedule.starts_at,
            expires=schedule.ends_at,
            **triggers[key],
        )
    if not schedules:
        return
    tasks = PeriodicTask.objects.bulk_create(each.periodic_task for each in schedules)
    rows = rows_of(PeriodicTask.objects.filter(pk__gte=min(task.pk for task in tasks)))
    digests = {row["id"]: digest_of(row) for row in rows}
    for schedule in schedules:
        schedule.row_digest = digests[schedule.periodic_task.pk]
    Schedule.objects.bulk_create(schedules)

    blank = to_document(Schedule())
    AuditEntry.objects.bulk_create(
        AuditEntry(
            actor=by[:200],
            action="created",
            kind="schedule",
            subject=schedule.name,
            detail="\n".join(differences(blank, to_document(schedule))),
        )
        for schedule in schedules
    )
