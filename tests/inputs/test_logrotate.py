"""Each line once, through real logrotate and kills. TEST_FULL_SIZE=1 runs every case in full."""

import gzip
import os
import random
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import pytest

from tests.inputs.conftest import append, numbered, text
from tests.inputs.installed import count, lines, watch
from tests.support.services import find_program
from tests.support.waiting import wait_until

RENAME = ("nocreate", "a.log*")
COPY = ("copytruncate", "a.log*")
MISSED_COPY = ("copytruncate", "a.log")

if os.environ.get("TEST_FULL_SIZE"):
    LINES, SECONDS = 1_000_000, 40
    CASES = list(product(["site", "cluster_site"], [RENAME, COPY, MISSED_COPY]))
else:
    LINES, SECONDS = 20_000, 4
    CASES = [("site", MISSED_COPY), ("cluster_site", RENAME)]


def write(log):
    began = time.monotonic()
    for start in range(0, LINES, 100):
        append(log, text(numbered(start, start + 100)))
        time.sleep(max(0, began + SECONDS * start / LINES - time.monotonic()))


def on_disk(folder):
    contents = (
        gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        for path in folder.iterdir()
    )
    return {line for content in contents for line in content.decode().splitlines()}


@pytest.mark.parametrize(("installation", "rotation"), CASES, ids=str)
def test_each_line_is_stored_once_through_logrotate_and_kills(request, installation, rotation, log):
    site, logrotate = request.getfixturevalue(installation), find_program("logrotate")
    method, glob = rotation
    rules = site.folder / "logrotate.conf"
    rules.write_text(f"{log} {{\nrotate 999\nmissingok\ncompress\ndelaycompress\n{method}\n}}\n")
    rules.chmod(0o644)
    log.parent.chmod(0o755)
    log.touch()
    watch(site, log.with_name(glob))
    collectors = [site.start("collect"), site.start("collect")]
    chance, kills, rotations = random.Random(1), 0, 0
    with ThreadPoolExecutor(1) as thread:
        writer = thread.submit(write, log)
        while not (writer.done() and kills and rotations):
            time.sleep(chance.uniform(0.1, 1.2))
            if chance.random() < 0.6:
                subprocess.run([logrotate, "-f", "-s", site.folder / "state", rules], check=True)
                rotations += 1
            else:
                site.kill(collectors.pop(0))
                collectors.append(site.start("collect"))
                kills += 1
        writer.result()

    # Rotation itself destroys what is written between a copy and its truncation.
    surviving, written = on_disk(log.parent), set(numbered(0, LINES))
    assert surviving == written or method == "copytruncate"
    wait_until(lambda: count(site) >= len(surviving), timeout=120, interval=0.5)
    stored = wait_until(lambda: surviving <= set(found := lines(site)) and found, timeout=60)
    print(f"{len(stored)} stored, {len(surviving)} on disk, {kills} kills, {rotations} rotations")
    assert len(stored) == len(set(stored))
    assert not set(stored) - written
