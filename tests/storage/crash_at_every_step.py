"""A program: stores, rotates and deletes in one child after another, killing each a step later."""

# ruff: noqa: E402

import itertools
import os
import signal
import threading
import traceback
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
from tests.storage.samples import found, numbered


def position(source):
    """Any row can stand for the offset that a reader keeps."""
    return Group.objects.filter(name__startswith=source).count() * 3


def store_more(source, *, backlog=False):
    start = position(source)

    def advance():
        Group.objects.create(name=f"{source} {start}")

    store(source, numbered(start, start + 3), advance=advance, backlog=backlog)


def keep_storing_and_counting(stopping):
    """Runs beside the steps, and dies with them at whatever point it has reached."""
    for _ in range(50):
        store_more("other")
        before, count, after = RecordCounter.read(), counts.count(Search()), RecordCounter.read()
        if (
            not before.last_id - 3 * after.deletions
            <= count
            <= after.last_id - 3 * before.deletions
        ):
            raise AssertionError(count, vars(before), vars(after))
        if stopping.wait(0.05):
            return


def fail(crash):
    traceback.print_exception(crash.exc_value)
    os._exit(1)


def check():
    """Retention may have taken the old batch, whole and counted, and nothing else."""
    kept = {"app": range(3 * RecordCounter.read().deletions, position("app"))}
    kept["other"] = range(position("other"))
    expected = sorted((source, f"line {n}") for source in kept for n in kept[source])
    assert sorted((each["source"], each["raw"]) for each in found()) == expected
    assert totals().records == counts.count(Search()) == len(expected)
    assert set(LogRecord.objects.values_list("source", "raw")) <= set(expected)


def check_and_recover():
    check()
    rotate()
    rotate(now=timezone.now() + timedelta(hours=1))
    check()
    assert RecordCounter.read().deletions == min(1, position("app"))
    folder = Path(settings.LOGOPS_SEGMENT_URL)
    assert set(folder.glob("*.parquet")) == set(map(files.path_of, Segment.objects.live()))


def start_afresh():
    """Leave one batch, which is sealed, still in the table, and past its time."""
    for segment in Segment.objects.all():
        segments.delete(segment)
    for model in (LogRecord, SourceTotal, Group):
        model.objects.all().delete()
    RecordCounter.objects.update(deletions=0, last_id=0, sealed_id=0)
    RotationPolicy(id=1, keep_for=timedelta(days=30), table_records=5).save()
    store_more("app")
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
            threading.excepthook = fail
            stopping = threading.Event()
            beside = threading.Thread(target=keep_storing_and_counting, args=[stopping])
            beside.start()
            store_more("app")
            store_more("app", backlog=True)
            rotate()
            stopping.set()
            beside.join()  # No search lasts as long as the grace period that is skipped next.
            rotate(now=timezone.now() + timedelta(hours=1))
            raise SystemExit
        if (status := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])) != -signal.SIGKILL:
            print(step)
            raise SystemExit(status)
