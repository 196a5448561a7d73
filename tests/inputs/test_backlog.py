"""A file that is too long for the table, whose batches are made side by side."""

import gzip
import json
from datetime import UTC, datetime
from random import Random
from unittest.mock import Mock
from zoneinfo import ZoneInfo

import pytest
from django.core.management import call_command

from pipeline.inputs import pieces, readers
from pipeline.models import LogRecord, RotationPolicy, Segment
from pipeline.parsing import access
from pipeline.storage.rotation import rotate
from tests.parsing.reading import read
from tests.storage.samples import found, texts

pytestmark = pytest.mark.django_db


@pytest.fixture(autouse=True)
def small_batches(monkeypatch, settings):
    settings.LOGOPS_TABLE_RECORDS = 50
    monkeypatch.setattr(readers, "PROBE", 4096)
    monkeypatch.setattr(readers, "MIN_BACKLOG", 40)
    monkeypatch.setattr(readers, "MAX_BACKLOG", 150)
    monkeypatch.setattr(readers, "GUESS_RECORDS", 10)
    monkeypatch.setattr(access, "MIN_LINES", 20)


def requests(count):
    endings = ['5 "-" "curl/8"', '7 "https://a.example/" "Bot/1" "-"', '- "-" "say \\"hi\\""']
    for n in range(count):
        start = f"10.0.0.{n % 9} - - [14/Mar/2025:10:{n // 60:02}:{n % 60:02} +0100]"
        yield f'{start} "GET /p/{n} HTTP/1.1" 200 {endings[n % 7 % 3]}'


def hard_to_foresee(random):
    """Stretches in which the last lines of a batch do not tell the state at its end."""
    for n in range(600):
        # Berlin's clocks go through this hour twice, and only the order of lines says which pass.
        yield f"2025-10-26 02:{n // 5 % 60:02}:00 INFO step {n}"
        if random.random() < 0.02:
            yield from (f"\tat shop.Cart.pay(Cart.java:{depth})" for depth in range(60))
        if random.random() < 0.02:
            yield json.dumps({"level": "info", "msg": "wide", "n": list(range(90))}, indent=1)
            yield from (f"no time on line {number}" for number in range(40))


def essence(records):
    keys = ("level", "message", "raw", "format", "fields")
    return [(datetime.fromisoformat(each["time"]), *map(each.get, keys)) for each in records]


@pytest.mark.parametrize(
    ("encoding", "pack"), [("utf-8", bytes), ("utf-16", bytes), ("utf-8", gzip.compress)]
)
def test_wrong_guesses_at_where_batches_end_change_no_record(log, encoding, pack, monkeypatch):
    data = "".join(f"{line}\n" for line in hard_to_foresee(Random(1))).encode(encoding)
    log.write_bytes(pack(data))
    cut = Mock(side_effect=readers.Reader.cut)
    monkeypatch.setattr(readers.Reader, "cut", lambda *arguments: cut(*arguments))
    call_command("ingest", log, "--timezone=Europe/Berlin", f"--encoding={encoding}")

    whole = read(data, zone=ZoneInfo("Europe/Berlin"), encoding=encoding)
    assert essence(sorted(found(), key=lambda each: each["id"])) == essence(whole)
    assert cut.call_count > 2  # It goes on after each wrong guess, and stores the file's end.
    assert {each["time"][11:13] for each in whole} == {"00", "01"}


def test_the_batches_of_a_regular_file_are_each_made_once(log, monkeypatch):
    log.write_text("".join(f"{line}\n" for line in requests(1000)))
    monkeypatch.setattr(pieces, "prepare", prepare := Mock(wraps=pieces.prepare))
    call_command("ingest", log)

    assert sum(call.args[1].height for call in prepare.call_args_list) == 1000
    assert Segment.objects.count() > 5
    assert 40 < LogRecord.objects.count() < 100


def test_the_rotation_policy_says_how_much_of_a_backlog_becomes_rows(log):
    RotationPolicy.objects.create(id=1, table_records=400)
    log.write_text("".join(f"{line}\n" for line in requests(1000)))
    call_command("ingest", log)

    assert 350 < LogRecord.objects.count() < 450


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_files_that_are_already_stored_do_not_keep_new_records_from_the_table(log, pack):
    lines = [f"{line}\n" for line in requests(3000)]
    older = log.with_name("older.log")
    older.write_bytes(pack("".join(lines[:2900]).encode()))
    call_command("ingest", older)
    log.write_text("".join(lines[2900:]))
    call_command("ingest", log, older)

    assert 40 < LogRecord.objects.filter(source=str(log)).count() < 60


def test_access_lines_come_back_whole_from_segments_that_leave_their_text_out(log):
    lines = list(requests(1000))
    log.write_text("".join(f"{line}\n" for line in lines))
    call_command("ingest", log)

    def answers():
        since = datetime(2025, 3, 14, tzinfo=UTC).isoformat()
        return texts(), texts(r're:"\+0100\] .GET /p/7 "'), texts("bot/1 -/p/9", since=since)

    fresh = answers()
    assert all("raw" in each.omitted for each in Segment.objects.live())
    rotate(seal_all=True)

    assert not Segment.objects.live().get().omitted
    assert fresh == answers()
    assert fresh[:2] == (lines[::-1], [lines[7]])
    assert fresh[2] == [each for each in lines[::-1] if "Bot/1" in each and "/p/9" not in each]
