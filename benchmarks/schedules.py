"""10,000 schedules on one beat, beside RedBeat. Run: python -m benchmarks.schedules"""

import os
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta
from typing import Any

from redis import Redis as RedisClient

from benchmarks.harness import inside, new_site, percentile, report, running
from tests.support.services import PostgreSQL, Redis
from tests.support.waiting import wait_until

SCHEDULES = 10_000
PERIOD = timedelta(seconds=10)
PERIODS = 4
SET_UP = timedelta(seconds=25)
REDBEAT_PEER = "benchmarks.peers.redbeat_burst"


def create(documents: list[dict[str, Any]]) -> None:
    from scheduling.models import Schedule
    from scheduling.schedules.documents import read_document
    from scheduling.schedules.editing import apply_changes, save

    edits = []
    for number, document in enumerate(documents):
        fixed = {"name": f"schedule {number}", "type": "bench.single", "overlap": "allow"}
        fields = read_document(document | fixed)
        edits.append(apply_changes(Schedule(), fields, by="", now=datetime.now(UTC)))
    save(edits, by="")


def watch(until: datetime, *, editing: bool) -> list[float]:
    """Seconds from each slot until another connection can see its job."""
    from scheduling.models import Job, Schedule
    from scheduling.schedules.editing import update_schedule

    edited = iter(list(Schedule.objects.filter(type="bench.single").values_list("pk", flat=True)))
    jobs = Job.objects.filter(type="bench.single").order_by("-pk")
    sightings, next_edit = [], 0.0
    while time.time() < until.timestamp():
        if editing and time.time() > next_edit:
            update_schedule(next(edited), {"payload": {"number": 1}}, by="")
            next_edit = time.time() + 1
        sightings.append((jobs.values_list("pk", flat=True).first() or 0, time.time()))
        time.sleep(0.02)

    assert not jobs.not_run().exists()
    lateness = []
    for pk, slot in jobs.filter(slot__lt=until - timedelta(seconds=3)).values_list("pk", "slot"):
        while len(sightings) > 1 and sightings[-2][0] >= pk:
            sightings.pop()
        assert slot and sightings[-1][0] >= pk
        lateness.append(sightings[-1][1] - slot.timestamp())
    return lateness


def watch_edited(start: datetime) -> list[float]:
    return watch(start + PERIODS * PERIOD + timedelta(seconds=3), editing=True)


def watch_burst(due: datetime) -> list[float]:
    return watch(due + timedelta(seconds=6), editing=False)


def run_beat(settings: dict[str, str], documents: list[Any], watcher: Any, start: datetime) -> Any:
    with new_site(**settings) as site:
        inside(site, create, documents)
        site.start("beat")
        assert datetime.now(UTC) + timedelta(seconds=5) < start, "Setting up took too long."
        return inside(site, watcher, start)


def redbeat_burst(broker: str) -> float:
    """Seconds until the last of its messages is in the broker."""
    due = int(time.time() + 15) // 60 * 60 + 60
    setting_up = [sys.executable, "-m", REDBEAT_PEER, str(SCHEDULES), str(due)]
    subprocess.run(setting_up, env=os.environ | {"BROKER": broker}, check=True)
    client: Any = RedisClient.from_url(broker)
    with running("celery", "-A", REDBEAT_PEER, "beat", BROKER=broker):
        wait_until(lambda: client.llen("celery") >= SCHEDULES, 200, 0.02)
        return time.time() - due


def main(postgresql: Any, redis: Any) -> None:
    def cluster() -> dict[str, str]:
        return {"LOGOPS_DATABASE_URL": postgresql.new_database(), "LOGOPS_BROKER_URL": redis.url}

    start = datetime.now(UTC) + SET_UP
    spread = [
        {"every": PERIOD, "starts_at": start + PERIOD * n / SCHEDULES} for n in range(SCHEDULES)
    ]
    lateness = run_beat(cluster(), spread, watch_edited, start)
    report(
        "Every 10 s, with an edit a second: slots with a job",
        f"{len(lateness):,} of {SCHEDULES * PERIODS:,}",
    )
    report("Every 10 s, with an edit a second: p99 lateness", f"{percentile(lateness, 99):.2f} s")

    due = datetime.now(UTC).replace(microsecond=0) + SET_UP
    together = [{"cron": f"{due.second} {due.minute} {due.hour} * * *"}] * SCHEDULES
    lateness = run_beat(cluster(), together, watch_burst, due)
    assert len(lateness) == SCHEDULES
    peer = redbeat_burst(redis.url)
    report("RedBeat, all due together: last one queued after", f"{peer:.2f} s")
    report(
        "logops, all due together: last one queued after",
        f"{max(lateness):.2f} s, {peer / max(lateness):.1f}x sooner",
    )


if __name__ == "__main__":
    with PostgreSQL(durable=True) as postgresql, Redis() as redis:
        main(postgresql, redis)
