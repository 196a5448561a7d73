"""Why pending jobs have not started."""

from datetime import datetime

from django.db.models import Q
from django.utils import timezone

from scheduling import sql
from scheduling.jobs.claiming import has_room, lanes_of
from scheduling.models import Job, Process, Queue, Status

# Steps through the index from one name to the next.
PENDING_QUEUES = """
    WITH RECURSIVE names(name) AS (
        SELECT MIN(queue) FROM scheduling_job WHERE status = 'PENDING'
        UNION ALL
        SELECT (SELECT MIN(queue) FROM scheduling_job WHERE status = 'PENDING' AND queue > name)
        FROM names WHERE name IS NOT NULL
    )
    SELECT name FROM names WHERE name IS NOT NULL
"""


def queues_with_pending_jobs() -> set[str]:
    return {name for (name,) in sql.execute(PENDING_QUEUES)}


def no_reader(queue: str) -> str:
    return f"No worker reads the queue {queue}."


def why_waiting(job: Job, now: datetime) -> str:
    if job.run_at > now:
        at = timezone.localtime(job.run_at).isoformat(timespec="seconds")
        return f"Its {'next attempt' if job.attempt_count else 'start'} is set for {at}."
    if Queue.objects.filter(name=job.queue, paused=True).exists():
        return f"The queue {job.queue} is paused."
    if job.queue not in Process.objects.alive().queues():
        return no_reader(job.queue)
    if job.exclusive and job.schedule_id:
        siblings = Job.objects.active().filter(schedule=job.schedule_id)
        if ahead := siblings.filter(Q(pk__lt=job.pk) | Q(status=Status.RUNNING)).first():
            return f"It must not overlap job {ahead.pk}, which has not ended."
    if not all(has_room(lane) for lane in lanes_of(job.queue) if lane.type == job.type):
        return f"{job.type} is at its concurrency limit."
    return f"The workers of the queue {job.queue} are busy."
