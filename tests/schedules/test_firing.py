from datetime import UTC, datetime, timedelta

import pytest
from django.core.exceptions import ValidationError
from django.utils import timezone

from scheduling.errors import Conflict
from scheduling.jobs.actions import cancel, retry
from scheduling.jobs.finishing import settle_orphans
from scheduling.models import Calendar, Job, Schedule, TaskState
from scheduling.schedules import actions
from scheduling.schedules.editing import delete_schedules
from scheduling.schedules.firing import fire_due
from tests.schedules.conftest import NOON, edit, history, schedule_of
from tests.support.work import Worker, reload

HOUR = timedelta(hours=1)


def test_fixed_rate_does_not_drift_when_the_beat_is_late(clock, worker):
    schedule = schedule_of(every="10s", payload={"a": 1}, priority="HIGH", timeout="1m")
    clock.run("33s", step="11s", worker=worker)

    assert history(schedule) == [(10, "COMPLETED"), (20, "COMPLETED"), (30, "COMPLETED")]
    job = schedule.jobs.first()
    assert (job.payload, job.priority, job.timeout) == ({"a": 1}, 1, timedelta(minutes=1))
    assert reload(schedule).periodic_task.total_run_count == 3


def test_slot_gets_one_job_even_if_the_schedule_is_wound_back(clock):
    schedule = schedule_of(every="10s", overlap="allow")
    clock.run("10s")
    Schedule.objects.update(next_run_at=timezone.now())
    clock.beat()

    assert history(schedule) == [(10, "PENDING")]


def test_once_fires_once(clock, worker):
    schedule = schedule_of(at="2030-01-07T13:00:05", timezone="Europe/Berlin")
    clock.run("20s", worker=worker)

    assert history(schedule) == [(5, "COMPLETED")]
    assert reload(schedule).next_run_at is None


def test_start_and_end_bound_the_slots(clock, worker):
    schedule = schedule_of(
        every="5s", starts_at=NOON + timedelta(seconds=7), ends_at=NOON + timedelta(seconds=17)
    )
    clock.run("30s", worker=worker)

    assert [slot for slot, _ in history(schedule)] == [7, 12, 17]


def test_fixed_delay_counts_from_the_end_of_the_last_job_whatever_its_outcome(clock, worker):
    schedule = schedule_of(delay="5s", max_attempts=1)
    clock.run("5s")
    job = worker.claim()
    clock.run("12s")
    worker.fail(job)
    clock.run("10s", worker=worker)

    assert history(schedule) == [(5, "FAILED"), (22, "COMPLETED"), (27, "COMPLETED")]


def test_after_fires_for_each_success_of_the_other_schedule(clock, worker):
    leader = schedule_of(every="10s", max_attempts=1)
    follower = schedule_of(name="next", after="nightly")
    clock.run("10s")
    worker.fail(worker.claim())
    clock.run("10s", worker=worker)

    assert history(follower) == [(20, "COMPLETED")]
    with pytest.raises(ValidationError, match="nightly after next after nightly"):
        edit(leader, after="next")
    with pytest.raises(Conflict, match="next runs after nightly"):
        delete_schedules(leader.pk, by="editor")


def test_solar_schedule_follows_the_sun(clock, worker):
    schedule = schedule_of(solar="sunset 51.48 0")
    assert schedule.periodic_task.solar.event == "sunset"
    assert f"{schedule.next_run_at:%d %H:%M}" == "07 16:09"

    clock.move_to(schedule.next_run_at)
    clock.beat()
    assert f"{reload(schedule).next_run_at:%d %H:%M}" == "08 16:10"


@pytest.mark.parametrize(
    ("day", "daily", "hourly"),
    [
        (datetime(2030, 3, 30, 23, tzinfo=UTC), "01:00", 5),
        (datetime(2030, 10, 26, 22, tzinfo=UTC), "00:30", 5),
    ],
)
def test_over_a_clock_change_a_daily_job_runs_once_and_an_hourly_one_every_hour(
    clock, worker, day, daily, hourly
):
    clock.move_to(day)
    fixed = schedule_of(cron="30 2 * * *", timezone="Europe/Berlin")
    each_hour = schedule_of(name="hourly", cron="0 * * * *", timezone="Europe/Berlin")
    clock.run("5h", step="30m", worker=worker)

    assert [f"{job.slot:%H:%M}" for job in fixed.jobs.all()] == [daily]
    assert each_hour.jobs.filter(status="COMPLETED").count() == hourly


def test_slow_job_is_not_overlapped_and_the_skipped_slots_say_why(clock, worker):
    schedule = schedule_of(every="3s")
    clock.run("3s")
    slow = worker.claim()
    clock.run("7s")
    worker.complete(slow)
    clock.run("2s")

    assert history(schedule) == [(3, "COMPLETED"), (6, 9, "SKIPPED"), (12, "PENDING")]
    gap = schedule.jobs.not_run().get()
    assert gap.slot_count == 2
    assert f"overlapped job {slow.id}" in gap.error


def test_no_burst_follows_a_time_without_workers(clock):
    schedule = schedule_of(every="3s")
    clock.run("22s")

    assert history(schedule) == [(3, "PENDING"), (6, 21, "SKIPPED")]


def test_allow_runs_jobs_side_by_side(clock, worker):
    schedule_of(every="3s", overlap="allow")
    clock.run("6s")

    assert worker.claim() and worker.claim()


def test_queue_runs_every_slot_in_order_and_one_at_a_time(clock, worker):
    schedule = schedule_of(every="3s", overlap="queue")
    clock.run("9s")

    for slot in (3, 6, 9):
        job = worker.claim()
        assert job.slot == NOON + timedelta(seconds=slot)
        assert Worker("second").claim() is None
        worker.complete(job)
    assert not schedule.jobs.not_run().exists()


def test_queue_of_a_stuck_schedule_is_bounded(clock):
    schedule = schedule_of(every="1s", overlap="queue")
    clock.run("105s", step="5s")

    assert history(schedule)[99:] == [(100, "PENDING"), (101, 105, "SKIPPED")]


def test_replace_stops_the_old_job_before_the_new_one_starts(clock, worker):
    schedule = schedule_of(every="3s", overlap="replace")
    clock.run("3s")
    worker.claim()
    clock.run("3s")
    assert worker.claim() is None

    settle_orphans("worker", "Died", pid=1, now=timezone.now())

    assert worker.claim()
    assert history(schedule) == [(3, "CANCELLED"), (6, "RUNNING")]


def test_replay_and_run_now_do_not_overlap_either(clock, worker):
    schedule = schedule_of(every="3s", max_attempts=1)
    clock.run("3s")
    worker.fail(worker.claim())
    clock.run("3s")
    worker.claim()

    retry(schedule.jobs.dead().get(), by="operator")
    actions.run_now(schedule.pk, by="operator")

    assert worker.claim() is None


@pytest.mark.parametrize(
    ("misfire", "expected"),
    [
        ("latest", [(1, 7, "MISSED"), (8, "PENDING")]),
        ("skip", [(1, 8, "MISSED")]),
        ("all", [(hour, "PENDING") for hour in range(1, 9)]),
    ],
)
def test_eight_hours_down_follow_the_misfire_policy(clock, misfire, expected):
    schedule = schedule_of(cron="@hourly", misfire=misfire)
    clock.skip("8h30m")
    clock.beat()

    assert history(schedule, HOUR) == expected
    assert reload(schedule).next_run_at == NOON + 9 * HOUR


def test_slot_within_the_grace_time_has_not_misfired(clock):
    schedule = schedule_of(cron="@hourly", misfire="skip", grace="5m")
    clock.skip("2h4m")
    clock.beat()

    assert history(schedule, HOUR) == [(1, 1, "MISSED"), (2, "PENDING")]


@pytest.mark.parametrize(
    ("trigger", "count"), [({"every": "1s"}, 31_535_900), ({"cron": "* * * * * *"}, None)]
)
def test_a_year_down_catches_up_a_hundred_slots_at_most(clock, trigger, count):
    schedule = schedule_of(misfire="all", overlap="allow", **trigger)
    clock.skip("365d")
    clock.beat()

    assert schedule.jobs.pending().count() == 100
    assert schedule.jobs.not_run().get().slot_count == count


def test_jitter_delays_the_start_but_not_the_slot(clock):
    schedule = schedule_of(every="1s", jitter="30s", overlap="allow")
    clock.run("10s")

    delays = {job.run_at - job.slot for job in schedule.jobs.all()}
    assert len(delays) == 10
    assert timedelta(0) <= min(delays) <= max(delays) <= timedelta(seconds=30)


def test_calendar_leaves_slots_out_and_holds_a_catch_up_back(clock, worker):
    Calendar.objects.create(name="works", rules="0 14 * * MON for 2h  # patching")
    schedule = schedule_of(cron="@hourly", calendar="works")
    clock.skip("2h30m")
    clock.beat()
    clock.run("90m", step="30m", worker=worker)

    assert history(schedule, HOUR) == [(1, 3, "SKIPPED"), (4, "COMPLETED")]
    assert "calendar works: 0 14 * * MON for 2h" in schedule.jobs.not_run().get().error


def test_pause_keeps_the_history_and_nothing_fires_on_resuming(clock, worker):
    schedule = schedule_of(cron="@hourly")
    clock.run("1h", step="1h", worker=worker)
    actions.pause(schedule.pk, by="operator", reason="migration")
    assert TaskState.objects.with_status().get(pk="test.add").status == "DISABLED"
    clock.run("150m", step="30m")
    actions.resume(schedule.pk, by="operator")
    clock.beat()

    assert history(schedule, HOUR) == [(1, "COMPLETED"), (2, 3, "SKIPPED")]
    assert schedule.jobs.not_run().get().error == "Paused by operator: migration"
    assert reload(schedule).periodic_task.last_run_at == NOON + HOUR
    state = TaskState.objects.with_status().get(pk="test.add")
    assert (state.status, state.next_run_at) == ("WAITING", NOON + 4 * HOUR)


def test_pause_ends_by_itself(clock, worker):
    schedule = schedule_of(cron="@hourly")
    actions.pause(schedule.pk, by="operator", until=NOON + 2 * HOUR)
    clock.run("3h", step="1h", worker=worker)

    assert history(schedule, HOUR) == [(1, 1, "SKIPPED"), (2, "COMPLETED"), (3, "COMPLETED")]


@pytest.mark.parametrize(
    "change", [{"cron": "0 11 * * *"}, {"starts_at": NOON - timedelta(seconds=1)}]
)
def test_edit_into_the_past_fires_nothing_before_the_next_slot(clock, change):
    schedule = schedule_of(cron="0 13 * * *")
    edit(schedule, **change)
    clock.run("50m", step="10m")

    assert history(schedule) == []


def test_edit_just_after_a_slot_does_not_lose_it(clock):
    schedule = schedule_of(every="10s")
    clock.skip("10.1s")
    edit(schedule, every="1h")

    assert history(schedule) == [(10, "PENDING")]


def test_edit_that_leaves_the_trigger_alone_keeps_the_slots(clock):
    schedule = schedule_of(every="10s")
    clock.skip("5s")

    assert edit(schedule, payload={"a": 1}).next_run_at == NOON + timedelta(seconds=10)


def test_backfill_fills_only_the_slots_without_a_job(clock, worker):
    schedule = schedule_of(cron="@hourly")
    clock.skip("3h")
    clock.beat()

    assert len(actions.backfill(schedule.pk, NOON - HOUR, NOON + 3 * HOUR, by="operator")) == 4
    assert actions.backfill(schedule.pk, NOON - HOUR, NOON + 3 * HOUR, by="operator") == []
    assert [row[0] for row in history(schedule, HOUR) if "PENDING" in row] == [-1, 0, 1, 2, 3]
    with pytest.raises(ValidationError, match="more than 1,000 slots"):
        actions.backfill(schedule.pk, NOON - 2000 * HOUR, NOON, by="operator")


def test_schedule_that_cannot_be_read_is_marked_and_the_others_run(clock):
    bad, good = schedule_of(cron="* * * * *"), schedule_of(name="good", cron="* * * * *")
    Schedule.objects.filter(pk=bad.pk).update(cron="nonsense")
    clock.run("1m", step="1m")

    assert history(good) == [(60, "PENDING")]
    assert history(bad) == [(60, 60, "MISSED")]
    assert "CronError" in reload(bad).problem
    assert edit(bad, cron="* * * * *").next_run_at == NOON + timedelta(minutes=2)


def test_frequent_task_keeps_its_counters_but_only_its_latest_success(clock, worker):
    schedule = schedule_of(type="generator.update_metrics", every="1s", queue="default")
    clock.run("5s", worker=worker)

    assert history(schedule) == [(5, "COMPLETED")]
    assert TaskState.objects.get(pk="generator.update_metrics").total_success == 5


def test_deleting_a_schedule_cancels_its_waiting_jobs_and_keeps_its_history(clock):
    schedule = schedule_of(every="1s", overlap="queue")
    clock.run("2s")
    delete_schedules(schedule.pk, by="editor")

    assert list(Job.objects.values_list("status", "schedule")) == [("CANCELLED", None)] * 2


def test_queries_of_a_tick_do_not_grow_with_the_schedules(clock, django_assert_max_num_queries):
    for number in range(30):
        schedule_of(name=f"schedule {number}", every="1s", overlap=["skip", "allow"][number % 2])
    clock.run("2s")
    clock.skip("1s")

    with django_assert_max_num_queries(10):
        assert fire_due(timezone.now()) == 30


@pytest.mark.parametrize("overlap", Schedule.Overlap.values)
def test_fixed_delay_waits_for_a_job_that_was_run_by_hand(clock, worker, overlap):
    schedule = schedule_of(delay="5s", overlap=overlap)
    actions.run_now(schedule.pk, by="operator")
    job = worker.claim()
    clock.run("12s")
    assert worker.complete(job)
    clock.run("5s")

    assert [row for row in history(schedule) if row[1:]] == [(5, 5, "SKIPPED"), (17, "PENDING")]


def test_fixed_delay_goes_on_after_a_cancel_a_pause_and_an_edit(clock):
    schedule = schedule_of(delay="5s")
    clock.run("6s")
    actions.pause(schedule.pk, by="operator")
    edit(schedule, delay="2s")
    cancel(schedule.jobs.get(), by="operator")
    clock.run("4s")
    actions.resume(schedule.pk, by="operator")
    clock.run("2s")

    assert history(schedule) == [(5, "CANCELLED"), (8, 8, "SKIPPED"), (12, "PENDING")]


def test_pause_that_ended_with_no_beat_running_skips_no_later_slot(clock):
    schedule = schedule_of(cron="@hourly")
    actions.pause(schedule.pk, by="operator", until=NOON + 1.5 * HOUR)
    clock.skip("150m")
    edit(schedule, description="Edited before a beat came back.")
    clock.beat()

    assert history(schedule, HOUR) == [(1, 1, "SKIPPED"), (2, "PENDING")]
    assert reload(schedule).enabled


def test_schedule_whose_job_the_database_refuses_is_marked_and_the_others_run(clock):
    bad, good = schedule_of(every="1s"), schedule_of(name="good", every="1s")
    Schedule.objects.filter(pk=bad.pk).update(priority=None)
    clock.run("1s")

    assert history(good) == [(1, "PENDING")]
    assert "priority" in reload(bad).problem
    edit(bad, priority="LOW")
    assert history(bad) == [(1, 1, "MISSED")]


def test_grace_that_no_slot_could_meet_is_refused(clock):
    with pytest.raises(ValidationError, match="Every slot would misfire"):
        schedule_of(every="1h", misfire="skip", grace=0)
