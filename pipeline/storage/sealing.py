"""Copies the table's waiting rows into segments."""

import threading
from datetime import datetime, timedelta

import polars as pl
from django.db.models import F
from django.utils import timezone

from pipeline.models import RecordCounter, RotationPolicy
from pipeline.storage import availability, files, table
from pipeline.storage.segments import Superseded, encode, in_time_order, publishing

# Every search reads the waiting rows from the database, so they are kept few.
SEAL_RECORDS = 20_000
SEAL_BYTES = 16 << 20
MIN_HELD = 200  # Smaller batches cost more to hold than their rows do to read back.

_held: dict[int, pl.DataFrame] = {}  # By first id: the waiting batches that this process stored.
_held_lock = threading.Lock()


def text_bytes(records: pl.DataFrame) -> int:
    return int(records["raw"].str.len_bytes().cast(pl.Int64).sum())


def is_due(counter: RecordCounter) -> bool:
    return counter.waiting_records >= SEAL_RECORDS or counter.waiting_bytes >= SEAL_BYTES


def is_wanted(counter: RecordCounter, policy: RotationPolicy, now: datetime) -> bool:
    """Whether a rotation should seal what waits."""
    waited = now - (counter.waiting_since or now)
    return (
        counter.waiting_records >= policy.seal_records
        or max(waited, timedelta(0)) >= policy.seal_after
    )


def hold(records: pl.DataFrame, counter: RecordCounter) -> pl.DataFrame | None:
    """Keep a batch, given the counter that it committed. If due, give all the waiting records.

    That works only while this process stores them all. Otherwise they must be read back.
    """
    with _held_lock:
        run = {first: each for first, each in _held.items() if first > counter.sealed_id}
        run[records["id"][0]] = records
        _held.clear()
        if (
            records.height < MIN_HELD
            or max(run) > counter.last_id
            or sum(map(len, run.values())) != counter.waiting_records
        ):
            return None
        if is_due(counter):
            return pl.concat((each.cast(files.SCHEMA) for each in run.values()), how="diagonal")
        _held.update(run)
        return None


def oldest_waiting(counter: RecordCounter) -> pl.DataFrame:
    # Far more than usual can be waiting after a spell in which segments could not be written.
    fitting = SEAL_BYTES * counter.waiting_records // max(1, counter.waiting_bytes)
    return table.read(table.waiting(counter).order_by("id")[: 2 * min(SEAL_RECORDS, fitting + 1)])


def seal(counter: RecordCounter, records: pl.DataFrame | None = None) -> int:
    """Seal the oldest waiting rows. Return how many: none, if another process was quicker.

    A caller who still has all the waiting `records` saves reading them back.
    """
    if not counter.waiting_records:
        return 0
    availability.check_if_failing()  # Or each batch of an outage would read the rows in vain.
    if records is None:
        records = oldest_waiting(counter)
    if records.is_empty():
        return 0
    try:
        with publishing(encode(in_time_order(records)), arrived_by=timezone.now()) as segment:
            if not RecordCounter.objects.filter(sealed_id=counter.sealed_id).update(
                sealed_id=segment.max_id,
                waiting_records=F("waiting_records") - segment.records,
                waiting_bytes=F("waiting_bytes") - text_bytes(records),
            ):
                raise Superseded
    except Superseded:
        return 0
    return records.height
