from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from celery.schedules import crontab
from hypothesis import given, settings
from hypothesis import strategies as st

from scheduling.triggers.celery_cron import from_celery, to_celery
from scheduling.triggers.cron import CronError, parse_cron
from tests.triggers.firings import fields, firings, read_or_skip

ROWS = st.fixed_dictionaries(
    {
        "minute": fields(0, 59, wrapping=True),
        "hour": fields(0, 23, wrapping=True),
        "day_of_month": fields(1, 31, wrapping=True),
        "month_of_year": fields(1, 12, ["march", "nov-feb"], wrapping=True),
        "day_of_week": fields(0, 6, ["monday", "fri-sun", "sun-sun"], wrapping=True),
    }
)


@pytest.mark.parametrize(
    ("row", "expression"),
    [
        (("*/15", "9-17", "*", "*", "mon-fri"), "*/15 9-17 * * mon-fri"),
        (("0, 30", "23-2", "1-31", "january", "sunday"), "0,30 0-2,23 * 1 0"),
        (("0", "4", "*/2", "*", "1"), "0 4 */2 * 1"),
        (("0", "4", "8-14", "*", "2"), "0 0 4 8-14 * 2"),
    ],
)
def test_a_row_keeps_its_spelling_where_that_means_the_same(row, expression):
    assert from_celery(*row) == expression


@pytest.mark.parametrize("minute", ["", "60", "5/15", "*/0", "*/", "1,,2", "-1", "L"])
def test_a_row_that_celery_cannot_read_is_refused(minute):
    with pytest.raises(CronError, match=r"Celery cannot read .* as the minute"):
        from_celery(minute, "*", "*", "*", "*")


@settings(max_examples=300)
@given(ROWS, st.integers(0, 525_600))
def test_a_row_fires_when_celery_would_fire_it(row, minutes):
    moment = start = datetime(2028, 1, 1, tzinfo=UTC) + timedelta(minutes=minutes)
    cron = read_or_skip(from_celery(**row))
    celerys = crontab(**row, nowfun=lambda: moment)
    celerys.tz = UTC

    for found in firings(cron, start, ZoneInfo("UTC"), 5):
        assert found == moment + celerys.remaining_estimate(moment)
        moment = found
    assert parse_cron(from_celery(**to_celery(cron))) == cron


@pytest.mark.parametrize(
    ("expression", "row"),
    [
        ("@hourly", "0 * * * *"),
        ("*/10 3 * * 7", "*/10 3 * * 0"),
        ("0 0/20 3 ? * 2-6 *", "0,20,40 3 * * 1-5"),
        ("0 0 0-23 8-14 * TUE", "0 0-23 8-14 * TUE"),
        ("0 3 8 * 0-6", "0 3 * * *"),
    ],
)
def test_an_expression_becomes_a_row_with_celerys_numbers(expression, row):
    assert " ".join(to_celery(parse_cron(expression)).values()) == row


@pytest.mark.parametrize(
    "expression",
    [
        *("5 0 3 * * *", "0 0 3 * * ? 2030", "0 3 8 * 2", "0 3 30 2 2"),
        *("0 3 L * *", "0 3 8W * *", "0 3 * * 2#2"),
    ],
)
def test_what_a_row_cannot_express_gets_no_row(expression):
    assert to_celery(parse_cron(expression)) is None
