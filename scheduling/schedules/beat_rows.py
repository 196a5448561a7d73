"""A schedule in django-celery-beat's own rows, and those rows read as a schedule."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

from django.core.exceptions import ValidationError
from django.db.models import Model, QuerySet, TextField
from django.db.models.functions import Cast
from django.utils import timezone
from django_celery_beat import models as beat

from scheduling.jobs.registry import find_task
from scheduling.models.schedules import NO_TRIGGER, Schedule, blaming
from scheduling.triggers.celery_cron import from_celery, to_celery
from scheduling.triggers.cron import parse_cron
from scheduling.triggers.solar import Solar, parse_solar

# A PeriodicTask must point at some trigger. Those that its rows cannot express point at this time.
NEVER = datetime(9000, 1, 1, tzinfo=UTC)
LARGEST_INTEGER = 2**31 - 1
CRON_FIELDS = ("minute", "hour", "day_of_month", "month_of_year", "day_of_week")
TRIGGER_ROWS = ("interval", "crontab", "solar", "clocked")
COLUMNS = (
    *("id", "name", "description", "task", "args", "kwargs", "headers", "queue"),
    *("enabled", "one_off", "start_time", "expires"),
    *("interval__every", "interval__period", "clocked__clocked_time"),
    *(f"crontab__{name}" for name in CRON_FIELDS),
    "zone",
    *("solar__event", "solar__latitude", "solar__longitude"),
)

Row = dict[str, Any]


def rows_of(periodic_tasks: QuerySet[Any]) -> QuerySet[Any, Row]:
    """Each task joined to its trigger, and to the digest that its schedule has of them."""
    # As text, or one row with an unknown zone would make all unreadable.
    zoned = periodic_tasks.annotate(zone=Cast("crontab__timezone", TextField()))
    return zoned.values(*COLUMNS, "logops_schedule__row_digest")


def rows_by_id(ids: Iterable[int]) -> dict[int, Row]:
    return {row["id"]: row for row in rows_of(beat.PeriodicTask.objects.filter(pk__in=ids))}


def digest_of(row: Row) -> str:
    text = repr([row[column] for column in COLUMNS])
    return hashlib.blake2b(text.encode(), digest_size=16).hexdigest()


def write_rows(schedules: Sequence[Schedule]) -> None:
    """Make the schedules' rows say what they say. This sends no signal for a PeriodicTask."""
    triggers: dict[tuple[Any, ...], dict[str, Any]] = {}
    tasks = []
    for schedule in schedules:
        key = (
            schedule.timezone,
            *(getattr(schedule, name) for name in NO_TRIGGER if name != "after"),
        )
        if key not in triggers:
            triggers[key] = dict.fromkeys(TRIGGER_ROWS) | _trigger_row(schedule)
        fields = triggers[key] | {
            "name": schedule.name,
            "description": schedule.description,
            "task": schedule.type,
            "args": "[]",
            "kwargs": json.dumps(schedule.payload),
            "headers": "{}",
            "queue": schedule.queue,
            "enabled": schedule.enabled,
            "one_off": triggers[key]["clocked"] is not None,
            "start_time": schedule.starts_at,
            "expires": schedule.ends_at,
            "date_changed": timezone.now(),
        }
        tasks.append(beat.PeriodicTask(pk=schedule.periodic_task_id, **fields))
    if tasks:
        beat.PeriodicTask.objects.bulk_create(
            tasks, update_conflicts=True, unique_fields=["id"], update_fields=list(fields)
        )
    rows = rows_by_id(task.pk for task in tasks)
    for schedule, task in zip(schedules, tasks, strict=True):
        schedule.periodic_task_id, schedule.row_digest = task.pk, digest_of(rows[task.pk])


def write_switch(schedules: Sequence[Schedule], enabled: bool) -> None:
    """Write only `enabled`. A row that differs from its schedule goes on doing so."""
    rows = rows_by_id(each.periodic_task_id for each in schedules)
    beat.PeriodicTask.objects.filter(pk__in=rows).update(enabled=enabled)
    for schedule in schedules:
        if digest_of(row := rows[schedule.periodic_task_id]) == schedule.row_digest:
            schedule.row_digest = digest_of(row | {"enabled": enabled})


def _trigger_row(schedule: Schedule) -> dict[str, Any]:
    if schedule.every:
        for period in ("days", "hours", "minutes", "seconds", "microseconds"):
            every, rest = divmod(schedule.every, timedelta(**{period: 1}))
            if not rest and every <= LARGEST_INTEGER:
                return {"interval": _shared(beat.IntervalSchedule, every=every, period=period)}
    if schedule.cron and (fields := to_celery(parse_cron(schedule.cron, schedule.dialect))):
        return {"crontab": _shared(beat.CrontabSchedule, timezone=schedule.timezone, **fields)}
    if schedule.solar:
        return {"solar": _shared(beat.SolarSchedule, **vars(parse_solar(schedule.solar)))}
    return {"clocked": _shared(beat.ClockedSchedule, clocked_time=schedule.at or NEVER)}


def _shared(model: Any, **fields: Any) -> Model:
    # Programs call get_or_create on these rows, which a second equal row would break.
    return model.objects.filter(**fields).first() or model.objects.create(**fields)


def read_row(row: Row, schedule: Schedule) -> dict[str, Any]:
    """The schedule's fields as the row has them, with Celery's meaning. Raise ValidationError."""
    task = find_task(row["task"])
    args, kwargs, _ = (
        _read_json(row, column, kind)
        for column, kind in (("args", list), ("kwargs", dict), ("headers", dict))
    )
    return {
        "payload": task.parameters.to_payload(args, kwargs),
        "queue": row["queue"] or "",
        "starts_at": row["start_time"],
        "ends_at": row["expires"] if row["expires"] and row["expires"] < NEVER else None,
    } | _read_trigger(row, schedule)


def _read_json(row: Row, column: str, kind: type) -> Any:
    with blaming(column):
        value = json.loads(row[column]) if row[column] else kind()
        if not isinstance(value, kind):
            raise ValueError(f"This must be JSON like {kind()}.")
    return value


def _read_trigger(row: Row, schedule: Schedule) -> dict[str, Any]:
    if row["interval__period"]:
        try:
            return NO_TRIGGER | {
                "every": timedelta(**{row["interval__period"]: row["interval__every"]})
            }
        except (TypeError, OverflowError):
            raise ValidationError({"every": "The interval row is not a length of time."}) from None
    if row["crontab__minute"] is not None:
        with blaming("cron"):
            text = from_celery(*(row[f"crontab__{name}"] for name in CRON_FIELDS))
            cron = parse_cron(text)
        zone = {"timezone": row["zone"]}
        if schedule.cron and parse_cron(schedule.cron, schedule.dialect) == cron:
            return zone  # Keep the author's spelling.
        return NO_TRIGGER | zone | {"cron": text, "dialect": cron.dialect}
    if row["solar__event"]:
        place = float(row["solar__latitude"]), float(row["solar__longitude"])
        return NO_TRIGGER | {"solar": str(Solar(row["solar__event"], *place))}
    at = row["clocked__clocked_time"]
    return {} if at and at >= NEVER else NO_TRIGGER | {"at": at}
