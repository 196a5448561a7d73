"""The supervisor alone, in a real process, over roles that behave as each test needs."""

import os
import re
import signal
import sys

import psutil
import pytest

from tests.support.processes import descendants, wait_until_gone
from tests.support.site import ROOT
from tests.support.waiting import wait_until

SCRIPT = """
import os, signal, subprocess, sys, time
from django.conf import settings
from logops.processes.supervisor import Supervisor

def crashing():
    sys.exit(3)

def stubborn():
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    subprocess.Popen(["sleep", "120"])
    print("started", os.getpid(), flush=True)
    time.sleep(120)

def careful():
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    print("started", os.getpid(), flush=True)
    signal.sigwait([signal.SIGTERM])
    time.sleep(0.3)
    print("work finished", flush=True)

settings.configure(LOGOPS_SHUTDOWN_SECONDS=int(sys.argv[1]))
Supervisor({name: globals()[name] for name in sys.argv[2:]}).run()
"""


@pytest.fixture
def supervise(site):
    site.program = [sys.executable, "-c", SCRIPT]
    site.env["PYTHONPATH"] = str(ROOT)

    def start(*roles, grace=60):
        process = site.start(grace, *roles)
        wait_until(lambda: len(started(site)) == len(set(roles) - {"crashing"}))
        return process

    return start


def started(site):
    return [int(pid) for pid in re.findall(r"started\s*(\d+)", site.output())]


def test_role_that_keeps_failing_is_restarted_ever_more_slowly(site, supervise):
    supervise("crashing", "careful")
    wait_until(lambda: site.output().count("restarting") >= 3)

    delays = re.findall(r"crashing ended with status 3; restarting it in (\S+) s", site.output())
    assert delays[:3] == ["0.25", "0.5", "1"]
    assert len(started(site)) == 1


def test_killed_role_takes_its_children_along_and_is_restarted(site, supervise):
    supervise("stubborn")
    [role] = started(site)
    [child] = psutil.Process(role).children()

    os.kill(role, signal.SIGKILL)

    wait_until_gone([child])
    wait_until(lambda: len(started(site)) == 2)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_stop_lets_running_work_finish(site, supervise, number):
    supervisor = supervise("careful")
    os.killpg(supervisor.pid, number)  # As a terminal does.

    assert supervisor.wait(20) == 0
    assert "work finished" in site.output()


def test_role_that_outstays_the_grace_period_is_killed(site, supervise):
    supervisor = supervise("stubborn", grace=0)
    family = descendants(supervisor)

    supervisor.terminate()

    supervisor.wait(20)
    wait_until_gone(family)
    assert "Killing what has not finished: stubborn" in site.output()


def test_second_ctrl_c_kills_at_once(site, supervise):
    supervisor = supervise("stubborn")
    family = descendants(supervisor)

    supervisor.send_signal(signal.SIGINT)
    wait_until(lambda: "Stopping" in site.output())
    supervisor.send_signal(signal.SIGINT)

    supervisor.wait(20)
    wait_until_gone(family)
