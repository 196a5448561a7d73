"""What a task can know and say while it runs."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any


class TaskError(Exception):
    """Fails the attempt with this message and no traceback."""


class PermanentError(TaskError):
    """Fails the job at once, because trying again would not help."""


@dataclass(slots=True)
class RunningJob:
    id: int
    type: str
    payload: dict[str, Any]
    attempt: int
    started_at: datetime
    schedule_id: int | None
    slot: datetime | None
    progress: dict[str, Any] | None = None

    def report_progress(self, done: float, total: float | None = None, message: str = "") -> None:
        """Say how far the work is. This is cheap: only the latest report is saved."""
        self.progress = {"done": done, "total": total, "message": message}


# A pool process runs one job at a time, and threads that the task starts see the same one.
running: RunningJob | None = None


def current_job() -> RunningJob | None:
    """The job that this process is running, or None if the task was called as a function."""
    return running
