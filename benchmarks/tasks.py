import time

from scheduling import tracked_task


@tracked_task("bench.single")
def single(number: int = 0) -> None:
    """Do nothing, claimed singly."""


@tracked_task("bench.grouped", idempotent=True)
def grouped(number: int = 0) -> None:
    """Do nothing, claimed in groups."""


@tracked_task("bench.latency")
def latency(submitted_at: float) -> float:
    return time.time() - submitted_at
