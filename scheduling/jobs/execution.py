"""What a Celery pool process does when it is woken: claim, run, record, and go on."""

import logging
import multiprocessing
import os
import signal
import sys
import threading
import time
import traceback
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TypeVar

from django.core.exceptions import ValidationError
from django.db import (
    DEFAULT_DB_ALIAS,
    Error,
    IntegrityError,
    InterfaceError,
    OperationalError,
    connection,
    connections,
    transaction,
)
from django.utils import timezone

from scheduling.jobs import context
from scheduling.jobs.claiming import Lane, Slot, claim, lanes_of, release
from scheduling.jobs.context import PermanentError, RunningJob, TaskError
from scheduling.jobs.ending import INTERRUPT, Interrupted, leave_copy, quit_process
from scheduling.jobs.finishing import complete, fail
from scheduling.jobs.output import Capture, save_output
from scheduling.jobs.payloads import to_json
from scheduling.jobs.registry import all_tasks, explain
from scheduling.jobs.waking import wake
from scheduling.models import Job

TURN_SECONDS = 2  # Then the process goes back to Celery, which lets other queues have a turn.
GROUP_SECONDS = 0.05
MAX_GROUP = 500
LANES_FRESH_SECONDS = 0.05
SAVE_SECONDS = 0.25
QUIET_SECONDS = 60

T = TypeVar("T")
logger = logging.getLogger(__name__)


class Executor:
    """Runs one job at a time. A second thread saves output and progress meanwhile."""

    def __init__(self, worker: str) -> None:
        self.slot = Slot(worker, os.getpid())
        self.database = connections[DEFAULT_DB_ALIAS]
        self.capture = Capture()
        self.group_sizes: dict[str, int] = {}
        self.working = threading.Event()
        self.claimed_at = self.quiet_until = 0.0
        self.in_task = False
        self.is_copy = False  # Whether a task has forked, and this is the child.
        self.saved_progress: object = None

        # Whoever takes a job off one of these deques records it, under the lock.
        self.lock = threading.Lock()
        self.waiting: deque[RunningJob] = deque()
        self.successes: deque[tuple[RunningJob, str | None]] = deque()
        self.failures: deque[tuple[RunningJob, str, bool]] = deque()

        signal.signal(INTERRUPT, self.interrupt)
        os.register_at_fork(
            # Held back meanwhile, or one sent to a child that has not run yet would be lost.
            before=partial(signal.pthread_sigmask, signal.SIG_BLOCK, [signal.SIGTERM]),
            after_in_parent=admit_sigterm,
            after_in_child=self.after_fork,
        )
        multiprocessing.current_process().daemon = False  # A daemon may have no children.
        threading.Thread(target=self.keep_saving, daemon=True).start()

    def work(self, queue: str) -> None:
        """Work the queue until it has nothing ready or the turn is over."""
        # A service manager may signal every process of a worker, whose jobs should still finish.
        on_terminate = signal.signal(signal.SIGTERM, lambda *_: None)
        self.working.set()
        try:
            turn_ends = time.monotonic() + TURN_SECONDS
            while self.work_lanes(lanes_of(queue)):
                if time.monotonic() > turn_ends:
                    wake(queue)
                    break
        except Error as error:
            self.note_outage(error)
        except BaseException:
            try:
                logger.exception("Cannot go on running jobs")
            finally:
                quit_process()  # Or they would count as running for as long as we live.
        finally:
            self.working.clear()
            signal.signal(signal.SIGTERM, on_terminate)

    def note_outage(self, error: Error) -> None:
        connection.close()
        if time.monotonic() > self.quiet_until:  # Or each message that waits would add a line.
            self.quiet_until = time.monotonic() + QUIET_SECONDS
            logger.warning("Cannot claim jobs: %s", error)

    def work_lanes(self, lanes: list[Lane]) -> bool:
        """Run jobs from the best lane that has any, while it is sure to be the best."""
        stale_at = time.monotonic() + LANES_FRESH_SECONDS
        for lane in lanes:
            if lane.ready_at <= timezone.now() and (group := self.exchange(lane)):
                rivals = [other for other in lanes if other.priority == lane.priority]
                stays_best = len(rivals) == 1 and lane.limit is None
                while group:
                    self.run_group(group)
                    group = self.exchange(
                        lane if stays_best and time.monotonic() < stale_at else None
                    )
                return True
        return False

    def run_group(self, group: list[RunningJob]) -> None:
        self.claimed_at = time.monotonic()
        self.waiting.extend(group[1:])
        with self.capture.redirected():
            self.run(group[0])
            ran = 1
            with suppress(IndexError):
                while time.monotonic() < self.claimed_at + GROUP_SECONDS:
                    self.run(self.waiting.popleft())
                    ran += 1

        task = all_tasks().get(group[0].type)
        if task and task.idempotent:
            # Aim at half the allowance, so that groups are rarely cut short.
            fitting = int(ran * GROUP_SECONDS / 2 / (time.monotonic() - self.claimed_at))
            self.group_sizes[task.id] = max(min(fitting, 4 * ran, MAX_GROUP), 1)

    def run(self, job: RunningJob) -> None:
        context.running = job
        self.capture.begin(job.id, job.attempt)
        try:
            try:
                self.in_task = True
                result = call(job)
            finally:
                self.in_task = False
                left_open = self.tidy_up()
            if left_open:
                raise TaskError("The task left a transaction open, which was rolled back.")
        except BaseException as error:
            message = describe(error)
            self.end(job)
            self.failures.append((job, message, isinstance(error, PermanentError)))
        else:
            self.end(job)
            self.successes.append((job, result))

    def tidy_up(self) -> bool:
        """Undo what a task did to the process. Return whether it left a transaction open."""
        self.capture.flush()
        if self.is_copy:
            leave_copy(sys.exception())
        if not self.database.connection or self.database.autocommit:
            return False
        self.database.connection.close()
        self.database = connections.create_connection(DEFAULT_DB_ALIAS)
        connections[DEFAULT_DB_ALIAS] = self.database
        return True

    def after_fork(self) -> None:
        self.is_copy = True
        signal.signal(signal.SIGTERM, signal.SIG_DFL)  # Or the task could not end its child.
        admit_sigterm()

    def end(self, job: RunningJob) -> None:
        context.running = None
        self.capture.end()
        if job.progress:
            persist(partial(save_progress, job))

    def interrupt(self, *_: object) -> None:
        if self.in_task:
            self.in_task = False
            raise Interrupted

    def keep_saving(self) -> None:
        while self.working.wait():
            time.sleep(SAVE_SECONDS)
            job = context.running
            if job and time.monotonic() > self.claimed_at + GROUP_SECONDS:
                # This also frees the rest of a group from a member that has turned out slow.
                self.exchange()
                if job.progress is not self.saved_progress:
                    self.saved_progress = job.progress
                    persist(partial(save_progress, job))

    def exchange(self, lane: Lane | None = None) -> list[RunningJob]:
        """In one transaction, record all that has happened and claim more from the lane.

        End the process if any job is no longer its own.
        """
        with self.lock:
            successes, failures = drain(self.successes), drain(self.failures)
            unstarted, chunks = drain(self.waiting), self.capture.take()
            has_news = any((successes, failures, unstarted, chunks))
            now = timezone.now()
            group: list[RunningJob] = []

            @transaction.atomic
            def record(lane: Lane | None = None) -> bool:
                # First, so that the task's row, which all workers update, is held briefly.
                if lane:
                    size = self.group_sizes.get(lane.type, 1)
                    group.extend(claim(lane, self.slot, now=now, size=size))
                if chunks:
                    save_output(chunks)
                owned = [release(unstarted)] if unstarted else []
                owned += [fail(job, why, permanent=p, now=now) for job, why, p in failures]
                owned += [complete(successes, now=now)] if successes else []
                if lane and not all(owned):
                    transaction.set_rollback(True)  # What we claimed would die with us.
                    group.clear()
                return all(owned)

            try:
                if lane and record(lane):
                    return group
            except IntegrityError:
                group.clear()  # Another worker has just started a job that it must not overlap.
            except Error as error:
                self.note_outage(error)
            # With a group, the commit failed but may have gone through.
            if (has_news and not persist(record)) or group:
                quit_process()
            return []


def admit_sigterm() -> None:
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])


def call(job: RunningJob) -> str | None:
    """Run the job's task and return its result as JSON."""
    task = all_tasks().get(job.type)
    if task is None:
        raise TaskError(f"This worker has no task {job.type}. Check its LOGOPS_TASK_MODULES.")
    try:
        result = task.run(job.payload)
    except SystemExit as exit:
        if exit.code:
            raise
        return None
    try:
        return None if result is None else to_json(result)
    except ValueError as error:
        # The work is done, and failing the job would do it again.
        print(f"The result was not kept, because it {error}.", file=sys.stderr)
        return None


def describe(error: BaseException) -> str:
    """Print the traceback into the attempt's output, and return the error's one-line form."""
    if isinstance(error, TaskError):
        print(error, file=sys.stderr)
        return str(error)
    if not isinstance(error, Interrupted):
        frames = error.__traceback__
        while frames and frames.tb_frame.f_globals.get("__package__") == __package__:
            frames = frames.tb_next  # Begin with the task's own code.
        traceback.print_exception(type(error), error, frames)
    if isinstance(error, ValidationError):
        return f"ValidationError: {explain(error)}"
    return traceback.format_exception_only(error)[0].strip()


def save_progress(job: RunningJob) -> None:
    with suppress(ValueError):
        to_json(job.progress)
        owned = Job.objects.running().filter(pk=job.id, attempt_count=job.attempt)
        owned.update(progress=job.progress)


def persist(write: Callable[[], T]) -> T:
    """Keep trying through a database outage, which must not cost a job its outcome."""
    while True:
        try:
            return write()
        except (OperationalError, InterfaceError):
            connection.close()
            time.sleep(0.5)
        except Exception:
            logger.exception("Cannot record an attempt")
            quit_process()


def drain(items: deque[T]) -> list[T]:
    taken = []
    with suppress(IndexError):
        while True:
            taken.append(items.popleft())
    return taken
