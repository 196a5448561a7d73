"""Runs a shell line as cron would: in a session of its own, from the home folder."""

import os
import select
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from django.conf import settings

from scheduling.jobs.context import TaskError, current_job
from scheduling.jobs.payloads import Payload

SHELL = "/bin/sh"
POLL_SECONDS = 0.05
TERMINATE_SECONDS = 3  # From SIGTERM to SIGKILL. The keeper kills this process after 5.
LAST_OUTPUT_SECONDS = 0.2  # For a filter such as `tee`, which ends just after its shell.
OUR_VARIABLES = (
    *("LOGOPS_", "_LOGOPS_", "DJANGO_", "CELERY_", "celery_", "_MP_FORK_", "MP_MAIN_FILE"),
    *("FORKED_BY_MULTIPROCESSING", "MULTIPROCESSING_FORKING_DISABLE"),
)

# Reads a pipe that only we hold. When that closes, be it by `kill -9`, the guard kills the group
# that the last line names, if any.
GUARD = """trap '' HUP INT TERM
while read line; do group=$line; done
[ "$group" ] && kill -s KILL -- "-$group"
"""


def check_command(payload: Payload) -> None:
    if not payload["command"].strip():
        raise ValueError("'command' is empty.")
    if any(not name or "=" in name for name in payload.get("env") or {}):
        raise ValueError("A name in 'env' is empty or holds '='.")


def run_command(command: str, cwd: str | None, env: Mapping[str, str], stdin: str) -> None:
    """Raise TaskError unless the command succeeds. No error names any of the arguments."""
    variables = environment() | dict(env)
    home = Path(variables["HOME"] if Path(variables["HOME"]).is_dir() else "/")
    folder = home / os.path.expanduser(cwd or "")  # noqa: PTH111
    # Input from a file cannot block us, however little of it the command reads.
    with tempfile.TemporaryFile() as input_file, guarded() as enlist:
        input_file.write(stdin.encode())
        input_file.seek(0)
        try:
            shell = subprocess.Popen(
                [variables["SHELL"] or SHELL, "-c", command],
                cwd=folder,
                env=variables,
                stdin=input_file,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                start_new_session=True,
                preexec_fn=enlist,
            )
        except OSError as error:
            step = "enter its working folder" if error.filename == folder else "start its shell"
            raise TaskError(f"The command could not {step}: {error.strerror}.") from None
        Running(shell).finish()
    if shell.returncode:
        raise TaskError(describe_failure(shell.returncode))


def environment() -> dict[str, str]:
    variables = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(OUR_VARIABLES) and name not in settings.LOGOPS_DOTENV_NAMES
    }
    variables |= {"SHELL": SHELL, "HOME": os.path.expanduser("~")}  # noqa: PTH111
    if job := current_job():
        slot = job.slot.isoformat() if job.slot else ""
        variables |= {"JOB_ID": str(job.id), "JOB_ATTEMPT": str(job.attempt), "JOB_SLOT": slot}
    return variables


@contextmanager
def guarded() -> Iterator[Callable[[], None]]:
    """Give a new session's leader a function to call. Its group then dies with this process."""
    try:
        os.write(guard(), b"\n")
    except BrokenPipeError:
        replace_guard()
    pipe = guard()

    def enlist() -> None:
        os.write(pipe, b"%d\n" % os.getpid())
        # Ignored and blocked signals would stay so, and a shell cannot undo that.
        for number in signal.valid_signals():
            if signal.getsignal(number) == signal.SIG_IGN:
                signal.signal(number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, [])

    try:
        yield enlist
    except BaseException:
        replace_guard()  # Which ends a command that we were interrupted in starting.
        raise
    with suppress(BrokenPipeError):
        os.write(pipe, b"\n")  # The command ended by itself, so what it left running may live on.


@cache
def guard() -> int:
    """The pipe to this process's guard."""
    reading, writing = os.pipe()
    detach(GUARD, reading)
    os.close(reading)
    return writing


def replace_guard() -> None:
    pipe = guard()
    guard.cache_clear()
    os.close(pipe)


def detach(script: str, stdin: int) -> None:
    """Run a script that is no descendant of ours, and so survives when those are killed."""
    subprocess.run(
        [SHELL, "-c", f"exec 3<&0; ({script}) <&3 &"],
        cwd="/",
        env={"PATH": os.environ.get("PATH", os.defpath)},
        stdin=stdin,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
        check=True,
    )


class Running:
    """A command prints into its own pipe, so no leftover of it can reach a later job's output."""

    def __init__(self, shell: subprocess.Popen[bytes]) -> None:
        assert shell.stdout
        self.shell, self.pipe = shell, shell.stdout
        self.readable = select.poll()
        self.readable.register(self.pipe, select.POLLIN)

    def finish(self) -> None:
        """Pass output on until the shell has ended."""
        with self.pipe:
            try:
                self.relay(lambda: self.shell.poll() is None)
                self.shell.wait()
            except BaseException:
                self.terminate()
                raise
            ends = time.monotonic() + LAST_OUTPUT_SECONDS
            if not self.relay(lambda: time.monotonic() < ends):
                # Or what the command left running would die of a broken pipe.
                detach("cat", self.pipe.fileno())

    def relay(self, go_on: Callable[[], bool]) -> bool:
        """Copy output to our own while `go_on()`. Return whether it has come to its end."""
        with open(1, "wb", closefd=False) as output:
            while True:
                if self.readable.poll(POLL_SECONDS * 1000):
                    if not (data := os.read(self.pipe.fileno(), 1024 * 1024)):
                        return True
                    output.write(data)
                    output.flush()
                if not go_on():
                    return False

    def terminate(self) -> None:
        ends = time.monotonic() + TERMINATE_SECONDS

        def may_clean_up() -> bool:
            self.shell.poll()  # Or its zombie would count as a member of the group.
            return time.monotonic() < ends and self.signal_group(0)

        self.signal_group(signal.SIGTERM)
        while may_clean_up():
            if self.relay(may_clean_up):
                time.sleep(POLL_SECONDS)
        self.signal_group(signal.SIGKILL)
        self.shell.wait()
        self.relay(lambda: False)

    def signal_group(self, number: int) -> bool:
        with suppress(ProcessLookupError, PermissionError):  # macOS: the latter if all are dead.
            os.killpg(self.shell.pid, number)
            return True
        return False


def describe_failure(status: int) -> str:
    """Errors travel to alerts and reports, so this quotes no output: a shell's repeats the line."""
    if status < 0:
        return f"The command was ended by signal {-status} ({signal.strsignal(-status)})."
    return f"The command exited with status {status}."
