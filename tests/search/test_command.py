import csv
import io
import json
import signal

import pytest
from django.core.management import CommandError, call_command

from pipeline.storage.batches import store
from tests.storage.samples import batch, numbered, record
from tests.support.waiting import wait_until


@pytest.fixture
def search(db, capsys):
    def run(*arguments):
        call_command("search", *arguments)
        return capsys.readouterr()

    return run


def test_text_output_cannot_drive_a_terminal_or_forge_a_record(search):
    store("a\x1bb", batch(record("\x1b[2Jone\r\x9b\u202e\ntwo", level="error")))

    assert search().out == (
        "2026-03-01T12:00:00.000+00:00 error    a\\x1bb \\x1b[2Jone\\r\\x9b\\u202e\n    two\n"
    )
    assert "\x1b[31merror" in search("--force-color").out
    assert search("--count-by", "source").out == "1  a\\x1bb\n"


def test_csv_cells_cannot_become_formulas(search):
    store("@app", batch("=1+1", " +A1", "-2+3", "\tx", "-2", "a=b"))

    rows = list(csv.DictReader(io.StringIO(search("--output", "csv").out)))
    assert [row["raw"] for row in rows] == ["a=b", "-2", "'\tx", "'-2+3", "' +A1", "'=1+1"]
    assert search("--count-by", "source", "--output", "csv").out.endswith('"\'@app",6\n')


def test_the_default_limit_says_when_it_cuts_the_results(search):
    store("app", numbered(0, 101))

    cut, whole = search(), search("--limit", "0", "--output", "jsonl")
    assert (cut.out.count("\n"), "--limit 0" in cut.err) == (100, True)
    assert (len(list(map(json.loads, whole.out.splitlines()))), whole.err) == (101, "")


def test_counts_are_largest_first_and_tell_of_records_without_the_field(search):
    values = [404, 200, 200, "007"]
    store("app", batch("none", *(record("hit", fields={"status": each}) for each in values)))

    printed = search("--count-by", "status", "--output", "jsonl")
    groups = [tuple(json.loads(line).values()) for line in printed.out.splitlines()]
    assert groups == [(200, 2), ("007", 1), (404, 1)]
    assert "without status: 1" in printed.err
    assert search("hit", "status:200", "--count").out == "2\n"


@pytest.mark.parametrize("form", ["text", "jsonl"])
def test_an_empty_store_prints_no_results(search, form):
    assert search("--output", form).out == search("--count-by", "a", "--output", form).out == ""
    assert search("--count").out == "0\n"


def test_a_bad_query_is_shown_with_a_caret(search):
    with pytest.raises(CommandError) as caught:
        search("a ) OR b")

    assert str(caught.value).endswith("\n  a ) OR b\n    ^")


def test_follow_prints_new_records_until_it_is_interrupted(site):
    following = site.start("search", "line", "-health", "--follow")
    program = (
        "from pipeline.storage.batches import store; from tests.storage.samples import numbered;"
        "store('app', numbered(41, 42))"
    )
    site.run("shell", "-c", program)
    wait_until(lambda: "line 41" in site.output())
    following.send_signal(signal.SIGINT)

    assert following.wait(timeout=20) == 130
    assert "Traceback" not in site.output()


@pytest.mark.parametrize("form", ["text", "jsonl", "csv"])
@pytest.mark.parametrize(
    ("option", "shown"),
    [
        ("--histogram", "2026-03-01T12:00:01+00:00"),
        ("--stats=took", "3.5"),
        ("--fields", "took"),
        ("--patterns", "job <#>"),
        ("--around=2", "job 1"),
    ],
)
def test_each_summary_prints_in_each_form(search, option, shown, form):
    store(
        "app",
        batch(*(record(f"job {n}", second=2 * n - 2, fields={"took": n + 2}) for n in (1, 2))),
    )

    assert shown in search(option, "--output", form).out


@pytest.mark.parametrize("option", ["--patterns", "--fields"])
def test_a_summary_cannot_drive_a_terminal(search, option):
    store("app", batch(record("a\x1bc", fields={"\x1bc": "\x1bc"})))

    printed = search(option).out
    assert "\x1b" not in printed
    assert "\\x1bc" in printed


def test_a_misspelt_field_gets_a_suggestion(search):
    store("app", batch(record("hit", fields={"status": 200})))

    assert "Did you mean 'status'?" in search("--count-by", "Staus").err


def test_time_and_id_are_counted_only_where_a_log_has_such_fields(search):
    store("app", batch(record("hit", fields={"id": "a7"})))

    assert search("--count-by", "id").out == "1  a7\n"
    with pytest.raises(CommandError, match="histogram"):
        search("--count-by", "time")
