"""Merges small segments, as each file costs every search a little."""

from collections.abc import Iterator, Sequence

import polars as pl

from pipeline.models import Segment
from pipeline.storage import files
from pipeline.storage.segments import Superseded, publishing

FULL_BYTES = 96 << 20  # In memory. A merge needs about three times this.
SMALL_BYTES = FULL_BYTES // 2  # Takes in the segments of a backlog too.


def plan() -> Iterator[list[Segment]]:
    """Group small segments that are close in time. Days of arrival stay apart, to age apart."""
    segments = Segment.objects.live().filter(memory_bytes__lt=SMALL_BYTES)
    group: list[Segment] = []
    size = 0
    for segment in sorted(segments, key=lambda each: (each.arrived_by.date(), each.min_time)):
        size += segment.memory_bytes
        if group and (size > FULL_BYTES or segment.arrived_by.date() != group[0].arrived_by.date()):
            if len(group) > 1:
                yield group
            group, size = [], segment.memory_bytes
        group.append(segment)
    if len(group) > 1:
        yield group


def merge(group: Sequence[Segment]) -> int:
    """Replace segments by one. Return how many: none, if another process was quicker."""
    with files.reading(group):
        records = pl.concat(files.scan(segment) for segment in group).collect()
    replaced = Segment.objects.live().filter(pk__in=[segment.pk for segment in group])
    arrived_by = max(segment.arrived_by for segment in group)
    try:
        with publishing(records, arrived_by=arrived_by, level=files.THOROUGH_ZSTD):
            if replaced.discard() != len(group):
                raise Superseded
    except Superseded:
        return 0
    return len(group)
