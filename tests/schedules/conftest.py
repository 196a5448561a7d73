from datetime import UTC, datetime, timedelta

import pytest
from django.utils import timezone

from scheduling.schedules.actions import end_timed_pauses
from scheduling.schedules.documents import read_document
from scheduling.schedules.editing import create_schedule, update_schedule
from scheduling.schedules.firing import fire_due
from scheduling.triggers.durations import parse_duration
from tests.support.work import Worker

NOON = datetime(2030, 1, 7, 12, tzinfo=UTC)  # A Monday.


class Clock:
    """Sets the time, and plays the beat."""

    def __init__(self, time_machine):
        self.time_machine = time_machine
        self.move_to(NOON)

    def move_to(self, moment):
        self.time_machine.move_to(moment, tick=False)

    def skip(self, duration):
        """Let time pass with no beat running."""
        self.move_to(timezone.now() + parse_duration(duration))

    def beat(self):
        end_timed_pauses(timezone.now())
        while fire_due(timezone.now()):
            pass

    def run(self, duration, step="1s", worker=None):
        for _ in range(parse_duration(duration) // parse_duration(step)):
            self.skip(step)
            self.beat()
            while worker and (job := worker.claim()):
                worker.complete(job)


@pytest.fixture
def clock(db, time_machine):
    return Clock(time_machine)


@pytest.fixture
def worker(clock):
    return Worker()


def schedule_of(**document):
    fields = read_document({"name": "nightly", "type": "test.add"} | document)
    return create_schedule(fields, by="editor")


def edit(schedule, **document):
    return update_schedule(schedule.pk, read_document(document), by="editor")


def history(schedule, unit=timedelta(seconds=1)):
    """Its rows as (slot, status), or (first slot, last slot, status), counted from noon."""
    rows = schedule.jobs.order_by("slot", "id").values_list("slot", "last_slot", "status")
    return [(*((slot - NOON) / unit for slot in slots if slot), status) for *slots, status in rows]
