import json
from datetime import UTC, datetime, timedelta

import polars as pl

from pipeline.parsing import frame
from pipeline.search import output, records
from pipeline.search.criteria import Search

NOON = datetime(2026, 3, 1, 12, tzinfo=UTC)


def record(raw, *, second=0, level="info", fields=None):
    time = NOON + timedelta(seconds=second)
    return {"time": time, "level": level, "message": raw, "raw": raw, "fields": fields or {}}


def batch(*entries):
    """A frame of records, each given as `record(...)` or as its text alone."""
    rows = [record(entry) if isinstance(entry, str) else entry for entry in entries]
    flat = [row | {"format": "plain", "fields": json.dumps(row["fields"])} for row in rows]
    return frame.from_flat(pl.DataFrame(flat))


def numbered(start, stop):
    return batch(*(record(f"line {n}", second=n % 7) for n in range(start, stop)))


def found(*arguments, **options):
    """Every match, newest first, as users see it."""
    pages = records.pages(Search.parse(*arguments, **options))
    return [each for page in pages for each in output.as_dicts(page.records)]


def texts(*arguments, **options):
    return [each["raw"] for each in found(*arguments, **options)]
