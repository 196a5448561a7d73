"""How fast logs are stored, beside ClickHouse and rsyslog. Run: python -m benchmarks.ingest [LINES]

Each time is that of a whole process: the median of five turns beside ClickHouse, and of three for
the other formats. The comparison on PostgreSQL is made once, on a fifth of the lines.
The peers are chdb from PyPI, and rsyslog with its PostgreSQL module (rsyslog-pgsql in Debian).
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median_low
from typing import NamedTuple

from benchmarks import log_files
from benchmarks.harness import inside, new_site, report
from benchmarks.peers import rsyslog_ingest
from tests.support.services import PostgreSQL

LINES = 5_000_000
TURNS = 5


class Run(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_bytes: int
    output: bytes

    def __str__(self) -> str:
        memory = f"{self.peak_bytes / 1e6:,.0f} MB"
        return f"{self.seconds:.1f} s ({self.cpu_seconds:.1f} s of CPU, {memory})"


def measure(*command: str | Path, env: dict[str, str] | None = None) -> Run:
    os.sync()  # Or the run would wait for the disk to take what came before it.
    started = time.monotonic()
    with subprocess.Popen(
        command, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    ) as run:
        assert run.stdout
        output = run.stdout.read()
        _, status, usage = os.wait4(run.pid, 0)
    assert status == 0, output
    cpu_seconds = usage.ru_utime + usage.ru_stime
    return Run(time.monotonic() - started, cpu_seconds, usage.ru_maxrss * 1024, output)


def count_stored() -> tuple[int, int]:
    """How many records the segments and waiting rows hold as parsed, and how many are rows."""
    import polars as pl

    from pipeline.models import LogRecord, RecordCounter, Segment
    from pipeline.storage import files, table

    waiting = table.read(table.waiting(RecordCounter.read())).lazy()
    records = pl.concat([waiting, *map(files.scan, Segment.objects.live())])
    parsed = records.select((pl.col("format") != "plain").sum()).collect().item()
    return parsed, LogRecord.objects.count()


def ingest(log: Path, records: int, *, least_rows: int = 0, **settings: str) -> Run:
    with new_site(**settings) as site:
        run = measure(*site.program, "ingest", log, env=site.env)
        parsed, rows = inside(site, count_stored)
    assert parsed == records and rows >= least_rows, (parsed, rows)
    return run


def clickhouse(log: Path, lines: int) -> Run:
    with tempfile.TemporaryDirectory() as folder:
        run = measure(sys.executable, "-m", "benchmarks.peers.clickhouse_ingest", log, folder)
    assert int(run.output) == lines
    return run


def beside_clickhouse(log: Path, lines: int) -> Run:
    turns = [(clickhouse(log, lines), ingest(log, lines)) for _ in range(TURNS)]
    peer, ours = (median_low(runs) for runs in zip(*turns, strict=True))
    report(f"ClickHouse, {lines:,} lines of {log.stat().st_size / lines:.0f} bytes", str(peer))
    report("logops ingest", f"{ours}, {peer.seconds / ours.seconds:.2f}x ClickHouse")
    report("  Turn by turn", ", ".join(f"{a.seconds / b.seconds:.2f}x" for a, b in turns))
    report("  The most memory in any", f"{max(run.peak_bytes for _, run in turns) / 1e6:,.0f} MB")
    return ours


def beside_rsyslog(log: Path, lines: int) -> None:
    with PostgreSQL(durable=True) as postgresql:
        peers = []
        for workers in (1, 2, 4):
            database = postgresql.new_database()
            peers.append(rsyslog_ingest.seconds_to_store(database, log, lines, workers=workers))
            report(
                f"rsyslog into PostgreSQL, workers: {workers}", f"{lines / peers[-1]:,.0f} rows/s"
            )
        settings = {
            "LOGOPS_DATABASE_URL": postgresql.new_database(),
            "LOGOPS_TABLE_RECORDS": str(2 * lines),
        }
        ours = ingest(log, lines, least_rows=lines, **settings).seconds
    ratio = f"{min(peers) / ours:.2f}x the best peer"
    report(
        "logops ingest into PostgreSQL, each record a row", f"{lines / ours:,.0f} rows/s, {ratio}"
    )


def main(log: Path, lines: int) -> None:
    log_files.write(log, log_files.access, lines)
    access_rate = log.stat().st_size / beside_clickhouse(log, lines).seconds
    for name, layout in log_files.LAYOUTS.items():
        log_files.write(log, layout, lines)
        rate = log.stat().st_size / median_low(ingest(log, lines) for _ in range(3)).seconds
        share = f"{rate / access_rate:.2f}x the access log's"
        report(f"logops ingest, {name}", f"{rate / 1e6:.0f} MB/s, {share}")
    beside_rsyslog(log_files.write(log, log_files.access, lines // 5), lines // 5)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch, "input.log"), int(sys.argv[1]) if sys.argv[1:] else LINES)
