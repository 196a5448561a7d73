from datetime import timedelta
from pathlib import Path

import pytest
from django.utils import timezone

from pipeline.models import Segment, SegmentIndex
from pipeline.search import counts, shortcuts
from pipeline.search.criteria import Search
from pipeline.search.errors import SearchFailed
from pipeline.storage import compaction, files, index
from pipeline.storage.batches import store
from pipeline.storage.rotation import rotate
from tests.storage.samples import NOON, batch, record, texts

pytestmark = pytest.mark.django_db


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(compaction, "BLOCK_RECORDS", 2)
    monkeypatch.setattr(compaction, "SMALL_BYTES", 0)


def indexed_segment(size=10):
    visits = (record(f"GET /page{n}x", second=n * 20, fields={"status": 200}) for n in range(size))
    store("app", batch(*visits), backlog=True)
    assert rotate()["segments_compacted"] == 1
    return Segment.objects.live().get()


def test_a_segment_is_indexed_once_and_its_index_goes_with_it():
    segment = indexed_segment()
    assert not any(rotate().values())

    segment.delete()
    assert not SegmentIndex.objects.exists()


@pytest.mark.parametrize(
    ("query", "blocks"),
    [("AGE3X", 1), ("get page3x", 1), ("page3x OR page9x", 2), ("page3x page9x", 0), ("absent", 0)],
)
def test_only_the_blocks_that_hold_the_words_are_read(query, blocks):
    segment = indexed_segment()

    assert len(shortcuts.promising_rows(Search.parse(query), [segment])[segment.pk]) == blocks


def test_blocks_that_share_a_bit_of_the_mask_are_all_read():
    indexed_segment(200)

    for number in (1, 125, 127, 199):
        assert texts(f"page{number}x") == [f"GET /page{number}x"]


@pytest.mark.parametrize("harm", [Path.unlink, lambda path: path.write_bytes(b"rubbish")])
def test_an_index_does_not_hide_a_missing_or_overwritten_file(harm):
    segment = indexed_segment()
    Segment.objects.update(changed_at=NOON)
    harm(files.path_of(segment))

    for search in (lambda: texts("absent"), lambda: counts.count(Search())):
        with pytest.raises(SearchFailed, match=segment.name):
            search()


def test_a_small_segment_by_itself_is_indexed_once_it_is_cold(monkeypatch):
    monkeypatch.setattr(compaction, "SMALL_BYTES", 1 << 20)
    store("app", batch("alone"), backlog=True)

    assert rotate()["segments_compacted"] == 0
    assert rotate(now=timezone.now() + timedelta(days=2))["segments_compacted"] == 1


def test_silent_rot_fails_the_searches_that_read_the_file_and_misleads_no_other():
    segment = indexed_segment()
    files.path_of(segment).write_bytes(b"rubbish")
    Segment.objects.update(changed_at=timezone.now() + timedelta(hours=1))  # It looks untouched.

    assert texts("absent") == []
    assert counts.count_by(Search.parse("status<500"), "status").counts.rows() == [("200", 10)]
    minutes = counts.count_over_time(
        Search.parse(since=NOON.isoformat()), timedelta(minutes=1), False
    )
    assert minutes["count"].to_list() == [3, 3, 3, 1]
    with pytest.raises(SearchFailed, match=segment.name):
        texts("page3x")


def test_a_gap_in_the_middle_of_a_segment_is_not_counted_from_its_summary():
    indexed_segment()

    assert counts.count(Search.parse("time<2026-03-01T12:00:10Z OR time>2026-03-01T12:02:50Z")) == 2


def test_a_segment_too_varied_to_index_is_read_instead(monkeypatch):
    monkeypatch.setattr(index, "MAX_WORD_BYTES", 20)
    monkeypatch.setattr(index, "MAX_SUMMARY_ROWS", 1)
    indexed_segment()

    assert SegmentIndex.objects.values_list("summary", "rare_words").get() == (None, None)
    assert (texts("page3x"), counts.count(Search())) == (["GET /page3x"], 10)


def test_records_without_a_word_are_indexed():
    store("app", batch("", "--", "{}"), backlog=True)
    rotate()

    assert (texts("word"), texts("{}")) == ([], ["{}"])
