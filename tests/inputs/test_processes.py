"""The promises that only real processes can show."""

import json
import random
import signal
import subprocess
import time
from pathlib import Path

import psutil
import pytest

from tests.inputs.conftest import append, numbered, text
from tests.support.services import find_program
from tests.support.waiting import wait_until


def watch(site, pattern):
    site.run("shell", "-c", f"from pipeline.inputs.sources import watch; watch({str(pattern)!r})")


def count(site):
    return int(site.run("search", "--count").stdout)


def lines(site):
    found = site.run("search", "--limit=0", "--output=jsonl").stdout.splitlines()
    return sorted(json.loads(record)["raw"] for record in found)


@pytest.mark.parametrize(
    ("installation", "method"), [("site", "copytruncate"), ("cluster_site", "create")]
)
def test_each_line_is_stored_once_through_logrotate_and_kills(request, installation, method, log):
    site, logrotate = request.getfixturevalue(installation), find_program("logrotate")
    rules = site.folder / "logrotate.conf"
    rules.write_text(f"{log} {{\nrotate 99\ncompress\ndelaycompress\n{method}\n}}\n")
    rules.chmod(0o644)
    log.parent.chmod(0o755)
    watch(site, log)
    collectors = [site.start("collect"), site.start("collect")]
    chance = random.Random(1)
    for round in range(60):
        append(log, text(numbered(round * 300, round * 300 + 300)))
        if round % 7 == 6:
            subprocess.run([logrotate, "-f", "-s", site.folder / "state", rules], check=True)
        if round % 15 == 14:
            site.kill(collectors.pop(0))
            collectors.append(site.start("collect"))
        time.sleep(chance.uniform(0, 0.15))  # The writer's pace, and so the moment of each kill.
    wait_until(lambda: count(site) >= 18_000, timeout=60)
    assert lines(site) == numbered(0, 18_000)


def test_the_collector_outlasts_a_database_outage(cluster_site, postgresql, log):
    watch(cluster_site, log)
    collector = cluster_site.start("collect")
    append(log, "before\n")
    wait_until(lambda: count(cluster_site) == 1)
    postgresql.stop()
    try:
        append(log, "during\n")
        wait_until(lambda: "collector is paused" in cluster_site.output())
    finally:
        postgresql.start()
    wait_until(lambda: count(cluster_site) == 2)
    assert collector.poll() is None


def test_an_idle_collector_loads_no_polars_and_stops_cleanly(site, log):
    append(log, "read before\n")
    site.run("ingest", log)
    watch(site, log)
    collector = site.start("collect")
    reported = "print(SourceStatus.objects.filter(files=1).count())"
    wait_until(lambda: site.run("shell", "-v0", "-c", reported).stdout == "1\n")
    if psutil.LINUX:
        assert "polars" not in Path(f"/proc/{collector.pid}/maps").read_text()
    collector.send_signal(signal.SIGTERM)
    assert collector.wait(10) == 0


def test_a_killed_ingest_resumes(site, log):
    append(log, text(numbered(0, 100_000)))
    ingest = site.start("ingest", log)
    wait_until(lambda: any((site.folder / "data").glob("segments/**/*.parquet")), interval=0.01)
    site.kill(ingest)
    assert 0 < count(site) < 100_000
    site.run("ingest", log)
    assert lines(site) == numbered(0, 100_000)


def test_standard_input_is_stored_while_it_is_still_open(site):
    command = [*site.program, "ingest", "-"]
    with subprocess.Popen(command, env=site.env, stdin=subprocess.PIPE) as ingest:
        ingest.stdin.write(b"one\n")
        ingest.stdin.flush()
        wait_until(lambda: count(site) == 1)
        ingest.stdin.write(b"two")
    assert (ingest.returncode, lines(site)) == (0, ["one", "two"])
