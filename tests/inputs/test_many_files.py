from contextlib import closing
from datetime import UTC, datetime
from unittest.mock import Mock
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.inputs import collector as collector_module
from pipeline.inputs import pieces
from pipeline.inputs.together import Share, parse_together
from pipeline.models import SourceStatus
from pipeline.parsing.parser import Flush, Options, parse
from tests.inputs.conftest import Driven, append, stored, text

OPTIONS = Options(zone=ZoneInfo("Europe/Berlin"))
WRITTEN_AT = datetime(2025, 10, 27, tzinfo=UTC)
REGULAR = [
    '10.0.0.1 - - [20/Oct/2025:10:00:{:02} +0000] "GET / HTTP/1.1" 200 1',
    '{{"time": "2025-10-20T10:00:{:02}Z", "msg": "hello"}}',
    "2025-10-20T10:00:{:02}Z stdout F hello",
    "2025-10-20 10:00:{:02},000 INFO shop: hello",
    "Oct 20 10:00:{:02} web shop[1]: hello",
]
ODD = [
    *("", "{{", "ValueError: {}", '{{"n": {}}}', "#Fields: date time"),
    "2025-10-20T10:00:{:02}Z stdout P hel",
    "2025-10-20T10:00:{:02}Z stdout F \tat main",
    "2025-10-26 02:{:02}:00,000 INFO shop: in the repeated hour",
    "13/10/2025 10:00:{:02} INFO day first",
    "01/10/2025 10:00:{:02} INFO in doubt",
]


@settings(max_examples=40)
@given(st.sampled_from(REGULAR), st.data())
def test_files_that_share_a_parse_get_what_they_would_alone(usual, data):
    def alone(lines, state, flush):
        return parse(lines, OPTIONS, state=state, written_at=WRITTEN_AT, flush=flush)

    odd = data.draw(st.lists(st.sampled_from(ODD + REGULAR), max_size=1))
    line = st.builds(str.format, st.sampled_from([usual, usual, *odd]), st.integers(0, 59))
    lines = st.lists(line, min_size=1, max_size=3).map(text).map(str.encode)
    share = st.builds(Share, lines, st.sampled_from([Flush.NONE, Flush.LINES]))
    shares = data.draw(st.lists(share, min_size=2, max_size=3))
    state = alone(f"{usual.format(0)}\n".encode(), {}, Flush.LINES).state

    parts = parse_together(shares, OPTIONS, state["takes"], WRITTEN_AT)
    assert parts or odd
    for (lines, flush), part in zip(shares, parts, strict=False):
        expected = alone(lines, state, flush)
        assert (part.frame.rows(), part.consumed) == (expected.frame.rows(), expected.consumed)
        assert part.state == expected.state or not part.consumed


@pytest.mark.parametrize("line", [REGULAR[0], REGULAR[3]])
def test_busy_files_share_a_batch_and_each_line_is_stored_once(
    collector, source, folder, line, monkeypatch
):
    logs = {folder / f"{name}.log": f"{line} {name}" for name in "abc"}

    def write(*seconds):
        for log, own in logs.items():
            append(log, text(map(own.format, seconds)))

    write(0)
    collector.run()
    with closing(Driven()) as rival:
        write(1)
        rival.run()
        write(2, 3)
        collector.run()  # Its positions are stale.
    monkeypatch.setattr(pieces, "parse", Mock(side_effect=AssertionError))
    write(4, 5)
    collector.run()
    assert len(stored()) == 18
    monkeypatch.undo()
    collector.restart()
    write(6)
    collector.run()
    for log, own in logs.items():
        assert stored(source=str(log)) == [own.format(second) for second in range(7)]
    assert SourceStatus.objects.get().records == 21


def test_among_many_files_a_long_quiet_one_is_noticed_within_a_second(
    collector, source, folder, monkeypatch
):
    monkeypatch.setattr(collector_module, "FILES_A_TURN", 1)
    logs = [folder / f"{name}.log" for name in "abcdef"]
    for log in logs:
        log.touch()
    collector.run(70, step=10)
    monkeypatch.setattr(collector.collector.scan, "is_current", lambda: True)
    for log in logs:
        append(log, "awake\n")
    collector.run(1)
    assert stored() == ["awake"] * 6
