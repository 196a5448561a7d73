from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scheduling.triggers.cron import CronError, parse_cron
from scheduling.triggers.preview import preview
from tests.triggers.firings import firings

NEW_YEAR = datetime(2028, 1, 1, tzinfo=UTC)  # A Saturday, in a leap year.


def dates_of(expression, dialect, count):
    times = firings(parse_cron(expression, dialect), NEW_YEAR, ZoneInfo("UTC"), count)
    return [f"{time:%m-%d}" for time in times]


@pytest.mark.parametrize(
    ("expression", "dialect", "dates"),
    [
        ("0 6 13 * FRI", "unix", "01-07 01-13 01-14"),
        ("0 6 */2 * FRI", "unix", "01-07 01-21 02-11"),
        ("0 6 13 * 0-7", "unix", "01-01 01-02 01-03"),
        ("0 6 ? * 7", "unix", "01-02 01-09"),
        ("0 0 6 13 * FRI", "spring", "10-13 04-13"),
        ("0 0 6 * * */3", "spring", "01-02 01-03 01-06 01-09"),
        ("0 0 6 ? * */3", "quartz", "01-01 01-02 01-05 01-08"),
        ("0 0 6 * * SUN-MON", "spring", "01-02 01-03 01-09"),
        ("0 0 6 ? * FRI-MON", "quartz", "01-01 01-02 01-03 01-07"),
        ("0 0 6 29-4/3 * ?", "quartz", "01-01 01-04 01-29 02-01"),
        ("0 0 6 1 MAR/2 ?", "spring", "03-01 05-01"),
        ("0 0 6 1 MAR/2 ?", "quartz", "03-01 03-01"),
        ("0 6 L * *", "unix", "01-31 02-29 03-31"),
        ("0 0 6 L-29 * ?", "spring", "01-02 03-02 04-01"),
        ("0 0 6 LW 4,9 ?", "spring", "04-28 09-29"),
        ("0 0 6 L-2W * ?", "quartz", "01-28 02-28 03-29"),
        ("0 0 6 1W,16W * ?", "quartz", "01-03 01-17 02-01"),
        ("0 0 6 30W 2-5 ?", "quartz", "03-30 04-28 05-30"),
        ("0 0 6 30W 2-5 ?", "spring", "03-30 05-30"),
        ("0 0 6 ? * 3L", "spring", "01-26 02-23"),
        ("0 0 6 ? * 3L", "quartz", "01-25 02-29"),
        ("0 0 6 ? * TUE#5", "quartz", "02-29 05-30"),
        ("0 0 6 ? * L", "quartz", "01-01 01-08"),
        ("@monthly", "spring", "02-01 03-01"),
    ],
)
def test_each_dialect_picks_its_own_days(expression, dialect, dates):
    assert dates_of(expression, dialect, len(dates.split())) == dates.split()


def test_the_next_time_is_strictly_later_and_in_utc():
    cron, zone = parse_cron("10/20 45 5 * * *"), ZoneInfo("Asia/Kathmandu")
    times = firings(cron, NEW_YEAR.replace(second=10, microsecond=5), zone, 3)
    assert [time.isoformat() for time in times] == [
        "2028-01-01T00:00:30+00:00",
        "2028-01-01T00:00:50+00:00",
        "2028-01-02T00:00:10+00:00",
    ]


def test_an_expression_with_years_ends():
    assert dates_of("0 0 6 4 7 ? 2020,2029-2030", None, 5) == ["07-04", "07-04"]


def test_a_date_that_is_decades_away_is_found():
    cron = parse_cron("0 0 0 29 2 TUE")
    assert cron.next_after(NEW_YEAR.replace(year=2085), ZoneInfo("UTC")).year == 2124


@pytest.mark.parametrize(
    ("expression", "dialect"),
    [
        ("\t20  6 * *   mon\r\n", "unix"),
        ("@Daily", "unix"),
        ("0 20 6 * * 1", "spring"),
        ("0 20 6 ? * 0", "spring"),
        ("0 20 6 ? * MON", "spring"),
        ("0 20 6 15W * ?", "spring"),
        ("0 20 23-1 * * ?", "quartz"),
        ("0 20 6 ? * 1 *", "quartz"),
    ],
)
def test_the_dialect_is_inferred_where_there_is_one_reading(expression, dialect):
    assert parse_cron(expression).dialect == dialect


@pytest.mark.parametrize(
    ("expression", "dialect", "message"),
    [
        ("0 0 6 ? * 3", None, "Spring: At 06:00 on Wednesday. Quartz: At 06:00 on Tuesday."),
        ("0 0 6 31W * ?", None, "has two readings"),
        ("0 24 * * *", None, "'24' in the hour field is not allowed: use 0 to 23."),
        ("0 6 * sept *", None, "'SEPT' in the month field is not allowed: use 1 to 12 or JAN to"),
        ("0 21-3 * * *", None, "runs backwards: to wrap around, write 0-3,21-23."),
        ("0 6 * * FRI-MON", None, "runs backwards: to wrap around, write 1,5-7."),
        ("0 6 1,,2 * *", None, "'1,,2' in the day of month field has an empty item"),
        ("0 6 * * 1,", None, "'1,' in the day of week field has an empty item"),
        ("0 6 * * 2#6", None, "use #1 to #5"),
        ("0 6 * * FRIL", None, "write 5L"),
        ("0 6 L-40 * *", None, "use L, or L-1 to L-30"),
        ("0 */0 * * *", None, "has a step of 0"),
        ("/5 * * * *", None, "cannot be read"),
        ("\N{ARABIC-INDIC DIGIT THREE} * * * *", None, "use 0 to 59"),
        ("0 0/60 * * * ?", "quartz", "too long a step"),
        ("0 0 6 * * MON", "quartz", "needs ? in exactly one"),
        ("0 0 6 ? * 2#1,3", "quartz", "2#1 must stand alone"),
        ("0 0 6 L-1W * ?", "spring", "use the quartz dialect"),
        ("0 0 6 * * ? 2031-2029", None, "write 2029-2031"),
        ("0 6 31 4,6 *", None, "can never fire"),
        ("0 0 6 1-7 * MON#2", None, "can never fire"),
        ("0 0 6 29 2 ? 2029", None, "can never fire"),
        ("0 6 * * *", "spring", "has 5 fields, but Spring has 6"),
        ("", None, "has 0 fields"),
        ("@reboot", None, "not a macro that names a time"),
        ("@every 5m", None, "use a fixed rate"),
        ("@daily", "quartz", "Quartz has no macros"),
        ("0 6 * * *", "vixie", "'vixie' is not a dialect"),
        pytest.param("1," * 600 + "1 * * * *", None, "at most 1,000 characters", id="long"),
    ],
)
def test_a_bad_expression_is_refused_with_the_cause_and_the_mend(expression, dialect, message):
    with pytest.raises(CronError) as refusal:
        parse_cron(expression, dialect)
    assert message in str(refusal.value)


SCRAPS = st.sampled_from([*"*?/-,#LW0157", "31", "MON", "FEB", "2030"])
SOUND = st.sampled_from(["*", "1", "*/7"])


@settings(max_examples=300)
@given(st.lists(SOUND, min_size=4, max_size=6), st.lists(SCRAPS, min_size=1), st.integers(0, 6))
def test_any_text_is_either_explained_or_refused(texts, scraps, position):
    texts.insert(position, "".join(scraps))
    try:
        answer = preview(" ".join(texts), zone="Europe/Lisbon", after=NEW_YEAR).description
    except CronError as error:
        answer = str(error.__cause__)
        assert isinstance(error.__cause__, CronError)
    assert answer[0] in "'AEQ"
