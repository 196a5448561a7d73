"""Polars runs one pattern over one column on one core, so long columns are shared out here."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import polars as pl

MIN_SHARE = 8000  # Fewer rows do not repay a thread's fixed costs.


def in_parallel(work: Callable[[pl.Series], pl.DataFrame], column: pl.Series) -> pl.DataFrame:
    """`work(column)`, for work that gives one row for each value, from that value alone."""
    shares = min(pl.thread_pool_size(), len(column) // MIN_SHARE)
    if shares < 2:
        return work(column)
    size = -(-len(column) // shares)
    slices = (column.slice(start, size) for start in range(0, len(column), size))
    return pl.concat(_pool().map(work, slices), how="diagonal")


@cache
def _pool() -> ThreadPoolExecutor:
    # The threads are kept, as each has its own cache of compiled patterns.
    return ThreadPoolExecutor(pl.thread_pool_size(), thread_name_prefix="parsing")
