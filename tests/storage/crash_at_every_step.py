"""A program: stores, rotates and deletes in one child after another, killing each a step later."""

# ruff: noqa: E402

import itertools
import os
import signal
from datetime import timedelta
from pathlib import Path

import django

os.environ["DJANGO_SETTINGS_MODULE"] = "logops.settings"
django.setup()

from django.conf import settings
from django.contrib.auth.models import Group
from django.db import connection
from django.utils import timezone

from pipeline.models import LogRecord, RecordCounter, RotationPolicy, Segment, SourceTotal
from pipeline.search import counts
from pipeline.search.criteria import Search
from pipeline.storage import files, places, sealing, segments
from pipeline.storage.batches import store
from pipeline.storage.rotation import rotate
from pipeline.storage.totals import totals
from tests.storage.samples import numbered, texts


def position():
    """Any row can stand for the offset that a reader keeps."""
    return int(Group.objects.get_or_create(pk=1, defaults={"name": "0"})[0].name)


def store_more(*, backlog):
    start = position()

    def advance():
        Group.objects.update(name=str(start + 3))

    store("app", numbered(start, start + 3), advance=advance, backlog=backlog)


def check():
    """Retention may have taken the old batch, whole and counted, and nothing else."""
    deleted = 3 * RecordCounter.read().deletions
    assert sorted(texts()) == [f"line {n}" for n in range(deleted, position())]
    assert totals().records == counts.count(Search()) == position() - deleted
    assert set(LogRecord.objects.values_list("raw", flat=True)) <= set(texts())


def check_and_recover():
    check()
    for _ in range(2):
        rotate(now=timezone.now() + timedelta(days=1))
    check()
    assert not {"line 0", "line 1", "line 2"} & set(texts())
    folder = Path(settings.LOGOPS_SEGMENT_URL)
    assert set(folder.glob("*.parquet")) == set(map(files.path_of, Segment.objects.live()))


def start_afresh():
    """Leave one batch, which is sealed, still in the table, and past its time."""
    for segment in Segment.objects.all():
        segments.delete(segment)
    for model in (LogRecord, SourceTotal, Group):
        model.objects.all().delete()
    RecordCounter.objects.update(deletions=0)
    RotationPolicy(id=1, keep_for=timedelta(days=30), table_records=5).save()
    store_more(backlog=False)
    sealing.seal(RecordCounter.read())
    Segment.objects.update(arrived_by=timezone.now() - timedelta(days=31))


def kill_at(step):
    """Die just before this step: a write to the database or disk, a commit or a deletion."""
    steps = itertools.count()

    def mortal(function):
        def call(*arguments, **options):
            if next(steps) == step:
                os.kill(os.getpid(), signal.SIGKILL)
            return function(*arguments, **options)

        return call

    def on_statement(execute, sql, *rest):
        harmless = sql.startswith(("SELECT", "BEGIN")) or '"pipeline_rotation"' in sql
        return (execute if harmless else mortal(execute))(sql, *rest)

    connection.execute_wrappers.append(on_statement)
    connection.commit, os.unlink = mortal(connection.commit), mortal(os.unlink)
    places.sync = mortal(places.sync)


if __name__ == "__main__":
    # The parent uses neither Polars nor the database, so it is safe to fork.
    for step in range(300):
        if not (child := os.fork()):
            check_and_recover()
            start_afresh()
            kill_at(step)
            store_more(backlog=False)
            store_more(backlog=True)
            rotate()
            rotate(now=timezone.now() + timedelta(days=1))
            raise SystemExit
        if (status := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])) != -signal.SIGKILL:
            print(step)
            raise SystemExit(status)
