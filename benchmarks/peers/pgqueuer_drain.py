"""PgQueuer on asyncpg and uvloop. Run as a module, this is one of its workers."""

import sys
from contextlib import ExitStack

import asyncpg
import psycopg
import uvloop
from pgqueuer import AsyncpgDriver, Job, Queries, QueueManager

from benchmarks.harness import running
from tests.support.waiting import wait_until


def drain(url: str, count: int, *, processes: int, batch_size: int) -> float:
    """Jobs a second, from the first one's start to the last one's end."""
    uvloop.run(enqueue(url, count))
    with psycopg.connect(url, autocommit=True) as database, ExitStack() as workers:
        database.execute("ANALYZE")
        for _ in range(processes):
            workers.enter_context(running(__name__, url, str(batch_size)))
        wait_until(
            lambda: not database.execute("SELECT 1 FROM pgqueuer LIMIT 1").rowcount, 300, 0.5
        )
        ((took,),) = database.execute(
            "SELECT MAX(created) - MIN(created) FROM pgqueuer_log WHERE status <> 'queued'"
        )
    return float(count / took.total_seconds())


async def enqueue(url: str, count: int) -> None:
    connection = await asyncpg.connect(url)
    queries = Queries(AsyncpgDriver(connection))
    await queries.install()
    payloads = [f'{{"number": {number}}}'.encode() for number in range(count)]
    await queries.enqueue(["nothing"] * count, payloads, [0] * count)
    await connection.close()


async def work(url: str, batch_size: int) -> None:
    manager = QueueManager(Queries(AsyncpgDriver(await asyncpg.connect(url))))

    @manager.entrypoint("nothing")
    async def nothing(job: Job) -> None:
        pass

    await manager.run(batch_size=batch_size)


if __name__ == "__main__":
    uvloop.run(work(sys.argv[1], int(sys.argv[2])))
