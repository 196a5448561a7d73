"""How much is stored, from the catalogue alone. Importing this does not load Polars."""

from dataclasses import dataclass
from pathlib import Path

from django.db import connection
from django.db.models import Count, Q, Sum

from pipeline.models import LogRecord, Segment, SourceTotal


@dataclass(frozen=True)
class Totals:
    records: int
    records_by_source: dict[str, int]
    segments: int
    segment_bytes: int  # Includes replaced files that are yet to be deleted.
    database_bytes: int

    @property
    def bytes_on_disk(self) -> int:
        return self.segment_bytes + self.database_bytes


def totals() -> Totals:
    by_source = dict(SourceTotal.objects.order_by("-records").values_list("source", "records"))
    catalogue = Segment.objects.aggregate(
        segments=Count("pk", filter=Q(state=Segment.State.LIVE)),
        segment_bytes=Sum("file_bytes", default=0),
    )
    return Totals(sum(by_source.values()), by_source, database_bytes=database_bytes(), **catalogue)


def database_bytes() -> int:
    """The size of the record table. SQLite cannot tell it cheaply, so there it is the file's."""
    if connection.vendor == "sqlite":
        return Path(connection.settings_dict["NAME"]).stat().st_size
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_total_relation_size(%s)", [LogRecord._meta.db_table])
        return int(cursor.fetchone()[0])
