from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scheduling.triggers.durations import LONGEST, format_duration, parse_duration


@pytest.mark.parametrize(
    ("value", "seconds"),
    [
        ("90s", 90),
        ("1h30m", 5400),
        (" 1H 30M\r\n", 5400),
        ("1.5h", 5400),
        ("500ms", 0.5),
        ("1m5ms", 60.005),
        ("2d", 172_800),
        ("1w", 604_800),
        ("PT1M", 60),
        ("p1dt2h", 93_600),
        ("PT0,25S", 0.25),
        ("45", 45),
        ("0.1", 0.1),
        (0, 0),
        (0.1, 0.1),
        (timedelta(minutes=2), 120),
    ],
)
def test_a_duration_is_read_in_any_of_its_spellings(value, seconds):
    assert parse_duration(value) == timedelta(seconds=seconds)


@pytest.mark.parametrize(
    ("value", "advice"),
    [
        ("PT1D", "did you mean P1D?"),
        ("PT1D2H", "did you mean P1DT2H?"),
        ("P1M", "months and years"),
        ("1y", "months and years"),
        ("-5s", "negative"),
        *((text, "like 90s") for text in ("", "P", "PT", "P1DT", "soon", "1h30", "1,5s", "nan")),
        *((other, "like 90s") for other in (True, None, [1])),
        *((n, "between 0s and") for n in (-1, float("nan"), float("inf"), 10**400, "99999999999d")),
        (timedelta(seconds=-1), "between 0s and"),
    ],
)
def test_a_bad_duration_is_refused_with_its_value_and_advice(value, advice):
    with pytest.raises(ValueError) as refusal:
        parse_duration(value)
    assert f"'{value}'" in str(refusal.value)
    assert advice in str(refusal.value)


@pytest.mark.parametrize(("seconds", "text"), [(0, "0s"), (5400, "1h30m"), (1.5, "1s500ms")])
def test_a_duration_is_written_in_the_short_spelling(seconds, text):
    assert format_duration(timedelta(seconds=seconds)) == text


@given(st.timedeltas(timedelta(0), LONGEST))
def test_a_written_duration_reads_back_exactly(duration):
    assert parse_duration(format_duration(duration)) == duration
