import math
from typing import Any, Self

from django.core.exceptions import ValidationError
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models

from pipeline.paths import is_protected
from pipeline.samples import DEFAULT_LEVELS, FORMATS, MIXED, Pace, level_weights

MIN_RATE = 0.01
MAX_RATE = 50_000
MAX_BURST_PERIOD = 86_400


class Generator(models.Model):
    """The one generator that all collectors share."""

    PACE = ("rate", "burst_factor", "burst_every", "burst_seconds")
    SETTINGS = ("running", *PACE, "format", "levels", "seed", "source", "output")
    SUPERUSER_FIELDS = ("output",)

    running = models.BooleanField(default=False)
    rate = models.FloatField(
        default=10,
        validators=[MinValueValidator(MIN_RATE), MaxValueValidator(MAX_RATE)],
        help_text="Records a second, from all collectors together.",
    )
    burst_factor = models.FloatField(
        default=1,
        validators=[MinValueValidator(1)],
        help_text="A burst multiplies the rate by this. 1: no bursts.",
    )
    burst_every = models.PositiveIntegerField(
        default=60,
        validators=[MinValueValidator(1), MaxValueValidator(MAX_BURST_PERIOD)],
        help_text="Seconds from the start of one burst to the next.",
    )
    burst_seconds = models.PositiveIntegerField(default=5, help_text="How long a burst lasts.")
    format = models.CharField(
        max_length=20, default=MIXED, choices=[(name, name) for name in (MIXED, *FORMATS)]
    )
    levels = models.CharField(
        max_length=200, default=DEFAULT_LEVELS, help_text="The share of each level."
    )
    seed = models.BigIntegerField(
        null=True, blank=True, help_text="The same seed gives the same events. Empty: random."
    )
    source = models.CharField(
        max_length=200, default="generator", help_text="The name that stored records carry."
    )
    output = models.CharField(
        max_length=1000, blank=True, help_text="Append to this file. Empty: store the records."
    )

    records = models.BigIntegerField(default=0, editable=False)
    # The time up to which records have been made. Null until a collector sees the generator run.
    made_until = models.DateTimeField(null=True, editable=False)
    last_batch_at = models.DateTimeField(null=True, editable=False)
    measured_rate = models.FloatField(default=0, editable=False)
    readings = models.JSONField(default=list, editable=False)  # Recent [seconds, records] pairs.
    error = models.TextField(blank=True, editable=False)

    class Meta:
        constraints = [models.CheckConstraint(condition=models.Q(id=1), name="one_generator")]
        default_permissions = ("view", "change")
        verbose_name_plural = "generator"

    def __str__(self) -> str:
        return "Generator"

    def save(self, *args: Any, **kwargs: Any) -> None:
        """Save the settings and begin pacing afresh. The count belongs to the collectors."""
        if not self._state.adding:
            self.made_until, self.readings, self.error = None, [], ""
            kwargs["update_fields"] = [*self.SETTINGS, "made_until", "readings", "error"]
        super().save(*args, **kwargs)

    @classmethod
    def load(cls) -> Self:
        return cls.objects.get_or_create(id=1)[0]

    @property
    def pace(self) -> Pace:
        return Pace(*(getattr(self, name) for name in self.PACE))

    def clean(self) -> None:
        for name in self.PACE:
            if not math.isfinite(getattr(self, name)):  # NaN passes every range check.
                raise ValidationError({name: "Enter a number."})
        if self.rate <= MAX_RATE < self.rate * self.burst_factor:
            problem = f"A burst may reach at most {MAX_RATE:,} records a second."
            raise ValidationError({"burst_factor": problem})
        if self.burst_seconds > self.burst_every:
            problem = f"A burst must end before the next starts, after {self.burst_every} s."
            raise ValidationError({"burst_seconds": problem})
        try:
            level_weights(self.levels)
        except ValueError as error:
            raise ValidationError({"levels": str(error)}) from error
        if self.output and (not self.output.startswith("/") or is_protected(self.output)):
            raise ValidationError({"output": "Give a full path outside logops's own data."})
