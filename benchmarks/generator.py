"""How closely two collectors hold the generator's rate. Run: python -m benchmarks.generator"""

import time
from typing import Any

from benchmarks.harness import inside, new_site, report
from tests.support.services import PostgreSQL
from tests.support.waiting import wait_until

RATES = (10, 1_000, 20_000)
SECONDS = 30


def next_batch() -> tuple[float, int]:
    """Wait for a batch to commit. Give the time, and how many records are then stored."""
    from pipeline.models import RecordCounter

    before = RecordCounter.read().last_id
    wait_until(lambda: RecordCounter.read().last_id > before, timeout=60, interval=0.01)
    return time.monotonic(), RecordCounter.read().last_id


def stored_rate(seconds: float) -> float:
    next_batch()
    time.sleep(seconds / 5)  # The collectors make up for their own start.
    started, first = next_batch()
    time.sleep(seconds)
    ended, last = next_batch()
    return (last - first) / (ended - started)


def hold(label: str, rate: int, **settings: str) -> None:
    with new_site(**settings) as site:
        site.run("generate", "--start", "--rate", rate)
        site.start("collect")
        site.start("collect")
        held = inside(site, stored_rate, SECONDS)
    report(f"{label}, set to {rate:,}", f"{held:,.2f} records/s, {held / rate - 1:+.2%}")


def main(postgresql: Any) -> None:
    for rate in RATES:
        hold("Embedded", rate)
        hold("PostgreSQL", rate, LOGOPS_DATABASE_URL=postgresql.new_database())


if __name__ == "__main__":
    with PostgreSQL(durable=True) as postgresql:
        main(postgresql)
