"""Whether a long history slows anything down. Run: python -m benchmarks.history"""

import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from statistics import median
from typing import Any

from benchmarks.harness import inside, new_site, report
from tests.support.services import PostgreSQL

# Of the pending jobs, the most urgent third is delayed and the next is at its task's limit.
FILL = """
    INSERT INTO scheduling_job (
        type, status, priority, queue, run_at, created_at, finished_at, payload, max_attempts,
        retry_delay
    )
    WITH RECURSIVE series(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM series WHERE n < %s)
    SELECT %s, %s, %s, 'default', %s, %s, %s, '{}', 3, '0' FROM series
"""
PAGES = [
    *("jobs", "jobs?status=PENDING", "jobs?status=FAILED", "jobs?type=EMAIL", "jobs?queue=rare"),
    *("jobs?type=bench.latency&status=COMPLETED", "scheduler/tasks", "queues", "overview"),
    *("/admin/scheduling/job/", "/admin/scheduling/taskstate/", "/"),
]


def measure(finished: int, pending: int) -> dict[str, float]:
    from django.contrib.auth.models import User
    from django.db import connection
    from django.test import Client

    from scheduling.models import TaskState
    from tests.support.work import Worker

    worker, now = Worker(), datetime.now(UTC)
    TaskState.objects.filter(pk="bench.latency").update(concurrency=1)
    for count, task, status, priority, run_at, finished_at in (
        (finished, "bench.single", "COMPLETED", 2, now, now),
        (pending // 3, "bench.single", "PENDING", 0, now + timedelta(days=1), None),
        (pending // 3, "bench.latency", "PENDING", 1, now, None),
        (pending - 2 * (pending // 3), "bench.single", "PENDING", 2, now, None),
    ):
        connection.cursor().execute(FILL, [count, task, status, priority, run_at, now, finished_at])
    if connection.vendor == "postgresql":
        connection.cursor().execute("VACUUM ANALYZE")
    worker.claim()

    client = Client(headers={"Host": "localhost"})
    client.force_login(User.objects.create_superuser("admin"))

    def fetch(page: str) -> Callable[[], None]:
        def get() -> None:
            assert client.get(page if page[0] == "/" else f"/api/v1/{page}").status_code == 200

        return get

    steps = {"claim and finish": lambda: worker.complete(worker.claim())}
    return {
        name: seconds_for(step) for name, step in (steps | {p: fetch(p) for p in PAGES}).items()
    }


def seconds_for(step: Callable[[], Any]) -> float:
    times = []
    for _ in range(21):
        start = time.perf_counter()
        step()
        times.append(time.perf_counter() - start)
    return median(times)


def compare(database: str, settings: Callable[[], dict[str, str]]) -> None:
    timings = []
    for finished, pending in ((200, 300), (1_000_000, 100_000)):
        with new_site(**settings()) as site:
            timings.append(inside(site, measure, finished, pending))
    few, many = timings
    for name in few:
        report(
            f"{database}: {name}",
            f"{few[name] * 1000:5.1f} ms with few, {many[name] * 1000:5.1f} ms with many",
        )


if __name__ == "__main__":
    compare("SQLite", dict)
    with PostgreSQL(durable=True) as server:
        compare("PostgreSQL", lambda: {"LOGOPS_DATABASE_URL": server.new_database()})
