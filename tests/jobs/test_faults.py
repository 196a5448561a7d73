"""Outages of the broker and the database. `make faults` adds load, kills and a full disk."""

import shutil
from contextlib import closing

import pytest

from tests.support.api import Api
from tests.support.services import PostgreSQL, RabbitMQ, Redis
from tests.support.site import Site
from tests.support.waiting import wait_until

SETTINGS = {"LOGOPS_TASK_MODULES": "tests.support.tasks"}


@pytest.mark.parametrize("kind", [Redis, RabbitMQ])
def test_submission_succeeds_while_the_broker_is_down_and_the_job_runs_later(site, kind):
    with kind() as broker:
        site.env |= SETTINGS | {"LOGOPS_BROKER_URL": broker.url}
        site.start("worker", "--queue", "default")
        site.up(command="web")
        api = Api(site)
        # Sooner, the site would note for a second that the queue has nobody to wake.
        wait_until(lambda: api.all("queues")[0]["workers"])
        api.wait_for(api.submit("test.add"))

        broker.stop()
        # Its status says nothing yet: a slot woken before the outage may still claim it.
        job = api.submit("test.add", {"a": 1})
        assert "Cannot reach the broker, so jobs will wait for it" in site.output()
        shutil.rmtree(broker.folder / "data", ignore_errors=True)
        broker.start()

        assert api.wait_for(job, timeout=60)["result"] == 1
        assert api.wait_for(api.submit("test.add", {"a": 2}), timeout=60)["result"] == 2


def test_database_outage_fails_no_healthy_job(tmp_path):
    with PostgreSQL() as server:
        urls = {"LOGOPS_DATABASE_URL": server.new_database()}
        with closing(Site(tmp_path, **urls, **SETTINGS)) as site:
            site.up()
            api, notes, gate = Api(site), tmp_path / "notes", tmp_path / "gate"
            job = api.submit("test.span", {"file": str(notes), "gate": str(gate)})
            wait_until(notes.exists)

            server.stop()
            gate.touch()
            wait_until(lambda: "end" in notes.read_text())
            wait_until(lambda: "Cannot reach the database" in site.output())
            server.start()

            api.wait_for(job)
            assert api.outcomes(job) == ["SUCCESS"]
            ticking = "scheduler/tasks/generator.update_metrics"
            before = api("GET", ticking)["total_success"]
            wait_until(lambda: api("GET", ticking)["total_success"] > before + 1)
