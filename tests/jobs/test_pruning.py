import threading
from datetime import UTC, datetime, timedelta

import pytest
from django.db import connection, transaction

from scheduling.jobs import actions, pruning
from scheduling.jobs.artifacts import folder_of
from scheduling.jobs.pruning import prune
from scheduling.models import (
    Attempt,
    AuditEntry,
    Job,
    OutputChunk,
    Process,
    Status,
    Submission,
    TaskState,
)

NOW = datetime(2030, 6, 1, tzinfo=UTC)

pytestmark = pytest.mark.django_db


@pytest.fixture(autouse=True)
def artifact_folder(settings, tmp_path):
    settings.LOGOPS_ARTIFACT_DIR = tmp_path / "artifacts"


def ago(days):
    return NOW - timedelta(days=days)


def ended(status, days):
    job = Job.objects.create(type="EMAIL", status=status, finished_at=ago(days))
    Attempt.objects.create(job=job, number=1, started_at=ago(days))
    OutputChunk.objects.create(job=job, attempt=1, start=0, data=b"ten bytes\n")
    folder_of(job.pk).mkdir(parents=True)
    (folder_of(job.pk) / "1-report.csv").touch()
    return job.pk


def test_old_jobs_go_with_all_that_is_theirs_and_the_totals_stay(settings, monkeypatch):
    monkeypatch.setattr(pruning, "BATCH", 2)
    TaskState.objects.create(pk="EMAIL", total_runs=12)
    for status in ["COMPLETED"] * 5 + ["CANCELLED", "SKIPPED", "MISSED"]:
        ended(status, 31)
    ended("FAILED", 91)
    kept = {ended("COMPLETED", 29), ended("FAILED", 89), replayed := ended("FAILED", 200)}
    actions.replay(Job.objects.filter(pk=replayed), "")

    assert prune(NOW) == {"jobs": 9}
    assert {job.pk for job in Job.objects.all()} == kept
    assert {attempt.job_id for attempt in Attempt.objects.all()} == kept
    assert {chunk.job_id for chunk in OutputChunk.objects.all()} == kept
    assert {int(path.name) for path in settings.LOGOPS_ARTIFACT_DIR.iterdir()} == kept
    assert TaskState.objects.get(pk="EMAIL").total_runs == 12


def test_keys_processes_and_audit_entries_each_have_their_time(settings):
    settings.LOGOPS_HISTORY_DAYS, settings.LOGOPS_DEAD_LETTER_DAYS = 2, 10**9
    for days in 1, 3:
        Submission.objects.create(key=str(days), created_at=ago(days))
    for state, days in ("LOST", 8), ("STOPPED", 6), ("RUNNING", 8):
        Process.objects.create(pk=state, state=state, seen_at=ago(days))
    for days in 364, 366:
        AuditEntry.objects.create(time=ago(days))

    assert prune(NOW) == {"idempotency_keys": 1, "processes": 1, "audit_entries": 1}
    assert Submission.objects.get().key == "1"
    assert {process.pk for process in Process.objects.all()} == {"STOPPED", "RUNNING"}
    assert AuditEntry.objects.get().time == ago(364)


def test_batch_is_smaller_when_jobs_printed_much_and_a_run_ends_in_time(monkeypatch):
    for _ in range(5):
        ended("COMPLETED", 31)
    monkeypatch.setattr(pruning, "BATCH_OUTPUT_BYTES", 15)
    assert pruning.delete_jobs(Status.COMPLETED, NOW) == 2
    monkeypatch.setattr(pruning, "RUN_SECONDS", 0)
    assert (prune(NOW), Job.objects.count()) == ({}, 3)


@pytest.mark.django_db(transaction=True)
def test_job_that_is_being_replayed_is_not_pruned():
    def prune_elsewhere():
        results.append(prune(NOW))
        connection.close()

    job_id, results = ended("FAILED", 91), []
    pruner = threading.Thread(target=prune_elsewhere)
    with transaction.atomic():
        Job.objects.update(status=Status.PENDING, finished_at=None)
        pruner.start()
        pruner.join(0.3)
    pruner.join()

    assert results == [{}]
    assert Job.objects.get().attempts.exists() and folder_of(job_id).exists()
