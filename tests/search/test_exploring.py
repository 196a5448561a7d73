"""Histograms, numbers, fields, patterns, context and the tail, through the API."""

import math
from datetime import datetime, timedelta
from random import Random

import pytest
import time_machine

from pipeline.search import fields, patterns
from pipeline.storage.batches import store
from tests.storage.samples import NOON, batch, numbered, record

pytestmark = pytest.mark.django_db


@pytest.fixture
def get(admin_client):
    return lambda route, **parameters: admin_client.get(f"/api/v1/logs/{route}", parameters).json()


def at(*times):
    seconds = [(datetime.fromisoformat(time) - NOON).total_seconds() for time in times]
    return batch(*(record("x", second=second) for second in seconds))


def bars(histogram):
    return [(bucket["time"], bucket["count"]) for bucket in histogram["buckets"]]


def test_a_histogram_spans_the_matches_in_a_round_step(get):
    store("app", batch("a", record("a", second=3000, level="error"), record("b", second=10**7)))

    histogram = get("histogram", q="a")
    assert histogram["step"] == "1m"
    assert [count for _, count in bars(histogram)] == [1, *[0] * 49, 1]
    assert histogram["buckets"][-1]["levels"]["error"] == 1
    assert get("histogram", q="c")["buckets"] == []
    assert "longer step" in get("histogram", step="1s")["step"][0]
    assert "years" in get("histogram", since="0001-01-02")["since"][0]


def test_a_histogram_of_the_last_minutes_runs_up_to_now(get):
    store("app", batch("a"))
    with time_machine.travel(NOON + timedelta(seconds=150), tick=False):
        assert [n for _, n in bars(get("histogram", since="3m", step="1m"))] == [0, 1, 0, 0]


@pytest.mark.parametrize(
    ("zone", "step", "times", "starts"),
    [
        (
            "Europe/Berlin",
            "1d",
            ["2026-03-29T21:59Z", "2026-03-29T22:00Z"],
            ["2026-03-29T00:00:00+01:00", "2026-03-30T00:00:00+02:00"],
        ),
        (
            "Europe/Berlin",
            "1h",
            ["2026-10-25T00:30Z", "2026-10-25T01:30Z"],
            ["2026-10-25T02:00:00+02:00", "2026-10-25T02:00:00+01:00"],
        ),
        (
            "Asia/Kathmandu",
            "1mo",
            ["2026-02-28T18:14Z", "2026-02-28T18:15Z"],
            ["2026-02-01T00:00:00+05:45", "2026-03-01T00:00:00+05:45"],
        ),
        (
            "America/Santiago",
            "1d",
            ["2026-09-06T03:59Z", "2026-09-06T04:00Z"],
            ["2026-09-05T00:00:00-04:00", "2026-09-06T01:00:00-03:00"],
        ),
        (
            "UTC",
            "90s",
            ["2026-03-01T12:01:29Z", "2026-03-01T12:01:30Z"],
            ["2026-03-01T12:00:00+00:00", "2026-03-01T12:01:30+00:00"],
        ),
    ],
)
def test_buckets_follow_the_local_clock(get, settings, zone, step, times, starts):
    settings.TIME_ZONE = zone
    store("app", at(*times))

    assert bars(get("histogram", step=step)) == [(start, 1) for start in starts]


def test_percentiles_that_are_not_exact_say_so_and_are_within_a_thousandth(get):
    random = Random(1)
    numbers = [round(random.gauss(-10, 5) + 1000 * random.choice([-1, 1]), 6) for _ in range(3000)]
    for part, backlog in ((numbers[:2000], True), ([*numbers[2000:], "NaN", "inf", "-"], False)):
        store("app", batch(*(record("x", fields={"took": each}) for each in part)), backlog=backlog)

    stats = get("stats", field="took")
    assert (stats["count"], stats["missing"], stats["exact"]) == (3000, 3, False)
    assert stats["sum"] == pytest.approx(math.fsum(numbers))
    for share in fields.PERCENTILES:
        assert stats[f"p{share}"] == pytest.approx(sorted(numbers)[30 * share - 1], rel=0.001)
    assert get("stats", field="other")["p50"] is None


def test_fields_say_when_they_come_from_a_sample(get, monkeypatch):
    store("app", batch(*(record("x", fields={"status": each}) for each in (500, 200, "200"))))

    whole = get("fields")
    assert not whole["sampled"]
    assert whole["fields"][-1] == {
        "name": "status",
        "count": 3,
        "distinct": 2,
        "values": [{"value": 200, "count": 2}, {"value": 500, "count": 1}],
    }
    monkeypatch.setattr(fields, "SAMPLE", 2)
    assert get("fields", since="2026-01-01").items() >= {"sampled": True, "records": 2}.items()


def test_a_record_is_found_by_its_id_alone_or_among_its_sources_others(get, admin_client):
    store("app", numbered(0, 3), backlog=True)
    store("other", numbered(0, 3))
    store("app", numbered(3, 6))

    assert get("7")["raw"] == "line 3"
    assert [each["id"] for each in get("7/context", before=2, after=1)["results"]] == [2, 3, 7, 8]
    for route in ("0", "10/context", "9" * 19):
        assert admin_client.get(f"/api/v1/logs/{route}").status_code == 404


def test_the_tail_gives_late_records_once_however_late_it_is_polled(get, admin_client):
    store("app", numbered(0, 3))
    with time_machine.travel(NOON + timedelta(seconds=30)) as clock:
        page = get("tail", q="line", since="1m", page_size=2)
        store("app", numbered(3, 6), backlog=True)
        store("app", batch("other", record("line from before", second=-20)))
        clock.shift(timedelta(hours=1))
        seen = [each["id"] for each in page["results"]]
        for _ in range(3):
            page = admin_client.get(page["next"]).json()
            seen += [each["id"] for each in page["results"]]

    assert (seen, page["more"]) == ([2, 3, 4, 5, 6, 8], False)


USERS = ["ann", "bob", "cy", "di"]


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (["Order 7 took 1.5ms", "Order A-22 took 30ms"], ["Order <#> took <#>"]),
        (["from 10.0.0.1:22", "from fe80::ab:cd", "from a@b.example"], ["from <#>"]),
        (['open "/srv/a b" (x)', 'open "https://a.example/?q b" (x)'], ['open "<#> b" (x)']),
        ([f"Invalid user {name} from 10.0.0.1" for name in USERS], ["Invalid user <*> from <#>"]),
        (["Job was started", "Job was stopped"], ["Job was started", "Job was stopped"]),
        (
            [f"Backup job {word}" for word in [*USERS, "failed"]],
            ["Backup job failed", "Backup job <*>"],
        ),
        (["Traceback (most recent call last):\n  x\nKeyError: 7\n"], ["KeyError: <#>"]),
        (["订单12超时", "订单3超时"], ["订单<#>超时"]),
        (['a <*> \\ "b" OR (', " "], ['a <#> \\ "b" OR (', ""]),
    ],
)
def test_like_messages_share_a_pattern_whose_query_finds_just_them(get, lines, expected):
    store("app", batch(*lines))

    found = get("patterns")["patterns"]
    assert sorted(each["pattern"] for each in found) == sorted(expected)
    assert all(get("count", q=each["query"])["count"] == each["count"] for each in found)


@pytest.mark.parametrize("query", ["a OR b", '"GET', "OR", "f( a", "a)"])
def test_a_patterns_query_keeps_to_the_search_that_it_came_from(get, query):
    store("app", batch('a) "GET OR f( 1', "b 2", "c 3"))

    found = get("patterns", q=query)["patterns"]
    assert {get("count", q=each["query"])["count"] for each in found} == {1}


@pytest.mark.parametrize("sample", [100, 3])
def test_a_pattern_is_new_only_if_the_whole_period_before_lacks_it(get, monkeypatch, sample):
    monkeypatch.setattr(patterns, "SAMPLE", sample)
    before = [record("rare 1", second=-60), *[record("usual 1", second=-1)] * 5]
    store(f"app {sample}", batch(record("fresh 1", second=-61), *before))
    store("app", batch("usual 2", "usual 3", "rare 2", "fresh 2"))

    answer = get("patterns", since="2026-03-01T12:00Z", until="2026-03-01T12:01Z")
    new = {each["pattern"]: each["new"] for each in answer["patterns"]}
    assert new == {"usual <#>": False, "rare <#>": False, "fresh <#>": True}
    assert (answer["sampled"], answer["records"]) == (sample == 3, min(sample, 4))
    assert get("patterns")["patterns"][0]["new"] is None


def test_an_empty_range_at_the_start_of_time_has_no_buckets(admin_client):
    ends = dict.fromkeys(("since", "until"), "0001-01-01T00:00Z")

    assert admin_client.get("/api/v1/logs/histogram", ends).json()["buckets"] == []
