"""What each role runs. The collector is imported after the fork, as it loads Polars."""

from argparse import ArgumentParser
from collections.abc import Callable
from functools import partial

from django.conf import settings

from logops.processes.supervisor import Roles, Supervisor

SYSTEM_SLOTS = 2
SYSTEM_GROWTH = 40 << 20  # A rotation takes more, and only the end of its process gives it back.


def add_address_options(parser: ArgumentParser) -> None:
    parser.add_argument("--host", default="127.0.0.1", help="Where to listen (%(default)s).")
    parser.add_argument("--port", default=8000, type=int, help="The port (%(default)s).")


def supervise(roles: Roles, announce: Callable[[], bool] | None = None) -> None:
    """Load the Celery app and the tasks once for all roles, so a broken module fails the start."""
    import logops.celery  # noqa: F401
    from scheduling.jobs.registry import all_tasks

    all_tasks()
    Supervisor({**roles, "alerts": alerts}).run(announce)


def alerts() -> None:
    from scheduling.alerts.watching import run_alerts

    run_alerts()


def beat() -> None:
    from scheduling.schedules.beat import run_beat

    run_beat()


def collector() -> None:
    from pipeline.inputs.collector import run_collector

    run_collector()


def workers(queues: list[str]) -> Roles:
    """A worker for these queues. Without any, one for the default queue and one for logops' own."""
    from scheduling import DEFAULT_QUEUE, SYSTEM_QUEUE
    from scheduling.jobs.worker import run_worker

    jobs = partial(
        run_worker, queues or [DEFAULT_QUEUE], name="jobs", slots=settings.LOGOPS_WORKERS
    )
    system = partial(
        run_worker, [SYSTEM_QUEUE], name="system", slots=SYSTEM_SLOTS, max_growth=SYSTEM_GROWTH
    )
    return {"worker": jobs} if queues else {"worker": jobs, "system worker": system}
