"""All schedules and calendars as one YAML file."""

from collections.abc import Callable
from datetime import datetime
from functools import cache

from django.conf import settings
from django.core.exceptions import ValidationError
from django.utils import timezone

from scheduling.jobs.registry import all_tasks
from scheduling.models import Calendar, Schedule
from scheduling.models.schedules import JOB_OPTIONS, TIMES
from scheduling.schedules.documents import HIDDEN, Document, to_document
from scheduling.schedules.yaml_text import dump

CALENDAR_FIELDS = ("name", "timezone", "rules")


def export(may_read: Callable[[str], bool] = lambda task_id: True, calendars: bool = True) -> str:
    """The text that `apply` reads. `may_read` says of a task whether to show its payloads."""
    now, entries = timezone.now(), []
    for schedule in Schedule.objects.select_related("after", "calendar"):
        entry = to_entry(schedule) | _condition(schedule, now)
        if schedule.declared and schedule.declared["name"] != schedule.name:
            entry["declared"] = schedule.declared["type"]
        entries.append(entry if may_read(schedule.type) else entry | {"payload": HIDDEN})
    shown = Calendar.objects.values(*CALENDAR_FIELDS) if calendars else []
    sections = {
        "calendars": [{name: value for name, value in each.items() if value} for each in shown],
        "schedules": entries,
    }
    # The zone is named, so that the file means the same wherever it is applied.
    parts = [dump({"timezone": settings.TIME_ZONE})] + [
        f"{name}:\n" + "\n".join(dump([item]) for item in items)
        for name, items in sections.items()
        if items
    ]
    return "\n".join(parts if entries else [*parts, "schedules: []\n"])


def to_entry(schedule: Schedule) -> Document:
    """Its definition without the defaults, and with times in its own zone."""
    defaults = _defaults(schedule.type) | {"timezone": settings.TIME_ZONE, "type": None}
    if not schedule.needed_dialect:
        defaults["dialect"] = schedule.dialect
    entry = {
        name: value for name, value in to_document(schedule).items() if value != defaults[name]
    }
    for name in entry.keys() & TIMES:
        entry[name] = getattr(schedule, name).astimezone(schedule.zone).isoformat()
    return entry


@cache
def _defaults(task_id: str) -> Document:
    task = all_tasks().get(task_id)
    return to_document(Schedule(**{name: task.options[name] for name in JOB_OPTIONS if task}))


def _condition(schedule: Schedule, now: datetime) -> Document:
    """Marks a schedule that would be refused as a new one."""
    if schedule.problem or schedule.type not in all_tasks():
        return {"broken": True}
    try:
        schedule.check_can_fire(now)
    except ValidationError:
        return {"finished": True}
    return {}
