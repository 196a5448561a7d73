"""The promises that only real processes can show."""

import signal
import subprocess
from pathlib import Path

import psutil

from tests.inputs.conftest import append, numbered, text
from tests.inputs.installed import count, lines, watch
from tests.support.processes import descendants
from tests.support.waiting import wait_until

# Inside a transaction, after the first segment. A watcher could come too late to kill it.
DIE_IN_MID_FILE = """
import os, signal
from django.core.management import call_command
from pipeline.inputs.readers import FileReader
from pipeline.storage.sealing import SEAL_RECORDS

advance = FileReader.advance

def advance_and_die(reader, step):
    advance(reader, step)
    if reader.stored_records > SEAL_RECORDS:
        os.kill(os.getpid(), signal.SIGKILL)

FileReader.advance = advance_and_die
call_command("ingest", {path!r})
"""


def test_an_idle_collector_loads_no_polars_and_stops_cleanly(site, log):
    append(log, "read before\n")
    site.run("ingest", log)
    watch(site, log)
    collector = site.start("collect")
    reported = "print(SourceStatus.objects.filter(files=1).count())"
    wait_until(lambda: site.run("shell", "-v0", "-c", reported).stdout == "1\n")
    if psutil.LINUX:
        for process in descendants(collector):
            assert "polars" not in Path(f"/proc/{process.pid}/maps").read_text()
    collector.send_signal(signal.SIGTERM)
    assert collector.wait(10) == 0


def test_a_killed_ingest_resumes(site, log):
    append(log, text(numbered(0, 100_000)))
    program = DIE_IN_MID_FILE.format(path=str(log))
    assert site.run("shell", "-c", program, check=False).returncode == -signal.SIGKILL
    assert any((site.folder / "data").glob("segments/**/*.parquet"))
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
