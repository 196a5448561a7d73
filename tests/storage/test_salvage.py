from datetime import timedelta

import pytest
from django.core.management import CommandError, call_command
from django.utils import timezone

from pipeline.models import RecordCounter, Segment
from pipeline.search.errors import SearchFailed
from pipeline.storage import compaction, files, retention, salvage, sealing, table
from pipeline.storage.batches import store
from pipeline.storage.rotation import rotate
from pipeline.storage.segments import Superseded
from pipeline.storage.totals import totals
from scheduling.models import AuditEntry
from tests.storage.samples import batch, found, numbered, record, texts

pytestmark = pytest.mark.django_db


def sealed(source, records):
    store(source, records)
    sealing.seal(RecordCounter.read())
    return Segment.objects.latest("id")


def test_giving_up_a_lost_segment_makes_searches_and_rotations_work_again(capsys):
    store("lost", numbered(0, 3), backlog=True)
    files.delete(lost := Segment.objects.get())
    store("app", batch("kept"), backlog=True)
    with pytest.raises(SearchFailed, match="verify --give-up"):
        texts()

    call_command("verify", "--give-up")

    assert "Records saved from the table: 0. Records lost: 3." in capsys.readouterr().out
    assert texts() == ["kept"]
    assert totals().records_by_source == {"app": 1}
    assert AuditEntry.objects.get(action="gave up").subject == lost.name
    assert rotate(now=timezone.now() + timedelta(hours=1))["files_deleted"] == 1


def test_records_that_the_table_still_has_are_saved_and_none_is_doubled(capsys):
    first = sealed("a", batch(record("one", fields={"status": 500, "odd": [1]})))
    between = sealed("b", numbered(0, 3))
    sealed("c", numbered(3, 5))
    compaction.merge([first, sealed("a", numbered(5, 9))])
    store("a", batch("waiting"))
    before, counts = found(), totals().records_by_source
    files.path_of(Segment.objects.latest("id")).write_bytes(b"rubbish")
    files.delete(between)

    call_command("verify", "--give-up")

    assert "Records saved from the table: 8. Records lost: 0." in capsys.readouterr().out
    assert found() == before
    assert totals().records_by_source == counts
    call_command("verify")


def test_a_segment_whose_file_may_be_sound_is_never_given_up():
    for _ in range(2):
        store("app", numbered(0, 3), backlog=True)
    newer, unreadable = Segment.objects.order_by("id")
    Segment.objects.filter(pk=newer.pk).update(format_version=files.FORMAT_VERSION + 1)
    files.delete(unreadable)
    files.path_of(unreadable).mkdir()

    with pytest.raises(CommandError, match="2 of 2"):
        call_command("verify", "--give-up")
    assert Segment.objects.live().count() == 2


def test_records_that_retention_deletes_meanwhile_do_not_come_back(monkeypatch):
    files.delete(lost := sealed("app", numbered(0, 3)))
    read = table.read

    def read_then_expire(rows):
        copies = read(rows)
        table.delete_copies(lost)
        retention.count_out(lost)
        return copies

    monkeypatch.setattr(table, "read", read_then_expire)
    with pytest.raises(Superseded):
        salvage.give_up([lost], by="admin")
    assert not Segment.objects.live().exists()
    assert totals().records == 0


def test_rows_that_are_sealed_meanwhile_are_not_doubled(monkeypatch):
    first = sealed("app", numbered(0, 3))
    store("app", numbered(3, 5))
    store("old", numbered(5, 9), backlog=True)
    lost, before, read = [first, Segment.objects.latest("id")], totals(), RecordCounter.read

    def seal_then_read():
        monkeypatch.undo()
        sealing.seal(read())
        return read()

    monkeypatch.setattr(RecordCounter, "read", seal_then_read)
    salvage.give_up(lost, by="admin")

    assert totals().records == len(texts()) == before.records - 4
