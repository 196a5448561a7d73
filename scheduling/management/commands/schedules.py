import json
import sys
from collections import Counter
from datetime import datetime
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from django.core.exceptions import ValidationError
from django.core.management.base import BaseCommand, CommandError, CommandParser
from django.db import transaction
from django.utils import timezone

from scheduling.errors import Conflict
from scheduling.jobs.registry import explain
from scheduling.management.terminal import actor, cell, escape, table
from scheduling.models import Schedule
from scheduling.schedules import actions, crontab_import
from scheduling.schedules.applying import Change, apply, declare_if_new
from scheduling.schedules.crontab import MAX_CRONTAB_BYTES, read_crontab
from scheduling.schedules.editing import delete_schedules
from scheduling.schedules.exporting import export
from scheduling.schedules.why import why
from scheduling.schedules.yaml_text import MAX_BYTES
from scheduling.triggers.zones import read_time

OUTCOMES = {
    "create": ("+", "created"),
    "change": ("~", "changed"),
    "delete": ("-", "deleted"),
    "leave": ("!", "left alone"),
    "keep": ("=", "unchanged"),
}
TIME = "in ISO 8601; without an offset, in the schedule's zone"


class Command(BaseCommand):
    help = "List, steer, export or apply schedules, or import a crontab."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        subcommands = parser.add_subparsers(dest="action", required=True, metavar="ACTION")

        def action(name: str, about: str, subject: str = "", **details: Any) -> Any:
            add = subcommands.add_parser(name, help=about, description=about).add_argument
            if subject:
                add(subject, metavar=subject.upper().removesuffix("S"), **details)
            return add

        add = action("list", "show every schedule")
        add("--output", choices=["text", "jsonl"], default="text")
        add = action("why", "say what became of a slot", "name")
        add("--at", metavar="TIME", help=f"{TIME}; default: the latest slot")
        add = action("pause", "skip the slots of schedules", "names", nargs="+")
        add("--reason", default="")
        add("--until", metavar="TIME", help=TIME)
        add = action("resume", "go on with the next slot", "names", nargs="*")
        add("--imported", metavar="LABEL", help="all that came from this crontab on this host")
        action("run", "submit a job now, and print its id", "name")
        add = action("backfill", "give a job to each past slot that has none", "name")
        add("--start", metavar="TIME", required=True, help=TIME)
        add("--end", metavar="TIME", help="default: now")
        action("delete", "delete schedules", "names", nargs="+")
        action("export", "print all schedules and calendars as YAML")

        piped = "- is standard input"
        add_to_apply = action("apply", "make the schedules match a YAML file", "file", help=piped)
        add = action("import-crontab", "turn a crontab into paused schedules", "file", help=piped)
        add("--system", action="store_true", help="each line names a user, as in /etc/crontab")
        add("--user", nargs="?", const="", help="it is this user's crontab; default: yours")
        add("--run-as", metavar="ACCOUNT", help="the workers' account, for others' lines too")
        add("--label", help="for the schedules' names; default: the file's name, or the user's")
        for each in (add, add_to_apply):
            each("--dry-run", action="store_true", help="show the changes, and make none")
            each("--prune", action="store_true", help="delete what the file no longer has")

    def handle(self, action: str, **options: Any) -> None:
        declare_if_new()
        try:
            getattr(self, "show" if action == "list" else action.replace("-", "_"))(**options)
        except ValidationError as error:
            lines = [explain(error)] if hasattr(error, "error_dict") else error.messages
            raise CommandError(escape("\n".join(lines))) from error
        except (Conflict, ValueError) as error:
            raise CommandError(escape(str(error))) from error

    def tell(self, text: str) -> None:
        self.stderr.write(escape(text), str)  # Red, unless it is given another style.

    def show(self, output: str, **_: Any) -> None:
        schedules = Schedule.objects.select_related("after", "calendar")
        if output == "text":
            heading = ("NAME", "TASK", "STATE", "NEXT RUN", "TRIGGER")
            self.stdout.write(table([heading, *map(_row, schedules)]))
            return
        from scheduling.api.schedules import ScheduleSerializer

        for shown in ScheduleSerializer(schedules, many=True, context={"request": None}).data:
            self.stdout.write(json.dumps(shown))

    def why(self, name: str, at: str | None, **_: Any) -> None:
        schedule = _find(name)
        answer = why(schedule, _time(at, schedule), timezone.now())
        slot = f"Slot {cell(answer.slot)}: " if answer.slot else ""
        self.stdout.write(escape(slot + answer.reason))

    def pause(self, names: list[str], reason: str, until: str | None, **_: Any) -> None:
        with transaction.atomic():
            for schedule in map(_find, names):
                actions.pause(schedule.pk, by=actor(), reason=reason, until=_time(until, schedule))
        self.tell(f"Schedules paused: {len(names)}.")

    def resume(self, names: list[str], imported: str | None, **_: Any) -> None:
        schedules = [*map(_find, names), *(crontab_import.imported(imported) if imported else [])]
        if not schedules:
            raise CommandError("Name the schedules to resume, or give --imported LABEL.")
        actions.resume(*(each.pk for each in schedules), by=actor())
        self.tell(f"Schedules resumed: {sum(not each.enabled for each in set(schedules))}.")

    def run(self, name: str, **_: Any) -> None:
        self.stdout.write(str(actions.run_now(_find(name).pk, by=actor()).pk))

    def backfill(self, name: str, start: str, end: str | None, **_: Any) -> None:
        schedule = _find(name)
        period = read_time(start, schedule.zone), _time(end, schedule) or timezone.now()
        job_ids = actions.backfill(schedule.pk, *period, by=actor())
        for job_id in job_ids:
            self.stdout.write(str(job_id))
        self.tell(f"Jobs submitted: {len(job_ids)}.")

    def delete(self, names: list[str], **_: Any) -> None:
        delete_schedules(*(_find(name).pk for name in names), by=actor())
        self.tell(f"Schedules deleted: {len(names)}.")

    def export(self, **_: Any) -> None:
        sys.stdout.buffer.write(export().encode())  # YAML is UTF-8, whatever the locale.

    def apply(self, file: str, dry_run: bool, prune: bool, **_: Any) -> None:
        changes = apply(_read(file, MAX_BYTES), by=actor(), dry_run=dry_run, prune=prune)
        self.report(changes, dry_run)

    def import_crontab(self, file: str, dry_run: bool, prune: bool, **options: Any) -> None:
        crontab = read_crontab(_read(file, MAX_CRONTAB_BYTES))
        hints = {name: options[name] for name in ("system", "user", "run_as", "label")}
        origin = crontab_import.origin_of(crontab, None if file == "-" else Path(file), **hints)
        changes = crontab_import.import_crontab(
            crontab, origin, by=actor(), dry_run=dry_run, prune=prune
        )
        kind = f"{origin.owner}'s crontab" if origin.owner else "a system crontab"
        self.tell(
            f"Read as {kind}, for workers that run as {origin.account} on this host. "
            f"Times are in {timezone.get_default_timezone()} unless CRON_TZ is set."
        )
        self.report(changes, dry_run)
        for line, remark in sorted(crontab.remarks):
            self.tell(f"Line {line}: {remark}")
        if not dry_run and any(change.action == "create" for change in changes):
            self.tell(
                "The new schedules are paused. Take their lines out of cron, then run: "
                f"logops schedules resume --imported {origin.label}"
            )
        if crontab.refused:
            reasons = [f"Line {line}: {reason}" for line, reason in sorted(crontab.refused.items())]
            raise ValueError("\n".join(["These lines cannot be carried over.", *reasons]))

    def report(self, changes: list[Change], dry_run: bool) -> None:
        for change in changes:
            if change.action != "keep":
                self.stdout.write(f"{OUTCOMES[change.action][0]} {change.kind} {cell(change.name)}")
                for detail in change.details:
                    self.stdout.write(f"    {cell(detail)}")
        counts = Counter(change.action for change in changes)
        totals = [f"{counts[key]} {word}" for key, (_, word) in OUTCOMES.items() if counts[key]]
        self.tell(f"{'Dry run, nothing saved: ' * dry_run}{', '.join(totals) or 'No schedules'}.")


def _find(name: str) -> Schedule:
    if schedule := Schedule.objects.filter(name=name).first():
        return schedule
    near = get_close_matches(name, Schedule.objects.values_list("name", flat=True), n=1)
    hint = f"Did you mean {near[0]}?" if near else "See `logops schedules list`."
    raise ValueError(f"There is no schedule named {name!r}. {hint}")


def _time(text: str | None, schedule: Schedule) -> datetime | None:
    return None if text is None else read_time(text, schedule.zone)


def _read(file: str, limit: int) -> bytes:
    """One byte past the limit at most, which is enough to tell that it was passed."""
    if file == "-":
        return sys.stdin.buffer.read(limit + 1)
    with Path(file).open("rb") as stream:
        return stream.read(limit + 1)


def _row(schedule: Schedule) -> tuple[object, ...]:
    state = "broken" if schedule.problem else "enabled" if schedule.enabled else "paused"
    trigger = schedule.problem or schedule.trigger_in_words()
    zone = f" ({schedule.timezone})" if schedule.cron and not schedule.problem else ""
    return schedule.name, schedule.type, state, schedule.coming_run_at, trigger + zone
