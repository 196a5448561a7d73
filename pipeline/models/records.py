from typing import Any, Self

from django.db import connection, models
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.models.functions import Coalesce

from pipeline.parsing.levels import LEVELS


class RowId(models.BigIntegerField):
    def db_type(self, connection: BaseDatabaseWrapper) -> str | None:
        # Only by this name is it SQLite's own key of the row, which needs no second index.
        return "integer" if connection.vendor == "sqlite" else super().db_type(connection)


class TrustedJSON(models.JSONField):
    def db_check(self, connection: BaseDatabaseWrapper) -> None:
        """SQLite would parse each value, which is a third of the cost of storing a row."""


class Derived(models.GeneratedField):
    """Takes no room on SQLite. Before version 18, PostgreSQL has to store it."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options, db_persist=connection.vendor != "sqlite")

    def deconstruct(self) -> Any:
        name, path, arguments, options = super().deconstruct()
        del options["db_persist"]
        return name, path, arguments, options


class LogRecord(models.Model):
    """One of the newest records. Search reads the segments too, so it finds them all."""

    id = RowId(primary_key=True)
    time = models.DateTimeField()
    source = models.TextField()
    level = models.CharField(max_length=8, choices=[(level, level) for level in LEVELS])
    # Null where the message is the whole of `raw`, which is a third of an access line's row.
    own_message = models.TextField(null=True, editable=False)  # noqa: DJ001
    message = Derived(expression=Coalesce("own_message", "raw"), output_field=models.TextField())
    raw = models.TextField()
    format = models.TextField()
    fields = TrustedJSON(default=dict)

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
