"""What an operator can do to jobs and queues. Each raises Conflict in the wrong state."""

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from scheduling.audit import audit
from scheduling.errors import Conflict
from scheduling.jobs.finishing import announce_end
from scheduling.jobs.waking import wake_on_commit
from scheduling.models import Job, Outcome, Queue, Status

REPLAYABLE = [Status.FAILED, Status.CANCELLED]


@transaction.atomic
def cancel(job: Job, *, by: str) -> None:
    cancelled = cancel_pending(Job.objects.filter(pk=job.pk), f"Cancelled by {by}.")
    _report(job, cancelled, by, "cancelled", only="a pending job can be cancelled")


def cancel_pending(jobs: QuerySet[Job], reason: str) -> int:
    now, pending = timezone.now(), jobs.filter(status=Status.PENDING)
    schedule_ids = list(pending.exclude(schedule=None).values_list("schedule", flat=True))
    if cancelled := pending.update(status=Status.CANCELLED, error=reason, finished_at=now):
        announce_end(schedule_ids, Status.CANCELLED, now)
    return cancelled


@transaction.atomic
def stop(job: Job, *, by: str) -> None:
    """Ask for a running job to be ended. Its worker does that within a second or so."""
    stopped = stop_running(Job.objects.filter(pk=job.pk), f"Stopped by {by}.")
    _report(job, stopped, by, "stopped", only="a running job can be stopped")


def stop_running(jobs: QuerySet[Job], reason: str) -> int:
    return jobs.filter(status=Status.RUNNING).update(ending=Outcome.STOPPED, error=reason)


@transaction.atomic
def retry(job: Job, *, by: str) -> None:
    """Replay a job with a fresh allowance of attempts. Its earlier ones stay in its history."""
    replayed = Job.objects.filter(pk=job.pk, status__in=REPLAYABLE).update(
        status=Status.PENDING, attempts_used=0, run_at=timezone.now(), finished_at=None
    )
    _report(job, replayed, by, "retried", only="a failed or cancelled job can be retried")
    wake_on_commit([job.queue])


def _report(job: Job, changed: int, by: str, action: str, *, only: str) -> None:
    job.refresh_from_db()
    if not changed:
        raise Conflict(f"Job {job.pk} is {job.status}, and only {only}.")
    audit(by, action, job)


@transaction.atomic
def set_queue_paused(name: str, paused: bool, *, by: str) -> None:
    """A paused queue accepts jobs and lets running ones finish, but starts none."""
    queue, _ = Queue.objects.update_or_create(name=name, defaults={"paused": paused})
    audit(by, "paused" if paused else "resumed", queue)
    if not paused:
        wake_on_commit([name])
