"""A rule opens an alert for each thing that meets its condition, and resolves it when that ends.
News of alerts is gathered into messages, which wait here until their channel has taken them."""

from collections.abc import Callable
from datetime import datetime, timedelta
from fnmatch import fnmatchcase
from typing import Any, Self

from django.core.exceptions import ValidationError
from django.core.validators import MinValueValidator
from django.db import models
from django.db.models import Q
from django.utils import timezone

from scheduling.alerts.registry import Condition, all_conditions, visible_conditions
from scheduling.jobs.registry import find_task
from scheduling.models.durations import DurationField

SHORTEST_REMINDER = timedelta(minutes=1)
LONGEST_DURATION = timedelta(days=366)
PARAMETERS = ("query", "threshold", "duration", "only", "exclude")
NAMES = "Names of schedules, tasks, queues, processes or sources, one a line. * is a wildcard."


def fits(name: str, globs: str) -> bool:
    return any(fnmatchcase(name, glob.strip()) for glob in globs.splitlines() if glob.strip())


class Channel(models.Model):
    """Only a superuser changes a channel, and nothing ever shows its URL."""

    name = models.CharField(max_length=200, unique=True)
    url = models.CharField("address or URL", max_length=2000)
    service = models.CharField(max_length=100, editable=False)
    enabled = models.BooleanField(default=True)

    class Meta:
        ordering = ["name"]
        default_permissions = ["view"]

    def __str__(self) -> str:
        return self.name

    def save(self, **options: Any) -> None:
        # On the way back too: a delivery that was under way may have put its message back since.
        if not (self.enabled and Channel.objects.filter(pk=self.pk, enabled=True).exists()):
            waiting = Message.objects.filter(channel=self.pk, due_at__isnull=False)
            waiting.update(due_at=None, error="Dropped, as the channel was disabled.")
        super().save(**options)


class AlertRule(models.Model):
    name = models.CharField(max_length=200, unique=True)
    enabled = models.BooleanField(default=True)
    condition = models.CharField(max_length=30)
    query = models.TextField(blank=True, help_text="As in the explorer. Empty: every record.")
    threshold = models.PositiveIntegerField(
        null=True, blank=True, validators=[MinValueValidator(1)]
    )
    duration = DurationField(null=True, blank=True, help_text="Such as 90s, 5m or 1h30m.")
    only = models.TextField(blank=True, max_length=4000, help_text=f"{NAMES} Empty: all.")
    exclude = models.TextField(blank=True, max_length=4000, help_text="Names to pass over.")

    notify = models.BooleanField(
        "send messages", default=True, help_text="Otherwise its alerts are only shown."
    )
    channels = models.ManyToManyField(Channel, blank=True, help_text="None chosen: every channel.")
    remind_every = DurationField(
        null=True, blank=True, default=timedelta(hours=4), help_text="Empty: never."
    )
    type = models.CharField("task", max_length=200, blank=True)
    payload = models.JSONField(default=dict, blank=True, help_text="The task's arguments, as JSON.")

    checked_at = models.DateTimeField(null=True, editable=False)
    quiet_until = models.DateTimeField(
        null=True, editable=False, help_text="After a gap in the checks, time alone opens no alert."
    )
    last_job_id = models.BigIntegerField(null=True, editable=False)

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return self.name

    def save(self, **options: Any) -> None:
        same = AlertRule.objects.filter(pk=self.pk, condition=self.condition).exists()
        super().save(**options)
        if not same:  # They would pass for the new condition's, and show to those who may see that.
            self.alerts.all().delete()
        elif not self.enabled:  # Nothing would resolve its alerts, and that is no recovery to tell.
            self.alerts.filter(announced_at__isnull=False).update(announced_at=None)
            self.alerts.open().update(resolved_at=timezone.now())

    @property
    def kind(self) -> Condition:
        return all_conditions()[self.condition]

    @property
    def span(self) -> timedelta:
        return self.duration or timedelta(0)

    def covers(self, subject: str) -> bool:
        return (not self.only or fits(subject, self.only)) and not fits(subject, self.exclude)

    def clean(self) -> None:
        if self.condition not in all_conditions():
            raise ValidationError({"condition": f"Choose one of {', '.join(all_conditions())}."})
        self.clean_parameters()
        for name, shortest in (
            ("duration", self.kind.shortest),
            ("remind_every", SHORTEST_REMINDER),
        ):
            value = getattr(self, name)
            if value is not None and not shortest <= value <= LONGEST_DURATION:
                limits = f"{shortest.total_seconds():g}s and {LONGEST_DURATION.days}d"
                raise ValidationError({name: f"It must be between {limits}."})
        self.payload = {} if self.payload is None else self.payload
        if self.type:
            self.payload = find_task(self.type).read_payload(self.payload)
        elif self.payload != {}:
            raise ValidationError({"type": "Choose the task that this payload is for."})
        if self.kind.check:
            self.kind.check(self)

    def clean_parameters(self) -> None:
        """Fill in the condition's defaults, and refuse what it would ignore."""
        for name in PARAMETERS:
            is_given = getattr(self, name) not in (None, "")
            if name not in self.kind.parameters:
                if is_given:
                    raise ValidationError({name: "This condition takes none. Leave it empty."})
            elif not is_given:
                setattr(self, name, self.kind.parameters[name])


class AlertQuerySet(models.QuerySet["Alert"]):
    def open(self) -> Self:
        return self.filter(resolved_at=None)

    def visible(self, may: Callable[[str], bool]) -> Self:
        return self.filter(rule__condition__in=visible_conditions(may))

    def with_recovery_to_announce(self) -> Self:
        return self.filter(announced_at__isnull=False, resolved_at__isnull=False)


class Alert(models.Model):
    rule = models.ForeignKey(AlertRule, models.CASCADE, related_name="alerts")
    # These are a `Finding`.
    key = models.TextField()
    subject = models.TextField()
    text = models.TextField()
    path = models.TextField()
    cause = models.TextField(blank=True)

    opened_at = models.DateTimeField()
    resolved_at = models.DateTimeField(null=True, db_index=True)
    announced_at = models.DateTimeField(
        null=True, help_text="When channels last heard of it. Empty again once they know it ended."
    )
    seen_at = models.DateTimeField(null=True, help_text="Kept for what only one host can see.")

    objects = AlertQuerySet.as_manager()

    class Meta:
        default_permissions = ["view"]
        constraints = [
            models.UniqueConstraint(
                fields=["rule", "key"], condition=Q(resolved_at=None), name="one_open_alert_per_key"
            )
        ]
        indexes = [
            models.Index(
                fields=["rule", "announced_at"],
                condition=Q(announced_at__isnull=False),
                name="alert_announced",
            )
        ]

    def __str__(self) -> str:
        return self.subject


class SilenceQuerySet(models.QuerySet["Silence"]):
    def in_force(self, now: datetime) -> Self:
        return self.filter(starts_at__lte=now, ends_at__gt=now)


class Silence(models.Model):
    """The alerts that it covers are still shown, but send nothing and submit no job."""

    rule = models.ForeignKey(
        AlertRule, models.CASCADE, null=True, blank=True, help_text="Empty: every rule."
    )
    only = models.TextField(blank=True, max_length=4000, help_text=f"{NAMES} Empty: all.")
    starts_at = models.DateTimeField(default=timezone.now)
    ends_at = models.DateTimeField()
    reason = models.CharField(max_length=200, blank=True)
    created_by = models.CharField(max_length=200, editable=False)

    objects = SilenceQuerySet.as_manager()

    def __str__(self) -> str:
        return f"{self.rule or 'Every rule'}: {', '.join(self.only.splitlines()) or 'everything'}"

    def clean(self) -> None:
        if self.ends_at and self.starts_at and self.ends_at <= self.starts_at:
            raise ValidationError({"ends_at": "The end must be after the start."})

    def covers(self, rule_id: int, subject: str) -> bool:
        return self.rule_id in (None, rule_id) and (not self.only or fits(subject, self.only))


class Message(models.Model):
    """It waits while it has a `due_at`. Without that or a `sent_at`, it was given up."""

    channel = models.ForeignKey(Channel, models.CASCADE, related_name="messages")
    title = models.TextField()
    body = models.TextField()
    is_good_news = models.BooleanField(default=False)
    created_at = models.DateTimeField(db_index=True)
    due_at = models.DateTimeField(null=True, db_index=True)
    sent_at = models.DateTimeField(null=True)
    attempts = models.PositiveIntegerField(default=0)
    error = models.TextField(blank=True)

    class Meta:
        default_permissions = []

    def __str__(self) -> str:
        return self.title


class AlertState(models.Model):
    """One row. It is made with the default rules, and is the lock under which news is gathered."""

    announced_at = models.DateTimeField(null=True)

    class Meta:
        default_permissions = []

    def __str__(self) -> str:
        return "The state of alerts"
