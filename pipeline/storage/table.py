"""Moves frames into and out of the LogRecord table, and keeps it to its window."""

from collections.abc import Collection, Iterator

import polars as pl
from django.conf import settings
from django.db import connection
from django.db.models import QuerySet, TextField
from django.db.models.functions import Cast

from pipeline.models import LogRecord, RecordCounter
from pipeline.parsing import frame
from pipeline.storage.files import SCHEMA

MAX_TABLE_BATCH = 5_000  # Rows a transaction: bounds how long others wait for SQLite's one writer.
COLUMNS = ("id", "time", "source", "level", "message", "raw", "format", "fields")
TIME_FORMAT = "%Y-%m-%d %H:%M:%S%.6f"


def as_rows(records: pl.DataFrame) -> pl.DataFrame:
    """The table's columns, in the text that both databases take."""
    return records.with_columns(
        # SQLite compares times as text, and Django writes a whole second without a fraction.
        time=pl.col("time").dt.to_string(TIME_FORMAT).str.strip_suffix(".000000"),
        level=pl.col("level").cast(pl.String),
        message=frame.message(),
        fields=frame.fields_json(name for name in frame.COMMON_FIELDS if records[name].count()),
    ).select(COLUMNS)


def insert(rows: pl.DataFrame) -> None:
    target = f"{LogRecord._meta.db_table} ({', '.join(COLUMNS)})"
    with connection.cursor() as cursor, connection.wrap_database_errors:
        if connection.vendor == "postgresql":
            with cursor.copy(f"COPY {target} FROM STDIN (FORMAT csv)") as copy:
                copy.write(rows.write_csv(include_header=False, quote_style="always"))
        else:
            values = ", ".join(["%s"] * len(COLUMNS))
            cursor.executemany(f"INSERT INTO {target} VALUES ({values})", rows.rows())


def waiting(counter: RecordCounter) -> QuerySet[LogRecord]:
    """The rows that were in no segment when the counter was read."""
    return LogRecord.objects.filter(id__gt=counter.sealed_id, id__lte=counter.last_id)


def read(rows: QuerySet[LogRecord], columns: Collection[str] = SCHEMA) -> pl.DataFrame:
    """These columns of the rows, just as a segment would hold them."""
    needs_fields = not set(columns) <= set(COLUMNS)
    names = [name for name in COLUMNS if needs_fields or name in columns]
    # As text, since Python objects for times and JSON would cost more than the query does.
    selected = [Cast(name, TextField()) if name in ("time", "fields") else name for name in names]
    records = pl.DataFrame(
        list(rows.values_list(*selected)),
        schema={name: pl.Int64 if name == "id" else pl.String for name in names},
        orient="row",
    )
    if "time" in names:
        time = pl.col("time").str.strip_suffix("+00")
        records = records.with_columns(time.str.to_datetime("%F %T%.f", time_zone="UTC"))
    if needs_fields:
        records = frame.from_flat(records)
    return records.select(pl.col(name).cast(SCHEMA[name]) for name in SCHEMA if name in columns)


def trim() -> Iterator[int]:
    """Delete the sealed rows that are older than the window. Yield each transaction's count."""
    ids = LogRecord.objects.values_list("id", flat=True)
    if newest_outside := ids.order_by("-id")[settings.LOGOPS_TABLE_RECORDS :].first():
        surplus = ids.filter(id__lte=min(newest_outside, RecordCounter.read().sealed_id))
        oldest = LogRecord.objects.filter(id__in=surplus.order_by("id")[:MAX_TABLE_BATCH])
        while deleted := oldest.delete()[0]:
            yield deleted
