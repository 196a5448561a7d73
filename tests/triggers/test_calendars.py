from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from scheduling.triggers.calendars import excluding_rule, parse_rules

BERLIN = ZoneInfo("Europe/Berlin")


@pytest.mark.parametrize(
    ("rule", "inside", "outside"),
    [
        ("2030-12-25", "2030-12-24T23:00Z", "2030-12-25T23:00Z"),
        ("2030-08-01..2030-08-14", "2030-08-14T21:59Z", "2030-08-14T22:00Z"),
        ("12-25", "2044-12-25T12:00Z", "2044-12-26T12:00Z"),
        ("12-24 .. 01-01", "2031-01-01T12:00Z", "2031-01-02T12:00Z"),
        ("2030-03-01 22:00..2030-03-02 02:00", "2030-03-01T21:00Z", "2030-03-02T01:00Z"),
        ("2030-03-01t22:00z..2030-03-02t02:00z", "2030-03-02T01:59Z", "2030-03-01T21:59Z"),
        ("0 2 * * sun for 2h", "2030-01-06T01:00Z", "2030-01-06T03:00Z"),
        ("0 0 22 ? * MON#1 for PT4H  # patching", "2030-01-08T00:59Z", "2030-01-15T00:59Z"),
    ],
)
def test_rule_covers_its_time_in_the_zone(rule, inside, outside):
    rules = f"\ufeff# Holidays\r\n\r\n  {rule}\r\n"

    assert excluding_rule(rules, datetime.fromisoformat(inside), BERLIN) == rule
    assert excluding_rule(rules, datetime.fromisoformat(outside), BERLIN) is None


@pytest.mark.parametrize(
    "rule",
    ["01/02/2030", "02-30", "2030-02-30", "2030-02-02..2030-01-01", "0 2 * * for 1h", "9999-12-31"],
)
def test_bad_rule_is_refused_with_its_line(rule):
    with pytest.raises(ValueError, match="Line 2"):
        parse_rules(f"12-25\n{rule}")
