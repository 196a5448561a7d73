from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.parsing.times import Calendar
from tests.parsing.reading import WRITTEN, Feed, Flush, clock, read, read_one

BERLIN = ZoneInfo("Europe/Berlin")


def times(*written, **options):
    return [
        clock(each) for each in read("".join(f"{time} INFO a\n" for time in written), **options)
    ]


@pytest.mark.parametrize(
    ("written", "instant"),
    [
        ("2025-03-14 10:20:30", "2025-03-14 09:20:30"),
        ("2025-03-14T10:20:30.123456789Z", "2025-03-14 10:20:30.123456"),
        ("2025-03-14 10:20:30,5 -0330", "2025-03-14 13:50:30.500000"),
        ("2025-03-14 10:20:30:250", "2025-03-14 09:20:30.250000"),
        ("2025-07-14 10:20:30 CEST", "2025-07-14 08:20:30"),
        ("2025-07-14 10:20:30 PDT", "2025-07-14 17:20:30"),
        ("Fri Mar 14 10:20:30 EST 2025", "2025-03-14 15:20:30"),
        ("Fri, 14 Mar 2025 10:20:30 GMT", "2025-03-14 10:20:30"),
        ("Fri Mar 14 2025 10:20:30 GMT-0500", "2025-03-14 15:20:30"),
        ("2025-03-14 10:20:30 UTC+3", "2025-03-14 07:20:30"),
        ("14-Mar-2025 10:20:30 America/Argentina/Salta", "2025-03-14 13:20:30"),
        ("2025-03-14 10:20:30 Shop/Cart", "2025-03-14 09:20:30"),
        ("20250314T102030.5Z", "2025-03-14 10:20:30.500000"),
        ("03-14 10:20:30", "2025-03-14 09:20:30"),
        ("March 14, 2025 12:20:30 AM", "2025-03-13 23:20:30"),
        ("03/14/2025 1:20:30 PM", "2025-03-14 12:20:30"),
        ("04.03.2025 10:20:30", "2025-03-04 09:20:30"),
        ("20250314 10:20:30", "2025-03-14 09:20:30"),
        ("10:20:30.001", "2025-06-15 08:20:30.001000"),
        ("23:20:30", "2025-06-14 21:20:30"),
        ("Feb 29 10:20:30", "2024-02-29 09:20:30"),
        ("2025-03-30 02:30:00", "2025-03-30 01:30:00"),  # Skipped, so 03:30 by the new clock.
    ],
)
def test_a_time_is_read_in_its_own_zone_or_else_the_sources(written, instant):
    assert times(written, zone=BERLIN) == [instant]


def test_offsets_may_differ_within_a_file():
    written = ["2025-03-14T10:00:01Z", "2025-03-14T13:00:02+03:00", "2025-03-14T10:00:03Z"]
    assert times(*written) == [f"2025-03-14 10:00:0{second}" for second in (1, 2, 3)]


def test_a_shared_abbreviation_means_what_it_does_in_the_sources_zone():
    assert times("2025-01-01 12:00:00 CST", zone=ZoneInfo("Asia/Shanghai")) == [
        "2025-01-01 04:00:00"
    ]
    assert times("2025-01-01 12:00:00 CST") == ["2025-01-01 18:00:00"]


@pytest.mark.parametrize("max_records", [None, 1])
def test_a_repeated_hour_is_resolved_by_file_order(max_records):
    written = [
        f"2024-10-27 {time}"
        for time in ("02:10:00", "02:50:05", "02:50:00", "02:10:00", "02:55:00")
    ]
    found = times(*written, zone=BERLIN, max_records=max_records)
    assert [time[11:16] for time in found] == ["00:10", "00:50", "00:50", "01:10", "01:55"]


def test_a_time_with_no_year_is_at_most_a_day_after_the_file_was_written():
    new_year = datetime(2026, 1, 1, 0, 5, tzinfo=UTC)
    found = times("Dec 31 20:00:00", "Jan  1 23:00:00", "Jan  2 01:00:00", written_at=new_year)
    assert [time[:4] for time in found] == ["2025", "2026", "2025"]


@pytest.mark.parametrize(
    "number", ["1741947630", "1741947630000", "1741947630000000000", "1.74194763e9"]
)
def test_a_number_is_a_time_in_whichever_unit_fits(number):
    assert clock(read_one(f'{{"ts": {number}}}')) == "2025-03-14 10:20:30"


def test_an_ambiguous_date_is_marked_and_not_guessed():
    record = read_one("01/02/2024 10:00:00 INFO a")
    assert (clock(record), record["fields"]) == (
        "2025-06-15 12:00:00",
        {"ambiguous_time": "01/02/2024 10:00:00"},
    )


def test_a_day_and_month_with_no_year_are_not_guessed_either():
    assert read_one("01-02 10:00:00 INFO a")["fields"] == {"ambiguous_time": "01-02 10:00:00"}
    assert times("01-02 10:00:00", date_order="ymd") == ["2025-01-02 10:00:00"]
    assert times("03-31 10:00:00", "04-01 10:00:00")[1] == "2025-04-01 10:00:00"


def test_the_order_of_day_and_month_comes_from_the_option_or_an_earlier_date():
    assert times("01/02/2024 10:00:00", date_order="dmy") == ["2024-02-01 10:00:00"]
    assert times("01/31/2024 10:00:00", "02/01/2024 10:00:00")[1] == "2024-02-01 10:00:00"


def test_an_impossible_time_is_marked():
    assert read_one("2025-02-31 10:00:00 INFO a")["fields"] == {
        "unread_time": "2025-02-31 10:00:00"
    }


def test_a_record_with_no_time_takes_the_one_before_unless_the_file_paused():
    feed = Feed()
    first, second = feed('{"ts": 1741947630}\nhello\n', Flush.LINES)
    [third] = feed("later\n", Flush.LINES)
    assert first["time"] == second["time"]
    assert clock(third) == "2025-06-15 12:00:00"


TIMES = (
    *("2024-10-27 02:30:00", "2024-10-27 02:01:00.5", "2024-10-27 02:59:59", "1700000000"),
    *("13/02/2025 10:00:00", "01/02/2025 10:00:00", "02/13/2025 10:00:00", "never", None),
)


@settings(max_examples=40)
@given(st.lists(st.tuples(st.sampled_from(TIMES), st.integers(1, 3)), min_size=1, max_size=6))
def test_repeated_times_read_together_as_they_do_one_by_one(runs):
    calendar = Calendar(ZoneInfo("Europe/Berlin"), None, WRITTEN)
    texts = pl.Series([text for text, count in runs for _ in range(count)], dtype=pl.String)
    state = {}
    singly = [calendar.instants(texts.slice(row, 1), state)[0] for row in range(len(texts))]

    assert calendar.instants(texts, {}).to_list() == singly
