"""What the schedule form says a schedule will do, as it is being filled in."""

from dataclasses import dataclass, field
from datetime import datetime
from itertools import islice
from typing import Any

from django.core.exceptions import ValidationError
from django.utils import timezone

from scheduling.admin.forms import in_zone
from scheduling.jobs.registry import all_tasks
from scheduling.models.schedules import TRIGGERS, Schedule, site_zone
from scheduling.triggers.preview import DEFAULT_COUNT, preview

TIMING_FIELDS = (*TRIGGERS, "dialect", "timezone", "calendar", "starts_at", "ends_at")


@dataclass
class Preview:
    signature: str = ""
    payload_problems: list[str] = field(default_factory=list)
    trigger: str = ""
    problems: list[str] = field(default_factory=list)
    times: list[tuple[str, str | None]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def preview_of_form(form: Any) -> Preview:
    """For a form that has been cleaned, and need not be complete."""
    given = {name: form.cleaned_data.get(name) for name in ("type", "payload", *TIMING_FIELDS)}
    try:
        given = in_zone(given, given["timezone"] or site_zone())
    except ValidationError as error:
        return Preview(problems=error.messages)
    shown = preview_of(
        Schedule(**{name: value for name, value in given.items() if value is not None})
    )
    unread = [name for name in ("payload", *TIMING_FIELDS) if name not in form.cleaned_data]
    if "payload" in unread:
        shown.payload_problems = list(form.errors["payload"])
    if problems := [
        message for name in unread if name != "payload" for message in form.errors[name]
    ]:
        shown.problems, shown.trigger, shown.times = problems, "", []
    return shown


def preview_of(schedule: Schedule) -> Preview:
    shown, now = Preview(), timezone.now()
    if task := all_tasks().get(schedule.type):
        shown.signature = ", ".join(map(str, task.parameters.signature.parameters.values()))
        shown.signature = shown.signature or "no arguments"
        try:
            if not schedule.pk:  # A stored payload is valid, and may be hidden from the viewer.
                task.read_payload(schedule.payload)
        except ValidationError as error:
            shown.payload_problems = error.messages
    if not any(getattr(schedule, name) for name in TRIGGERS):
        return shown
    try:
        schedule.clean_trigger()
    except ValidationError as error:
        shown.problems = sorted(set(error.messages))
        return shown

    schedule.planned_at = schedule.planned_at or now
    shown.trigger = schedule.trigger_in_words()
    slots = list(islice(schedule.timing().slots(now), DEFAULT_COUNT))
    shown.times = [(_show(slot, schedule), schedule.exclusion(slot)) for slot in slots]
    if schedule.cron:
        shown.notes = preview(schedule.cron, dialect=schedule.dialect, zone=schedule.zone).warnings
    elif not (slots or schedule.delay or schedule.after_id):
        shown.notes = ["No slot is to come."]
    return shown


def _show(slot: datetime, schedule: Schedule) -> str:
    return f"{slot.astimezone(schedule.zone):%a %Y-%m-%d %H:%M:%S %Z}"
