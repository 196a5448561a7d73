import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from django.db import connections

from pipeline.models import RecordCounter
from pipeline.search import counts, records
from pipeline.search.criteria import Search
from pipeline.storage import sealing
from pipeline.storage.batches import store
from pipeline.storage.rotation import rotate
from tests.storage.samples import numbered
from tests.support.site import ROOT


def test_kill_9_at_any_step_of_storing_or_rotating_loses_and_doubles_nothing(any_site):
    any_site.run("rotate")
    finished = subprocess.run(
        [sys.executable, "-m", "tests.storage.crash_at_every_step"],
        env=any_site.env | {"LOGOPS_TABLE_RECORDS": "2"},
        cwd=ROOT,
        capture_output=True,
        text=True,
        timeout=120,
    )

    assert finished.returncode == 0, finished.stderr
    assert int(finished.stdout) > 30  # The number of processes killed.


@pytest.mark.django_db(transaction=True)
def test_searches_are_exact_while_writers_and_rotations_run(monkeypatch, settings):
    monkeypatch.setattr(sealing, "SEAL_RECORDS", 12)
    settings.LOGOPS_TABLE_RECORDS = 5

    def write():
        for turn in range(20):
            store("app", numbered(0, 5), backlog=turn % 4 == 0)

    def keep_rotating():
        while not all(writer.done() for writer in writers):
            rotate()

    def on_own_connection(work):
        with closing(connections["default"]):
            work()

    followed, after_id = [], 0
    with ThreadPoolExecutor(4) as pool:
        writers = [pool.submit(on_own_connection, write) for _ in range(2)]
        rotations = [pool.submit(on_own_connection, keep_rotating) for _ in range(2)]
        while not all(writer.done() for writer in writers):
            least = RecordCounter.read().last_id
            assert least <= counts.count(Search.parse("line")) <= RecordCounter.read().last_id
            arrived, after_id = records.arrivals(Search(), after_id)
            followed += arrived["id"].to_list()
    for work in writers + rotations:
        work.result()

    followed += records.arrivals(Search(), after_id)[0]["id"].to_list()
    assert followed == list(range(1, 201))
