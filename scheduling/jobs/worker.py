"""Fits the job queue into a Celery worker."""

import logging
import os
import signal
import sys
import threading
import warnings
from contextlib import suppress
from functools import cache
from typing import Any

from celery import bootsteps, current_app, platforms, signals
from celery.exceptions import SecurityWarning
from django.db import connections

from scheduling.jobs.options import SYSTEM_QUEUE, host_queue
from scheduling.jobs.registry import all_tasks
from scheduling.jobs.waking import WORK_TASK

# Pool processes learn their worker's name from here, whether they are forked or spawned.
WORKER_NAME = "_LOGOPS_WORKER_NAME"

logger = logging.getLogger(__name__)


def run_worker(queues: list[str], *, name: str, slots: int, max_growth: int | None = None) -> None:
    """Run a Celery worker until it is told to stop.

    A pool process that has grown by `max_growth` bytes is replaced once it has no job.
    """
    import psutil
    from celery.apps import worker as program

    # Celery's "Warm shutdown" lines ignore `quiet`.
    program.safe_say = lambda *_: None  # type: ignore[attr-defined]
    # As root, Celery warns at length. A crontab that is moved here often has to run as root.
    warnings.filterwarnings("ignore", category=SecurityWarning)
    most_kib = max_growth and (psutil.Process().memory_info().rss + max_growth) // 1024
    worker = current_app.Worker(
        hostname=f"{name}@{os.uname().nodename}",
        queues=queues,
        concurrency=slots,
        max_memory_per_child=most_kib,
        quiet=True,
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
    )
    worker.start()
    sys.exit(worker.exitcode)


def work(queue: str) -> None:
    """The one Celery task: every job runs inside it."""
    _executor().work(queue)


@cache
def _executor() -> Any:
    from scheduling.jobs.execution import Executor

    # A job's output includes what it logs, and keeps its order.
    logging.getLogger().setLevel(logging.INFO)
    sys.stdout.reconfigure(line_buffering=True, errors="backslashreplace")  # type: ignore[union-attr]
    return Executor(os.environ[WORKER_NAME])


@signals.worker_process_init.connect
def _prepare_pool_process(**_: Any) -> None:
    from scheduling.heartbeat import label_connections

    label_connections(os.environ[WORKER_NAME])
    all_tasks()  # A process that was spawned rather than forked has none yet.


@signals.celeryd_after_setup.connect
def _read_host_queue(instance: Any, **_: Any) -> None:
    queues = instance.app.amqp.queues
    if set(queues.consume_from) != {SYSTEM_QUEUE}:
        queues.select_add(host_queue())


class KeeperStep(bootsteps.StartStopStep):
    """Starts the keeper. A worker never runs without one."""

    def __init__(self, worker: Any, **options: Any) -> None:
        from scheduling.heartbeat import process_name

        if worker.pool_cls.__module__ != "celery.concurrency.prefork":
            sys.exit("logops needs Celery's prefork pool, to be able to end a job that hangs.")
        self.name_of_worker = os.environ[WORKER_NAME] = process_name(
            worker.hostname.partition("@")[0]
        )
        self.pid: int | None = None
        self.leaving = False
        signals.worker_shutting_down.connect(self.ask_to_leave)

    def start(self, worker: Any) -> None:
        from scheduling.jobs.keeper import STOP_SIGNALS, Keeper

        connections.close_all()
        # Until the keeper has its own handlers, ours would swallow a signal that is meant for it.
        signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
        self.pid = os.fork()
        if self.pid:
            signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
            self.watcher = threading.Thread(target=self.watch, daemon=True)
            self.watcher.start()
            return
        status = 0
        try:
            platforms.set_process_title("logops keeper", info=worker.hostname)
            queues = list(worker.app.amqp.queues.consume_from)
            Keeper(self.name_of_worker, queues, worker.concurrency).run()
        except Exception:
            logger.exception("The keeper failed")
            status = 1
        finally:
            os._exit(status)

    def watch(self) -> None:
        _, status = os.waitpid(self.pid or 0, 0)
        self.pid = None
        if status:
            logger.error("The keeper died, so this worker ends too")
        if status or not self.leaving:
            os.kill(os.getpid(), signal.SIGKILL if status else signal.SIGTERM)

    def ask_to_leave(self, **_: Any) -> None:
        self.leaving = True
        if self.pid:
            with suppress(ProcessLookupError):
                os.kill(self.pid, signal.SIGTERM)

    def stop(self, worker: Any) -> None:
        if self.pid:
            self.ask_to_leave()
            self.watcher.join()


def _is_news(record: logging.LogRecord) -> bool:
    """The keeper reports a pool process's death, with the job that it concerns."""
    return "WorkerLostError" not in record.getMessage()


def _is_no_advert(record: logging.LogRecord) -> bool:
    """Whenever the broker goes away, Celery tells at length of a setting that we have chosen."""
    return "worker_cancel_long_running_tasks" not in record.getMessage()


def install(app: Any) -> None:
    logging.getLogger("py.warnings").addFilter(_is_no_advert)
    logging.getLogger("celery.worker.request").addFilter(_is_news)
    app.task(name=WORK_TASK, ignore_result=True, shared=False)(work)
    app.steps["worker"].add(KeeperStep)
