"""Records how attempts ended, and decides what becomes of their jobs.

Every statement is guarded by the attempt's number, so a worker that comes back from the dead
changes nothing.
"""

import logging
import random
import re
from collections import Counter
from collections.abc import Sequence
from datetime import datetime, timedelta

from django.db import transaction
from django.db.models import F
from django.dispatch import Signal

from scheduling import sql
from scheduling.jobs.context import RunningJob
from scheduling.jobs.payloads import storable
from scheduling.jobs.registry import all_tasks
from scheduling.models import Attempt, Job, Outcome, Status, TaskState
from scheduling.triggers.durations import format_duration

MAX_BACKOFF = timedelta(hours=1)
MAX_ERROR_LENGTH = 2_000
PARTICULARS = re.compile(r"\b[0-9a-f-]{8,}\b|\b\d{4,}\b|0x[0-9a-f]+|[^\s'\"<(]+@[\w.-]+", re.I)

logger = logging.getLogger(__name__)

# Sent inside the transaction with `schedule_ids` (one for each job), `status` and `now`.
scheduled_jobs_ended = Signal()


def announce_end(schedule_ids: Sequence[int | None], status: Status, now: datetime) -> None:
    if ids := [each for each in schedule_ids if each is not None]:
        scheduled_jobs_ended.send(Job, schedule_ids=ids, status=status, now=now)


def complete(successes: Sequence[tuple[RunningJob, str | None]], *, now: datetime) -> bool:
    """Record the results (JSON) of jobs that were claimed together. Call this in a transaction.

    Return whether every attempt still owned its job.
    """
    first = successes[0][0]
    results = [(job.id, result) for job, result in successes if result is not None]
    result_of_job = (
        "CASE id " + " ".join(f"WHEN {pk:d} THEN %s{{json}}" for pk, _ in results) + " END"
    )
    rows = sql.execute(
        f"""UPDATE scheduling_job
        SET status = 'COMPLETED', result = {result_of_job if results else "NULL"},
            finished_at = %s, error = '', cause = '', pid = NULL
        WHERE id IN ({sql.id_list(job.id for job, _ in successes)})
            -- Having a process means running. Asking for that keeps the planner on the ids.
            AND pid IS NOT NULL AND attempt_count = %s AND ending = ''
        RETURNING id, schedule_id""",
        [*(result for _, result in results), now, first.attempt],
    )
    if rows:
        ids, schedule_ids = zip(*rows, strict=True)
        sql.execute(
            f"""UPDATE scheduling_attempt SET outcome = 'SUCCESS', finished_at = %s
            WHERE job_id IN ({sql.id_list(ids)}) AND number = %s""",
            [now, first.attempt],
        )
        announce_end(schedule_ids, Status.COMPLETED, now)
        if first.schedule_id and not all_tasks()[first.type].keep_successes:
            _forget_successes(first.schedule_id, before=first.id)
        sql.execute(
            """UPDATE scheduling_taskstate
            SET total_runs = total_runs + %s, total_success = total_success + %s,
                last_outcome = 'SUCCESS', last_finished_at = %s, last_success_at = %s
            WHERE id = %s""",
            [len(rows), len(rows), now, now, first.type],
        )
    return len(rows) == len(successes)


def _forget_successes(schedule_id: int, *, before: int) -> None:
    forgotten = sql.execute(
        """DELETE FROM scheduling_job WHERE schedule_id = %s AND status = 'COMPLETED' AND id < %s
            AND attempt_count = 1 AND slot IS NOT NULL AND artifact = ''
            AND NOT EXISTS (SELECT 1 FROM scheduling_outputchunk WHERE job_id = scheduling_job.id)
        RETURNING id""",
        [schedule_id, before],
    )
    if ids := sql.id_list(pk for (pk,) in forgotten):
        sql.execute(f"DELETE FROM scheduling_attempt WHERE job_id IN ({ids})")


@transaction.atomic
def fail(running: RunningJob, error: str, *, permanent: bool = False, now: datetime) -> bool:
    """Record that the task raised. Return whether the attempt still owned its job."""
    owned = Job.objects.running().filter(pk=running.id, attempt_count=running.attempt, ending="")
    if job := owned.select_for_update().first():
        _end_attempt(job, Outcome.FAILED, error, permanent=permanent, charged=True, now=now)
    return job is not None


@transaction.atomic
def settle_orphans(worker: str, reason: str, *, pid: int | None = None, now: datetime) -> int:
    """End the attempts of a worker, or of one of its processes, that is gone."""
    running = Job.objects.running().filter(worker=worker, **{"pid": pid} if pid else {})
    jobs = list(running.select_for_update().order_by("type", "pk"))
    group_sizes = Counter(job.pid for job in jobs)
    for job in jobs:
        outcome = Outcome(job.ending or Outcome.LOST)
        error = reason
        if outcome == Outcome.STOPPED:
            error = job.error
        elif outcome == Outcome.TIMEOUT and job.timeout:
            error = f"Timed out after {format_duration(job.timeout)}."
        # Nobody knows which member of a group was at fault.
        charged = outcome != Outcome.LOST or group_sizes[job.pid] == 1
        _end_attempt(job, outcome, error, permanent=False, charged=charged, now=now)
    return len(jobs)


def _end_attempt(
    job: Job, outcome: Outcome, error: str, *, permanent: bool, charged: bool, now: datetime
) -> None:
    error = storable(error[:MAX_ERROR_LENGTH])
    used = job.attempts_used + charged
    if outcome == Outcome.STOPPED:
        status = Status.CANCELLED
    else:
        status = Status.FAILED if permanent or used >= job.max_attempts else Status.PENDING
    retries = status == Status.PENDING

    Job.objects.filter(pk=job.pk).update(
        status=status,
        attempts_used=used,
        run_at=now + backoff(job.retry_delay, used) if retries and charged else job.run_at,
        finished_at=None if retries else now,
        error=error,
        cause=cause_of(error),
        pid=None,
        ending="",
    )
    Attempt.objects.filter(job=job, number=job.attempt_count).update(
        outcome=outcome, error=error, finished_at=now
    )
    if not retries:
        announce_end([job.schedule_id], status, now)

    state = TaskState.objects.filter(pk=job.type)
    if outcome == Outcome.STOPPED:
        state.update(total_runs=F("total_runs") + 1, last_finished_at=now)
    elif charged:
        state.update(
            total_runs=F("total_runs") + 1,
            total_failures=F("total_failures") + 1,
            last_outcome=Outcome.FAILED,
            last_finished_at=now,
            last_failure_at=now,
            last_error_message=error,
        )
        logger.warning(
            "Attempt %s of %s ended %s",
            job.attempt_count,
            job,
            outcome,
            extra={"event": "attempt.failed", "job_id": job.pk},
        )


def backoff(retry_delay: timedelta, failures: int) -> timedelta:
    """Doubles with each failure. The jitter spreads jobs that failed together."""
    doubled = retry_delay.total_seconds() * 2 ** min(failures - 1, 30)
    seconds = min(doubled, max(MAX_BACKOFF, retry_delay).total_seconds())
    return timedelta(seconds=seconds * random.uniform(1, 1.25))


def cause_of(error: str) -> str:
    """What errors of one kind have in common: the first line, without ids and addresses."""
    return PARTICULARS.sub("…", error.partition("\n")[0])[:200]
