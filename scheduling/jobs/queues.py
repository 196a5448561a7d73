"""The state of each queue that anything names."""

from dataclasses import dataclass

from django.db.models import Count

from scheduling.jobs.options import DEFAULT_QUEUE
from scheduling.jobs.waiting import queues_with_pending_jobs
from scheduling.models import Job, Process, Queue, Schedule

MAX_COUNTED = 10_000


@dataclass(frozen=True)
class QueueState:
    name: str
    paused: bool
    workers: int
    slots: int
    pending: int  # Counted up to MAX_COUNTED.
    running: int


def queue_states() -> list[QueueState]:
    workers = list(Process.objects.alive().filter(role="worker"))
    paused = set(Queue.objects.filter(paused=True).values_list("name", flat=True))
    pending = queues_with_pending_jobs()
    running = dict(Job.objects.running().values_list("queue").annotate(Count("id")))
    scheduled = Schedule.objects.filter(enabled=True).order_by().values_list("queue", flat=True)
    names = {DEFAULT_QUEUE, *paused, *pending, *running, *scheduled.distinct()}
    return [
        QueueState(
            name=name,
            paused=name in paused,
            workers=sum(name in worker.queues for worker in workers),
            slots=sum(worker.slots for worker in workers if name in worker.queues),
            pending=count_pending(name) if name in pending else 0,
            running=running.get(name, 0),
        )
        for name in sorted(names.union(*(worker.queues for worker in workers)))
    ]


def count_pending(queue: str) -> int:
    # In the order of the lanes, so that SQLite takes their index.
    jobs = Job.objects.pending().filter(queue=queue).order_by("type", "priority")
    return jobs.values("pk")[:MAX_COUNTED].count()
