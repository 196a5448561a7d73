"""Works out how fast each source is growing."""

import logging
from datetime import datetime
from typing import Any

from django.db import transaction

from pipeline.models import SourceStatistics, SourceStatus
from pipeline.storage.totals import totals

logger = logging.getLogger(__name__)

MEASURED = ["rate", "measured_records", "measured_at"]
MAX_SOURCES_LISTED = 20  # In the log and the result, the busiest first. All are stored.


def update_statistics(now: datetime) -> dict[str, Any]:
    """Store and log the records and rate of every source, and return a summary."""
    counts = totals().records_by_source
    known = SourceStatistics.objects.in_bulk(field_name="name")
    previous_run = max((row.measured_at for row in known.values()), default=None)
    rows, added = [], {}
    for name, records in counts.items():
        # What was stored before the very first run came at an unknown rate.
        row = known.pop(name, None) or SourceStatistics(
            name=name,
            measured_records=0 if previous_run else records,
            measured_at=previous_run or now,
        )
        row.records = records
        added[name] = row.measure(now)
        rows.append(row)
    statuses = list(SourceStatus.objects.all())
    for status in statuses:
        status.measure(now)
    with transaction.atomic():
        SourceStatistics.objects.filter(pk__in=[row.pk for row in known.values()]).delete()
        for row in rows:
            row.pk = None  # The name is the key.
        SourceStatistics.objects.bulk_create(
            rows,
            update_conflicts=True,
            unique_fields=["name"],
            update_fields=["records", *MEASURED],
        )
        SourceStatus.objects.bulk_update(statuses, MEASURED)

    busiest = [
        {"source": row.name, "records": row.records, "added": added[row.name], "rate": row.rate}
        for row in sorted(rows, key=lambda row: -added[row.name])[:MAX_SOURCES_LISTED]
    ]
    for entry in busiest:
        # These lines become records too, and must not be the only news of each next run.
        is_own = entry["source"] == "job:collector.log_statistics"
        if (entry["added"] or not previous_run) and not is_own:
            logger.info(
                "Source %(source)s: %(records)d records, %(added)d new, %(rate)g a second",
                entry,
                extra={"event": "source.statistics", **entry},
            )
    return {"records": sum(counts.values()), "added": sum(added.values()), "sources": busiest}
