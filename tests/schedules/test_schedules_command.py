import json

import pytest
from django.core.management import CommandError

from scheduling.models import Schedule
from tests.schedules.conftest import schedule_of
from tests.schedules.test_crontab import schedules


def test_a_new_installation_lists_the_schedules_of_its_code(db):
    assert "storage.rotate_cold_files" in schedules("list")


def test_json_lines_have_the_shape_of_the_api(clock, admin_client):
    schedule = schedule_of(cron="@daily")

    rows = [json.loads(line) for line in schedules("list", "--output", "jsonl").splitlines()]
    assert admin_client.get(f"/api/v1/schedules/{schedule.pk}").json() in rows


def test_a_paused_slot_is_explained_and_can_be_backfilled(clock):
    schedule = schedule_of(cron="0 22 * * *", timezone="Asia/Tokyo")
    schedules("pause", "nightly", "--reason", "Moving house")
    clock.skip("2h")
    schedules("resume", "nightly")

    assert "Moving house" in schedules("why", "nightly", "--at", "2030-01-07 22:00")
    assert "Jobs submitted: 1" in schedules("backfill", "nightly", "--start", "2030-01-07")
    assert schedule.jobs.filter(pk=int(schedules("run", "nightly"))).exists()


def test_one_unknown_name_stops_the_whole_command(clock):
    schedule_of(cron="@daily")

    with pytest.raises(CommandError, match="no schedule named 'other'"):
        schedules("delete", "nightly", "other")
    assert "deleted: 1" in schedules("delete", "nightly")
    assert not Schedule.objects.filter(name="nightly").exists()
