"""Whether a large store slows any page down. Run: python -m benchmarks.pages [SHARE]

SHARE, such as 0.1, scales the large store. A time is a median, through Django's test client.
"""

import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from statistics import median
from threading import get_ident
from typing import Any
from unittest import mock

from benchmarks.harness import inside, new_site, report
from benchmarks.large_store import Size, fill
from tests.support.services import PostgreSQL

SMALL = Size(schedules=200, jobs=600, pending=300, records=1_000)
LARGE = Size(schedules=10_000, jobs=1_000_000, pending=100_000, records=10_000_000)
RUNS = 7
LIMIT_SECONDS = 0.3
JOB_FILTERS = ("status=PENDING", "status=FAILED", "type=EMAIL", "queue=rare")
JOB_FILTERS += ("type=bench.latency&status=COMPLETED",)


def pages() -> Iterator[tuple[str, str]]:
    """The name and the path of each."""
    from django.contrib import admin
    from django.urls import reverse
    from django.utils import timezone

    from logops.dashboard.jobs import job_figures
    from logops.dashboard.period import CHOICES, Period
    from scheduling.admin.base import page_of

    paths = [f"/?period={name}{part}" for name in CHOICES for part in ("", "&part=logs")]
    paths += [f"/logs/{part}?since=1h" for part in ("", "records/", "histogram/", "fields/")]
    paths += ["/logs/patterns/?since=1h", "/logs/saved/", "/admin/", "/api/v1/", "/api/docs/"]
    paths += [f"/api/v1/{route}" for route in ("overview", "scheduler/tasks", "queues", "jobs")]
    for path in ("/api/v1/jobs", reverse("admin:scheduling_job_changelist")):
        paths += [f"{path}?{each}" for each in JOB_FILTERS]
    yield from zip(paths, paths, strict=True)

    figures = job_figures(Period.named("1h", timezone.now()))
    for name, path in figures["links"].items():
        yield f"The dashboard's link to {name} jobs", path
    yield "The dashboard's link from a bar", figures["ended_bars"][30]["link"]

    for model in admin.site._registry:
        path = reverse(f"admin:{model._meta.app_label}_{model._meta.model_name}_changelist")
        yield path, path
        yield f"{path}add/", f"{path}add/"
        if row := model._default_manager.order_by("pk").first():
            yield f"{path}ID/change/", page_of(row)


def measure(size: Size) -> dict[str, tuple[float, int]]:
    from django.contrib.auth.models import User
    from django.test import Client

    from tests.support.work import Worker

    fill(size)
    worker, client = Worker(), Client(headers={"Host": "localhost"})
    worker.claim()
    client.force_login(User.objects.create_superuser("admin"))

    found = {"Claim and finish a job": cost_of(lambda: worker.complete(worker.claim()))}
    for name, path in pages():
        status = client.get(path).status_code
        if status == 200:
            found[name] = cost_of(partial(client.get, path))
        elif name.endswith(("/add/", "/change/")) and status in (302, 403):
            continue  # Not every kind of row has these pages.
        elif status == 302:  # A list of one row leads to that row.
            found[name] = cost_of(partial(client.get, path, follow=True))
            assert "e=1" not in client.get(path)["Location"], f"{path} is not understood"
        else:
            raise AssertionError(f"{path} answered {status}")
    return found


def cost_of(step: Callable[[], Any]) -> tuple[float, int]:
    """The median seconds, and the number of queries."""
    from django.db import connection
    from django.test.utils import CaptureQueriesContext

    from scheduling import sql

    callers = []  # Another thread saves the request counts meanwhile.

    def note_caller(*_: object) -> object:
        callers.append(get_ident())
        return mock.DEFAULT

    counting = mock.patch.object(sql, "execute", wraps=sql.execute, side_effect=note_caller)
    with CaptureQueriesContext(connection) as through_orm, counting:
        step()
    queries, times = len(through_orm) + callers.count(get_ident()), []
    for _ in range(RUNS):
        start = time.perf_counter()
        step()
        times.append(time.perf_counter() - start)
    return median(times), queries


def compare(database: str, settings: Callable[[], dict[str, str]], large: Size) -> None:
    costs = []
    for size in (SMALL, large):
        # In a live installation, each new record makes the cached answers useless.
        with new_site(LOGOPS_SEARCH_CACHE="false", **settings()) as site:
            costs.append(inside(site, measure, size))
    few, many = costs
    report(f"{database}, {large}", f"{'small':>20}{'large':>22}")
    for name in filter(few.__contains__, many):
        cells = [f"{each[name][0] * 1000:5.0f} ms {each[name][1]:3} queries" for each in costs]
        slow = "  SLOW" if many[name][0] > LIMIT_SECONDS else ""
        grows = "  MORE QUERIES" if many[name][1] > few[name][1] else ""
        report(name, "  ".join(cells) + slow + grows)


if __name__ == "__main__":
    share = float(sys.argv[1]) if sys.argv[1:] else 1
    scaled = Size(*(round(each * share) for each in LARGE))
    compare("SQLite", dict, scaled)
    with PostgreSQL(durable=True) as server:
        compare("PostgreSQL", lambda: {"LOGOPS_DATABASE_URL": server.new_database()}, scaled)
