import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import timedelta

import pytest
from django.db import connections
from django.utils import timezone

from pipeline.models import RecordCounter, RotationPolicy, Segment
from pipeline.search import counts, records
from pipeline.search.criteria import Search
from pipeline.storage import sealing
from pipeline.storage.batches import store
from pipeline.storage.rotation import rotate
from pipeline.storage.totals import totals
from tests.storage.samples import numbered
from tests.support.site import ROOT


def test_kill_9_at_any_step_of_storing_rotating_or_deleting_loses_and_doubles_nothing(any_site):
    any_site.run("rotate")
    finished = subprocess.run(
        [sys.executable, "-m", "tests.storage.crash_at_every_step"],
        env=any_site.env,
        cwd=ROOT,
        capture_output=True,
        text=True,
        timeout=300,
    )

    assert finished.returncode == 0, finished.stderr
    assert int(finished.stdout) > 40  # The number of processes killed.


@pytest.mark.django_db(transaction=True)
def test_searches_are_exact_while_writers_and_rotations_run(monkeypatch, settings):
    monkeypatch.setattr(sealing, "SEAL_RECORDS", 12)
    settings.LOGOPS_TABLE_RECORDS = 5

    for _ in range(10):
        store("old", numbered(0, 5), backlog=True)
    for days, segment in enumerate(Segment.objects.all(), 31):
        Segment.objects.filter(pk=segment.pk).update(arrived_by=timezone.now() - timedelta(days))
    RotationPolicy(id=1, keep_for=timedelta(days=30)).save()

    def write():
        for turn in range(20):
            store("app", numbered(0, 5), backlog=turn % 4 == 0)

    def keep_rotating():
        while not all(writer.done() for writer in writers):
            rotate()

    def on_own_connection(work):
        with closing(connections["default"]):
            work()

    followed, after_id = [], 50
    with ThreadPoolExecutor(4) as pool:
        writers = [pool.submit(on_own_connection, write) for _ in range(2)]
        rotations = [pool.submit(on_own_connection, keep_rotating) for _ in range(2)]
        while not all(writer.done() for writer in writers):
            before = RecordCounter.read()
            count = counts.count(Search.parse("line"))
            after = RecordCounter.read()
            assert before.last_id - 5 * after.deletions <= count
            assert count <= after.last_id - 5 * before.deletions
            arrived, after_id = records.arrivals(Search(), after_id)
            followed += arrived["id"].to_list()
    for work in writers + rotations:
        work.result()

    followed += records.arrivals(Search(), after_id)[0]["id"].to_list()
    assert followed == list(range(51, 251))
    rotate()
    assert counts.count(Search()) == totals().records == 200
