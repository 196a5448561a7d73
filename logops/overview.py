"""Health and totals of every part, for the API and the dashboard alike."""

from collections.abc import Callable
from typing import Any

from logops.health import check_dependencies
from pipeline.storage.totals import totals


def log_totals() -> dict[str, Any]:
    stored = totals()
    return {
        "records": stored.records,
        "sources": len(stored.records_by_source),
        "segments": stored.segments,
        "bytes_on_disk": stored.bytes_on_disk,
    }


PARTS = {
    "logs": ("pipeline.view_logrecord", log_totals),
}


def overview(may: Callable[[str], bool]) -> dict[str, Any]:
    """Leave out each part whose permission `may` denies."""
    parts = {name: count() for name, (permission, count) in PARTS.items() if may(permission)}
    return {"health": check_dependencies(), **parts}
