"""Tasks for the tests, in and out of process. They report through files that a test names."""

import io
import multiprocessing
import os
import re
import signal
import subprocess
import sys
import time
from datetime import date
from logging import getLogger
from pathlib import Path

from celery import shared_task
from django.db import transaction

from scheduling import PermanentError, current_job, tracked_task


def note(file, text):
    with Path(file).open("a") as notes:
        notes.write(f"{text}\n")


@tracked_task("test.add")
def add(a: int = 0, b: int = 0):
    """Add two numbers."""
    return a + b


@tracked_task("test.weekday")
def weekday(day: date):
    return day.strftime("%A")


@tracked_task("test.echo")
def echo(**anything):
    return anything


@tracked_task("test.fail", retry_delay="100ms")
def fail(message: str = "It broke", permanent: bool = False):
    raise (PermanentError if permanent else ValueError)(message)


@tracked_task("test.limited", concurrency=2)
def limited(file: str = "", seconds: float = 0, gate: str = ""):
    span(file, seconds, gate)


@tracked_task("test.secret", restricted=True, max_attempts=1)
def secret(password: str = ""):
    pass


@tracked_task("test.span")
def span(file: str, seconds: float = 0, gate: str = ""):
    """Note when an attempt starts and ends. It does not end before the gate exists."""
    job = current_job()
    note(file, f"start {job.id} {job.attempt} {time.time()} {os.getpid()}")
    while gate and not Path(gate).exists():
        time.sleep(0.02)
    time.sleep(seconds)
    note(file, f"end {job.id} {job.attempt} {time.time()} {os.getpid()}")


@tracked_task("test.wait", retry_delay="100ms")
def wait(file: str, child: bool = False):
    """Run until the file exists. The first attempt may start a process that outlasts it."""
    if child:
        note(f"{file}.pid", subprocess.Popen(["sleep", "60"]).pid)
    print("waiting")
    current_job().report_progress(1, 2, "half way")
    while not Path(file).exists():
        time.sleep(0.02)
    return current_job().attempt


@tracked_task("test.hog")
def hog():
    """Hold the GIL, deaf to signals."""
    signal.signal(signal.SIGUSR2, signal.SIG_IGN)
    re.match(r"(a*)*b", "a" * 100)


@tracked_task("test.talk")
def talk(megabytes: int = 0):
    print("to stdout")
    print("to stderr", file=sys.stderr)
    getLogger("app").info("to the log")
    subprocess.run(["echo", "from a subprocess"], check=True)
    for number in range(megabytes * 1024):
        print(f"{number:07} {'x' * 1015}")
    print("no line end", end="")


@tracked_task("test.quick", idempotent=True, retry_delay="100ms")
def quick(number: int = 0, crash: bool = False, wait_for: str = ""):
    if crash:
        os.kill(os.getpid(), signal.SIGKILL)
    if wait_for:
        wait(wait_for)
    return number


@tracked_task("test.slot")
async def slot():
    return current_job().slot


@shared_task(name="test.plain", bind=True)
def plain(self, *numbers, scale=1):
    return sum(numbers) * scale


@shared_task(name="test.patient", bind=True, max_retries=5)
def patient(self):
    if self.request.retries < 4:
        raise self.retry()
    return self.request.id


def terminate_a_new_child():
    if not (child := os.fork()):
        time.sleep(10)
        os._exit(0)
    os.kill(child, signal.SIGTERM)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


@tracked_task("test.unruly", max_attempts=1)
def unruly(how: str):
    match how:
        case "close":
            sys.stdout.close()
        case "replace":
            sys.stdout = io.StringIO()
        case "detach":
            sys.stdout = io.TextIOWrapper(sys.stdout.detach())
        case "fork":
            if not (child := os.fork()):
                sys.exit(3)
            return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        case "terminate":
            return max(terminate_a_new_child() for _ in range(20))
        case "multiprocessing":
            with multiprocessing.Pool(1) as pool:
                pool.apply_async(time.sleep, [60])  # The end of the block terminates it.
                time.sleep(0.1)
        case "transaction":
            transaction.atomic().__enter__()
            add.submit()
