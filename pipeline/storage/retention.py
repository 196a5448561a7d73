"""Decides which records a policy deletes. Importing this does not load Polars."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

from django.db import transaction
from django.db.models import F
from django.template.defaultfilters import filesizeformat
from django.utils import timezone

from pipeline.models import RecordCounter, RotationPolicy, Segment, SourceStatistics, SourceTotal
from pipeline.storage.disk import MIB


def expired(policy: RotationPolicy, now: datetime) -> list[Segment]:
    """The segments to delete, the first to arrive first. Each is as young as its last record."""
    if policy.keep_for is None and policy.max_mib is None:
        return []
    segments = Segment.objects.live().order_by("arrived_by", "id")
    sizes = list(segments.values_list("pk", "arrived_by", "file_bytes"))
    total = sum(size for _, _, size in sizes)
    chosen = []
    for pk, arrived_by, size in sizes:
        age = now - arrived_by
        too_old = policy.keep_for is not None and age > policy.keep_for
        too_much = policy.max_mib is not None and total > policy.max_mib * MIB
        if not (too_old or too_much) or age < (policy.keep_at_least or timedelta.min):
            break
        chosen.append(pk)
        total -= size
    found = segments.in_bulk(chosen)
    return [found[pk] for pk in chosen if pk in found]


def records_by_source(segments: Sequence[Segment]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for segment in segments:
        counts.update({source: sum(each.values()) for source, each in segment.contents.items()})
    return counts


def preview(policy: RotationPolicy) -> dict[str, Any]:
    """What a rotation would delete now under this policy, which need not be saved."""
    segments = expired(policy, timezone.now())
    return {
        "records": sum(segment.records for segment in segments),
        "segments": len(segments),
        "bytes": sum(segment.file_bytes for segment in segments),
        "arrived_by": segments[-1].arrived_by if segments else None,
        "sources": dict(records_by_source(segments).most_common()),
    }


def in_words(preview: dict[str, Any]) -> str:
    if not (records := preview["records"]):
        return "no records"
    size = filesizeformat(preview["bytes"]).replace("\xa0", " ")
    arrived_by = f"{timezone.localtime(preview['arrived_by']):%Y-%m-%d %H:%M:%S %Z}"
    return f"{records:,} record{'s' * (records != 1)} ({size}) that arrived by {arrived_by}"


def count_out(segment: Segment) -> int:
    """Take a segment's records out of every search and total at once. Return how many.

    That is none if another process has deleted or replaced it. Its file stays for the grace period.
    """
    with transaction.atomic():
        counter = RecordCounter.lock()
        entry = Segment.objects.filter(pk=segment.pk)
        if not entry.live().discard():
            return 0
        counter.deletions += 1
        counter.save()
        entry.update(deletion=counter.deletions)
        recount(segment, -1)
        SourceTotal.objects.filter(records=0).delete()
    return segment.records


def recount(segment: Segment, sign: int) -> None:
    for source, count in records_by_source([segment]).items():
        SourceTotal.objects.filter(source=source).update(records=F("records") + sign * count)
        # Or the source's rate would be off by as much.
        measured = SourceStatistics.objects.filter(name=source)
        measured.update(measured_records=F("measured_records") + sign * count)
