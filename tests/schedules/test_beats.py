"""The scheduler's promises, on real beats."""

import random
from collections import defaultdict
from datetime import datetime, timedelta
from itertools import pairwise
from pathlib import Path

from tests.support.api import Api
from tests.support.processes import kill_with_descendants
from tests.support.waiting import wait_until

SECOND = timedelta(seconds=1)


def start(site):
    site.env["LOGOPS_TASK_MODULES"] = "tests.support.tasks"
    site.up(command="web")
    return Api(site)


def slots_of(job):
    first = datetime.fromisoformat(job["slot"])
    return [first + number * SECOND for number in range(job["slot_count"] or 1)]


def test_each_slot_is_accounted_for_once_through_killed_beats(any_site):
    api, choose = start(any_site), random.Random(0).randrange
    first_slots = {}
    for number in range(200):
        policies = {
            "overlap": "skip" if number % 4 == 0 else "allow",
            "grace": f"{1 + number % 9}s",
        }
        body = {"name": f"schedule {number}", "type": "test.add", "every": "1s"} | policies
        schedule = api("POST", "schedules", body)
        first_slots[schedule["id"]] = datetime.fromisoformat(schedule["next_run_at"])

    def newest_job():
        return [job["id"] for job in api("GET", "jobs?page_size=1")["results"]] or [0]

    beats = [any_site.start("beat") for _ in range(3)]
    for _ in range(12):
        (before,) = newest_job()
        wait_until(lambda: newest_job() > [before + 100])  # noqa: B023
        kill_with_descendants(beats.pop(choose(2)))
        beats.append(any_site.start("beat"))

    def read_next_slots():
        rows = api.all("schedules?type=test.add")
        return {each["id"]: datetime.fromisoformat(each["next_run_at"]) for each in rows}

    wait_until(lambda: min(read_next_slots().values()) >= max(first_slots.values()) + 5 * SECOND)
    for beat in beats:
        kill_with_descendants(beat)

    def at_rest():
        """A commit that was under way at the kill may land between two requests."""
        before, jobs = read_next_slots(), api.all("jobs?type=test.add")
        return before == read_next_slots() and (before, jobs)

    next_slots, jobs = wait_until(at_rest)
    slots = defaultdict(list)
    for job in jobs:
        slots[job["schedule"]] += slots_of(job)
    for schedule, first in first_slots.items():
        count = (next_slots[schedule] - first) // SECOND
        assert count >= 5
        assert sorted(slots[schedule]) == [first + number * SECOND for number in range(count)]


def test_slow_task_overlaps_only_where_allowed_and_delays_no_other_schedule(any_site, tmp_path):
    api, gate = start(any_site), str(tmp_path / "gate")
    for name, task, overlap, waits_for in (
        ("allow", "test.limited", "allow", gate),  # Without a limit, it would take every slot.
        ("skip", "test.span", "skip", gate),
        ("quick", "test.span", "allow", ""),
    ):
        payload = {"file": str(tmp_path / name), "gate": waits_for}
        body = {"name": name, "type": task, "payload": payload, "overlap": overlap}
        api("POST", "schedules", body | {"cron": "* * * * * ?", "misfire": "skip", "grace": "1s"})
    for _ in range(2):
        any_site.start("worker", "--queue", "default")
    wait_until(lambda: api.all("queues")[0]["workers"] == 2)
    any_site.start("beat")

    def events(name):
        file = tmp_path / name
        return [line.split()[0] for line in file.read_text().splitlines()] if file.exists() else []

    wait_until(lambda: events("skip") and events("allow") == ["start", "start"], 40)
    so_far = events("quick").count("end")
    wait_until(lambda: events("quick").count("end") >= so_far + 2, 40)
    wait_until(lambda: api.all("jobs?type=test.span&status=SKIPPED"))
    assert events("skip") == ["start"]

    Path(gate).touch()
    wait_until(lambda: events("skip").count("end") >= 3, 40)
    assert all(earlier != later for earlier, later in pairwise(events("skip")))
