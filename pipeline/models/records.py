from typing import Self

from django.db import models

from pipeline.parsing.levels import LEVELS


class LogRecord(models.Model):
    """One of the newest records. Search reads the segments too, so it finds them all."""

    id = models.BigIntegerField(primary_key=True)
    time = models.DateTimeField()
    source = models.TextField()
    level = models.CharField(max_length=8, choices=[(level, level) for level in LEVELS])
    message = models.TextField()
    raw = models.TextField()
    format = models.TextField()
    fields = models.JSONField(default=dict)

    class Meta:
        default_permissions = ("add", "view")

    def __str__(self) -> str:
        return f"Record {self.pk}"


class RecordCounter(models.Model):
    """The one row that hands out record ids, and knows which rows wait to be sealed."""

    last_id = models.BigIntegerField(default=0)
    # Every row up to this id is in a segment too. Every row after it is in none.
    sealed_id = models.BigIntegerField(default=0)
    waiting_records = models.BigIntegerField(default=0)
    waiting_bytes = models.BigIntegerField(default=0)
    waiting_since = models.DateTimeField(null=True)
    # Goes up in each transaction that deletes records. With `last_id`, it dates any result.
    deletions = models.BigIntegerField(default=0)
    # The name of an empty file by which every host recognises the segment store.
    store_marker = models.CharField(max_length=30, blank=True)

    class Meta:
        default_permissions = ()
        constraints = [models.CheckConstraint(condition=models.Q(id=1), name="one_record_counter")]

    def __str__(self) -> str:
        return f"Ids up to {self.last_id}"

    @classmethod
    def read(cls) -> Self:
        return cls.objects.first() or cls()

    @classmethod
    def lock(cls) -> Self:
        """Hold the counter until the transaction ends, so that id order is commit order."""
        return cls.objects.select_for_update().get_or_create(pk=1)[0]


class SourceTotal(models.Model):
    """How many stored records carry a source's name."""

    source = models.TextField(unique=True)
    records = models.BigIntegerField()

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.source
