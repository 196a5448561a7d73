"""What each role runs. Imports wait until after the fork, as a role may load Polars."""

from argparse import ArgumentParser
from functools import partial

from django.conf import settings

from logops.processes.supervisor import Roles

SYSTEM_SLOTS = 2


def add_address_options(parser: ArgumentParser) -> None:
    parser.add_argument("--host", default="127.0.0.1", help="Where to listen (%(default)s).")
    parser.add_argument("--port", default=8000, type=int, help="The port (%(default)s).")


def beat() -> None:
    from scheduling.schedules.beat import run_beat

    run_beat()


def collector() -> None:
    from pipeline.inputs.collector import run_collector

    run_collector()


def workers(queues: list[str]) -> Roles:
    """A worker for these queues. Without any, one for the default queue and one for logops' own."""
    from scheduling.jobs.worker import run_worker

    from scheduling import DEFAULT_QUEUE, SYSTEM_QUEUE

    jobs = partial(
        run_worker, queues or [DEFAULT_QUEUE], name="jobs", slots=settings.LOGOPS_WORKERS
    )
    system = partial(run_worker, [SYSTEM_QUEUE], name="system", slots=SYSTEM_SLOTS)
    return {"worker": jobs} if queues else {"worker": jobs, "system worker": system}
