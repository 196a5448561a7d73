"""Takes segments whose files are lost out of the store, so that searches work again."""

from collections.abc import Sequence

import polars as pl
from django.db import transaction

from pipeline.models import LogRecord, RecordCounter, Segment
from pipeline.storage import files, retention, table
from pipeline.storage.segments import Superseded, encode, in_time_order, publishing
from scheduling.audit import audit


def give_up(lost: Sequence[Segment], *, by: str) -> str:
    """Count these segments out, but for the records that the table still has. Return a report.

    Raise Superseded, with nothing changed, if a rotation has deleted one of them meanwhile.
    """

    def count_out() -> None:
        for segment in lost:
            if not retention.count_out(segment):
                raise Superseded
            audit(by, "gave up", segment, in_words(segment))

    if (copies := copies_in_table(lost)).is_empty():
        with transaction.atomic():
            count_out()
    else:
        arrived_by = max(segment.arrived_by for segment in lost)
        with publishing(encode(in_time_order(copies)), arrived_by=arrived_by) as salvaged:
            RecordCounter.lock()  # Before the totals, as every writer does.
            retention.recount(salvaged, +1)
            count_out()
    names = "".join(f"Gave up the segment {each}. {in_words(each)}.\n" for each in lost)
    gone = sum(segment.records for segment in lost) - copies.height
    return f"{names}Records saved from the table: {copies.height:,}. Records lost: {gone:,}."


def in_words(segment: Segment) -> str:
    period = f"{segment.min_time:%F %T} to {segment.max_time:%F %T} UTC"
    return f"Records: {segment.records:,}, from {period}"


def copies_in_table(lost: Sequence[Segment]) -> pl.DataFrame:
    """The sealed rows that no other segment holds."""
    first, last = min(each.min_id for each in lost), max(each.max_id for each in lost)
    # Asked first, or the rows of a segment sealed just after the listing would be stored twice.
    sealed = LogRecord.objects.filter(id__lte=RecordCounter.read().sealed_id)
    # Listed before the rows are read, as retention deletes a segment's rows before the segment.
    overlapping = Segment.objects.live().filter(min_id__lte=last, max_id__gte=first)
    others = set(overlapping) - set(lost)
    rows = table.read(sealed.filter(id__range=(first, last)))
    for segment in others:
        if rows["id"].is_between(segment.min_id, segment.max_id).any():
            with files.reading([segment]):
                rows = rows.join(files.scan(segment).select("id").collect(), "id", "anti")
    return rows
