"""Keeps roles running, stops them in order, and leaves nothing behind however it ends.

Roles are forks, so they share the memory of all that is loaded here. For the same reason this
process must start no thread and must never load Polars.
"""

import gc
import logging
import multiprocessing
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from django.conf import settings
from django.db import connections

POLL_SECONDS = 0.1
FIRST_RESTART_SECONDS = 0.25
LONGEST_RESTART_SECONDS = 15  # A role that has lived this long starts over at the first delay.
LAST_WORDS_SECONDS = 2  # For workers to record the jobs that they had to cut short.
STOP_SIGNALS = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}

# The guard leads a role's process group and reads a pipe that only the supervisor holds. When
# that closes, be it by `kill -9`, the guard kills the group.
GUARD = ["/bin/sh", "-c", "trap '' HUP INT TERM; read _; kill -KILL 0", "logops-guard"]

logger = logging.getLogger(__name__)

Roles = Mapping[str, Callable[[], object]]


class Group:
    """One life of a role: its main process, all that this starts, and their guard."""

    def __init__(self, name: str, run: Callable[[], object], others: list["Group"]) -> None:
        self.started = time.monotonic()
        self.guard = subprocess.Popen([*GUARD, name], stdin=subprocess.PIPE, process_group=0)
        self.main = multiprocessing.get_context("fork").Process(
            name=name, target=self.enter, args=(run, others)
        )
        connections.close_all()
        # Until the child has dropped our handlers, they would swallow a signal meant for it.
        signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
        try:
            self.main.start()
        finally:
            signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)

    def enter(self, run: Callable[[], object], others: list["Group"]) -> None:
        os.setpgid(0, self.guard.pid)
        for group in [self, *others]:
            group.release_guard()
        os.dup2(sys.stdin.fileno(), 0)  # multiprocessing has reopened it on the null device.
        signal.signal(signal.SIGTTOU, signal.SIG_IGN)  # To a terminal, this is a background job.
        for number in STOP_SIGNALS:
            signal.signal(number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
        if sys.platform != "darwin":  # There, setting a title crashes a forked process.
            from setproctitle import setproctitle

            setproctitle(f"logops: {self.main.name}")
        run()

    def release_guard(self) -> None:
        assert self.guard.stdin
        self.guard.stdin.close()

    def is_alive(self) -> bool:
        return self.main.is_alive() and self.guard.poll() is None

    def kill(self) -> None:
        self.main.kill()
        self.main.join()
        with suppress(ProcessLookupError, PermissionError):  # macOS: the latter if all are dead.
            os.killpg(self.guard.pid, signal.SIGKILL)
        self.release_guard()
        self.guard.wait()


class Supervisor:
    def __init__(self, roles: Roles) -> None:
        self.roles = roles
        self.running: dict[str, Group] = {}
        self.start_at = dict.fromkeys(roles, 0.0)
        self.next_delay = dict.fromkeys(roles, FIRST_RESTART_SECONDS)
        self.stop_by: float | None = None

    def run(self, announce: Callable[[], bool] | None = None) -> None:
        """Supervise until told to stop. `announce` is called until it returns True."""
        for number in STOP_SIGNALS:
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup
                signal.signal(number, self.ask_to_stop)
        gc.freeze()  # Or each fork's collector would touch, and so copy, the shared memory.
        try:
            while self.stop_by is None:
                for name in self.roles:
                    self.keep_running(name, time.monotonic())
                if announce and announce():
                    announce = None
                time.sleep(POLL_SECONDS)
            self.let_roles_finish()
        finally:
            for group in self.running.values():
                group.kill()

    def ask_to_stop(self, number: int, frame: Any) -> None:
        if self.stop_by is None:
            self.stop_by = time.monotonic() + settings.LOGOPS_SHUTDOWN_SECONDS + LAST_WORDS_SECONDS
        elif number == signal.SIGINT:
            self.stop_by = 0

    def keep_running(self, name: str, now: float) -> None:
        group = self.running.get(name)
        if group is None:
            if now >= self.start_at[name]:
                self.running[name] = Group(name, self.roles[name], [*self.running.values()])
        elif not group.is_alive():
            self.running.pop(name).kill()
            was_steady = now - group.started >= LONGEST_RESTART_SECONDS
            delay = FIRST_RESTART_SECONDS if was_steady else self.next_delay[name]
            self.start_at[name] = now + delay
            self.next_delay[name] = min(2 * delay, LONGEST_RESTART_SECONDS)
            logger.warning(
                "%s ended with status %s; restarting it in %g s", name, group.main.exitcode, delay
            )

    def let_roles_finish(self) -> None:
        for group in self.running.values():
            group.main.terminate()
        with suppress(OSError):  # The terminal may be gone.
            print(
                f"Stopping. Running work has {settings.LOGOPS_SHUTDOWN_SECONDS} s to finish; "
                "Ctrl-C ends it now.",
                file=sys.stderr,
            )
        while busy := [name for name, group in self.running.items() if group.is_alive()]:
            if time.monotonic() >= (self.stop_by or 0):
                logger.warning("Killing what has not finished: %s", ", ".join(busy))
                return
            time.sleep(POLL_SECONDS)
