"""Programs that use django-celery-beat's models keep working, with Celery's meaning."""

from datetime import timedelta

import pytest
from django.db import transaction
from django_celery_beat.models import (
    ClockedSchedule,
    CrontabSchedule,
    IntervalSchedule,
    PeriodicTask,
)

from scheduling import sql
from scheduling.errors import Conflict
from scheduling.jobs.registry import Task, all_tasks
from scheduling.models import Job, Schedule
from scheduling.schedules import actions
from scheduling.schedules.adoption import recheck_all, scan
from scheduling.schedules.declared import edits_to, sync_declared
from tests.schedules.conftest import NOON, edit, history, schedule_of
from tests.support.work import reload


def periodic_task(**fields):
    if not fields.keys() & {"crontab", "clocked"}:
        fields["interval"], _ = IntervalSchedule.objects.get_or_create(every=10, period="seconds")
    return PeriodicTask(**{"name": "legacy", "task": "test.add"} | fields)


def adopted(**fields):
    periodic_task(**fields).save()
    return Schedule.objects.get(name="legacy")


def test_schedule_is_stored_in_beats_own_rows(clock):
    interval = schedule_of(name="a", every="2h", payload={"a": 1}).periodic_task
    cron = schedule_of(name="b", cron="30 2 * * 1", timezone="Asia/Tokyo").periodic_task
    other = schedule_of(name="c", cron="5 30 2 L * ?").periodic_task

    assert (str(interval.interval), interval.kwargs) == ("every 2 hours", '{"a": 1}')
    assert (cron.crontab.hour, str(cron.crontab.timezone)) == ("2", "Asia/Tokyo")
    assert other.clocked.clocked_time.year == 9000


def test_saved_periodic_task_is_adopted_and_runs(clock):
    schedule = adopted(args="[1]", kwargs='{"b": 2}', queue="reports")
    clock.run("20s")

    assert history(schedule) == [(10, "PENDING"), (20, "PENDING")]
    job = schedule.jobs.first()
    assert (job.payload, job.queue, job.max_attempts) == ({"a": 1, "b": 2}, "reports", 1)


def test_crontab_row_needs_both_day_fields_as_in_celery(clock):
    row = CrontabSchedule.objects.create(minute=0, hour=6, day_of_month=13, day_of_week="fri")

    assert f"{adopted(crontab=row).next_run_at:%a %F}" == "Fri 2030-09-13"


def test_one_off_runs_once_even_if_its_time_has_passed(clock):
    row = ClockedSchedule.objects.create(clocked_time=NOON - timedelta(seconds=30))
    late = adopted(clocked=row, one_off=True)
    periodic_task(name="interval", one_off=True).save()
    clock.run("40s")

    assert history(late) == [(-30, "PENDING")]
    assert history(Schedule.objects.get(name="interval")) == [(10, "PENDING")]


def test_editing_a_shared_interval_row_retimes_its_schedules(clock):
    schedules = [schedule_of(name=name, every="1h") for name in "ab"]
    row = IntervalSchedule.objects.get()
    row.every, row.period = 5, "seconds"
    row.save()

    assert [reload(each).next_run_at for each in schedules] == [NOON + timedelta(seconds=5)] * 2


def test_saving_the_row_keeps_what_it_cannot_express(clock):
    schedule = schedule_of(cron="5 30 2 L * ?", overlap="queue")
    row = schedule.periodic_task
    row.enabled = False
    row.save()

    schedule = reload(schedule)
    assert (schedule.cron, schedule.overlap, schedule.enabled) == ("5 30 2 L * ?", "queue", False)


def test_changes_that_send_no_signal_are_found_by_the_scan(clock):
    PeriodicTask.objects.bulk_create([periodic_task()])
    scan(0)
    PeriodicTask.objects.update(kwargs='{"a": 5}')
    scan(0)

    assert Schedule.objects.get().payload == {"a": 5}


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        ({"headers": "[]"}, "headers"),
        ({"kwargs": "{"}, "kwargs"),
        ({"kwargs": '{"c": 1}'}, "'c' is unknown"),
        ({"task": "gone"}, "There is no task 'gone'"),
        ({"interval": None}, "exactly one trigger"),
    ],
)
def test_broken_row_is_marked_with_its_cause_and_the_others_run(clock, damage, cause):
    broken, good = adopted(), schedule_of(every="10s")
    rows = PeriodicTask.objects.filter(name="legacy")
    before = rows.values(*damage).get()
    rows.update(**damage)
    scan(0)
    clock.run("10s")

    assert cause in reload(broken).problem
    assert history(good) == [(10, "PENDING")]

    rows.update(**before)
    scan(0)
    clock.run("10s")
    assert history(broken) == [(10, 10, "MISSED"), (20, "PENDING")]


def test_row_that_is_broken_from_the_start_is_shown_and_can_be_paused(clock):
    row = CrontabSchedule.objects.create(day_of_month=31, month_of_year=2)
    schedule = adopted(crontab=row)
    actions.pause(schedule.pk, by="operator")

    assert "cron" in schedule.problem
    assert not reload(schedule).periodic_task.enabled


@pytest.fixture
def declare(clock, monkeypatch):
    """Start a beat whose code has a task with this schedule, or with None, no such task."""

    def declare(schedule):
        monkeypatch.setitem(all_tasks(), "ads", Task("ads", lambda: None, schedule=schedule))
        if schedule is None:
            monkeypatch.delitem(all_tasks(), "ads")
        sync_declared()
        recheck_all()
        return Schedule.objects.filter(name="ads").first()

    return declare


def test_built_in_tasks_are_scheduled(declare):
    declare(None)

    assert dict(Schedule.objects.values_list("name", "every")).items() >= {
        ("generator.update_metrics", timedelta(seconds=1)),
        ("collector.log_statistics", timedelta(seconds=60)),
        ("storage.rotate_cold_files", timedelta(seconds=300)),
    }


def test_restart_leaves_a_declared_schedules_slots_alone(declare, clock):
    first = declare({"every": "1h"}).next_run_at
    clock.skip("10m")

    assert declare({"every": "1h"}).next_run_at == first


def test_edit_outlasts_a_restart_and_the_rest_follows_the_code(declare):
    edit(declare({"cron": "0 2 * * *"}), every="1h")
    schedule = declare({"cron": "0 3 * * *", "overlap": "queue"})

    assert (schedule.every, schedule.cron, schedule.overlap) == (timedelta(hours=1), "", "queue")
    assert {"cron: 0 3 * * * -> none", "every: none -> 1h"} <= set(edits_to(schedule))


def test_schedule_removed_from_the_code_stops_and_comes_back_with_it(declare, clock):
    declare({"every": "1s"})
    schedule = declare(None)
    clock.run("3s")
    assert (schedule.orphaned, schedule.enabled, history(schedule)) == (True, False, [])

    schedule = declare({"every": "1s"})
    assert (schedule.orphaned, schedule.enabled, schedule.problem) == (False, True, "")


def test_bad_declaration_is_reported_and_stops_nothing_else(declare, caplog):
    assert declare({"cron": "0 0 31 2 *"}) is None
    assert "Task ads" in caplog.text
    assert Schedule.objects.exists()


@pytest.mark.parametrize("cron", ["0/5 * * * * ?", "5 * * * * *"])
def test_schedule_heals_when_a_beat_has_its_task_again(declare, clock, worker, cron):
    declare({})
    schedule = schedule_of(type="ads", cron=cron)
    declare(None)
    assert "LOGOPS_TASK_MODULES" in reload(schedule).problem
    clock.run("2m", step="1m")
    declare({})
    clock.run("5s")

    assert history(schedule)[1:] == [(125, "PENDING")]
    assert (reload(schedule).problem, reload(schedule).ends_at) == ("", None)


def test_deleting_a_shared_row_takes_no_schedule_with_it(clock):
    schedule = schedule_of(every="10s")
    task = adopted().periodic_task
    clock.run("10s")

    for rows in (task.interval, IntervalSchedule.objects.all()):
        with pytest.raises(Conflict, match="uses this row"), transaction.atomic():
            rows.delete()
    task.delete()

    assert list(Schedule.objects.all()) == [schedule]
    assert Job.objects.get(schedule=None).status == "CANCELLED"


def test_end_of_a_pause_does_not_resume_a_schedule_that_left_the_code(declare, clock):
    schedule = declare({"every": "1h"})
    actions.pause(schedule.pk, by="operator", until=NOON + timedelta(minutes=30))
    declare({})
    clock.run("1h", step="1h")
    assert not schedule.jobs.pending().exists()

    declare({"every": "1h"})
    clock.run("1h", step="1h")
    assert history(schedule) == [(3600, 3600, "SKIPPED"), (7200, "PENDING")]


def test_row_with_an_unknown_zone_breaks_only_its_schedule(clock):
    schedule = schedule_of(cron="0 2 * * *")
    sql.execute("UPDATE django_celery_beat_crontabschedule SET timezone = 'Mars/Olympus'")
    scan(0)

    assert "Mars/Olympus" in reload(schedule).problem


def test_expiry_in_the_year_9999_is_no_end(clock):
    assert adopted(expires=NOON.replace(year=9999)).ends_at is None
