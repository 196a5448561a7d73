"""Moves frames into and out of the LogRecord table, and keeps it to its window."""

from collections.abc import Collection, Iterator

import polars as pl
from django.db import connection
from django.db.models import QuerySet, TextField
from django.db.models.functions import Cast

from pipeline.models import LogRecord, RecordCounter, RotationPolicy, Segment
from pipeline.parsing import frame
from pipeline.storage import files
from pipeline.storage.errors import SegmentError, StoreUnavailable
from pipeline.storage.files import SCHEMA

MAX_TABLE_BATCH = 5_000  # Rows a transaction: bounds how long others wait for SQLite's one writer.
COLUMNS = ("id", "time", "source", "level", "message", "raw", "format", "fields")
WRITTEN = "id, time, source, level, own_message, raw, format, fields"  # `message` is generated.
COPY_ROWS = 1_000  # PostgreSQL takes in one part of a batch while the next is made.
INSERT_ROWS = 500  # Each statement gives up the GIL, and must win it back from the parser's thread.
COPY_ESCAPES = {"\\": r"\\", "\t": r"\t", "\n": r"\n", "\r": r"\r"}
TIME_FORMAT = "%Y-%m-%d %H:%M:%S%.6f"

Rows = pl.Series | list[object]  # Lines for PostgreSQL, or one flat list of values for SQLite.


def as_rows(records: pl.DataFrame) -> Rows:
    """The records as the database will take them, but for their ids. Any thread may do this."""
    rows = records.with_columns(
        # SQLite compares times as text, and Django writes a whole second without a fraction.
        time=pl.col("time").dt.to_string(TIME_FORMAT).str.strip_suffix(".000000"),
        level=pl.col("level").cast(pl.String),
        fields=frame.fields_json(records),
    ).select(COLUMNS)
    if connection.vendor == "postgresql":
        return copy_lines(rows.drop("id"))
    values: list[object] = [None] * (rows.height * rows.width)
    for number, column in enumerate(rows):
        values[number :: rows.width] = column.to_list()
    return values


def copy_lines(rows: pl.DataFrame) -> pl.Series:
    """COPY's text format. With rows so full of quotes, it costs both sides less than CSV."""
    # Looking for what needs escaping is ten times quicker than replacing, and mostly finds nothing.
    needs = rows.select(pl.all().str.contains(r"[\\\t\n\r]").any())
    names = [column.name for column in needs if column.item()]
    escaped = rows.with_columns(pl.col(names).str.replace_many(COPY_ESCAPES))
    return escaped.select(pl.concat_str(pl.all().fill_null(r"\N"), separator="\t")).to_series()


def insert(rows: Rows, ids: pl.Series) -> None:
    target, width = f"{LogRecord._meta.db_table} ({WRITTEN})", len(COLUMNS)
    with connection.cursor() as cursor, connection.wrap_database_errors:
        if isinstance(rows, pl.Series):
            lines = pl.select(pl.format("{}\t{}\n", ids, rows))
            with cursor.copy(f"COPY {target} FROM STDIN") as copy:
                for part in lines.iter_slices(COPY_ROWS):
                    copy.write(part.to_series().str.join("").item())
        else:
            rows[::width] = ids.to_list()
            row, size = f"({', '.join('?' * width)})", INSERT_ROWS * width
            for start in range(0, len(rows), size):
                some = rows[start : start + size]
                marks = ", ".join([row] * (len(some) // width))
                connection.connection.execute(f"INSERT INTO {target} VALUES {marks}", some)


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
    counter = RecordCounter.read()
    last_id = min(counter.last_id - RotationPolicy.load().window, counter.sealed_id)
    surplus = LogRecord.objects.filter(id__lte=last_id).order_by("id").values("id")
    while deleted := LogRecord.objects.filter(id__in=surplus[:MAX_TABLE_BATCH]).delete()[0]:
        yield deleted


def delete_copies(segment: Segment) -> None:
    """Delete the rows that are in this segment too."""
    last_id = min(segment.max_id, RecordCounter.read().sealed_id)
    rows = LogRecord.objects.filter(id__gte=segment.min_id, id__lte=last_id)
    ids = pl.Series(list(rows.values_list("id", flat=True)), dtype=pl.Int64)
    if ids.is_empty():
        return
    try:
        with files.reading([segment]):  # Other segments may have ids in the same range.
            ids = ids.filter(ids.is_in(files.scan(segment).select("id").collect()["id"].implode()))
    except StoreUnavailable:
        raise
    except SegmentError:
        pass  # A damaged segment must still expire, and the others' rows are only copies too.
    for start in range(0, len(ids), MAX_TABLE_BATCH):
        LogRecord.objects.filter(id__in=ids.slice(start, MAX_TABLE_BATCH).to_list()).delete()
