import time
from concurrent.futures import ThreadPoolExecutor
from datetime import date, timedelta

import pytest
from django.core.exceptions import ImproperlyConfigured, ValidationError
from django.db import transaction
from django.utils import timezone
from kombu import Connection

from logops.celery import app
from scheduling import tracked_task
from scheduling.jobs import waking
from scheduling.jobs.options import Priority
from scheduling.jobs.registry import all_tasks, find_task
from scheduling.jobs.submission import submit
from scheduling.models import Job
from tests.support import tasks

pytestmark = pytest.mark.django_db


def test_submit_stores_the_keyword_arguments_as_the_payload():
    job = Job.objects.get(pk=tasks.add.submit(a=1, b=2).pk)

    assert (job.type, job.payload, job.status) == ("test.add", {"a": 1, "b": 2}, "PENDING")
    assert (job.priority, job.queue, job.max_attempts) == (Priority.NORMAL, "default", 3)
    assert job.timeout is None


def test_celerys_ways_of_calling_submit_jobs_too():
    assert tasks.add.delay(1, b=2).payload == {"a": 1, "b": 2}

    job = tasks.add.apply_async([1], countdown=60, queue="slow")
    assert job.queue == "slow"
    assert job.run_at > timezone.now() + timedelta(seconds=50)


def test_calling_a_task_runs_it_here_without_a_job():
    assert tasks.add(1, 2) == 3
    assert not Job.objects.exists()


def test_using_sets_options_for_one_submission_only():
    job = tasks.add.using(priority="high", timeout="1m30s").submit()

    assert (job.priority, job.timeout) == (Priority.HIGH, timedelta(seconds=90))
    assert tasks.add.submit().priority == Priority.NORMAL


def test_job_of_a_transaction_that_rolls_back_is_gone_and_wakes_nobody(
    django_capture_on_commit_callbacks,
):
    with django_capture_on_commit_callbacks() as wake_ups, transaction.atomic():
        tasks.add.submit()
        transaction.set_rollback(True)

    assert not Job.objects.exists()
    assert not wake_ups


def test_annotations_convert_the_payload_when_the_task_runs():
    job = tasks.weekday.submit(day=date(2030, 1, 1))

    assert job.payload == {"day": "2030-01-01"}
    assert tasks.weekday.run(job.payload) == "Tuesday"


def test_plain_celery_task_is_in_the_registry_but_celerys_own_are_not():
    assert find_task("test.plain").run({"numbers": [1, 2], "scale": 10}) == 30
    assert not [name for name in all_tasks() if name.startswith(("celery.", "logops."))]


def nested(depth):
    return {"a": nested(depth - 1)} if depth else 1


@pytest.mark.parametrize(
    ("task", "payload", "options", "field", "message"),
    [
        ("test.ad", {}, {}, "type", "Did you mean test.add?"),
        ("celery.map", {}, {}, "type", "There is no task"),
        ("test.add", {"c": 1}, {}, "payload", "'c' is unknown: the task takes a, b"),
        ("test.add", {"a": "1"}, {}, "payload", "'a': Expected `int`, got `str`"),
        ("test.weekday", {}, {}, "payload", "'day' is required"),
        ("test.add", [1, 2], {}, "payload", "must be an object"),
        ("test.echo", {"a": "x" * 300_000}, {}, "payload", "larger than 256 KiB"),
        ("test.echo", {"a": "\0"}, {}, "payload", "NUL"),
        ("test.echo", {"a": "\ud800"}, {}, "payload", "surrogate"),
        ("test.echo", {"a": float("nan")}, {}, "payload", "not JSON"),
        ("test.echo", {"a": object()}, {}, "payload", "not JSON"),
        ("test.echo", nested(40), {}, "payload", "32 levels"),
        ("test.add", {}, {"priority": "URGENT"}, "priority", "use LOW, NORMAL, HIGH or CRITICAL"),
        ("test.add", {}, {"queue": "a b"}, "queue", "not a queue name"),
        ("test.add", {}, {"queue": "system"}, "queue", "reserved"),
        ("test.add", {}, {"timeout": 0}, "timeout", "longer than 0s"),
        ("test.add", {}, {"retry_delay": "PT1D"}, "retry_delay", "did you mean P1D?"),
        ("test.add", {}, {"max_attempts": 0}, "max_attempts", "from 1 to 1,000"),
        ("test.add", {}, {"run_at": "tomorrow"}, "run_at", "not a time"),
        ("test.add", {}, {"retries": 2}, "retries", "Unknown option"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_job_that_could_not_run_is_refused(task, payload, options, field, message):
    with pytest.raises(ValidationError) as refusal:
        submit(task, payload, **options)

    assert message in refusal.value.message_dict[field][0]
    assert not Job.objects.exists()


def test_two_functions_cannot_share_an_id():
    with pytest.raises(ImproperlyConfigured, match=r"both use the id test\.add"):
        tracked_task("test.add")(lambda: None)


def test_generator_is_refused_as_its_jobs_would_succeed_without_running():
    with pytest.raises(ImproperlyConfigured, match="yields"):
        tracked_task("test.yields")(lambda: (yield))


def test_decorator_without_an_id_is_explained():
    with pytest.raises(ImproperlyConfigured, match="needs an id"):
        tracked_task(lambda: None)


def test_broker_that_hangs_is_not_tried_by_each_waiting_thread_in_turn(monkeypatch):
    tries = []

    def hang(*_, **__):
        tries.append(time.sleep(0.3))
        raise TimeoutError

    monkeypatch.setattr(Connection, "ensure_connection", hang)
    monkeypatch.setattr(waking, "_quiet_until", 0)
    with ThreadPoolExecutor(40) as threads:
        list(threads.map(waking.wake, ["default"] * 40))

    assert 0 < len(tries) <= app.conf.broker_pool_limit
