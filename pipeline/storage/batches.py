"""The one way in: a batch and its position commit together."""

import logging
from collections.abc import Callable
from functools import partial

import polars as pl
from django.db import transaction
from django.utils import timezone

from pipeline.models import RecordCounter
from pipeline.storage import disk, sealing, table
from pipeline.storage.errors import SegmentError
from pipeline.storage.segments import Encoded, encode, in_time_order, publishing
from pipeline.storage.table import MAX_TABLE_BATCH
from scheduling import sql

__all__ = ["MAX_TABLE_BATCH", "Commit", "prepare", "store"]

logger = logging.getLogger(__name__)

Advance = Callable[[], None]
Commit = Callable[[Advance], None]


def store(
    source: str,
    frame: pl.DataFrame,
    *,
    advance: Advance | None = None,
    backlog: bool = False,
) -> None:
    """Store a batch of parsed records durably, or none of it.

    `advance` runs first in the batch's transaction; if it raises, nothing is stored. A backlog
    goes straight to a segment and may be of any size. Other batches go to the table.
    While the disk is nearly full, raise DiskFull.
    """
    prepare(source, frame, backlog=backlog)(advance or (lambda: None))


def prepare(source: str, frame: pl.DataFrame, *, backlog: bool) -> Commit:
    """Do the part of `store` that needs no database, in any thread. Return the rest."""
    if frame.is_empty():
        return store_nothing
    records = frame.with_columns(id=pl.int_range(1, pl.len() + 1), source=pl.lit(source))
    if backlog:
        return partial(store_as_segment, source, encode(in_time_order(records)))
    if records.height > MAX_TABLE_BATCH:
        raise ValueError(f"A batch holds at most {MAX_TABLE_BATCH} records, not {records.height}.")
    return partial(store_as_rows, source, records, table.as_rows(records))


def store_nothing(advance: Advance) -> None:
    with transaction.atomic():
        advance()


def store_as_segment(source: str, encoded: Encoded, advance: Advance) -> None:
    disk.check()
    with publishing(encoded, arrived_by=timezone.now()) as segment:
        advance()
        # Ids are taken at commit, when the file is already written, so it counts from one.
        segment.id_offset = take_ids(RecordCounter.lock(), source, segment.records)
        segment.min_id += segment.id_offset
        segment.max_id += segment.id_offset


def store_as_rows(source: str, records: pl.DataFrame, rows: table.Rows, advance: Advance) -> None:
    disk.check()
    size = sealing.text_bytes(records)
    with transaction.atomic():
        advance()
        counter = RecordCounter.lock()
        if not counter.waiting_records:
            counter.waiting_since = timezone.now()
        counter.waiting_records += records.height
        counter.waiting_bytes += size
        ids = records["id"] + take_ids(counter, source, records.height)
        table.insert(rows, ids)
        # The batch is stored even if sealing fails; the next batch or rotation tries again.
        transaction.on_commit(
            lambda: seal_if_due(records.drop("id").hstack([ids]), counter), robust=True
        )


def take_ids(counter: RecordCounter, source: str, count: int) -> int:
    """Count the records in, saving the locked counter. Return the id before their first."""
    counter.last_id += count
    counter.save()
    sql.execute(
        """INSERT INTO pipeline_sourcetotal (source, records) VALUES (%s, %s) ON CONFLICT (source)
        DO UPDATE SET records = pipeline_sourcetotal.records + excluded.records""",
        [source, count],
    )
    return counter.last_id - count


def seal_if_due(records: pl.DataFrame, counter: RecordCounter) -> None:
    waiting = sealing.hold(records, counter)
    if not sealing.is_due(counter) or RecordCounter.read().sealed_id != counter.sealed_id:
        return
    try:
        if sealing.seal(counter, waiting):
            sum(table.trim())
    except SegmentError as error:
        logger.warning("Records stay in the table for now. %s", error)
