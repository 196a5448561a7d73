import contextlib
from datetime import timedelta

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.search.criteria import Search
from pipeline.search.errors import InvalidSearch, QueryError
from pipeline.search.query import Text, parse
from pipeline.search.times import parse_time
from pipeline.storage.batches import store
from tests.storage.samples import NOON, batch, record, texts

PASTED = [
    *("https://example.com/a?b=c&d=[1]", "/tmp/", "--force", "12:30:05", "fe80::1", "::1"),
    *("ValueError:", "main()", "List<String>", "a->b", "->", 'key="value"', '{"a":1}', r"C:\dir"),
    *("ORDER", "NOTICE:", "std::vector", "a*b", "100%", "- x", "f(g(x))", "ÉTÉ"),
    *("foo(", "foo)", "(X11;", '"GET', 'HTTP/1.1"', "it's", '"level":"error"', 'user:"ann",'),
    *("()", "(", ")", '"', "(ok),", "f((x))", 'print("a b")', "f(a, b)", "mysql> select", "OR"),
]


@pytest.mark.django_db
def test_pasted_text_is_found_as_text():
    store("app", batch("nothing", *(f"saw {text.lower()} here" for text in PASTED)))

    for text in PASTED:
        assert f"saw {text.lower()} here" in texts(text)
        assert "nothing" not in texts(text)


@pytest.mark.parametrize("word", ["foo(", '"GET', '"a":"b"', "f(g(x))", "f((x))", "(ok),", "a)"])
def test_a_word_keeps_its_quotes_and_brackets_beside_other_terms(word):
    assert parse(f"(a b) {word}").operands[1] == Text(word)


@pytest.mark.django_db
@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("(one OR three)(two OR id:7)", ["one", "one two", "three id:7"]),
        ('-(one)AND(("say") OR f(x))', ['say "hi"']),
        ("re:(two|three)", ["one two", "three id:7"]),
        ('("a)" OR three)', ["three id:7"]),
        ("one two OR three", ["one two", "three id:7"]),
        ("NOT one OR two", ["one two", "three id:7", 'say "hi"']),
        ("one -two", ["one"]),
        ("NOT(one)", ["three id:7", 'say "hi"']),
        (r'"say \"hi\""', ['say "hi"']),
        (r're:"^\w+ \"h"', ['say "hi"']),
        ("re:ONE", []),
        ("id:7", ["one", "three id:7"]),
        ("id:8f-*", ["one two"]),
        ("-id>5", ["one two", "three id:7", 'say "hi"']),
        ("level:WARN", ["one"]),
        ("level:w*", ["one"]),
        ('message:"one"', ["one"]),
        ('message:"one*"', []),
        ("day>=2026-02-01", ["one"]),
        ("took>1", []),
        ("time>2026-03-01T12:00:00Z", ['say "hi"']),
    ],
)
def test_a_query_means_what_the_manual_says(query, expected):
    one = record("one", level="warning", fields={"id": 7, "day": "2026-02-03", "took": "NaN"})
    two = record("one two", fields={"id": "8f-11"})
    store("app", batch(one, two, "three id:7", record('say "hi"', second=1)))

    assert texts(query)[::-1] == expected


@pytest.mark.parametrize(
    ("query", "position", "advice"),
    [
        ('user:"Ann', 5, "never closed"),
        ("(a OR b", 0, "no whole group"),
        ("a OR b)", 6, "no whole group"),
        ("status> 500", 7, "no space"),
        ("OR a", 0, "out of place"),
        ("a AND", 5, 'follow "AND"'),
        ("status>= 500", 8, "no space"),
        ("a level:eror2", 8, "Use one of"),
        ('re:"(a"', 3, "unclosed group"),
        ('re:"(?=a)"', 3, "look-around"),
        ('re:"(a{999}){999}"', 3, "not valid"),
        ("time>soon", 5, "neither a time"),
        ("a\udcff", 1, "not UTF-8"),
        pytest.param("x" * 4097, 4096, "4,096", id="long"),
        pytest.param("(" * 33 + "a" + ")" * 33, 0, "32 levels", id="brackets"),
        pytest.param("NOT " * 1000 + "a", 3868, "32 levels", id="negations"),
    ],
)
def test_an_error_points_at_the_place(query, position, advice):
    with pytest.raises(QueryError) as caught:
        Search.parse(query)

    assert caught.value.position == position
    assert advice in str(caught.value)


@pytest.mark.django_db
def test_queries_at_the_limits_run():
    store("app", batch("é" * 4096))
    store("app", batch("é" * 4096), backlog=True)

    assert len(texts("É" * 4096)) == 2
    assert len(texts("message:" + "é*" * 2040)) == 2
    assert len(texts("(é " * 32 + ")" * 32)) == 2
    assert len(texts(" ".join(f"-a{n}:b" for n in range(500)))) == 2


@given(st.lists(st.sampled_from([*'()"\\:<>=-* \n\0é.@a1', "OR", "NOT", "re", "level"])))
def test_any_text_is_either_refused_clearly_or_runs(pieces):
    records = batch(record("a", fields={"a": 1})).with_columns(source=pl.lit("app"))
    with contextlib.suppress(QueryError):
        assert Search.parse("".join(pieces)).filter(records.lazy()).collect().height <= 1


@pytest.mark.parametrize(
    ("text", "minutes_ago"),
    [
        *(("15m", 15), ("-1h30m", 90), ("PT1M", 1), ("120", 2), ("now", 0)),
        *(("2026-03-01T11:00:00z", 60), ("2026-03-01T14:00+03:00", 60)),
        *(("2026-03-01 12:30", 30), ("2026-03-01", 13 * 60)),
    ],
)
def test_times_are_absolute_local_or_relative(text, minutes_ago, settings):
    settings.TIME_ZONE = "Europe/Berlin"

    assert parse_time(text, NOON) == NOON - timedelta(minutes=minutes_ago)


@pytest.mark.parametrize("since", ["yesterday", "01/02/2026", "2026-02-30", "1772366400", "1m"])
def test_an_unclear_or_backward_range_is_refused(since):
    with pytest.raises(InvalidSearch) as caught:
        Search.parse(since=since, until="1h")

    assert caught.value.parameter == "since"
