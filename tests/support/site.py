"""A real installation: its own data folder, and real `logops` processes."""

import contextlib
import os
import signal
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


class Site:
    def __init__(self, folder, **settings):
        self.folder = folder
        self.program = [sys.executable, str(ROOT / "manage.py")]
        self.processes = []
        inherited = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("LOGOPS_", "DJANGO_"))
        }
        self.env = inherited | {
            "LOGOPS_DATA_DIR": str(folder / "data"),
            "LOGOPS_TIME_ZONE": "UTC",
            **settings,
        }

    def run(self, *arguments, check=True, **options):
        """Run a command to its end."""
        finished = subprocess.run(
            [*self.program, *map(str, arguments)],
            env=self.env,
            capture_output=True,
            text=True,
            timeout=120,
            **options,
        )
        assert not check or finished.returncode == 0, finished.stderr
        return finished

    def start(self, *arguments):
        """Start a command in its own process group. What it prints is in `output()`."""
        with (self.folder / "output.log").open("a") as log:
            process = subprocess.Popen(
                [*self.program, *map(str, arguments)],
                env=self.env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self.processes.append(process)
        return process

    def output(self):
        return (self.folder / "output.log").read_text()

    def kill(self, process):
        if process.poll() is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        process.wait()

    def close(self):
        for process in self.processes:
            self.kill(process)
        if self.processes:
            print(self.output())  # pytest shows this when the test has failed.
