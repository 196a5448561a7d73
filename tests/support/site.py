"""A real installation: its own data folder, and real `logops` processes."""

import contextlib
import json
import os
import re
import signal
import subprocess
import sys
import urllib.error
import urllib.request
from pathlib import Path

from tests.support.waiting import free_port, wait_until

ROOT = Path(__file__).resolve().parents[2]


class Site:
    def __init__(self, folder, **settings):
        self.folder = folder
        self.program = [sys.executable, str(ROOT / "manage.py")]
        self.processes = []
        inherited = {  # Without saved bytecode, every process would compile logops anew.
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("LOGOPS_", "DJANGO_", "PYTHONDONTWRITEBYTECODE"))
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

    def up(self, *arguments, command="up"):
        """Start `up` on a free port, wait until it is ready, and set `url`."""
        (self.folder / "output.log").touch()
        earlier = len(self.output())
        process = self.start(command, "--port", free_port(), *arguments)

        def announcement():
            assert process.poll() is None, self.output()
            return re.search(r"Ready at (\S+)/\n", self.output()[earlier:])

        self.url = wait_until(announcement, timeout=60)[1]
        return process

    def get(self, path, token=None):
        """Return the status, and the body as JSON or as text."""
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            response = opener.open(urllib.request.Request(self.url + path, None, headers), None, 30)
        except urllib.error.HTTPError as refusal:
            response = refusal
        with response:
            is_json = response.headers.get_content_type() == "application/json"
            return response.status, json.load(response) if is_json else response.read().decode()

    def new_token(self):
        return self.run("token", "create", "admin").stdout.strip()

    @property
    def admin_password(self):
        return (self.folder / "data" / "admin_password").read_text().strip()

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
        if self.processes and "PYTEST_CURRENT_TEST" in os.environ:
            print(self.output())  # pytest shows this when the test has failed.
