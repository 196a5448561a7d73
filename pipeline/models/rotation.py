from datetime import timedelta
from typing import Self

from django.conf import settings
from django.core.exceptions import ValidationError
from django.core.validators import MinValueValidator
from django.db import models

from scheduling.models.durations import DurationField
from scheduling.triggers.durations import format_duration

MAX_SEAL_WAIT = timedelta(hours=1)  # Retention counts a record's age from when it is sealed.
MIN_KEEP = timedelta(hours=2)  # Less is a slip: 3650 meant as days, or 6m as months.
RUNS_KEPT = 2_016  # A week of scheduled ones.


class RotationPolicy(models.Model):
    """The one policy that every rotation follows."""

    UPKEEP = ("seal_after", "seal_records", "table_records", "compact", "cold_after")
    RETENTION = ("keep_for", "max_mib", "keep_at_least")

    seal_after = DurationField(
        default=timedelta(0),
        help_text="Seal once a row has waited this long. 0s: at every rotation.",
    )
    seal_records = models.PositiveIntegerField(
        default=5_000, help_text="Seal sooner if this many rows wait."
    )
    table_records = models.PositiveIntegerField(
        null=True,
        blank=True,
        help_text="How many of the newest records stay in the table. Empty: LOGOPS_TABLE_RECORDS.",
    )
    compact = models.BooleanField(default=True, help_text="Merge and recompress segments.")
    cold_after = DurationField(
        default=timedelta(days=1), help_text="Segments that arrived longer ago are recompressed."
    )

    keep_for = DurationField(
        null=True,
        blank=True,
        help_text="Delete the records that arrived longer ago, such as 30d. Empty: keep them.",
    )
    max_mib = models.PositiveIntegerField(
        "size limit in MiB",
        null=True,
        blank=True,
        validators=[MinValueValidator(1)],
        help_text="While the segments take more, delete the first to arrive. Empty: no limit.",
    )
    keep_at_least = DurationField(
        null=True, blank=True, help_text="Delete nothing younger, even past the size limit."
    )

    class Meta:
        constraints = [models.CheckConstraint(condition=models.Q(id=1), name="one_rotation_policy")]
        default_permissions = ("view", "change")
        verbose_name_plural = "rotation policy"

    def __str__(self) -> str:
        return "Rotation policy"

    @classmethod
    def load(cls) -> Self:
        return cls.objects.first() or cls(id=1)

    @property
    def window(self) -> int:
        return settings.LOGOPS_TABLE_RECORDS if self.table_records is None else self.table_records

    def clean(self) -> None:
        if self.seal_after > MAX_SEAL_WAIT:
            raise ValidationError({"seal_after": "Rows may wait for 1h at most."})
        for name in ("keep_for", "keep_at_least"):
            if (period := getattr(self, name)) is not None and period < MIN_KEEP:
                problem = (
                    f"{format_duration(period)} would protect hardly any record. Give "
                    f"{format_duration(MIN_KEEP)} or more, such as 30d for days, or leave it empty."
                )
                raise ValidationError({name: problem})
        if self.keep_for and self.keep_at_least and self.keep_at_least > self.keep_for:
            raise ValidationError({"keep_at_least": "This is longer than records are kept for."})


class Rotation(models.Model):
    """What one run of the rotation did."""

    OUTCOMES = (
        "files_deleted",
        "records_deleted",
        "records_sealed",
        "rows_trimmed",
        "segments_compacted",
    )

    started_at = models.DateTimeField()
    finished_at = models.DateTimeField(null=True, help_text="Empty if it runs, or was killed.")
    files_deleted = models.BigIntegerField(default=0)
    records_deleted = models.BigIntegerField(default=0)
    records_sealed = models.BigIntegerField(default=0)
    rows_trimmed = models.BigIntegerField(default=0)
    segments_compacted = models.BigIntegerField(default=0)
    out_of_time = models.BooleanField(default=False, help_text="It left work to the next one.")
    problems = models.TextField(blank=True)

    class Meta:
        default_permissions = ("view",)

    def __str__(self) -> str:
        return f"Rotation {self.pk}"

    @classmethod
    def prune(cls) -> None:
        if last_surplus := cls.objects.order_by("-id")[RUNS_KEPT:].first():
            cls.objects.filter(id__lte=last_surplus.pk).delete()
