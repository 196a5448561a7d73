"""Copies the table's waiting rows into segments."""

import polars as pl
from django.db.models import F
from django.utils import timezone

from pipeline.models import RecordCounter
from pipeline.storage import table
from pipeline.storage.segments import Superseded, publishing

# Every search reads the waiting rows from the database, so they are kept few.
SEAL_RECORDS = 20_000
SEAL_BYTES = 16 << 20


def text_bytes(records: pl.DataFrame) -> int:
    return int(records["raw"].str.len_bytes().cast(pl.Int64).sum())


def is_due(counter: RecordCounter) -> bool:
    return counter.waiting_records >= SEAL_RECORDS or counter.waiting_bytes >= SEAL_BYTES


def seal(counter: RecordCounter) -> int:
    """Seal the oldest waiting rows. Return how many: none, if another process was quicker."""
    if not counter.waiting_records:
        return 0
    # Far more than usual can be waiting after a spell in which segments could not be written.
    fitting = SEAL_BYTES * counter.waiting_records // max(1, counter.waiting_bytes)
    records = table.read(
        table.waiting(counter).order_by("id")[: 2 * min(SEAL_RECORDS, fitting + 1)]
    )
    if records.is_empty():
        return 0
    try:
        with publishing(records, arrived_by=timezone.now()) as segment:
            if not RecordCounter.objects.filter(sealed_id=counter.sealed_id).update(
                sealed_id=segment.max_id,
                waiting_records=F("waiting_records") - segment.records,
                waiting_bytes=F("waiting_bytes") - text_bytes(records),
            ):
                raise Superseded
    except Superseded:
        return 0
    return records.height
