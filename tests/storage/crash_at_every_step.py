"""A program: stores and rotates in one child after another, killing each a step later."""

import itertools
import os
import signal
from datetime import timedelta

import django

os.environ["DJANGO_SETTINGS_MODULE"] = "logops.settings"
django.setup()

from django.contrib.auth.models import Group  # noqa: E402
from django.db import connection  # noqa: E402
from django.utils import timezone  # noqa: E402

from pipeline.models import Segment  # noqa: E402
from pipeline.storage import files  # noqa: E402
from pipeline.storage.batches import store  # noqa: E402
from pipeline.storage.rotation import rotate  # noqa: E402
from pipeline.storage.totals import totals  # noqa: E402
from tests.storage.samples import numbered, texts  # noqa: E402


def position():
    """Any row can stand for the offset that a reader keeps."""
    return int(Group.objects.get_or_create(pk=1, defaults={"name": "0"})[0].name)


def store_more(*, backlog):
    start = position()

    def advance():
        Group.objects.update(name=str(start + 3))

    store("app", numbered(start, start + 3), advance=advance, backlog=backlog)


def check_and_tidy():
    assert sorted(texts()) == sorted(f"line {n}" for n in range(position()))
    assert totals().records == position()
    for _ in range(2):
        rotate(now=timezone.now() + timedelta(days=1))
    live = {files.path_of(segment) for segment in Segment.objects.live()}
    assert all(set(path.parent.iterdir()) == live for path in live)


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
        return (execute if sql.startswith(("SELECT", "BEGIN")) else mortal(execute))(sql, *rest)

    connection.execute_wrappers.append(on_statement)
    connection.commit, os.unlink = mortal(connection.commit), mortal(os.unlink)
    files.sync = mortal(files.sync)


if __name__ == "__main__":
    # The parent uses neither Polars nor the database, so it is safe to fork.
    for step in range(200):
        if not (child := os.fork()):
            check_and_tidy()
            kill_at(step)
            store_more(backlog=False)
            store_more(backlog=True)
            rotate()
            rotate(now=timezone.now() + timedelta(days=1))
            raise SystemExit
        if (status := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])) != -signal.SIGKILL:
            print(step)
            raise SystemExit(status)
