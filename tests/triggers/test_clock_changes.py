from datetime import UTC, datetime, timedelta
from itertools import islice
from zoneinfo import ZoneInfo

import pytest
from cronsim import CronSim
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from scheduling.triggers.clock_changes import changes_in_year_after
from scheduling.triggers.cron import parse_cron
from scheduling.triggers.cron_fields import YEAR
from tests.triggers.firings import fields, firings, read_or_skip

MINUTE = timedelta(minutes=1)
BEFORE_GAP, BEFORE_REPEAT = "2028-03-12T01:20-05:00", "2028-11-05T00:50-04:00"


@pytest.mark.parametrize(
    ("expression", "after", "times"),
    [
        ("15,45 2 * * *", BEFORE_GAP, ["12 03:00 EDT", "13 02:15 EDT"]),
        ("0 0 2,3 * * ?", BEFORE_GAP, ["12 03:00 EDT", "13 02:00 EDT"]),
        ("*/20 2 * * *", BEFORE_GAP, ["13 02:00 EDT"]),
        ("15 1 * * *", BEFORE_REPEAT, ["05 01:15 EDT", "06 01:15 EST"]),
        ("15 1 * * *", "2028-11-05T01:05-05:00", ["06 01:15 EST"]),
        ("0 15 * * * ? *", BEFORE_REPEAT, ["05 01:15 EDT", "05 01:15 EST", "05 02:15 EST"]),
    ],
)
def test_a_fixed_time_fires_once_and_a_star_follows_real_time(expression, after, times):
    zone = ZoneInfo("America/New_York")
    found = firings(parse_cron(expression), datetime.fromisoformat(after), zone, len(times))
    assert [f"{time.astimezone(zone):%d %H:%M %Z}" for time in found] == times


def test_an_expression_that_always_falls_in_the_gap_has_no_next_time():
    cron = parse_cron("* 2 * 3 0L")
    assert cron.next_after(datetime(2028, 1, 1, tzinfo=UTC), ZoneInfo("Europe/Paris")) is None


@st.composite
def shortly_before_a_change(draw, *names):
    zone = ZoneInfo(draw(st.sampled_from(names)))
    new_year = datetime(draw(st.integers(2020, 2025)), 1, 1, tzinfo=UTC)
    change = draw(st.sampled_from([*changes_in_year_after(new_year, zone)]))
    return zone, change.at - draw(st.integers(1, 180)) * MINUTE


MINUTES, HOURS = fields(0, 59), fields(0, 4) | fields(0, 23)
DATES = st.just("* * *") | st.builds(
    "{} {} {}".format,
    fields(1, 31, extras=["L", "LW", "9/4"]),
    fields(1, 12, ["mar", "OCT", "Feb-Nov"]),
    fields(0, 7, ["sun", "MON-FRI"], ["0L", "2#2", "1/2"]),
)


@settings(max_examples=500)
@given(MINUTES, HOURS, DATES, shortly_before_a_change("Europe/Paris", "Australia/Adelaide"))
def test_unix_expressions_agree_with_cronsim(minute, hour, dates, start):
    zone, after = start
    expression = f"{minute} {hour} {dates}"
    cron = read_or_skip(expression)
    cronsims = islice(CronSim(expression, after.astimezone(zone)), 30)
    expected = [time.astimezone(UTC) for time in cronsims if time.year <= YEAR.high]
    assert firings(cron, after, zone, 30) == expected


@settings(max_examples=200)
@given(
    MINUTES,
    HOURS,
    # Half an hour, two hours, at midnight, and with a negative summer offset.
    shortly_before_a_change(
        "Australia/Lord_Howe", "Antarctica/Troll", "America/Santiago", "Europe/Dublin"
    ),
)
def test_from_any_minute_the_next_time_is_that_of_a_daemon_watching_the_clock(minute, hour, start):
    zone, after = start
    cron = parse_cron(f"{minute} {hour} * * *")
    ticks = [after + n * MINUTE for n in range(360)]
    walls = [tick.astimezone(zone).replace(tzinfo=None) for tick in ticks]
    assume(not after.astimezone(zone).fold)

    fired, reached = [], walls[0]
    for tick, wall in zip(ticks[1:], walls[1:], strict=True):
        newly_passed = [wall - n * MINUTE for n in range((wall - reached) // MINUTE)]
        due = [wall] if cron.follows_real_time else newly_passed
        if any(time.hour in cron.hours and time.minute in cron.minutes for time in due):
            fired.append(tick)
        reached = max(reached, wall)

    for tick in ticks:
        found = cron.next_after(tick, zone)
        expected = next((time for time in fired if time > tick), None)
        assert found == expected if expected else found > ticks[-1]
