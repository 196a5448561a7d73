"""`logops up` and the roles, as real processes."""

import os
import pty
import re
import socket
import stat
import subprocess
from pathlib import Path

import psutil

from tests.support.processes import descendants, wait_until_gone
from tests.support.waiting import free_port, wait_until

AWAIT_A_RUN = """
import time
from django.utils import timezone
from scheduling.models import Process, TaskState

runs = TaskState.objects.filter(id="generator.update_metrics", last_success_at__gt=timezone.now())
while not runs.exists() or Process.objects.alive().count() < 6:  # Until every role is up, too.
    time.sleep(0.1)
"""


def wait_for_another_run(site):
    site.run("shell", "--command", AWAIT_A_RUN)


def roles_of(supervisor):
    children = psutil.Process(supervisor.pid).children()
    return [child for child in children if "logops-guard" not in child.cmdline()]


def test_up_runs_tasks_follows_files_and_stops_cleanly(any_site):
    log = any_site.folder / "app.log"
    log.write_text("first line\n")
    up = any_site.up("--watch", log, "--watch", f"syslog://127.0.0.1:{free_port()}")
    token = any_site.new_token()
    assert not [each for each in psutil.Process(up.pid).memory_maps() if "polars" in each.path]

    wait_for_another_run(any_site)
    wait_until(lambda: any_site.get("/api/v1/logs/count?q=first", token)[1] == {"count": 1})
    family = descendants(up)
    up.terminate()

    assert up.wait(25) == 0
    wait_until_gone(family)
    assert not re.search("Traceback|WARNING|ERROR", any_site.output())
    heard = "print(*sorted(f'{p.role}:{p.state}' for p in Process.objects.filter(memory__gt=1e6)))"
    assert any_site.run("shell", "-v0", "-c", heard).stdout.split() == [
        f"{role}:STOPPED" for role in ["alerts", "beat", "collector", "web", "worker", "worker"]
    ]


def test_the_process_that_ran_a_rotation_ends_and_so_gives_its_memory_back(site):
    site.run("generate", "--count=30000")
    up = site.up()
    wait_for_another_run(site)
    family = descendants(up)
    site.run("jobs", "submit", "storage.rotate_cold_files", "--wait")

    wait_until(lambda: sum(not each.is_running() for each in family) == 1)
    family = descendants(up)
    wait_for_another_run(site)
    wait_for_another_run(site)
    assert all(each.is_running() for each in family)  # Light tasks end no process.
    assert not re.search("Traceback|WARNING|ERROR", site.output())


def test_killed_roles_come_back_and_a_killed_up_leaves_no_orphans(site):
    up = site.up()
    wait_for_another_run(site)
    family, roles = descendants(up), roles_of(up)
    assert len(roles) == 6

    for role in roles:
        role.kill()
    wait_until_gone(family)
    wait_until(lambda: answers(site))
    wait_for_another_run(site)

    family = descendants(up)
    up.kill()
    wait_until_gone(family)


def answers(site):
    try:
        return site.get("/health/live")[0] == 200
    except OSError:
        return False


def test_first_up_keeps_its_secrets_private_and_a_second_is_refused(empty_site):
    empty_site.up("--port", 0)
    data = empty_site.folder / "data"

    assert empty_site.admin_password not in empty_site.output()
    assert str(data / "admin_password") in empty_site.output()
    for name in ["admin_password", "secret_key", "logops.sqlite3"]:
        assert stat.S_IMODE((data / name).stat().st_mode) == 0o600
    second = empty_site.run("up", "--port", 0, check=False)
    assert second.returncode == 1
    assert "already running" in second.stderr


def test_first_password_is_shown_on_a_terminal_and_then_not_stored(empty_site):
    screen, terminal = pty.openpty()
    command = [*empty_site.program, "token", "create", "admin"]
    subprocess.run(command, env=empty_site.env, stdout=terminal, stderr=terminal, check=True)
    shown = os.read(screen, 1000).decode()
    os.close(screen)
    os.close(terminal)

    assert re.search(r"only this once: \S{20}", shown)
    assert not Path(empty_site.env["LOGOPS_DATA_DIR"], "admin_password").exists()


def test_taken_port_is_explained(site):
    with socket.create_server(("127.0.0.1", 0)) as other:
        port = other.getsockname()[1]
        finished = site.run("up", "--port", port, check=False)
    assert finished.returncode == 1
    assert f"Port {port} is already in use" in finished.stderr


def test_up_migrates_postgresql_though_a_single_role_does_not(empty_site, postgresql):
    empty_site.env["LOGOPS_DATABASE_URL"] = postgresql.new_database()
    empty_site.env["LOGOPS_BROKER_URL"] = f"redis://127.0.0.1:{free_port()}"

    for role in ["web", "beat", "worker", "collect"]:
        refusal = empty_site.run(role, check=False)
        assert (refusal.returncode, "Run `logops migrate` first" in refusal.stderr) == (1, True)
    assert "Cannot reach the broker" in empty_site.run("up", "--port", 0, check=False).stderr
    empty_site.run("migrate", "--check")


def test_readiness_follows_the_broker(site, redis):
    site.env["LOGOPS_BROKER_URL"] = redis.url
    site.up(command="web")

    redis.stop()
    down = {"status": "unavailable", "database": "ok", "broker": "unreachable"}
    assert site.get("/health/ready") == (503, down)
    assert site.get("/health/live")[0] == 200

    redis.start()
    assert site.get("/health/ready")[0] == 200
