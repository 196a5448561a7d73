from typing import Self

from django.db import models
from django.utils import timezone


class SegmentQuerySet(models.QuerySet["Segment"]):
    def live(self) -> Self:
        return self.filter(state=Segment.State.LIVE)

    def as_of(self, deletions: int) -> Self:
        """The live ones, and those that retention has deleted since the counter stood there."""
        return self.filter(models.Q(state=Segment.State.LIVE) | models.Q(deletion__gt=deletions))

    def discard(self) -> int:
        return self.update(state=Segment.State.DISCARDED, changed_at=timezone.now())


class Segment(models.Model):
    """The catalogue's entry for one immutable file of records.

    DRAFT -> LIVE -> DISCARDED, or DRAFT -> DISCARDED if the writer fails. The row exists before
    its file does, so clean-up never has to delete a file that this database does not know.
    """

    class State(models.TextChoices):
        DRAFT = "DRAFT"
        LIVE = "LIVE"
        DISCARDED = "DISCARDED"

    name = models.CharField(max_length=100, unique=True)
    state = models.CharField(max_length=9, choices=State, default=State.DRAFT)
    changed_at = models.DateTimeField(default=timezone.now)
    deletion = models.BigIntegerField(
        null=True, unique=True, help_text="Its number among the segments that retention deleted."
    )
    format_version = models.PositiveSmallIntegerField()

    records = models.BigIntegerField()
    contents = models.JSONField(help_text="The number of records for each source and level.")
    min_time = models.DateTimeField("oldest record")
    max_time = models.DateTimeField("newest record")
    arrived_by = models.DateTimeField(help_text="No record in it arrived later than this.")
    min_id = models.BigIntegerField()
    max_id = models.BigIntegerField()
    id_offset = models.BigIntegerField(
        default=0, help_text="Add this to the file's id column to get the record's id."
    )

    memory_bytes = models.BigIntegerField(help_text="The size of its records once they are read.")
    file_bytes = models.BigIntegerField(default=0)
    checksum = models.BigIntegerField(default=0, help_text="The file's CRC-32.")
    omitted = models.JSONField(
        default=dict,
        editable=False,
        help_text="Columns left out of the file: the one value of each, or true if it is derived.",
    )
    layout = models.JSONField(
        null=True,
        editable=False,
        help_text="Once indexed: the fields that are only in their column, and those never null.",
    )

    objects = SegmentQuerySet.as_manager()

    class Meta:
        default_permissions = ("view",)
        indexes = [models.Index(fields=["state", "max_time"], name="segments_by_time")]

    def __str__(self) -> str:
        return self.name


class SegmentIndex(models.Model):
    """Made with a compacted segment, and as immutable. A part that would be too large is null."""

    segment = models.OneToOneField(Segment, models.CASCADE, primary_key=True, related_name="+")
    block_records = models.IntegerField()
    summary = models.BinaryField(null=True)
    common_words = models.BinaryField(null=True)
    rare_words = models.BinaryField(null=True)  # Last, so SQLite reads the rest without it.

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return f"Index of segment {self.pk}"
