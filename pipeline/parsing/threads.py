"""Polars runs one pattern over one column on one core, so the work is shared out here."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import cache
from typing import TypeVar

import polars as pl

MIN_SHARE = 8000  # Fewer rows do not repay a thread's fixed costs.
MAX_SIDE_BY_SIDE = 4
AHEAD = 4  # Batches that wait to be stored.

Result = TypeVar("Result")


def in_parallel(work: Callable[[pl.Series], pl.DataFrame], column: pl.Series) -> pl.DataFrame:
    """`work(column)`, for work that gives one row for each value, from that value alone."""
    shares = min(pl.thread_pool_size(), len(column) // MIN_SHARE)
    # A whole batch is a better share than a slice of one.
    if shares < 2 or threading.current_thread().name.startswith("batches"):
        return work(column)
    size = -(-len(column) // shares)
    slices = (column.slice(start, size) for start in range(0, len(column), size))
    return pl.concat(_pool("slices", pl.thread_pool_size()).map(work, slices), how="diagonal")


def side_by_side() -> int:
    """How many batches are made at once: one more than the cores, as each has to wait at times.

    Asking starts Polars' threads, so no import may ask.
    """
    return min(pl.thread_pool_size() + 1, MAX_SIDE_BY_SIDE)


def start(work: Callable[[], Result]) -> Future[Result]:
    """Begin work on one of several batches."""
    return _pool("batches", side_by_side()).submit(work)


def ahead(items: Iterator[Result]) -> Generator[Result, None, None]:
    """The same items, which another thread makes a little before they are wanted."""
    thread = _pool("ahead", 1)
    coming = deque(thread.submit(next, items, None) for _ in range(AHEAD))
    try:
        while (item := coming.popleft().result()) is not None:
            coming.append(thread.submit(next, items, None))
            yield item
    finally:
        wait([each for each in coming if not each.cancel()])


@cache
def _pool(name: str, size: int) -> ThreadPoolExecutor:
    # The threads are kept, as each has its own cache of compiled patterns.
    return ThreadPoolExecutor(size, thread_name_prefix=name)
