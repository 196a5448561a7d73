"""Nothing that was accepted is lost, whatever happens to workers, brokers and the database."""

import random
import shutil
from collections import defaultdict
from contextlib import ExitStack, closing
from datetime import datetime
from itertools import pairwise

import psutil
import pytest

from tests.support.api import Api
from tests.support.processes import descendants
from tests.support.services import PostgreSQL, RabbitMQ, Redis
from tests.support.site import Site
from tests.support.waiting import wait_until

JOBS = 2_000
SETTINGS = {"LOGOPS_TASK_MODULES": "tests.support.tasks"}


@pytest.fixture(params=["embedded", "redis", "rabbitmq"])
def site_and_broker_fault(request, tmp_path):
    """A site, and a function that makes its broker lose every message."""
    with ExitStack() as stack:
        if request.param == "embedded":
            site = stack.enter_context(closing(Site(tmp_path, **SETTINGS)))
            yield site, lambda: shutil.rmtree(tmp_path / "data" / "broker", ignore_errors=True)
            return

        broker = stack.enter_context({"redis": Redis, "rabbitmq": RabbitMQ}[request.param]())
        database = request.getfixturevalue("postgresql").new_database()
        urls = {"LOGOPS_DATABASE_URL": database, "LOGOPS_BROKER_URL": broker.url}
        site = stack.enter_context(closing(Site(tmp_path, **urls, **SETTINGS)))
        site.run("migrate")

        def restart_empty():
            broker.stop()
            shutil.rmtree(broker.folder / "data", ignore_errors=True)
            broker.start()

        yield site, restart_empty


def test_every_job_ends_and_has_one_owner_at_a_time(site_and_broker_fault, tmp_path):
    site, wipe_broker = site_and_broker_fault
    site.up(command="web")
    api, notes, choose = Api(site), tmp_path / "notes", random.Random(0).choice
    job = {"type": "test.span", "payload": {"file": str(notes), "seconds": 0.03}, "retry_delay": 0}
    batches = iter([[job | {"max_attempts": 10}] * (JOBS // 4)] * 4)
    workers = [site.start("worker", "--queue", "default") for _ in range(2)]

    def submit_and_let_some_run():
        before = api("GET", "scheduler/tasks/test.span")["total_success"]
        api("POST", "jobs", next(batches))
        wait_until(
            lambda: api("GET", "scheduler/tasks/test.span")["total_success"] > before + 100, 60
        )

    submit_and_let_some_run()
    site.kill(workers.pop())
    workers.append(site.start("worker", "--queue", "default"))
    submit_and_let_some_run()
    wipe_broker()
    submit_and_let_some_run()
    pool = {int(line.split()[-1]) for line in notes.read_text().splitlines()[-20:]}
    psutil.Process(choose(sorted(pool))).kill()
    descendants(workers[0])[1].kill()  # Celery's main process, which follows its guard.
    submit_and_let_some_run()
    wait_until(lambda: api("GET", "scheduler/tasks/test.span")["total_success"] == JOBS, 90)

    jobs = api.all("jobs")
    assert [job["status"] for job in jobs] == ["COMPLETED"] * JOBS
    events = defaultdict(list)
    for line in notes.read_text().splitlines():
        _, job_id, attempt, *_ = line.split()
        events[int(job_id)].append(int(attempt))
    retried = [job for job in jobs if job["attempt_count"] > 1]
    assert retried
    for job in jobs:
        # No attempt wrote after a later one had started, and the last one ran once, to its end.
        assert events[job["id"]] == sorted(events[job["id"]])
        assert events[job["id"]].count(job["attempt_count"]) == 2
    for job in retried:
        for earlier, later in pairwise(api.attempts(job["id"])):
            assert earlier["outcome"] == "LOST"
            ended, started = earlier["finished_at"], later["started_at"]
            assert datetime.fromisoformat(ended) <= datetime.fromisoformat(started)


def test_submission_succeeds_while_the_broker_is_down_and_the_job_runs_later(cluster_site, redis):
    cluster_site.env |= SETTINGS
    cluster_site.start("worker", "--queue", "default")
    cluster_site.up(command="web")
    api = Api(cluster_site)
    api.wait_for(api.submit("test.add"))

    redis.stop()
    job = api.submit("test.add", {"a": 1})
    assert api.job(job)["status"] == "PENDING"
    redis.start()

    assert api.wait_for(job)["result"] == 1


def test_database_outage_fails_no_healthy_job(tmp_path):
    with PostgreSQL() as server:
        urls = {"LOGOPS_DATABASE_URL": server.new_database()}
        with closing(Site(tmp_path, **urls, **SETTINGS)) as site:
            site.up()
            api, notes = Api(site), tmp_path / "notes"
            job = api.submit("test.span", {"file": str(notes), "seconds": 2})
            wait_until(notes.exists)

            server.stop()
            wait_until(lambda: "end" in notes.read_text())
            server.start()

            api.wait_for(job)
            assert api.outcomes(job) == ["SUCCESS"]
            ticking = "scheduler/tasks/generator.update_metrics"
            before = api("GET", ticking)["total_success"]
            wait_until(lambda: api("GET", ticking)["total_success"] > before + 1)
