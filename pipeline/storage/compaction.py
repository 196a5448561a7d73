"""Rewrites fresh and small segments as large ones, compressed harder and indexed."""

from collections.abc import Iterator, Sequence
from datetime import datetime

import polars as pl
from django.db.models import Q

from pipeline.models import Segment
from pipeline.storage import files, index
from pipeline.storage.segments import Superseded, encode, publishing

FULL_BYTES = 96 << 20  # In memory. A merge needs about three times this.
SMALL_BYTES = FULL_BYTES // 2  # Takes in the segments of a backlog too.
BLOCK_RECORDS = 20_000  # A row group: the least that a search must decompress to show one record.
BLOCK_BYTES = 8 << 20


def plan(cold_before: datetime) -> Iterator[list[Segment]]:
    """Group small segments that are close in time. Days of arrival stay apart, to age apart."""
    segments = Segment.objects.live().filter(
        Q(memory_bytes__lt=SMALL_BYTES) | Q(layout__isnull=True)
    )
    group: list[Segment] = []
    size = 0
    for segment in sorted(segments, key=lambda each: (each.arrived_by.date(), each.min_time)):
        size += segment.memory_bytes
        if group and (size > FULL_BYTES or segment.arrived_by.date() != group[0].arrived_by.date()):
            if pays(group, cold_before):
                yield group
            group, size = [], segment.memory_bytes
        group.append(segment)
    if pays(group, cold_before):
        yield group


def pays(group: Sequence[Segment], cold_before: datetime) -> bool:
    """A small segment waits for others to merge with, until it is cold."""
    return len(group) > 1 or any(
        not lone.layout and (lone.memory_bytes >= SMALL_BYTES or lone.arrived_by < cold_before)
        for lone in group
    )


def in_reading_order(records: pl.DataFrame, block_records: int) -> pl.DataFrame:
    """Row groups follow each other in time, but the order within one is free.

    Errors are few and much asked for, so they go last, where they are read without the rest.
    Requests from one kind of client go together, which makes them smaller and quicker to read.
    """
    by_time = records.sort(pl.col("level") >= "error", "time", "id")
    row_group = pl.int_range(pl.len()) // block_records
    return by_time.sort(row_group, "user_agent", "referrer", maintain_order=True)


def merge(group: Sequence[Segment]) -> int:
    """Replace segments by one. Return how many: none, if another process was quicker."""
    with files.reading(group):
        records = pl.concat(files.scan(segment) for segment in group).collect()
    fitting = BLOCK_BYTES * records.height // int(records.estimated_size())
    block_records = max(1, min(BLOCK_RECORDS, fitting))
    records = in_reading_order(records, block_records)
    layout, entry = index.layout_of(records), index.build(records, block_records)
    replaced = Segment.objects.live().filter(pk__in=[segment.pk for segment in group])
    arrived_by = max(segment.arrived_by for segment in group)
    try:
        with publishing(encode(records, block_records), arrived_by=arrived_by) as segment:
            if replaced.discard() != len(group):
                raise Superseded
            segment.layout, entry.segment = layout, segment
            entry.save(force_insert=True)
    except Superseded:
        return 0
    return len(group)
