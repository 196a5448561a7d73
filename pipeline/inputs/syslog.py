"""Receives one source's syslog over TCP and UDP.

A thread for each protocol fills a bounded queue, and a third stores from it. When storage falls
behind, TCP is no longer read, which holds its senders back. UDP cannot wait, so it is counted.
"""

import logging
import selectors
import socket
import struct
import sys
import threading
import time
import uuid
from collections import deque
from contextlib import ExitStack, suppress
from itertools import islice
from typing import TYPE_CHECKING, Any

from django.conf import settings
from django.db import Error, connection
from django.db.models import F

from pipeline.inputs.dispatch import dispatch
from pipeline.inputs.follower import POLL_INTERVAL
from pipeline.inputs.opening import cause
from pipeline.inputs.syslog_messages import MAX_MESSAGE, Framer, Message, read_messages
from pipeline.models import Source

if TYPE_CHECKING:
    from pipeline.parsing.parser import Parsed

logger = logging.getLogger(__name__)

MAX_CONNECTIONS = 500
MAX_WAITING = 64 << 20  # Bytes. TCP stops at half of it, which leaves room for UDP.
OVERHEAD = 200  # About what a waiting message takes in memory, beside its text.
MAX_BATCH = 5_000
RECEIVE_BUFFER = 8 << 20  # Asked of the kernel for UDP. It may grant less.
DRAIN_SECONDS = 2  # How long a sender that never pauses can delay a stop.
SO_MEMINFO = 55  # Linux's figures for a socket. The ninth counts its dropped datagrams.


class Listener:
    def __init__(self, source: Source) -> None:
        """Start to receive, or raise OSError if the address cannot be had."""
        self.source = source
        family, *_, address = socket.getaddrinfo(*source.address, type=socket.SOCK_STREAM)[0]
        with ExitStack() as opened:
            self.tcp = opened.enter_context(socket.create_server(address, family=family))
            self.udp = opened.enter_context(socket.socket(family, socket.SOCK_DGRAM))
            self.udp.bind(address)
            self.sockets = opened.pop_all()
        with suppress(OSError):
            self.udp.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, RECEIVE_BUFFER)
        self.lock = threading.Lock()
        self.waiting: deque[Message] = deque()
        self.waiting_bytes = self.connections = 0
        self.stored = self.refused = self.overflowed = 0
        self.counted = (0, 0)  # The stored and the dropped that the source's status has.
        self.error = ""
        self.state: dict[str, Any] = {}
        self.batch: tuple[str, Parsed] | None = None  # Kept with its key until it is stored.
        self.receive_until = self.store_until = float("inf")
        self.receivers = [threading.Thread(target=each) for each in (self.read_tcp, self.read_udp)]
        self.storer = threading.Thread(target=self.keep_storing)
        for thread in (*self.receivers, self.storer):
            thread.start()

    def close(self) -> None:
        """Take what has already arrived, and store it all unless storage stays out."""
        self.receive_until = time.monotonic() + DRAIN_SECONDS
        self.store_until = self.receive_until + settings.LOGOPS_SHUTDOWN_SECONDS
        for thread in (*self.receivers, self.storer):
            thread.join()
        self.sockets.close()

    @property
    def stopping(self) -> bool:
        return self.receive_until < float("inf")

    def errors(self) -> dict[str, str]:
        crowded = self.connections >= MAX_CONNECTIONS
        errors = {
            "storage": self.error,
            "tcp": f"at the limit of {MAX_CONNECTIONS} connections; others wait" if crowded else "",
        }
        return {part: error for part, error in errors.items() if error}

    def add(self, data: bytes, sender: str, *, continued: bool = False) -> None:
        if data := data.rstrip(b"\r\n\0"):
            with self.lock:
                self.waiting.append(Message(data, sender, time.time(), continued))
                self.waiting_bytes += len(data) + OVERHEAD

    def read_udp(self) -> None:
        self.udp.settimeout(POLL_INTERVAL)
        while time.monotonic() < self.receive_until:
            try:
                data, (sender, *_) = self.udp.recvfrom(MAX_MESSAGE)
            except OSError:
                if self.stopping:
                    return
                continue
            if self.waiting_bytes < MAX_WAITING:
                self.add(data, sender)
            else:
                self.refused += 1

    def read_tcp(self) -> None:
        self.tcp.setblocking(False)
        with selectors.DefaultSelector() as selector:
            selector.register(self.tcp, selectors.EVENT_READ)
            while time.monotonic() < self.receive_until:
                ready = selector.select(POLL_INTERVAL)
                if self.stopping and not ready:
                    break
                for key, _ in ready:
                    # At a stop, what the kernel has acknowledged may take UDP's room too.
                    while self.waiting_bytes >= MAX_WAITING / (1 if self.stopping else 2):
                        if time.monotonic() >= self.receive_until:
                            break
                        time.sleep(POLL_INTERVAL / 10)
                    if key.data:
                        self.receive(selector, *key.data)
                    else:
                        self.accept(selector)
            for key in list(selector.get_map().values()):
                if key.data:
                    self.receive(selector, *key.data, last=True)

    def accept(self, selector: selectors.BaseSelector) -> None:
        try:
            peer, (sender, *_) = self.tcp.accept()
        except OSError:
            time.sleep(POLL_INTERVAL / 10)  # It has gone, or there is no descriptor for it yet.
            return
        peer.setblocking(False)
        with suppress(OSError):  # Frees the place of a sender that has vanished.
            peer.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        selector.register(peer, selectors.EVENT_READ, (peer, sender, Framer()))
        self.connections += 1
        if self.connections == MAX_CONNECTIONS:
            selector.unregister(self.tcp)

    def receive(
        self,
        selector: selectors.BaseSelector,
        peer: socket.socket,
        sender: str,
        framer: Framer,
        *,
        last: bool = False,
    ) -> None:
        try:
            data = b"" if last else peer.recv(MAX_MESSAGE)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        for message, continued in framer.feed(data):
            self.add(message, sender, continued=continued)
        if not data:
            selector.unregister(peer)
            peer.close()
            if self.connections == MAX_CONNECTIONS:
                selector.register(self.tcp, selectors.EVENT_READ)
            self.connections -= 1

    def keep_storing(self) -> None:
        while any(thread.is_alive() for thread in self.receivers) or self.waiting:
            if self.error or len(self.waiting) < MAX_BATCH:
                time.sleep(POLL_INTERVAL)
            try:
                if self.waiting:
                    self.store_batch()
                self.error = ""
            except Exception as error:
                if not self.error:
                    logger.error("Syslog is paused and will retry: %s", error)
                self.error = cause(error) or repr(error)
                connection.close()
                if time.monotonic() >= self.store_until:
                    logger.error("Syslog stopped with %d messages not stored", len(self.waiting))
                    self.refused += len(self.waiting)
                    break
            self.count()
        self.count()
        connection.close()

    def store_batch(self) -> None:
        if self.batch is None:
            with self.lock:
                messages = list(islice(self.waiting, MAX_BATCH))
            parsed = read_messages(messages, self.source.options(), self.state)
            self.batch = uuid.uuid4().hex, parsed
        # With the same key again, in case a commit went through and only its answer was lost.
        key, parsed = self.batch
        dispatch(self.source.name or "syslog", parsed.frame, key=key)
        self.batch, self.state = None, parsed.state
        self.stored += parsed.frame.height
        with self.lock:
            for _ in range(parsed.frame.height):
                self.waiting_bytes -= len(self.waiting.popleft().data) + OVERHEAD

    def count(self) -> None:
        """Add what is new to the source's status. In an outage, that waits for the next call."""
        if sys.platform == "linux":
            with suppress(OSError, struct.error):
                figures = self.udp.getsockopt(socket.SOL_SOCKET, SO_MEMINFO, 36)
                self.overflowed = struct.unpack("9I", figures)[8]
        totals = (self.stored, self.refused + self.overflowed)
        if totals == self.counted:
            return
        stored, dropped = (now - then for now, then in zip(totals, self.counted, strict=True))
        try:
            self.source.status_here().update(
                records=F("records") + stored, dropped=F("dropped") + dropped
            )
            self.counted = totals
        except Error:
            connection.close()
