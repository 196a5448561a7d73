from zoneinfo import ZoneInfo

import pytest

from pipeline.parsing.custom import from_nginx, from_pattern
from pipeline.parsing.parser import Options
from tests.parsing.reading import clock, column, read, read_one
from tests.parsing.samples import ACCESS, SAMPLES, VISIT


@pytest.mark.parametrize(("line", "name", "level", "message", "fields"), SAMPLES)
def test_a_line_is_read_with_no_configuration(line, name, level, message, fields):
    record = read_one(line)

    assert (record["format"], record["level"], record["fields"]) == (name, level, fields)
    assert (clock(record), record["raw"]) == ("2025-03-14 10:20:30", line)
    assert message is ... or record["message"] == (message or line)


def test_a_file_of_every_format_gives_what_each_line_gives_alone():
    lines = [sample[0] for sample in SAMPLES]
    assert read("\n".join(lines)) == [read_one(line) for line in lines]


def test_a_file_long_enough_for_the_bulk_paths_gives_what_each_line_gives_alone():
    lines = [sample[0] for sample in SAMPLES]
    assert read("\r\n".join(lines * 350)) == read("\n".join(lines)) * 350


def test_a_line_that_fits_nothing_is_kept_as_plain_text():
    records = read('hello\nWARNING:root:late\n{"cut": "sho\n[main] ERROR Cart - late\n')
    assert [(each["format"], each["level"], each["message"]) for each in records] == [
        ("plain", "unknown", "hello"),
        ("plain", "warning", "WARNING:root:late"),
        ("plain", "unknown", '{"cut": "sho'),
        ("plain", "error", "[main] ERROR Cart - late"),
    ]


@pytest.mark.parametrize(
    "line", ["INFO:jobs:Next run is at 2024-01-01 10:00:00", "INFO saved db-20240101T100000.tar"]
)
def test_a_time_that_a_message_mentions_is_not_the_records_own(line):
    records = read(f"{line}\nERROR:jobs:late\n")
    assert [each["level"] for each in records] == ["info", "error"]
    assert clock(records[0]) == "2025-06-15 12:00:00"


def test_a_given_format_is_the_only_one_tried():
    data = f'{ACCESS}\n{{"msg": "a"}}\n'
    assert column("format", data, format="json") == ["plain", "json"]
    assert column("format", data, format="plain") == ["plain", "plain"]


def test_w3c_columns_follow_the_latest_directive_and_times_are_utc():
    data = (
        b"#Software: IIS\n#Fields: date time c-ip cs(User-Agent) sc-status\n"
        b"2025-03-14 10:20:30 10.0.0.1 curl/8 503\n"
        b"#Fields: date time sc-status time-taken\n2025-03-14 10:20:31 200 15\n"
    )
    for cuts in ((), range(0, len(data), 7)):
        first, second = read(data, cuts, zone=ZoneInfo("Asia/Tokyo"))
        assert (clock(first), first["level"]) == ("2025-03-14 10:20:30", "error")
        assert first["fields"] == {"client": "10.0.0.1", "user_agent": "curl/8", "status": 503}
        assert second["fields"] == {"status": 200, "time_taken": "15"}


def test_a_pattern_makes_a_format():
    pattern = r"(?<level>\w) (?P<time>\d+) (?P<status>\w+) (?P<start>\d+)(,| )(?P<message>.*)"
    data = "E 1741947630 paid 3 late\n  more\nI 1741947631 200 4,fine\n"
    first, second = read(data, format=from_pattern("till", pattern))

    assert (first["format"], first["level"], first["message"]) == ("till", "error", "late\n  more")
    assert (clock(first), first["fields"]) == (
        "2025-03-14 10:20:30",
        {"status": "paid", "start": "3"},
    )
    assert second["fields"] == {"status": 200, "start": "4"}


def test_a_blank_line_is_no_record_even_if_the_pattern_fits_it():
    assert column("raw", "a\n\n \nb", format=from_pattern("all", "(?P<message>.*)")) == ["a", "b"]


@pytest.mark.parametrize("name", ["row", "raw", "format", "extra", "opens", "fragment", "text"])
def test_a_group_may_have_any_name(name):
    record = read_one("a", format=from_pattern("till", f"(?P<{name}>.*)"))
    assert (record["format"], record["fields"]) == ("till", {name: "a"})


def test_an_nginx_directive_makes_a_format():
    directive = """log_format timed '$remote_addr - $remote_user [$time_local] "$request" '
        '$status $body_bytes_sent $upstream_addr rt=${request_time}s';"""
    record = read_one(f"{ACCESS} a:1, b:2 rt=0.25s", format=from_nginx("timed", directive))

    assert record["fields"] == VISIT | {"upstream_addr": "a:1, b:2", "request_time": "0.25"}
    assert (clock(record), record["level"]) == ("2025-03-14 10:20:30", "info")


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: from_pattern("a", "(?P<a>.*"), "unclosed group"),
        (lambda: from_pattern("a", "(?P<a>.)(?=b)"), "look-around"),
        (lambda: from_pattern("a", "(.*)"), "no named group"),
        (lambda: from_pattern("a", "(?P<a>(.{900}){900})"), "not valid"),
        (lambda: from_nginx("a", "combined"), "no variable"),
        (lambda: Options(format="xml"), "Unknown format 'xml'. Use access"),
        (lambda: Options(encoding="base64"), "Unknown encoding 'base64'"),
        (lambda: Options(date_order="us"), "Unknown date order 'us'"),
    ],
)
def test_bad_configuration_is_refused_with_its_cause(make, cause):
    with pytest.raises(ValueError, match=cause):
        make()
