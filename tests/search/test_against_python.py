"""Random queries, each written both as text and as a plain Python filter."""

import math
import operator
import re
from collections import Counter
from datetime import timedelta
from fnmatch import fnmatchcase
from random import Random

import pytest

from pipeline.models import LogRecord, RecordCounter, Segment
from pipeline.parsing.levels import LEVELS
from pipeline.search import counts, fields, histogram, neighbours, patterns, records
from pipeline.search.criteria import Search
from pipeline.storage import compaction, sealing, table
from pipeline.storage.batches import store
from pipeline.storage.rotation import rotate
from tests.storage.samples import NOON, batch, record

WORDS = ["timeout", "TimeOut", "Été", "éTÉ", "a.b", "axb", "--force", "12:30:05", "user:ann", "f()"]
# The Kelvin sign, the long s and the final sigma each equal two other letters.
RARE_WORDS = ["\u212aelvin", "KELVIN", "ca\u017fe-7", "CASE", "οδος", "ΟΔΟΣ/1", "10.0.0.7", "東京"]
VALUES = [200, 404, 500, -1, 2.5, "500", "ann", "Ann Lee", "/api/v1", "/API/", "n/a"]
NAMES = ["status", "user", "path", "took", "http.code"]
SOURCES = ["nginx", "nginx-2", "app"]
COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


def random_record(random, *, tidy):
    fields = {name: random.choice(VALUES) for name in random.sample(NAMES, random.randrange(5))}
    if tidy:  # As in an access log, where common fields always have their column's type.
        fields |= {"status": random.choice([200, 404, 500, -1]), "path": random.choice(VALUES[5:])}
        fields.pop(tidy, None)
    rare = random.choice(RARE_WORDS) if random.random() < 0.3 else ""
    return record(
        " ".join(random.choices(WORDS, k=3)) + rare,
        second=random.randrange(8) * 20.5,
        level=random.choice(LEVELS),
        fields=fields,
    )


def random_term(random):
    word, name, value = random.choice(WORDS), random.choice(NAMES), str(random.choice(VALUES))
    sign, compare = random.choice(list(COMPARISONS.items()))
    level, number = random.choice(LEVELS), random.choice([0, 2.5, 404])
    phrase = f"{word} {random.choice(WORDS)[0]}"
    rare = random.choice(RARE_WORDS)[random.randrange(2) :]
    glob = random.choice(["/api*", "*n*", "5*0", "ann"])

    def has(each, text):
        return text.casefold() in each["raw"].casefold()

    def field_test(name, pattern):
        def test(each):
            if name in each["fields"]:
                return fnmatchcase(str(each["fields"][name]).lower(), pattern.lower())
            return has(each, f"{name}:{pattern}")

        return test

    def compares(each):
        text = str(each["fields"].get(name))
        return bool(re.fullmatch(r"-?[\d.]+", text)) and compare(float(text), number)

    def ranks(each):
        ranked = compare(LEVELS.index(each["level"]), LEVELS.index(level))
        return ranked and each["level"] != "unknown"

    return random.choice(
        [
            (word, field_test("user", "ann") if word == "user:ann" else lambda r: has(r, word)),
            *[(f'"{rare}"', lambda each: has(each, rare))] * 3,
            (f'"{phrase}"', lambda each: has(each, phrase)),
            (r're:"T\w+t a.b"', lambda each: bool(re.search(r"T\w+t a.b", each["raw"]))),
            (f"level:{level}", lambda each: each["level"] == level),
            (f"level{sign}{level}", ranks),
            ("source:nginx*", lambda each: each["source"].startswith("nginx")),
            ("source:app", lambda each: each["source"] == "app"),
            (f'{name}:"{value}"', field_test(name, value)),
            (f"{name}:{glob}", field_test(name, glob)),
            (f"{name}:*", lambda each: name in each["fields"]),
            (f"{name}{sign}{number}", compares),
        ]
    )


def random_query(random, depth=2):
    if not depth or random.random() < 0.3:
        return random_term(random)
    (a, first), (b, second) = random_query(random, depth - 1), random_query(random, depth - 1)
    return random.choice(
        [
            (f"({a} {b})", lambda each: first(each) and second(each)),
            (f"({a} AND {b})", lambda each: first(each) and second(each)),
            (f"({a} OR {b})", lambda each: first(each) or second(each)),
            (f"NOT {a}", lambda each: not first(each)),
            (f"-({a})", lambda each: not first(each)),
        ]
    )


def check(random, stored, summaries=False):
    query, wanted = random_query(random, depth=random.randrange(3))
    since, until = (
        NOON + timedelta(seconds=random.choice(ends)) for ends in ([0, 0, 30], [100, 180, 180])
    )
    search = Search.parse(query, since.isoformat(), until.isoformat())
    expected = [each for each in stored if wanted(each) and since <= each["time"] < until]
    expected.sort(key=lambda each: (each["time"], each["id"]), reverse=True)

    size, cursor, paged = random.choice([3, 20, 100]), None, []
    while not paged or cursor:
        found, cursor = records.page(search, size, cursor)
        paged.append(found["id"].to_list())
    assert [pk for ids in paged for pk in ids] == [each["id"] for each in expected], query
    assert counts.count(search) == len(expected), query
    name = random.choice(NAMES)
    values = Counter(str(each["fields"][name]) for each in expected if name in each["fields"])
    assert dict(counts.count_by(search, name).counts.rows()) == values, query
    step = timedelta(seconds=random.choice([1, 2, 60, 120]))
    steps = Counter(
        (each["time"] - (each["time"] - NOON) % step, each["level"]) for each in expected
    )
    over_time = counts.count_over_time(search, step, by_level=True).rows()
    assert {(time, level): count for time, level, count in over_time} == steps, query
    if summaries:
        check_fields(search, name, values)
        check_stats(search, name, values, len(expected))
        check_histogram(search, expected)
        check_patterns(search, expected)
        check_tail(search, expected, size)
        check_context(random, stored)


def check_fields(search, name, values):
    listed = {each["name"]: each for each in fields.overview(search)["fields"]}
    top = [(str(each["value"]), each["count"]) for each in listed.get(name, {}).get("values", [])]
    assert top == sorted(values.items(), key=lambda each: (-each[1], each[0]))[:5]


def check_stats(search, name, values, matches):
    numbers = sorted(float(text) for text in values.elements() if re.fullmatch(r"-?[\d.]+", text))
    stats = fields.stats(search, name)
    assert (stats["count"], stats["missing"]) == (len(numbers), matches - len(numbers))
    if numbers:
        assert (stats["min"], stats["max"], stats["sum"]) == (numbers[0], numbers[-1], sum(numbers))
        for share in fields.PERCENTILES:
            assert stats[f"p{share}"] == numbers[math.ceil(share * len(numbers) / 100) - 1]


def check_histogram(search, expected):
    buckets = histogram.histogram(search)["buckets"]
    counted = {(each["time"], level): each["levels"][level] for each in buckets for level in LEVELS}
    step = (search.until - search.since) / len(buckets)
    assert step.total_seconds() in (1, 2, 5, 10)
    assert Counter(counted) == Counter(
        ((each["time"] - (each["time"] - NOON) % step).isoformat(), each["level"])
        for each in expected
    )


def check_patterns(search, expected):
    found = patterns.patterns(search)["patterns"]
    assert sum(each["count"] for each in found) == len(expected)
    for each in found[:1]:
        own = Search.parse(each["query"], search.since.isoformat(), search.until.isoformat())
        assert counts.count(own) == each["count"], each


def check_tail(search, expected, size):
    ids, after, more = [], 0, True
    while more:
        found, after, more = neighbours.tail(search, size, after)
        ids += found["id"].to_list()
    assert ids == sorted(each["id"] for each in expected)


def check_context(random, stored):
    chosen, before, after = random.choice(stored), random.randrange(15), random.randrange(15)
    ids = [each["id"] for each in stored if each["source"] == chosen["source"]]
    at = ids.index(chosen["id"])
    found = neighbours.context(chosen["id"], before, after)["id"].to_list()
    assert found == ids[max(0, at - before) : at + after + 1]


@pytest.mark.django_db
@pytest.mark.parametrize("seed", range(3))
def test_results_equal_a_python_filter_at_every_stage_of_storage(seed, settings, monkeypatch):
    monkeypatch.setattr(compaction, "BLOCK_RECORDS", 4)
    settings.LOGOPS_TABLE_RECORDS = 5
    random, stored, row_ids = Random(seed), [], []

    def tidy():
        """The field that a tidy record lacks."""
        return [None, "user", random.choice(["user", "status"])][seed % 3]

    def add_batches():
        for backlog in random.sample([False, True], 2):
            source, entries = (
                random.choice(SOURCES),
                [random_record(random, tidy=tidy()) for _ in range(12)],
            )
            store(source, batch(*entries), backlog=backlog)
            for entry in entries:
                stored.append(entry | {"id": len(stored) + 1, "source": source})
                if not backlog:
                    row_ids.append(len(stored))

    def seal():
        assert sealing.seal(RecordCounter.read())

    def trim():
        assert sum(table.trim())

    for stage in (add_batches, seal, add_batches, trim, rotate, add_batches, rotate):
        stage()
        for number in range(16 if stage is rotate else 3):
            check(random, stored, summaries=number < 1)
    assert Segment.objects.live().count() == 1
    kept = LogRecord.objects.order_by("id").values_list("id", flat=True)
    assert list(kept) == [each for each in row_ids if each > len(stored) - 5]
