"""Schedules that are declared in code, with `@tracked_task`.

The code is followed field by field, except where an operator has set something else.
"""

import logging
from typing import Any

from django.core.exceptions import ValidationError
from django.db import IntegrityError

from scheduling.jobs.registry import Task, all_tasks, explain
from scheduling.models import Schedule, TaskState
from scheduling.models.schedules import NO_TRIGGER
from scheduling.schedules.actions import switch
from scheduling.schedules.documents import Document, differences, read_document, to_document
from scheduling.schedules.editing import create_schedule, settled, update_schedule

ACTOR = "the code"
ORPHAN_NOTE = "Paused because it was removed from the code, or a beat lacked LOGOPS_TASK_MODULES."

logger = logging.getLogger(__name__)


def sync_declared() -> None:
    tasks = [task for task in all_tasks().values() if task.schedule]
    # A schedule that runs after another needs that one to exist first.
    for task in sorted(tasks, key=_depth):
        try:
            _sync(task)
        except ValidationError as error:
            problem = f"Its schedule in code is not valid. {explain(error)}"
            logger.error("Task %s: %s", task.id, problem)
            TaskState.objects.filter(pk=task.id).update(last_error_message=problem)
        except IntegrityError:
            pass  # Another beat has just created it.

    declared = Schedule.objects.filter(declared__isnull=False, orphaned=False)
    for schedule in declared.exclude(declared__type__in=[task.id for task in tasks]):
        logger.warning("Schedule %s: %s", schedule, ORPHAN_NOTE)
        _orphan(schedule.pk)


def _depth(task: Task) -> int:
    seen, tasks = [task.id], all_tasks()
    while (leader := tasks[seen[-1]].schedule.get("after")) in tasks and leader not in seen:
        seen.append(leader)
    return len(seen)


def _sync(task: Task) -> None:
    given = {"name": task.id, "type": task.id, "description": task.description} | task.schedule
    draft = Schedule(**read_document(given))
    draft.clean()
    wanted = to_document(draft)

    schedule = Schedule.objects.filter(declared__type=task.id).first()
    if schedule is None:
        create_schedule(read_document(wanted) | {"declared": wanted}, by=ACTOR)
    elif schedule.declared != wanted or schedule.orphaned:
        changes = read_document(_unedited(wanted, schedule))
        if schedule.orphaned and schedule.pause_note == ORPHAN_NOTE:
            changes["enabled"] = wanted["enabled"]
        update_schedule(schedule.pk, changes | {"declared": wanted, "orphaned": False}, by=ACTOR)


def _unedited(wanted: Document, schedule: Schedule) -> dict[str, Any]:
    current, declared = to_document(schedule), schedule.declared or {}
    edited = {name for name, value in current.items() if value != declared.get(name, value)}
    if edited & NO_TRIGGER.keys():
        edited |= NO_TRIGGER.keys()
    return {name: value for name, value in wanted.items() if name not in edited}


def _orphan(schedule_id: int) -> None:
    with settled(schedule_id) as ([schedule], _):
        schedule.orphaned = True
        if schedule.enabled:
            switch([schedule], enabled=False, note=ORPHAN_NOTE, by=ACTOR)
        schedule.save()


def edits_to(schedule: Schedule) -> list[str]:
    """How a declared schedule differs from its code."""
    return differences(schedule.declared, to_document(schedule)) if schedule.declared else []
