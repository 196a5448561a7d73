import socket
import time
from contextlib import ExitStack

PORTS_A_BLOCK = 50


def wait_until(condition, timeout=20, interval=0.05):
    """Return the condition's first true value, or fail at the deadline."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"Still not true after {timeout} s"
        time.sleep(interval)
    return value


def own_ports():
    """Ports below those that the system hands out, in blocks that no other test process uses.

    One that the system picked could go to any socket before its server starts, or in an outage.
    """
    with ExitStack() as claims:
        for first in range(26_000, 32_000, PORTS_A_BLOCK):
            if binds(claims.enter_context(socket.socket()), first):
                yield from filter(is_free, range(first + 1, first + PORTS_A_BLOCK))


def binds(claim, port):
    try:
        claim.bind(("127.0.0.1", port))
    except OSError:
        return False
    return True


def is_free(port):
    with socket.socket() as probe:
        return binds(probe, port)


free_port = own_ports().__next__


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
