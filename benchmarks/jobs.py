"""How fast jobs drain and start, beside PgQueuer and Celery. Run: python -m benchmarks.jobs"""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from statistics import median
from typing import Any

import psycopg

from benchmarks.harness import inside, new_site, report, running
from benchmarks.peers import pgqueuer_drain
from tests.support.services import PostgreSQL, Redis
from tests.support.waiting import wait_until

GROUPED_JOBS = 100_000
SINGLE_JOBS = 8_000
TURNS = 3
CELERY_PEER = "benchmarks.peers.celery_results"


def submit_many(task_id: str, count: int) -> None:
    from django.db import connection

    from scheduling.jobs.submission import prepare, submit_all

    submit_all([prepare(task_id, {"number": number}) for number in range(count)])
    if connection.vendor == "postgresql":
        connection.cursor().execute("ANALYZE")


def rate_once_drained(count: int) -> float:
    from django.db.models import Max, Min

    from scheduling.models import Attempt, Job, TaskState

    wait_until(TaskState.objects.filter(total_runs=count).exists, 300, 0.5)
    assert Job.objects.filter(status="COMPLETED").count() == count
    assert Attempt.objects.filter(outcome="SUCCESS").count() == count
    span = Job.objects.aggregate(first=Min("started_at"), last=Max("finished_at"))
    return float(count / (span["last"] - span["first"]).total_seconds())


def drain(task_id: str, count: int, **settings: str) -> float:
    with new_site(**settings) as site:
        inside(site, submit_many, task_id, count)
        site.start("worker", "--queue", "default")
        return float(inside(site, rate_once_drained, count))


def time_starts() -> float:
    from benchmarks.tasks import latency
    from scheduling.models import Job, Process

    wait_until(Process.objects.alive().filter(role="worker").exists)
    for _ in range(100):
        time.sleep(0.1)
        latency.submit(submitted_at=time.time())
    wait_until(lambda: not Job.objects.active().exists())
    return float(median(Job.objects.values_list("result", flat=True)))


def submit_to_start(**settings: str) -> float:
    with new_site(**settings) as site:
        site.start("worker", "--queue", "default")
        return float(inside(site, time_starts))


def drain_celery(database: str, broker: str, count: int, processes: int) -> float:
    urls = {"DATABASE": database, "BROKER": broker}
    subprocess.run(
        [sys.executable, "-m", CELERY_PEER, str(count)], env=os.environ | urls, check=True
    )
    done = "SELECT COUNT(*), MAX(date_done) - MIN(date_done) FROM django_celery_results_taskresult"
    worker = running("celery", "-A", CELERY_PEER, "worker", "-c", str(processes), **urls)
    with psycopg.connect(database, autocommit=True) as connection, worker:
        wait_until(lambda: connection.execute(done).fetchall()[0][0] == count, 300, 0.5)
        return float(count / connection.execute(done).fetchall()[0][1].total_seconds())


def compare(label: str, ours: Callable[[], float], peers: dict[str, Callable[[], float]]) -> None:
    """They take turns, as the machine's speed drifts."""
    turns = [[rate() for rate in (ours, *peers.values())] for _ in range(TURNS)]
    our_rate, *rates = map(median, zip(*turns, strict=True))
    for name, rate in zip(peers, rates, strict=True):
        report(name, f"{rate:,.0f} jobs/s")
    report(label, f"{our_rate:,.0f} jobs/s, {our_rate / max(rates):.2f}x the best peer")
    report("  Turn by turn", ", ".join(f"{rate / max(others):.2f}x" for rate, *others in turns))


def main(postgresql: Any, redis: Any) -> None:
    def cluster() -> dict[str, str]:
        return {"LOGOPS_DATABASE_URL": postgresql.new_database(), "LOGOPS_BROKER_URL": redis.url}

    def pgqueuer(batch_size: int) -> float:
        database = postgresql.new_database()
        return pgqueuer_drain.drain(database, GROUPED_JOBS, processes=2, batch_size=batch_size)

    def celery(processes: int) -> float:
        return drain_celery(postgresql.new_database(), redis.url, SINGLE_JOBS, processes)

    compare(
        "logops, idempotent jobs",
        lambda: drain("bench.grouped", GROUPED_JOBS, **cluster()),
        {f"PgQueuer, 2 processes, batches of {n}": partial(pgqueuer, n) for n in (10, 100)},
    )
    compare(
        "logops, jobs claimed singly",
        lambda: drain("bench.single", SINGLE_JOBS, **cluster()),
        {f"Celery with django-celery-results, {n} processes": partial(celery, n) for n in (2, 4)},
    )
    report("logops, idle submit-to-start, median", f"{submit_to_start(**cluster()) * 1000:.1f} ms")
    report("Embedded: idempotent jobs", f"{drain('bench.grouped', GROUPED_JOBS):,.0f} jobs/s")
    report("Embedded: jobs claimed singly", f"{drain('bench.single', SINGLE_JOBS):,.0f} jobs/s")
    report("Embedded: idle submit-to-start, median", f"{submit_to_start() * 1000:.1f} ms")


if __name__ == "__main__":
    with PostgreSQL(durable=True) as postgresql, Redis() as redis:
        main(postgresql, redis)
