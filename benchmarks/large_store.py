"""Fills an installation quickly, with everything from the last hour: the hardest case for pages."""

from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from benchmarks import log_files, schedules

HOUR, MINUTE = timedelta(hours=1), timedelta(minutes=1)
SEGMENT_RECORDS = 200_000
CRONS = ("* * * * *", "*/5 * * * *", "17 * * * *", "30 2 * * *")

# One in a hundred has failed. Half belong to schedules, and a few of those have most.
FILL_ENDED = """
    INSERT INTO scheduling_job (
        type, status, error, cause, schedule_id, priority, queue, payload, max_attempts,
        retry_delay, attempt_count, run_at, created_at, started_at, finished_at
    )
    WITH RECURSIVE series(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM series WHERE n < %s)
    SELECT 'bench.single', CASE WHEN n %% 101 = 1 THEN 'FAILED' ELSE 'COMPLETED' END,
        CASE WHEN n %% 101 = 1 THEN 'It broke' ELSE '' END,
        CASE WHEN n %% 101 = 1 THEN 'It broke' ELSE '' END,
        CASE n %% 4 WHEN 1 THEN %s + n / 4 %% 10 WHEN 2 THEN %s + (n / 4 + %s) %% %s END,
        2, 'default', '{}', 3, '0', 1, %s, %s, %s, %s
    FROM series
"""
FILL_PENDING = """
    INSERT INTO scheduling_job (
        type, priority, queue, run_at, created_at, payload, max_attempts, retry_delay
    )
    WITH RECURSIVE series(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM series WHERE n < %s)
    SELECT %s, %s, 'default', %s, %s, '{}', 3, '0' FROM series
"""


class Size(NamedTuple):
    schedules: int
    jobs: int
    pending: int
    records: int


def fill(size: Size) -> None:
    from django.db import connection, transaction

    from scheduling.alerts.checking import check_rules, create_default_rules

    now = datetime.now(UTC)
    schedules.create([{"cron": CRONS[number % len(CRONS)]} for number in range(size.schedules)])
    with transaction.atomic():
        fill_jobs(size, now)
    fill_tallies(size.jobs, now)
    fill_records(size.records, now)
    if connection.vendor == "postgresql":
        connection.cursor().execute("VACUUM ANALYZE")
    create_default_rules(now)
    check_rules(datetime.now(UTC))


def fill_jobs(size: Size, now: datetime) -> None:
    from django.db import connection

    from scheduling.models import Schedule, TaskState

    TaskState.objects.register_all()
    first, cursor = Schedule.objects.earliest("pk").pk, connection.cursor()
    for minute in range(60):
        count, at = size.jobs // 60, now - HOUR + minute * MINUTE
        owners = [first, first, minute * count, size.schedules]
        cursor.execute(FILL_ENDED, [count, *owners, at, at, at, at + timedelta(seconds=1)])
    # Of the pending jobs, the most urgent third is delayed and the next is at its task's limit.
    TaskState.objects.filter(pk="bench.latency").update(concurrency=1)
    lanes = [("bench.single", now + 24 * HOUR), ("bench.latency", now), ("bench.single", now)]
    for priority, (task, run_at) in enumerate(lanes):
        cursor.execute(FILL_PENDING, [size.pending // 3, task, priority, run_at, now])


def fill_tallies(jobs: int, now: datetime) -> None:
    """What workers would have noted, had the jobs taken anything from 1 ms to 15 minutes."""
    from scheduling.models import TaskState
    from scheduling.statistics.notes import Measure, Notes
    from scheduling.statistics.tallying import tally

    notes, durations = Notes(), min(jobs // 60, 75)
    for minute in range(60):
        for number in range(durations):
            took, at = timedelta(milliseconds=1.2**number), now - minute * MINUTE
            notes.add(Measure.COMPLETED, took, at, jobs // 60 // durations)
            notes.add(Measure.FAILED, took, at)
    TaskState.objects.filter(pk="bench.single").update(untallied=notes)
    tally(now)


def fill_records(records: int, now: datetime) -> None:
    """One batch again and again, in the state that rotation leaves: the last five minutes' segments
    are fresh, the others indexed, and the newest records are rows too."""
    import polars as pl

    from pipeline.models import Segment
    from pipeline.parser_options import parser_options
    from pipeline.parsing.parser import Flush, parse
    from pipeline.storage import compaction, index
    from pipeline.storage.batches import MAX_TABLE_BATCH, store

    size = min(records, SEGMENT_RECORDS)
    lines = "".join(f"{log_files.access(each)}\n" for each in log_files.requests(size)).encode()
    batch = parse(lines, parser_options(), state={}, written_at=now, flush=Flush.ALL).frame
    entry: Any = index.build(batch.with_columns(source=pl.lit("nginx")), compaction.BLOCK_RECORDS)
    share = HOUR / (records // size)
    for number in range(records // size):
        start = now - HOUR + number * share
        times = pl.datetime_range(start, start + share * 2, share / size, eager=True)[:size]
        timed = batch.with_columns(time=times)
        if start + share * 1.5 > now:
            for rows in timed.iter_slices(MAX_TABLE_BATCH):
                store("nginx", rows)
            continue
        store("nginx", timed, backlog=True)
        if start + share < now - 5 * MINUTE:
            entry.segment = segment = Segment.objects.latest("pk")
            entry.summary = index.summarise(timed.with_columns(source=pl.lit("nginx")))
            entry.save(force_insert=True)
            segment.layout = index.layout_of(batch)
            segment.save()
