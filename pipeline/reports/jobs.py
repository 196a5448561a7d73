"""The report on the health of jobs. It reads no payload, result or output."""

from itertools import islice

import polars as pl
from django.db.models import Count, QuerySet, TextField
from django.db.models.functions import Cast

from pipeline.reports.period import Period
from pipeline.reports.summary import (
    BAD,
    GOOD,
    GREY,
    INK,
    Bar,
    Chart,
    Column,
    Figure,
    Summary,
    Table,
    first_of,
    percent,
)
from scheduling import SYSTEM_QUEUE
from scheduling.jobs.registry import all_tasks
from scheduling.models import Job, Status

MAX_TASKS = 100  # In the PDF. The CSV has them all.
CAUSES_PER_TASK = 3
BATCH = 20_000
OUTCOME_COLOURS = {"failed": BAD, "cancelled": GREY, "completed": GOOD}


def summarise_jobs(period: Period) -> Summary:
    ended = Job.objects.filter(
        status__in=[Status.COMPLETED, Status.FAILED, Status.CANCELLED],
        finished_at__gte=period.start,
        finished_at__lt=period.end,
    ).exclude(queue=SYSTEM_QUEUE, status=Status.COMPLETED)
    jobs, causes = read_jobs(ended, period), top_causes(ended)
    # Only the failures of these tasks are counted, which would make any rate of theirs 0%.
    uncounted = [
        task.id
        for task in all_tasks().values()
        if not task.keep_successes or task.options["queue"] == SYSTEM_QUEUE
    ]
    outcome = pl.col("series")
    rated = outcome.filter(outcome != "cancelled", ~pl.col("task").is_in(uncounted))
    measures = [
        pl.len().alias("jobs"),
        *((outcome == name).sum().alias(name) for name in ("completed", "failed", "cancelled")),
        (rated == "completed").mean().alias("success_rate"),
        *(pl.col("seconds").quantile(p / 100, "linear").alias(f"p{p}_seconds") for p in (50, 95)),
    ]
    overall = jobs.select(measures).row(0, named=True)
    tasks = (
        jobs.group_by("task")
        .agg(measures)
        .sort("failed", "jobs", "task", descending=[True, True, False])
    )
    commonest = causes.group_by("task").agg(top_failure_cause=pl.col("cause").first())
    return Summary(
        title="Job health report",
        period=period,
        scope="Jobs that ended in this period. Built-in upkeep counts only where it failed.",
        figures=[
            Figure("Jobs", f"{overall['jobs']:,}"),
            Figure("Failed", f"{overall['failed']:,}", BAD if overall["failed"] else INK),
            Figure("Success rate", percent(overall["success_rate"])),
            Figure("Duration, p50", duration(overall["p50_seconds"])),
            Figure("Duration, p95", duration(overall["p95_seconds"])),
        ],
        chart=Chart(
            "Jobs",
            jobs.group_by("time", "series").len("count"),
            OUTCOME_COLOURS,
            "No job ended in this period",
        ),
        tables=[task_table(tasks), cause_table(causes)] if jobs.height else [],
        data=tasks.join(commonest, on="task", how="left", maintain_order="left").with_columns(
            pl.col(pl.Float64).round(6)
        ),
    )


def read_jobs(ended: QuerySet[Job], period: Period) -> pl.DataFrame:
    """A narrow row for each job, since SQLite has no percentiles."""
    # As text, since Python objects for times would cost more than the query does.
    times = (Cast(name, TextField()) for name in ("started_at", "finished_at"))
    rows = ended.values_list("type", "status", *times).iterator(BATCH)
    schema = dict.fromkeys(("task", "status", "start", "end"), pl.String)
    start, end = (
        pl.col(name).str.strip_suffix("+00").str.to_datetime("%F %T%.f", time_zone="UTC")
        for name in ("start", "end")
    )
    seconds = (end - start).dt.total_microseconds() / 1e6
    batches = []
    while True:
        batch = pl.DataFrame(list(islice(rows, BATCH)), schema, orient="row").select(
            "task",
            period.step_of(end),
            series=pl.col("status").str.to_lowercase(),
            seconds=pl.when(pl.col("status") != Status.CANCELLED.value).then(seconds),
        )
        batches.append(batch)
        if batch.height < BATCH:
            return pl.concat(batches)


def top_causes(ended: QuerySet[Job]) -> pl.DataFrame:
    counts = ended.filter(status=Status.FAILED).values_list("type", "cause").annotate(Count("id"))
    schema = pl.Schema({"task": pl.String(), "cause": pl.String(), "count": pl.Int64()})
    return (
        pl.DataFrame(list(counts), schema, orient="row")
        .sort("count", "task", "cause", descending=[True, False, False])
        .filter(pl.int_range(pl.len()).over("task") < CAUSES_PER_TASK)
    )


def task_table(tasks: pl.DataFrame) -> Table:
    columns = [
        Column("Task", 62, is_text=True),
        Column("Jobs", 20),
        Column("Failed", 18),
        Column("p50", 19),
        Column("p95", 19),
        Column("Success rate", 42),
    ]
    rows: list[list[str | Bar]] = [
        [
            task["task"],
            f"{task['jobs']:,}",
            f"{task['failed']:,}",
            duration(task["p50_seconds"]),
            duration(task["p95_seconds"]),
            "-" if (rate := task["success_rate"]) is None else Bar(rate, GOOD, percent(rate)),
        ]
        for task in tasks.head(MAX_TASKS).iter_rows(named=True)
    ]
    return Table("Tasks", columns, rows, "", first_of(MAX_TASKS, tasks.height))


def cause_table(causes: pl.DataFrame) -> Table:
    columns = [
        Column("Task", 48, is_text=True),
        Column("Cause", 112, is_text=True),
        Column("Jobs", 20),
    ]
    rows: list[list[str | Bar]] = [
        [task, cause, f"{count:,}"] for task, cause, count in causes.head(MAX_TASKS).iter_rows()
    ]
    note = first_of(MAX_TASKS, causes.height) or f"Up to {CAUSES_PER_TASK} for each task"
    return Table("Top failure causes", columns, rows, "No job failed in this period", note)


def duration(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    for unit, size in (("h", 3600), ("min", 60), ("s", 1)):
        if seconds >= size:
            return f"{seconds / size:,.1f} {unit}"
    return f"{seconds * 1000:.0f} ms"
