"""Time and work: tasks, schedules and jobs."""

from scheduling.jobs.context import PermanentError, TaskError, current_job
from scheduling.jobs.options import DEFAULT_QUEUE, SYSTEM_QUEUE
from scheduling.jobs.registry import tracked_task

__all__ = [
    "DEFAULT_QUEUE",
    "SYSTEM_QUEUE",
    "PermanentError",
    "TaskError",
    "current_job",
    "tracked_task",
]
