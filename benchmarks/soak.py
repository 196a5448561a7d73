"""The embedded default under steady load. Run: python -m benchmarks.soak [MINUTES]

Half of the records are pushed and half go to a watched file, while schedules fire and a client
searches. The exit status says whether every aim was met.
"""

import argparse
import json
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta
from http.client import HTTPConnection
from pathlib import Path
from statistics import median
from typing import Any
from urllib.parse import urlsplit

from benchmarks.harness import inside, new_site, percentile, report
from pipeline.samples import DEFAULT_LEVELS, Samples
from tests.support.api import Api
from tests.support.waiting import wait_until

RATE = 5_000
BATCH_SECONDS = 0.25
BATCH = int(RATE / 2 * BATCH_SECONDS)
SCHEDULES = 100  # With periods of 1 to 10 s, they make 29 jobs a second.
SEARCH_SECONDS = 2
SEARCHES = [
    "logs?q=level:error",
    "logs/count?q=status>=500&by=path&since=15m",
    "logs/histogram?since=1h",
    "logs?q=payment&since=5m",
    "logs/count?q=declined",
]
MEMORY_SECONDS = 15  # As often as the heartbeats measure it.
# Memory swings by this much with what a role happens to be doing.
NOISE_SHARE, NOISE_MB = 0.1, 20
MAX_LATENESS = 1
MAX_BEHIND = 5  # Seconds. A client that is further behind at the end has not kept its rate.


class Clients:
    def __init__(self, api: Any, log: Path, seconds: float) -> None:
        self.api, self.log, self.seconds = api, log, seconds
        self.pushed = Samples("json", DEFAULT_LEVELS, 1)
        self.written = Samples("access", DEFAULT_LEVELS, 2)
        self.sent: Counter[str] = Counter()
        self.refusals: Counter[int] = Counter()
        self.search_times: list[float] = []

    def run(self) -> float:
        """Return how many seconds the slower sender was behind at the end."""
        with ThreadPoolExecutor(3) as pool:
            senders = [pool.submit(self.pace, s, BATCH_SECONDS) for s in (self.push, self.write)]
            pool.submit(self.pace, self.search, SEARCH_SECONDS).result()
            return max(sender.result() for sender in senders)

    def pace(self, step: Callable[[int], None], interval: float) -> float:
        started, steps = time.monotonic(), int(self.seconds / interval)
        for number in range(steps):
            if time.monotonic() > started + self.seconds + 2 * MAX_BEHIND:
                break
            time.sleep(max(0, started + number * interval - time.monotonic()))
            step(number)
        return time.monotonic() - started - self.seconds

    def call(self, method: str, path: str, body: bytes | None = None) -> bool:
        with closing(HTTPConnection(urlsplit(self.api.site.url).netloc, timeout=60)) as connection:
            headers = {"Authorization": f"Bearer {self.api.token}"}
            connection.request(method, f"/api/v1/{path}", body, headers)
            response = connection.getresponse()
            response.read()
        if response.status >= 300:
            self.refusals[response.status] += 1
        return response.status < 300

    def push(self, _: int) -> None:
        if self.call("POST", "logs?source=pushed", batch_of(self.pushed)):
            self.sent["pushed"] += BATCH

    def write(self, _: int) -> None:
        with self.log.open("ab") as file:
            file.write(batch_of(self.written))
        self.sent["written"] += BATCH

    def search(self, number: int) -> None:
        started = time.monotonic()
        self.call("GET", SEARCHES[number % len(SEARCHES)])
        self.search_times.append(time.monotonic() - started)


def batch_of(samples: Samples) -> bytes:
    return samples.lines(BATCH, start=time.time() - BATCH_SECONDS, step=BATCH_SECONDS / BATCH)


def watch_memory(seconds: float) -> dict[str, list[float]]:
    from scheduling.models import Process

    megabytes = defaultdict(list)
    for _ in range(int(seconds / MEMORY_SECONDS)):
        time.sleep(MEMORY_SECONDS)
        for name, memory in Process.objects.alive().order_by("pk").values_list("pk", "memory"):
            megabytes[name.partition("@")[0]].append(memory / 1e6)
    return megabytes


def lateness(since: datetime, until: datetime) -> tuple[list[float], int]:
    """Seconds from each slot until its job started, and how many did not."""
    from scheduling.models import Job

    jobs = Job.objects.filter(type="bench.single", slot__range=(since, until))
    done = jobs.filter(status="COMPLETED").values_list("slot", "started_at")
    started = [(started_at - slot).total_seconds() for slot, started_at in done]
    return started, jobs.exclude(status="COMPLETED").count()


def judge(label: str, figure: str, is_met: bool) -> bool:
    report(label, f"{figure}: {'met' if is_met else 'NOT MET'}")
    return is_met


def judge_memory(megabytes: dict[str, list[float]]) -> bool:
    """The first third of the run is warm-up. Compare the lowest readings of the other two.

    Sealing and searching make peaks, but a leak raises the floor.
    """
    megabytes["all"] = list(map(sum, zip(*megabytes.values(), strict=False)))
    print("Memory in MB (PSS), at even steps from start to end:")
    verdicts = []
    for role, values in megabytes.items():
        third = len(values) // 3
        before, after = min(values[-2 * third : -third]), min(values[-third:])
        shown = sorted({round(step * (len(values) - 1) / 9) for step in range(10)})
        label = f"  {role:<10}" + "".join(f"{values[index]:5.0f}" for index in shown)
        grows = after - before > max(NOISE_SHARE * before, NOISE_MB)
        verdict = f"{after - before:+.0f} after warm-up, {'grows' if grows else 'no growth'}"
        verdicts.append(judge(label, verdict, not grows))
    return all(verdicts)


def soak(site: Any, seconds: float) -> bool:
    log = site.folder / "access.log"
    log.touch()
    site.up("--watch", log)
    api = Api(site)
    for number in range(SCHEDULES):
        schedule = {"name": f"schedule {number}", "type": "bench.single", "overlap": "allow"}
        api("POST", "schedules", schedule | {"every": 1 + number % 10})

    clients, since = Clients(api, log, seconds), datetime.now(UTC)
    with ThreadPoolExecutor(1) as pool:
        watching = pool.submit(inside, site, watch_memory, seconds)
        behind = clients.run()
    sent = clients.sent.total()
    counting = "logs/count?q=-source:job:*"  # What jobs print is stored too.
    with suppress(AssertionError):
        wait_until(lambda: api("GET", counting)["count"] >= sent, MAX_BEHIND, 0.5)
    stored = api("GET", counting)["count"]
    started, not_run = inside(site, lateness, since, since + timedelta(seconds=seconds - 2))
    failed_jobs = api.all("jobs?status=FAILED")
    locked = (site.output() + json.dumps(failed_jobs)).count("database is locked")

    times = clients.search_times
    report(f"{len(times)} searches", f"median {median(times):.2f} s, slowest {max(times):.2f} s")
    late = percentile(started, 99)
    rate = f"{sent / (seconds + max(behind, 0)):,.0f} a second"
    verdicts = [
        judge(
            f"From a slot until its job starts, of {len(started):,}",
            f"median {median(started):.2f} s, p99 {late:.2f} s, worst {max(started):.2f} s",
            late < MAX_LATENESS,
        ),
        judge("Slots whose job did not complete", str(not_run), not not_run),
        judge("Failed jobs", str(len(failed_jobs)), not failed_jobs),
        judge("Records sent", f"{sent:,}, {rate}", behind < MAX_BEHIND),
        judge("Records stored", f"{stored:,}", stored == sent),
        judge("Refused requests", str(dict(clients.refusals) or 0), not clients.refusals),
        judge('"database is locked"', f"{locked} times", not locked),
        judge_memory(watching.result()),
    ]
    if not all(verdicts):
        print(site.output(), file=sys.stderr)
    return all(verdicts)


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m benchmarks.soak", description=__doc__)
    parser.add_argument("minutes", type=float, nargs="?", default=20)
    minutes = parser.parse_args().minutes
    if minutes < 1:
        parser.error("A soak takes a minute or more.")
    with new_site() as site:
        sys.exit(not soak(site, 60 * minutes))
