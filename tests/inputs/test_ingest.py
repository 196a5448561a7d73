import gzip
import os

import pytest
from django.core.management import CommandError, call_command

from pipeline.inputs.opening import zstd
from pipeline.models import LogRecord
from tests.inputs.conftest import append, numbered, stored, text

pytestmark = pytest.mark.django_db


def ingest(*arguments):
    call_command("ingest", *map(str, arguments))


def test_a_repeat_adds_only_what_is_new(log, capsys):
    append(log, text(numbered(0, 6000)))
    ingest(log)
    ingest(log)
    assert "nothing new" in capsys.readouterr().err
    append(log, "last, with no newline")
    ingest(log)
    assert stored(source=str(log)) == [*numbered(0, 6000), "last, with no newline"]


@pytest.mark.parametrize("packer", [gzip, zstd])
def test_compressed_files_are_known_by_their_content(log, packer):
    log.write_bytes(packer.compress(b"one\ntw") + packer.compress(b"o\n"))
    ingest(log)
    ingest(log)
    assert stored() == ["one", "two"]


def test_a_compressed_copy_of_a_stored_file_is_passed_over(log, folder, capsys):
    append(log, "one\n")
    (folder / "a.log.gz").write_bytes(gzip.compress(b"one\n"))
    ingest(folder)
    assert stored() == ["one"]
    assert f"a copy of {log}" in capsys.readouterr().err


def test_the_collector_goes_on_where_ingest_stopped(collector, source, log):
    append(log, "one\n")
    ingest(log)
    append(log, "two\n")
    collector.run()
    ingest(log)
    assert stored() == ["one", "two"]


def test_the_options_say_how_a_file_is_read(log):
    log.write_bytes("2025-01-31 10:00:00 INFO café\n".encode("latin-1"))
    ingest(log, "--source=app", "--timezone=Asia/Tokyo", "--encoding=latin-1")
    record = LogRecord.objects.get(source="app")
    assert (record.time.hour, record.raw[-4:]) == (1, "café")


@pytest.mark.parametrize("option", ["--format", "--timezone", "--encoding"])
def test_an_unknown_option_value_is_named(log, option):
    with pytest.raises(CommandError, match="nonsense"):
        ingest(log, option, "nonsense")


def test_an_ambiguous_date_stops_the_file_until_its_order_is_given(log):
    append(log, "01/02/2024 10:00:00 INFO started\n")
    with pytest.raises(CommandError, match="--date-order"):
        ingest(log)
    ingest(log, "--date-order=dmy")
    assert LogRecord.objects.get().time.month == 2


def test_bad_paths_are_reported_and_the_others_stored(log, folder, settings):
    append(log, "fine\n")
    with pytest.raises(CommandError, match=r"(?s)missing: No such file.*own data or secrets"):
        ingest(folder / "missing", settings.LOGOPS_DATA_DIR / "secret_key", log)
    assert stored() == ["fine"]


def test_a_pipe_is_stored_each_time():
    for _ in range(2):
        reading, writing = os.pipe()
        os.write(writing, gzip.compress(b"one\ntwo"))
        os.close(writing)
        ingest(f"/dev/fd/{reading}", "--source=piped")
        os.close(reading)
    assert stored(source="piped") == ["one", "two"] * 2
