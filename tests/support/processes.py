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
