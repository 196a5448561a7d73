"""The pipeline's tasks. A worker imports this before it forks, so: no Polars up here.

The scheduled ones get one attempt, since their next slot is the retry.
"""

from typing import Any, Literal

from django.utils import timezone

from pipeline.inputs.generator import measure_rate
from pipeline.inputs.statistics import update_statistics
from pipeline.models import UsedKey
from scheduling import SYSTEM_QUEUE, tracked_task


@tracked_task(
    "generator.update_metrics",
    description="Measure the rate at which the generator makes records",
    every="1s",
    queue=SYSTEM_QUEUE,
    max_attempts=1,
    keep_successes=False,
)
def update_metrics() -> dict[str, float]:
    return {"rate": measure_rate(timezone.now())}


@tracked_task(
    "collector.log_statistics",
    description="Store and log each source's record count and rate",
    every="60s",
    queue=SYSTEM_QUEUE,
    max_attempts=1,
)
def log_statistics() -> dict[str, Any]:
    UsedKey.prune(timezone.now())
    return update_statistics(timezone.now())


@tracked_task(
    "storage.rotate_cold_files",
    description="Seal records into compressed segments, compact those, and apply retention",
    every="300s",
    queue=SYSTEM_QUEUE,
    max_attempts=1,
)
def rotate_cold_files() -> dict[str, int]:
    from pipeline.storage.rotation import rotate

    return rotate()


def check_export(values: dict[str, Any]) -> None:
    from pipeline.reports import export

    export.check_export(values)


@tracked_task(
    "DATA_EXPORT",
    description="Save a search as CSV, JSON Lines or Parquet",
    needs="pipeline.view_logrecord",
    check=check_export,
)
def data_export(
    query: str = "",
    since: str = "",
    until: str = "",
    fields: list[str] | None = None,
    format: Literal["csv", "jsonl", "parquet"] = "csv",
) -> dict[str, Any]:
    from pipeline.reports.export import export

    return export(query, since, until, fields or [], format)


def check_report(values: dict[str, Any]) -> None:
    from pipeline.reports import report

    report.check_report(values)


@tracked_task(
    "REPORT",
    description="Sum up logs or job health as PDF or CSV, and mail it if asked",
    needs=["pipeline.view_logrecord", "scheduling.view_job"],
    check=check_report,
)
def report(
    subject: Literal["logs", "jobs"] = "logs",
    format: Literal["pdf", "csv"] = "pdf",
    query: str = "",
    since: str = "",
    until: str = "",
    email_to: str | list[str] = "",
) -> dict[str, Any]:
    from pipeline.reports.report import make_report

    return make_report(subject, format, query, since, until, email_to)
