"""What reports and exports need of the job that they run in."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime

from django.utils import timezone

from pipeline.search.errors import SearchFailed
from pipeline.search.snapshot import without_time_limit
from scheduling import PermanentError, TaskError, current_job


def slot() -> datetime | None:
    return job.slot if (job := current_job()) else None


def counted_from() -> datetime:
    """What `now` and ages mean: a scheduled job covers its own period, however late it runs."""
    return slot() or timezone.now()


def progress(done: int, total: int, message: str) -> None:
    if job := current_job():
        job.report_progress(done, total, message)


@contextmanager
def searching() -> Iterator[None]:
    """Only the job's own timeout limits a search in here."""
    try:
        with without_time_limit():
            yield
    except SearchFailed as error:
        raise TaskError(error) from None
    except ValueError as error:  # Such as a fixed start that lies after a backfilled slot.
        raise PermanentError(error) from None
