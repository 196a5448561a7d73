"""A schedule's definition as plain values, as it is written in YAML, in code and in diffs."""

import json
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import Any

from django.core.exceptions import ValidationError
from django.db import models

from scheduling.jobs.options import Priority, read_max_attempts, read_priority
from scheduling.jobs.payloads import UNSTORABLE
from scheduling.jobs.registry import all_tasks
from scheduling.models.schedules import DEFINITION, Schedule, site_zone
from scheduling.triggers.durations import format_duration
from scheduling.triggers.zones import parse_zone, read_time

HIDDEN = "(hidden)"
SWITCH = dict.fromkeys(["true", "yes", "on"], True) | dict.fromkeys(["false", "no", "off"], False)

Document = dict[str, Any]


def to_document(schedule: Schedule) -> Document:
    document = {name: _to_plain(getattr(schedule, name)) for name in DEFINITION}
    if schedule.priority is not None:
        document["priority"] = Priority(schedule.priority).name
    return document


def _to_plain(value: Any) -> Any:
    if isinstance(value, timedelta):
        return format_duration(value)
    if isinstance(value, datetime):
        return value.astimezone(UTC).isoformat()
    return str(value) if isinstance(value, models.Model | models.TextChoices) else value


def read_document(document: Mapping[str, Any]) -> dict[str, Any]:
    """Model values for the fields that are given. Raise a ValidationError keyed by field."""
    fields, errors = {}, {}
    for name, value in document.items():
        try:
            fields[name] = _read_field(name, value, document.get("timezone"))
        except ValueError as error:
            errors[str(name)] = [str(error)]
        except ValidationError as error:
            errors[name] = error.messages
    if errors:
        raise ValidationError(errors)
    return fields


def _read_field(name: str, value: Any, zone: Any) -> Any:
    if name not in DEFINITION:
        raise ValueError(f"Unknown field. A schedule has {', '.join(DEFINITION)}.")
    field: Any = Schedule._meta.get_field(name)
    if value is None or value == "":
        return field.get_default()
    if name == "priority":
        return read_priority(value)
    if isinstance(field, models.BooleanField):
        if str(value).lower() not in SWITCH:
            raise ValueError(f"{value!r} is neither true nor false.")
        return SWITCH[str(value).lower()]
    if field.related_model or isinstance(field, models.CharField | models.TextField):
        if not isinstance(value, str) or UNSTORABLE.search(value):
            raise ValueError("This must be text, without NUL. Put it in quotes.")
    elif name == "max_attempts":
        return read_max_attempts(int(value) if str(value).isdecimal() else value)
    if field.related_model:
        if found := field.related_model.objects.filter(name=value).first():
            return found
        raise ValueError(f"There is no {field.related_model._meta.verbose_name} named {value!r}.")
    if isinstance(field, models.DateTimeField):
        return read_time(value, parse_zone(str(zone or site_zone())))
    return field.to_python(str(value).lower() if field.choices else value)


def differences(before: Document, after: Document) -> list[str]:
    """One line for each field that differs. Restricted payloads are never spelled out."""
    tasks = [all_tasks().get(each.get("type", "")) for each in (before, after)]
    secret = any(task.restricted or task.needs for task in tasks if task)
    return [
        f"{name}: {HIDDEN}"
        if name == "payload" and secret
        else f"{name}: {_show(before.get(name))} -> {_show(value)}"
        for name, value in after.items()
        if _show(before.get(name)) != _show(value)
    ]


def _show(value: Any) -> str:
    if value is None or value in ("", {}):
        return "none"
    return (
        value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, sort_keys=True)
    )
