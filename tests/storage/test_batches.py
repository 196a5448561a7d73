import stat

import polars as pl
import pytest
from django.db import transaction
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st

from pipeline.models import LogRecord, RecordCounter, Segment
from pipeline.parsing.frame import fields_json
from pipeline.search.output import as_dicts
from pipeline.storage import files, sealing, table
from pipeline.storage.batches import MAX_TABLE_BATCH, store
from pipeline.storage.rotation import rotate
from pipeline.storage.totals import totals
from tests.storage.samples import NOON, batch, found, numbered, record, texts

pytestmark = pytest.mark.django_db
either_way = pytest.mark.parametrize("backlog", [False, True])


def test_a_batch_becomes_rows_that_the_orm_can_query():
    store("app", batch(record("hello", level="error", fields={"status": 500, "a.b": [1]})))

    row = LogRecord.objects.get(time=NOON, fields__status=500)
    assert (row.id, row.source, row.level, row.message) == (1, "app", "error", "hello")
    assert row.fields == {"status": 500, "a.b": [1]}


@either_way
def test_awkward_records_come_back_as_they_went_in(backlog):
    awkward = ["", "\\.", 'a,"b"\r\n\\N', "%s 100%", "😀\u2028\t", "x" * 2**20]
    fields = {"status": "OK", "user": 7, "big": 2**70, "ratio": 0.1, 'q"': "é\n", "on": True}
    store("a'b", batch(*(record(raw, fields=fields) for raw in awkward)), backlog=backlog)
    before = found()
    rotate()

    assert [each["raw"] for each in reversed(before)] == awkward
    assert [each["fields"] for each in before] == [fields] * len(awkward)
    assert found() == before


@hypothesis_settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(
    st.lists(
        st.dictionaries(
            st.sampled_from(["status", "client", "user", "other"]), st.sampled_from([1, "", 'é"\\'])
        ),
        min_size=1,
        max_size=3,
    )
)
def test_knowing_the_records_does_not_change_their_fields_as_json(fields):
    records = batch(*(record("x", fields=each) for each in fields))
    assert records.select(fields_json(records)).equals(records.select(fields_json()))


def test_ids_follow_the_order_of_storing_across_rows_and_backlogs():
    store("app", batch("same", "same"))
    store("app", batch("same", "same"), backlog=True)
    store("app", batch("same"))

    assert [each["id"] for each in found()] == [5, 4, 3, 2, 1]
    assert LogRecord.objects.count() == 3


@either_way
def test_nothing_is_stored_if_the_position_cannot_advance(backlog, tmp_path):
    def stale():
        raise LookupError

    with pytest.raises(LookupError):
        store("app", batch("lost race"), advance=stale, backlog=backlog)

    assert (texts(), totals().records, Segment.objects.count()) == ([], 0, 0)
    assert not list(tmp_path.glob("segments/*.parquet"))


@either_way
def test_an_empty_batch_still_advances_the_position(backlog):
    moved = []
    store("app", batch("x").clear(), advance=lambda: moved.append(True), backlog=backlog)

    assert (moved, Segment.objects.count()) == ([True], 0)


def test_a_batch_too_large_for_the_table_is_refused():
    with pytest.raises(ValueError, match="at most 5000"):
        store("app", numbered(0, MAX_TABLE_BATCH + 1))


@pytest.mark.parametrize("limit", [("SEAL_RECORDS", 10), ("SEAL_BYTES", 60)])
def test_enough_waiting_rows_are_sealed_and_trimmed_at_once(
    limit, monkeypatch, settings, django_capture_on_commit_callbacks
):
    monkeypatch.setattr(sealing, *limit)
    settings.LOGOPS_TABLE_RECORDS = 4
    for start in (0, 6):
        with django_capture_on_commit_callbacks(execute=True):
            store("app", numbered(start, start + 6))

    assert (Segment.objects.get().records, LogRecord.objects.count()) == (12, 4)
    assert RecordCounter.read().waiting_bytes == 0


@pytest.mark.parametrize("disturbance", ["none", "stranger", "rotation", "backlog", "rollback"])
def test_sealing_from_memory_gives_the_records_that_the_table_holds(
    disturbance, monkeypatch, django_capture_on_commit_callbacks
):
    def store_here(start):
        fields = {"status": 200, "user": 7, "tags": ["é"]}
        entries = (record(f"line {n}", second=-n, fields=fields) for n in range(start, start + 3))
        with django_capture_on_commit_callbacks(execute=True):
            store(f"source {start}", batch(*entries))

    monkeypatch.setattr(sealing, "SEAL_RECORDS", 9)
    monkeypatch.setattr(sealing, "MIN_HELD", 1)
    monkeypatch.setattr(sealing, "_held", {})
    store_here(0)
    if disturbance == "stranger":  # Without its callbacks, as if another process had stored it.
        store("other", batch("a", "b", "c"))
    elif disturbance == "rotation":
        rotate()
    elif disturbance == "backlog":
        store("other", batch("a"), backlog=True)
    elif disturbance == "rollback":
        with transaction.atomic():
            store("other", batch("a"))
            transaction.set_rollback(True)
    with monkeypatch.context() as patch:
        if disturbance != "stranger":
            patch.delattr(sealing, "oldest_waiting")
        for start in (3, 6, 9):
            store_here(start)

    rows = table.read(LogRecord.objects.filter(id__lte=RecordCounter.read().sealed_id))
    sealed = pl.concat(map(files.scan, Segment.objects.live())).collect()
    sealed = sealed.filter((pl.col("source") != "other") | (disturbance == "stranger"))
    assert rows.height >= 9
    assert as_dicts(sealed.sort("id")) == as_dicts(rows.sort("id"))


def test_a_batch_is_kept_when_sealing_fails(
    monkeypatch, tmp_path, caplog, django_capture_on_commit_callbacks
):
    monkeypatch.setattr(sealing, "SEAL_RECORDS", 1)
    (tmp_path / "segments").write_text("a file where the folder should be")
    with django_capture_on_commit_callbacks(execute=True):
        store("app", batch("kept"))

    assert texts() == ["kept"]
    assert "cannot be written" in caplog.text


def test_a_segment_is_a_private_parquet_file_that_states_its_format():
    store("app", batch("secret"), backlog=True)
    path = files.path_of(Segment.objects.get())

    assert [stat.S_IMODE(each.stat().st_mode) for each in (path, path.parent)] == [0o600, 0o700]
    assert pl.read_parquet(path)["raw"].to_list() == ["secret"]
    assert pl.read_parquet_metadata(path)["logops.format_version"] == "1"


def test_totals_count_each_record_once(tmp_path):
    store("app", numbered(0, 3))
    store("web", numbered(0, 5), backlog=True)
    store("app", numbered(0, 1))
    rotate()

    assert (totals().records, totals().records_by_source) == (9, {"web": 5, "app": 4})
    assert totals().segment_bytes == sum(each.stat().st_size for each in tmp_path.glob("*/*"))
    assert totals().bytes_on_disk > totals().segment_bytes


def test_what_a_fresh_segment_leaves_out_is_filled_in_when_it_is_read():
    def entries(*seconds):
        return batch(
            *(record("x", second=each, fields={"host": "a", "app": ""}) for each in seconds)
        )

    store("one", entries(1, 2), backlog=True)
    store("two", entries(4, 3), backlog=True)
    for source in ("one", "two"):
        store(source, entries(5))
    sealing.seal(RecordCounter.read())

    shared = {"format": "plain", "host": "a"}
    assert [each.omitted for each in Segment.objects.order_by("pk")] == [
        shared | {"source": "one", "id": True},
        shared | {"source": "two"},
        shared,
    ]
    assert [(each["id"], each["source"]) for each in found("host:a")] == [
        *((6, "two"), (5, "one"), (3, "two"), (4, "two"), (2, "one"), (1, "one"))
    ]
    assert {repr(each["fields"]) for each in found("source:two")} == {"{'host': 'a', 'app': ''}"}
