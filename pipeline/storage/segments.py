"""A segment's life: drafted, published, and in the end deleted."""

import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from typing import NamedTuple

import polars as pl
from django.db import Error, connection, transaction
from django.utils import timezone

from pipeline.models import Segment
from pipeline.storage import availability, files, omission

GRACE = timedelta(minutes=10)  # Far longer than a search may use one snapshot of the catalogue.


class Superseded(Exception):
    """Another process has done this work first."""


class Encoded(NamedTuple):
    segment: Segment
    content: bytes


def encode(records: pl.DataFrame, block_records: int | None = None) -> Encoded:
    """Make a segment in memory. This uses no database, so any thread may do it."""
    segment = describe(records)
    return Encoded(segment, files.encode(segment, records, block_records))


@contextmanager
def publishing(encoded: Encoded, *, arrived_by: datetime) -> Iterator[Segment]:
    """Write a segment, then run the block in the transaction that makes it live."""
    availability.claim()
    segment, content = encoded
    segment.name = f"{arrived_by:%Y%m%dT%H%M%S}-{secrets.token_hex(8)}.parquet"
    segment.arrived_by = arrived_by
    segment.save()
    draft = Segment.objects.filter(pk=segment.pk, state=Segment.State.DRAFT)
    try:
        files.write(segment, content)
        with transaction.atomic():
            yield segment
            if not draft.update(state=Segment.State.LIVE):
                raise files.fault(segment, "took too long to write, and was discarded")
            segment.state, segment.changed_at = Segment.State.LIVE, timezone.now()
            segment.save()
    except Exception:
        # Ask the database: a commit can succeed although its answer was lost.
        draft.discard()
        if not Segment.objects.live().filter(pk=segment.pk).exists():
            delete(segment)
        raise


def describe(records: pl.DataFrame) -> Segment:
    contents: dict[str, dict[str, int]] = {}
    only = omission.sole(records["source"])  # Grouping by it would cost twice as much.
    counts = records.group_by(*([] if only else ["source"]), "level").len()
    for each in counts.to_dicts():
        contents.setdefault(only or each["source"], {})[each["level"]] = each["len"]
    bounds = records.select(
        min_time=pl.min("time"), max_time=pl.max("time"), min_id=pl.min("id"), max_id=pl.max("id")
    )
    return Segment(
        format_version=files.FORMAT_VERSION,
        records=records.height,
        contents=contents,
        memory_bytes=int(records.estimated_size()),
        **bounds.row(0, named=True),
    )


def in_time_order(records: pl.DataFrame) -> pl.DataFrame:
    """The order of a fresh segment. Most batches arrive in it, and need no sorting."""
    return records if records["time"].is_sorted() else records.sort("time", "id")


def delete(segment: Segment) -> None:
    files.delete(segment)
    Segment.objects.filter(pk=segment.pk).delete()


def audit(segment: Segment) -> None:
    """Raise SegmentError unless the file is intact and holds what its catalogue entry says."""
    with files.reading([segment]):
        if files.omitted_from(segment) != segment.omitted:
            raise files.fault(segment, "differs from the catalogue in `omitted`")
        records = files.scan(segment).select("id", "time", "source", "level").collect()
    found = describe(records)
    for name in ("records", "contents", "min_time", "max_time", "min_id", "max_id"):
        if getattr(found, name) != getattr(segment, name):
            raise files.fault(segment, f"differs from the catalogue in `{name}`")


@contextmanager
def holding() -> Iterator[set[int]]:
    """Keep the files of the segments whose ids are put in the set, however long the block takes.

    A thread renews the grace of those that get discarded, so a hold ends with its process.
    """
    held: set[int] = set()
    done = threading.Event()

    def renew() -> None:
        while not done.wait(GRACE.total_seconds() / 10):
            with suppress(Error):  # There are nine more tries.
                discarded = Segment.objects.filter(state=Segment.State.DISCARDED)
                ids = held.intersection(list(discarded.values_list("pk", flat=True)))
                discarded.filter(pk__in=ids).discard()
            connection.close()

    threading.Thread(target=renew, daemon=True).start()
    try:
        yield held
    finally:
        done.set()


def past_their_grace(now: datetime) -> list[Segment]:
    """The replaced segments and abandoned drafts that nothing can be reading any more."""
    stale = Segment.objects.filter(changed_at__lt=now - GRACE)
    # Discarded first, so that a writer that was only frozen can no longer publish its draft.
    stale.filter(state=Segment.State.DRAFT).update(state=Segment.State.DISCARDED)
    return list(stale.filter(state=Segment.State.DISCARDED))
