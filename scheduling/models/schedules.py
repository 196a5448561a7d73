from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from functools import partial
from typing import Any, Self
from zoneinfo import ZoneInfo

from django.conf import settings
from django.core.exceptions import ValidationError
from django.db import models
from django.db.models import Q
from django_celery_beat.models import PeriodicTask

from scheduling.jobs.options import Priority, check_queue, read_options
from scheduling.jobs.registry import find_task
from scheduling.models.durations import DurationField
from scheduling.triggers.calendars import FORMS, excluding_rule, parse_rules
from scheduling.triggers.cron import DIALECTS, parse_cron
from scheduling.triggers.description import describe
from scheduling.triggers.durations import format_duration
from scheduling.triggers.solar import parse_solar
from scheduling.triggers.timing import FixedRate, NextAfter, Timing, never, once
from scheduling.triggers.zones import parse_zone

SHORTEST_INTERVAL = timedelta(milliseconds=100)
TRIGGERS = ("cron", "every", "delay", "at", "after", "solar")
NO_TRIGGER: dict[str, Any] = dict.fromkeys(TRIGGERS) | {"cron": "", "dialect": "", "solar": ""}
TIMES = ("at", "starts_at", "ends_at")
JOB_OPTIONS = ("priority", "queue", "timeout", "max_attempts", "retry_delay")
POLICIES = ("overlap", "misfire", "grace", "jitter", "calendar", "starts_at", "ends_at")
# All that a user decides about a schedule.
DEFINITION = (
    *("name", "description", "type", "payload", "enabled"),
    *(*TRIGGERS, "dialect", "timezone", *POLICIES, *JOB_OPTIONS),
)


def site_zone() -> str:
    return settings.TIME_ZONE


@contextmanager
def blaming(field: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValidationError({field: str(error)}) from None


class Calendar(models.Model):
    """Times at which the schedules that use it do not run."""

    name = models.CharField(max_length=200, unique=True)
    rules = models.TextField(help_text=f"One a line: {FORMS}. # starts a comment.")
    timezone = models.CharField(
        "time zone", max_length=64, blank=True, help_text="Leave empty for each schedule's own."
    )

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    def clean(self) -> None:
        with blaming("rules"):
            parse_rules(self.rules)
        with blaming("timezone"):
            self.timezone = self.timezone and parse_zone(self.timezone).key


class ScheduleQuerySet(models.QuerySet["Schedule"]):
    def due(self, now: datetime) -> Self:
        return self.filter(enabled=True, problem="", next_run_at__lte=now)

    def broken(self) -> Self:
        return self.exclude(problem="")


class Schedule(models.Model):
    """Changes go through `scheduling.schedules.editing`, never through `save()`: they must
    account for the slots that are due, and keep django-celery-beat's rows in step."""

    class Overlap(models.TextChoices):
        SKIP = "skip", "Skip the slot"
        QUEUE = "queue", "Queue behind it"
        ALLOW = "allow", "Run beside it"
        REPLACE = "replace", "Stop it, then run"

    class Misfire(models.TextChoices):
        LATEST = "latest", "Run the latest"
        SKIP = "skip", "Run none"
        ALL = "all", "Run all, up to 100"

    name = models.CharField(max_length=200, unique=True)
    description = models.TextField(blank=True)
    type = models.CharField("task", max_length=200, db_index=True)
    payload = models.JSONField(default=dict, blank=True, help_text="The task's arguments, as JSON.")
    enabled = models.BooleanField(default=True)

    cron = models.CharField(max_length=1000, blank=True, help_text="Such as 30 2 * * MON-FRI.")
    dialect = models.CharField(
        max_length=10,
        blank=True,
        choices=[(name, name.title()) for name in DIALECTS],
        help_text="Needed only for six fields that Spring and Quartz read differently.",
    )
    every = DurationField(null=True, blank=True, help_text="A fixed rate, such as 90s or 1h30m.")
    delay = DurationField(null=True, blank=True, help_text="This long after the last job ended.")
    at = models.DateTimeField(null=True, blank=True, help_text="Once.")
    after = models.ForeignKey(
        "self",
        models.PROTECT,
        null=True,
        blank=True,
        related_name="followers",
        help_text="Each time that this other schedule succeeds.",
    )
    solar = models.CharField(max_length=100, blank=True, help_text="Such as sunset 52.52 13.4.")
    timezone = models.CharField("time zone", max_length=64, default=site_zone)

    overlap = models.CharField(
        max_length=10,
        choices=Overlap,
        default=Overlap.SKIP,
        help_text="When a slot comes while the last job has not ended.",
    )
    misfire = models.CharField(
        max_length=10,
        choices=Misfire,
        default=Misfire.LATEST,
        help_text="When slots have passed while no scheduler was running.",
    )
    grace = DurationField(
        default=timedelta(seconds=10), help_text="A slot that is later than this has misfired."
    )
    jitter = DurationField(null=True, blank=True, help_text="Start up to this long after the slot.")
    calendar = models.ForeignKey(
        Calendar, models.PROTECT, null=True, blank=True, help_text="Dates and windows to leave out."
    )
    starts_at = models.DateTimeField(null=True, blank=True)
    ends_at = models.DateTimeField(null=True, blank=True)

    # `clean` fills the empty ones in from the task.
    priority = models.SmallIntegerField(choices=Priority, null=True, blank=True)
    queue = models.CharField(max_length=100, blank=True)
    timeout = DurationField(null=True, blank=True)
    max_attempts = models.PositiveSmallIntegerField(null=True, blank=True)
    retry_delay = DurationField(null=True, blank=True)

    periodic_task = models.OneToOneField(
        PeriodicTask, models.CASCADE, editable=False, related_name="logops_schedule"
    )
    row_digest = models.CharField(max_length=32, editable=False)
    # The first slot that has neither a job nor a reason. While paused, it stays where it was.
    next_run_at = models.DateTimeField(null=True, editable=False)
    planned_at = models.DateTimeField(editable=False, help_text="When the trigger was last set.")
    pause_note = models.TextField(blank=True, editable=False)
    paused_until = models.DateTimeField(null=True, editable=False)
    problem = models.TextField(blank=True, editable=False, help_text="Why it cannot run.")
    declared = models.JSONField(null=True, editable=False, help_text="What the code says.")
    orphaned = models.BooleanField(default=False, editable=False)

    objects = ScheduleQuerySet.as_manager()

    class Meta:
        ordering = ["name"]
        permissions = [
            ("run_schedule", "Can run and backfill schedules"),
            ("pause_schedule", "Can pause and resume schedules"),
        ]
        indexes = [
            models.Index(
                fields=["next_run_at"], condition=Q(enabled=True, problem=""), name="schedule_due"
            ),
            models.Index(
                fields=["paused_until"],
                condition=Q(paused_until__isnull=False),
                name="schedule_pause_end",
            ),
        ]

    def __str__(self) -> str:
        return self.name

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.timezone)

    @property
    def coming_run_at(self) -> datetime | None:
        return self.next_run_at if self.enabled and not self.problem else None

    @property
    def needed_dialect(self) -> str:
        """Its dialect, unless the expression alone tells that."""
        with suppress(ValueError):
            if parse_cron(self.cron).dialect == self.dialect:
                return ""
        return self.dialect

    def timing(self) -> Timing:
        trigger: NextAfter = never
        if self.every:
            trigger = FixedRate(self.starts_at or self.planned_at, self.every)
        elif self.cron:
            trigger = partial(
                parse_cron(self.cron, self.dialect or None).next_after, zone=self.zone
            )
        elif self.at:
            trigger = once(self.at)
        elif self.solar:
            trigger = parse_solar(self.solar)
        return Timing(trigger, self.starts_at, self.ends_at)

    def slot_after(self, now: datetime) -> datetime | None:
        """The next slot, given that no job of the schedule is under way."""
        if not self.delay:
            return self.timing().next_after(now)
        slot = self.starts_at if self.starts_at and self.starts_at > now else now + self.delay
        return None if self.ends_at and slot > self.ends_at else slot

    def exclusion(self, moment: datetime) -> str | None:
        """Why its calendar rules the moment out, if it does."""
        if not self.calendar_id or not (calendar := self.calendar):
            return None
        rule = excluding_rule(calendar.rules, moment, ZoneInfo(calendar.timezone or self.timezone))
        return rule and f"Excluded by the calendar {calendar}: {rule}"

    def trigger_in_words(self) -> str:
        if self.cron:
            return describe(parse_cron(self.cron, self.dialect or None))
        if self.every:
            return f"Every {format_duration(self.every)}"
        if self.delay:
            return f"{format_duration(self.delay)} after the last job ends"
        if self.at:
            return f"Once, at {self.at.astimezone(self.zone):%Y-%m-%d %H:%M:%S %Z}"
        if self.solar:
            sun = parse_solar(self.solar)
            return f"At {sun.event.replace('_', ' ')} at {sun.latitude}, {sun.longitude}"
        return f"After {self.after} succeeds" if self.after_id else "No trigger"

    def clean(self) -> None:
        errors: dict[str, Any] = {}
        for check in (self.clean_work, self.clean_trigger):
            try:
                check()
            except ValidationError as error:
                error.update_error_dict(errors)
        if errors:
            raise ValidationError(errors)

    def clean_work(self) -> None:
        task = find_task(self.type)
        self.payload = task.read_payload({} if self.payload is None else self.payload)
        given = {name: getattr(self, name) for name in JOB_OPTIONS}
        given["priority"] = None if self.priority is None else Priority(self.priority)
        options = task.options | read_options(given | {"queue": self.queue or None})
        check_queue(options["queue"], default=task.options["queue"])
        for name in JOB_OPTIONS:
            setattr(self, name, options[name])

    def clean_trigger(self) -> None:
        with blaming("timezone"):
            self.timezone = parse_zone(self.timezone).key
        chosen = [name for name in TRIGGERS if getattr(self, name) not in (None, "")]
        if len(chosen) != 1:
            problem = f"Give exactly one trigger of {', '.join(TRIGGERS)}."
            raise ValidationError(dict.fromkeys(chosen or ["cron"], problem))
        with blaming(chosen[0]):
            self.check_trigger()
        if self.grace < SHORTEST_INTERVAL:
            shortest = format_duration(SHORTEST_INTERVAL)
            raise ValidationError(
                {"grace": f"Every slot would misfire. The shortest is {shortest}."}
            )
        if self.starts_at and self.ends_at and self.ends_at < self.starts_at:
            raise ValidationError({"ends_at": "The end is before the start."})

    def check_trigger(self) -> None:
        self.cron = " ".join(self.cron.split())
        self.dialect = self.cron and parse_cron(self.cron, self.dialect or None).dialect
        self.solar = self.solar and str(parse_solar(self.solar))
        if any(each is not None and each < SHORTEST_INTERVAL for each in (self.every, self.delay)):
            raise ValueError(f"The shortest is {format_duration(SHORTEST_INTERVAL)}.")
        chain, leader = [self], self.after
        while leader:
            if leader in chain:
                circle = " after ".join(map(str, [*chain, leader]))
                raise ValueError(f"These would wait for each other: {circle}.")
            chain.append(leader)
            leader = leader.after

    def check_can_fire(self, now: datetime) -> None:
        """Refuse a new trigger that has no slot left."""
        ended = self.ends_at is not None and self.ends_at < now
        if ended or not (self.after_id or self.slot_after(now)):
            field = "ends_at" if self.ends_at else "at" if self.at else "cron"
            raise ValidationError({field: "The schedule would never fire: no slot is to come."})
