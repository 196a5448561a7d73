import signal
from contextlib import suppress

import psutil

from tests.support.waiting import wait_until


def descendants(process):
    return psutil.Process(process.pid).children(recursive=True)


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def wait_until_gone(processes):
    assert processes
    wait_until(lambda: not any(map(is_alive, processes)))


def kill_with_descendants(process):
    """A role runs in a process group of its own, below its supervisor."""
    # Stopped first, or it could start another meanwhile. A fork that is under way still ends.
    parent = psutil.Process(process.pid)
    parent.send_signal(signal.SIGSTOP)
    wait_until(lambda: parent.status() == psutil.STATUS_STOPPED)
    family = [parent, *descendants(process)]
    for member in family:
        with suppress(psutil.NoSuchProcess):
            member.kill()
    wait_until_gone(family)
