"""A worker's steps, one at a time, for tests that play them in a set order."""

from django.db import transaction
from django.utils import timezone

from scheduling.heartbeat import Heartbeat
from scheduling.jobs.claiming import Slot, claim, lanes_of
from scheduling.jobs.finishing import complete, fail
from scheduling.models import TaskState


class Worker:
    def __init__(self, name="worker", pid=1):
        TaskState.objects.register_all()
        self.slot = Slot(name, pid)
        Heartbeat(name, role="worker", queues=["default"], slots=1).revive()

    def claim_group(self, size, queue="default", now=None):
        now = now or timezone.now()
        for lane in lanes_of(queue):
            with transaction.atomic():
                if group := claim(lane, self.slot, now=now, size=size):
                    return group
        return []

    def claim(self, **options):
        return next(iter(self.claim_group(1, **options)), None)

    @transaction.atomic
    def complete(self, job, result=None, now=None):
        return complete([(job, result)], now=now or timezone.now())

    def fail(self, job, error="It broke", now=None, **options):
        return fail(job, error, now=now or timezone.now(), **options)


def reload(row):
    return type(row).objects.get(pk=row.pk)
