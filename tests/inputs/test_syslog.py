import signal
import socket
import subprocess
from contextlib import ExitStack, closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.inputs import syslog
from pipeline.inputs.dispatch import Unavailable, dispatch
from pipeline.inputs.sources import watch
from pipeline.inputs.syslog_messages import MAX_MESSAGE, Framer, Message, read_messages
from pipeline.models import LogRecord, SourceStatus
from pipeline.parser_options import parser_options
from tests.inputs import installed
from tests.inputs.conftest import Driven, numbered, stored, text
from tests.support.services import Server, find_program
from tests.support.waiting import free_port, is_listening, wait_until

LOOPBACK = "127.0.0.1"


def counted(message):
    return b"%d %s" % (len(message), message)


def connect(port):
    return socket.create_connection((LOOPBACK, port), timeout=20)


def send_udp(port, *messages):
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        for message in messages:
            sender.sendto(message, (LOOPBACK, port))


@pytest.fixture
def port():
    return free_port()


@pytest.fixture
def listening(transactional_db, port):
    watch(f"syslog://:{port}")
    with closing(Driven()) as driven:
        driven.run()
        yield driven


@given(st.lists(st.integers(1, 20), min_size=1))
def test_both_framings_give_the_same_messages_however_the_stream_is_cut(sizes):
    stream = counted(b"<13>a\nb") + b"<13>c\r\n200 OK\n<13>d\0" + counted(b"<13>e") + b"<13>f"
    framer, messages = Framer(), []
    for size in sizes * (len(stream) + 1):
        piece, stream = stream[:size], stream[size:]
        messages += [message.rstrip(b"\r\n\0") for message, _ in framer.feed(piece)]
    assert messages == [b"<13>a\nb", b"<13>c", b"200 OK", b"<13>d", b"<13>e", b"<13>f"]


@settings(max_examples=40)
@given(st.lists(st.sampled_from([b"", b"<1>", b"<11>1 - - - - - - "]), min_size=1), st.data())
def test_any_message_is_exactly_one_record(openings, data):
    bodies = st.binary(min_size=1) | st.sampled_from([b"{", b" at a\n<13>b", b"\r\0\0\1\1\1\1"])
    messages = [Message(opening + data.draw(bodies), "peer", 1e9) for opening in openings]
    frame = read_messages(messages, parser_options(), {}).frame
    assert frame["format"].to_list() == ["syslog"] * len(messages)


def test_a_message_keeps_its_lines_and_gets_what_it_does_not_state(listening, port):
    whole = "<11>1 2025-01-31T10:00:00Z web shop 7 - - Failed\n2025-01-31 10:00:00 INFO inner"
    send_udp(port, whole.encode(), b"bare caf\xe9\n")
    wait_until(lambda: len(stored(source="syslog")) == 2)
    first, bare = LogRecord.objects.order_by("id")
    assert (first.raw, first.message) == (whole, "Failed\n2025-01-31 10:00:00 INFO inner")
    assert (first.level, first.fields["host"], first.time.year) == ("error", "web", 2025)
    assert (bare.raw, bare.fields["host"]) == (r"bare caf\xe9", LOOPBACK)
    assert bare.time > first.time


@pytest.mark.parametrize("frame", [counted, lambda message: message + b"\n"])
def test_an_overlong_message_is_split_and_marked(listening, port, frame):
    long = b"<13>" + b"x" * 2 * MAX_MESSAGE
    with connect(port) as sender:
        sender.sendall(frame(long) + frame(b"<13>next"))
    wait_until(lambda: len(stored()) == 4)
    assert "".join(stored()[:3]) == long.decode()
    marks = [each.fields.get("continued") for each in LogRecord.objects.order_by("id")]
    assert marks == [None, True, True, None]


def test_connections_past_the_limit_wait_for_their_turn(listening, port, monkeypatch):
    monkeypatch.setattr(syslog, "MAX_CONNECTIONS", 2)
    with ExitStack() as stack:
        senders = [stack.enter_context(connect(port)) for _ in range(3)]
        for number, sender in enumerate(senders):
            sender.sendall(b"%d\n" % number)
        wait_until(lambda: len(stored()) == 2)
        listening.run()
        assert "limit of 2 connections" in SourceStatus.objects.get().errors["tcp"]
        assert sorted(stored()) == ["0", "1"]
        senders[0].close()
        wait_until(lambda: len(stored()) == 3)


def test_an_outage_holds_tcp_back_and_counts_what_udp_drops(listening, port, monkeypatch):
    def store_but_lose_the_answer(*arguments, **options):
        dispatch(*arguments, **options)
        raise Unavailable("no answer")

    monkeypatch.setattr(syslog, "MAX_WAITING", 10 * (syslog.OVERHEAD + 1))
    monkeypatch.setattr(syslog, "dispatch", store_but_lose_the_answer)
    [listener] = listening.collector.listeners.values()
    send_udp(port, *[b"u"] * 30)
    wait_until(lambda: listener.error and SourceStatus.objects.get().dropped == 20)
    with connect(port) as sender:
        sender.sendall(text(numbered(0, 100)).encode())
    listening.run()
    status = SourceStatus.objects.get()
    assert (status.errors, status.lag) == ({"storage": "no answer"}, syslog.MAX_WAITING)

    monkeypatch.setattr(syslog, "dispatch", dispatch)
    wait_until(lambda: SourceStatus.objects.get().records == 110)
    assert stored() == ["u"] * 10 + numbered(0, 100)


def test_a_port_in_use_is_shown_and_tried_again(transactional_db, port):
    source = watch(f"syslog://:{port}")
    with closing(Driven()) as collector:
        with socket.create_server((LOOPBACK, port)):
            collector.run()
            assert "already in use" in source.statuses.get().errors[source.pattern]
        collector.run()
        assert source.state == "collecting"
        assert collector.collector.listeners[source.pk].tcp.getsockname() == (LOOPBACK, port)
        source.delete()
        collector.run()
        assert not is_listening(port)


@pytest.mark.parametrize(
    "pattern", ["syslog://", "syslog://host", "syslog://:0", "syslog://:70000"]
)
def test_an_address_with_no_usable_port_is_refused(admin_client, pattern):
    response = admin_client.post("/api/v1/sources", {"pattern": pattern}, "application/json")
    assert "Give a port" in response.json()["pattern"][0]


class Rsyslog(Server):
    """Forwards what it receives to a port, once in each framing."""

    def __init__(self, target):
        self.target = target

    def command(self):
        forward = f'type="omfwd" protocol="tcp" target="{LOOPBACK}" port="{self.target}"'
        (self.folder / "rsyslog.conf").write_text(f"""
            global(workDirectory="{self.folder}")
            module(load="imtcp")
            input(type="imtcp" address="{LOOPBACK}" port="{self.port}" ruleset="forward")
            ruleset(name="forward") {{
                action({forward})
                action({forward} TCP_Framing="octet-counted"
                       template="RSYSLOG_SyslogProtocol23Format")
            }}
        """)
        files = ["-f", self.folder / "rsyslog.conf", "-i", self.folder / "pid"]
        return [find_program("rsyslogd"), "-n", *files]


def logger(port, message, *options):
    target = ["--server", LOOPBACK, "--port", str(port), "--tag=shop", "--priority=local3.err"]
    subprocess.run([find_program("logger"), *target, *options, message], check=True)


def test_logger_and_rsyslog_deliver(site, port):
    installed.watch(site, f"syslog://:{port}")
    site.start("collect")
    wait_until(lambda: is_listening(port))
    ways = [[protocol, rfc] for protocol in ("-T", "-d") for rfc in ("--rfc3164", "--rfc5424")]
    ways.append(["-T", "--octet-count"])
    for number, way in enumerate(ways):
        logger(port, f"café {number}", *way)
    with Rsyslog(port) as rsyslog:
        logger(rsyslog.port, "forwarded", "-T", "--rfc3164")
        wait_until(lambda: installed.count(site) == 7)
    found = list(installed.records(site))
    expected = [*(f"café {number}" for number in range(5)), "forwarded", "forwarded"]
    assert sorted(each["message"].strip() for each in found) == expected
    read = {(each["level"], each["fields"]["app"], each["fields"]["facility"]) for each in found}
    assert read == {("error", "shop", "local3")}


def test_what_arrives_in_a_database_outage_is_stored_before_a_stop(cluster_site, postgresql, port):
    installed.watch(cluster_site, f"syslog://:{port}")
    collector = cluster_site.start("collect")
    wait_until(lambda: is_listening(port))
    with connect(port) as sender:
        postgresql.stop()
        try:
            sender.sendall(text(numbered(0, 6000)).encode())
            wait_until(lambda: "Syslog is paused" in cluster_site.output())
            sender.sendall(text(numbered(6000, 12_000)).rstrip().encode())
            collector.send_signal(signal.SIGTERM)
        finally:
            postgresql.start()
        assert collector.wait(30) == 0
    assert installed.lines(cluster_site) == numbered(0, 12_000)
