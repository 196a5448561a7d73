import gzip
import json
import subprocess
import sys

import pytest
from django.core.management import CommandError, call_command


def printed(capsys):
    output = capsys.readouterr()
    return [json.loads(line) for line in output.out.splitlines()], output.err


def test_records_are_printed_in_file_order_and_counted_by_format(tmp_path, capsys):
    path = tmp_path / "a.log.gz"
    path.write_bytes(gzip.compress(b"hello\n2025-03-14 10:20:30 ERROR late"))

    call_command("parse", str(path), timezone="Asia/Tokyo")

    (first, second), summary = printed(capsys)
    assert first["message"] == "hello"
    assert second == {
        "time": "2025-03-14T01:20:30.000000+00:00",
        "source": str(path),
        "level": "error",
        "message": "late",
        "raw": "2025-03-14 10:20:30 ERROR late",
        "format": "general",
        "fields": {},
    }
    assert "1 plain" in summary


def test_the_whole_lines_before_a_cut_are_printed_and_the_cut_is_reported(tmp_path, capsys):
    path = tmp_path / "a.log.gz"
    path.write_bytes(gzip.compress(b"first\nsecond\nthird line", compresslevel=0)[:-12])

    with pytest.raises(CommandError, match=r"a\.log\.gz: Compressed file ended"):
        call_command("parse", str(path))

    assert [record["raw"] for record in printed(capsys)[0]] == ["first", "second"]


def test_standard_input_is_read_and_no_database_is_made(tmp_path, monkeypatch):
    monkeypatch.setenv("LOGOPS_DATA_DIR", str(tmp_path))
    monkeypatch.delenv("DJANGO_SETTINGS_MODULE")
    command = [sys.executable, "manage.py", "parse", "-"]
    done = subprocess.run(command, input=b"hello\n", capture_output=True, check=True)

    assert json.loads(done.stdout)["source"] == "-"
    assert not list(tmp_path.glob("*.sqlite*"))


def test_a_bad_file_is_named_and_stops_no_other(tmp_path, capsys):
    (tmp_path / "wide").write_text("hello there\n", encoding="utf-16")
    (tmp_path / "dates").write_text("01/02/2024 10:00:00 a\n")
    paths = [str(tmp_path / name) for name in ("missing", "wide", "dates")]

    causes = r"missing: No such.*\n.*wide: not utf-8 text.*\n.*'01/02/2024 10:00:00'.*--date-order"
    with pytest.raises(CommandError, match=causes):
        call_command("parse", *paths)
    assert len(printed(capsys)[0]) == 1


@pytest.mark.django_db  # An unknown format may be a custom one.
@pytest.mark.parametrize("option", ["format", "timezone", "encoding", "date_order"])
def test_an_unknown_option_value_is_refused(option):
    with pytest.raises(CommandError, match=r"Unknown .* 'nonsense'"):
        call_command("parse", "-", **{option: "nonsense"})
