"""The pipeline's scheduled tasks. A worker imports this before it forks, so: no Polars up here."""

from typing import Any

from django.utils import timezone

from pipeline.inputs.generator import measure_rate
from pipeline.inputs.statistics import update_statistics
from scheduling import SYSTEM_QUEUE, tracked_task


@tracked_task(
    "generator.update_metrics",
    description="Measure the rate at which the generator makes records",
    every="1s",
    queue=SYSTEM_QUEUE,
    keep_successes=False,
)
def update_metrics() -> dict[str, float]:
    return {"rate": measure_rate(timezone.now())}


@tracked_task(
    "collector.log_statistics",
    description="Store and log each source's record count and rate",
    every="60s",
    queue=SYSTEM_QUEUE,
)
def log_statistics() -> dict[str, Any]:
    return update_statistics(timezone.now())


@tracked_task(
    "storage.rotate_cold_files",
    description="Seal records into compressed segments, and compact those",
    every="300s",
    queue=SYSTEM_QUEUE,
)
def rotate_cold_files() -> dict[str, int]:
    from pipeline.storage.rotation import rotate

    return rotate()
