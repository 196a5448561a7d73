"""Makes schedules and calendars say what a YAML file says: all of it, or nothing."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from typing import Any

from django.conf import settings
from django.core.exceptions import ValidationError
from django.db import connection, transaction
from django.utils import timezone

from scheduling.errors import Conflict
from scheduling.jobs.payloads import UNSTORABLE
from scheduling.jobs.registry import all_tasks, explain
from scheduling.models.schedules import DEFINITION, Calendar, Schedule
from scheduling.schedules import actions, editing
from scheduling.schedules.declared import sync_declared
from scheduling.schedules.documents import HIDDEN, Document, differences, read_document, to_document
from scheduling.schedules.exporting import CALENDAR_FIELDS, to_entry
from scheduling.schedules.yaml_text import load

SECTIONS = ("timezone", "calendars", "schedules")
MARKS = ("broken", "finished", "declared")
MAX_PROBLEMS = 20
MAX_SQLITE_CHANGES = 10_000  # Saved well within the time that other writers wait for the lock.

# Is given a permission's code name and the tasks concerned, and raises to refuse.
Authorize = Callable[..., None]


class TooManyChanges(ValidationError):
    def __init__(self) -> None:
        super().__init__(
            f"On SQLite a file may create, change or delete {MAX_SQLITE_CHANGES:,} schedules at "
            "most. Apply it in parts."
        )


@dataclass(frozen=True)
class Change:
    action: str  # create, change, delete, keep (it is as wanted) or leave (it is not).
    name: str
    details: list[str] = field(default_factory=list)
    kind: str = "schedule"


def declare_if_new() -> None:
    """Give an installation whose beat has never run the schedules that its code declares.

    Later on only a beat does that: a shell that lacks LOGOPS_TASK_MODULES would orphan them.
    """
    if not Schedule.objects.filter(declared__isnull=False).exists():
        sync_declared()


def apply(
    data: bytes,
    *,
    by: str,
    dry_run: bool = False,
    prune: bool = False,
    authorize: Authorize = lambda *_: None,
) -> list[Change]:
    """Raise a ValidationError that lists the problems, having changed nothing."""
    try:
        zone, calendars, schedules = _read_file(data)
        order = _leaders_first({name: each.get("after") for name, each in schedules.items()})
    except ValueError as error:
        raise ValidationError(str(error)) from None
    declare_if_new()
    with transaction.atomic():
        run = _Run(by, authorize)
        for name, entry in calendars.items():
            with run.attempt("calendar", name):
                run.put_calendar(entry)
        existing = {
            each.name: each for each in Schedule.objects.select_related("after", "calendar")
        }
        for name in order:
            entry = schedules[name]
            old = existing.get(name) or _renamed(entry)
            with run.attempt("schedule", name, None if old else entry):
                run.put(old, entry | {"timezone": entry.get("timezone") or zone})
        run.save()
        if prune and not run.problems:
            run.prune(schedules, calendars)
        if run.problems:
            raise ValidationError(run.problems)
        transaction.set_rollback(dry_run)
    return run.changes


def _renamed(entry: Document) -> Schedule | None:
    """The schedule that the code declares, if the entry is that one under another name."""
    task_id = entry.get("declared")
    if not isinstance(task_id, str) or task_id not in all_tasks():
        return None
    return Schedule.objects.filter(declared__type=task_id).first()


def _read_file(data: bytes) -> tuple[Any, dict[str, Document], dict[str, Document]]:
    content = load(data)
    if not isinstance(content, dict) or not isinstance(content.get("schedules"), list):
        raise ValueError("The file must have a list under `schedules:`, as an export has.")
    if unknown := content.keys() - set(SECTIONS):
        raise ValueError(f"{unknown.pop()} is unknown. A file has {', '.join(SECTIONS)}.")
    return (
        content.get("timezone") or settings.TIME_ZONE,
        _by_name("calendars", content.get("calendars") or []),
        _by_name("schedules", content["schedules"]),
    )


def _by_name(section: str, entries: Any) -> dict[str, Document]:
    named: dict[str, Document] = {}
    items: list[Any] = entries if isinstance(entries, list) else [None]
    for number, entry in enumerate(items, start=1):
        name = entry.get("name") if isinstance(entry, dict) else None
        if not isinstance(name, str) or not name.strip() or UNSTORABLE.search(name):
            raise ValueError(f"Item {number} of the {section} needs `- name:`, with text after it.")
        if name in named:
            raise ValueError(f"Two {section} are named {name}.")
        named[name] = entry
    return named


def _leaders_first(leaders: Mapping[str, Any]) -> list[str]:
    graph = {
        name: [leader] if isinstance(leader, str) and leader in leaders else []
        for name, leader in leaders.items()
    }
    try:
        return list(TopologicalSorter(graph).static_order())
    except CycleError as error:
        circle = " after ".join(reversed(error.args[1]))
        raise ValueError(f"These would wait for each other: {circle}.") from None


@dataclass
class _Run:
    by: str
    authorize: Authorize
    changes: list[Change] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    failed: list[str] = field(default_factory=list)
    total: int = 0
    # Saved many at a time, as SQLite's one writer must not be held for long.
    unsaved: set[str] = field(default_factory=set)
    new: list[editing.Edit] = field(default_factory=list)
    changed: dict[int, dict[str, Any]] = field(default_factory=dict)
    switched: list[Schedule] = field(default_factory=list)

    @contextmanager
    def attempt(self, kind: str, name: str, new: Document | None = None) -> Iterator[None]:
        try:
            yield
        except TooManyChanges:
            raise
        except (ValidationError, Conflict) as error:
            cause = explain(error) if isinstance(error, ValidationError) else str(error)
            if new and (new.get("broken") is True or new.get("after") in self.left_out):
                self.left_out.append(name)
                self.changes.append(Change("leave", name, [f"It is broken. {cause}"]))
                return
            self.failed.append(name)
            if new and new.get("after") in self.failed[:-1]:
                return  # The fault is its leader's.
            self.problems.append(f"{kind.title()} {name}: {cause}")
            if len(self.problems) == MAX_PROBLEMS:
                raise ValidationError([*self.problems, "There may be more."]) from None

    def count(self, changes: int) -> None:
        self.total += changes
        if self.total > MAX_SQLITE_CHANGES and connection.vendor == "sqlite":
            raise TooManyChanges

    def put_calendar(self, entry: Document) -> None:
        self.authorize("view_calendar")
        wanted = dict.fromkeys(CALENDAR_FIELDS, "") | entry
        for name, value in wanted.items():
            if name not in CALENDAR_FIELDS or not isinstance(value, str) or "\0" in value:
                raise ValidationError({str(name): "A calendar has name, timezone and rules: text."})
        old = Calendar.objects.filter(name=entry["name"]).first()
        new = Calendar(pk=old.pk if old else None, **wanted)
        new.clean()
        changed = differences(*(_calendar_document(each) for each in (old or Calendar(), new)))
        if changed:
            self.authorize("change_calendar" if old else "add_calendar")
            new._state.adding = not old
            editing.save_calendar(new, by=self.by)
        action = "create" if not old else "change" if changed else "keep"
        self.changes.append(Change(action, new.name, changed if old else [], "calendar"))

    def put(self, old: Schedule | None, given: Document) -> None:
        entry = {name: value for name, value in given.items() if name not in MARKS}
        tasks = [str(entry.get("type")), *([old.type] if old else [])]
        if entry.get("payload") != HIDDEN:
            # Even if nothing changes, or "no change" would confirm a guess at the payload.
            self.authorize("view_schedule", *tasks)
        elif old and old.type == entry.get("type"):
            entry["payload"] = old.payload
        else:
            raise ValidationError({"payload": "It is hidden, and there is none here to keep."})
        if old and entry.get("enabled") is None:
            entry["enabled"] = old.enabled  # A file that is silent on it undoes no one's pause.

        if isinstance(leader := entry.get("after"), str) and leader in self.unsaved:
            self.save()
        if old:
            self.change(old, entry, tasks)
            return
        self.authorize("add_schedule", *tasks)
        new, strict = Schedule(), given.get("finished") is not True
        self.count(1)
        fields, now = _fields_of(entry), timezone.now()
        self.new.append(editing.apply_changes(new, fields, by=self.by, now=now, strict=strict))
        self.unsaved.add(new.name)
        self.changes.append(Change("create", new.name, [f"{new.type}: {new.trigger_in_words()}"]))

    def change(self, old: Schedule, entry: Document, tasks: list[str]) -> None:
        changed = _changes_to(old, entry)
        self.count(bool(changed))
        if any(not line.startswith("enabled:") for line in changed):
            self.authorize("change_schedule", *tasks)
            self.changed[old.pk] = _fields_of(entry)
            self.unsaved.add(entry["name"])
        elif changed:
            self.authorize("pause_schedule")
            self.switched.append(old)
        self.changes.append(Change("change" if changed else "keep", old.name, changed))
        if any(line.startswith(("after:", "name:")) for line in changed):
            self.save()  # The checks for a circle and for a taken name read what is saved.

    def save(self) -> None:
        edits = self.new
        with editing.settled(*self.changed) as (schedules, now):
            for schedule in schedules:
                with self.attempt("schedule", schedule.name):
                    fields = self.changed[schedule.pk]
                    edits.append(editing.apply_changes(schedule, fields, by=self.by, now=now))
            editing.save(edits, by=self.by)
        actions.pause(*(each.pk for each in self.switched if each.enabled), by=self.by)
        actions.resume(*(each.pk for each in self.switched if not each.enabled), by=self.by)
        self.unsaved, self.new, self.changed, self.switched = set(), [], {}, []

    def prune(self, schedules: Mapping[str, Any], calendars: Mapping[str, Any]) -> None:
        unlisted = [
            each
            for each in Schedule.objects.all()
            if each.name not in schedules and (each.orphaned or not each.declared)
        ]
        if unlisted:
            self.count(len(unlisted))
            self.authorize("delete_schedule", *{each.type for each in unlisted})
        try:
            editing.delete_schedules(*(each.pk for each in unlisted), by=self.by)
        except Conflict as error:
            raise ValidationError(str(error)) from None
        self.changes += [Change("delete", each.name) for each in unlisted]
        for calendar in Calendar.objects.filter(schedule=None):
            if calendar.name not in calendars:
                self.authorize("delete_calendar")
                editing.delete_calendar(calendar, by=self.by)
                self.changes.append(Change("delete", calendar.name, kind="calendar"))


def _calendar_document(calendar: Calendar) -> Document:
    rules = "; ".join(calendar.rules.strip().splitlines())
    return {"name": calendar.name, "timezone": calendar.timezone, "rules": rules}


def _fields_of(entry: Document) -> dict[str, Any]:
    return read_document(dict.fromkeys(DEFINITION) | entry)


def _changes_to(old: Schedule, entry: Document) -> list[str]:
    # As it was exported, it needs no check: it may be broken, and it is the usual case.
    exported = {"payload": {}} | to_entry(old) | {"timezone": old.timezone, "enabled": old.enabled}
    given: Document = {"payload": {}} | entry
    if isinstance(given["enabled"], bool) and exported | {"enabled": given["enabled"]} == given:
        return differences(exported, given)
    draft = Schedule(pk=old.pk, **_fields_of(entry))
    editing.validate(draft)
    return differences(to_document(old), to_document(draft))
