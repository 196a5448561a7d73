from datetime import timedelta

import pytest
from django.utils import timezone

from scheduling.models import Calendar
from scheduling.schedules import actions
from scheduling.schedules.why import why
from tests.schedules.conftest import NOON, schedule_of
from tests.support.work import reload


@pytest.fixture
def hourly(clock):
    return schedule_of(cron="@hourly")


def ask(schedule, hours=None):
    moment = None if hours is None else NOON + timedelta(hours=hours)
    return why(reload(schedule), moment, timezone.now())


def test_slot_that_ran_answers_with_its_job(clock, worker, hourly):
    clock.run("2h", step="1h", worker=worker)

    assert ask(hourly, 1).job == hourly.jobs.earliest("slot")
    assert "ended COMPLETED" in ask(hourly, 1).reason
    assert ask(hourly).slot == NOON + timedelta(hours=2)


def test_pause_names_who_and_why_both_during_and_after(clock, hourly):
    actions.pause(hourly.pk, by="operator", reason="migration")
    clock.skip("3h")
    during = ask(hourly, 2).reason
    assert "will not run. Paused by operator" in ask(hourly, 5).reason
    actions.resume(hourly.pk, by="operator")

    assert during == ask(hourly, 2).reason == "It was skipped. Paused by operator: migration"
    assert "not a slot" in ask(hourly, 2.5).reason


def test_overlap_names_the_job(clock, worker, hourly):
    clock.run("1h", step="1h")
    slow = worker.claim()
    clock.run("2h", step="1h")

    assert f"overlapped job {slow.id}" in ask(hourly, 3).reason
    assert "is running" in ask(hourly, 1).reason


def test_calendar_names_the_rule(clock):
    Calendar.objects.create(name="holidays", rules="01-07")
    schedule = schedule_of(cron="@hourly", calendar="holidays")
    clock.run("1h", step="1h")

    assert "calendar holidays: 01-07" in ask(schedule, 1).reason


def test_scheduler_down_is_told_both_during_and_after(clock, hourly):
    clock.skip("3h")
    assert "start `logops up`" in ask(hourly, 1).reason
    assert ask(hourly).slot == NOON + timedelta(hours=3)

    clock.beat()
    assert ask(hourly, 2).reason == "It was missed. The scheduler was not running."


def test_queue_that_nobody_reads_is_named(clock, worker):
    schedule = schedule_of(cron="@hourly", queue="reports")
    clock.run("1h", step="1h")

    assert "No worker reads the queue reports" in ask(schedule, 1).reason


def test_moment_between_slots_points_at_both_neighbours(clock, worker, hourly):
    clock.run("2h", step="1h", worker=worker)
    reason = ask(hourly, 1.5).reason

    assert reason.startswith("That is not a slot")
    assert "2030-01-07T13:00:00" in reason and "2030-01-07T15:00:00" in reason
    assert "the trigger was set at" in ask(hourly, -5).reason


def test_a_minute_finds_the_slot_within_it(clock, worker):
    clock.skip("13.5s")
    schedule = schedule_of(every="1h")
    clock.run("1h", step="1h", worker=worker)

    assert ask(schedule, 1).job == schedule.jobs.get()


def test_pruned_slot_and_new_schedule_say_so(clock, worker, hourly):
    assert "no slot yet" in ask(hourly).reason
    clock.run("1h", step="1h", worker=worker)
    hourly.jobs.all().delete()

    assert "no longer in the history" in ask(hourly, 1).reason
