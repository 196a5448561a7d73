"""What a fresh segment leaves to the catalogue comes back, now and in every later release."""

import io
import zlib
from collections import Counter

import polars as pl
import pytest

from pipeline.models import RecordCounter, Segment
from pipeline.search import counts
from pipeline.search.criteria import Search
from pipeline.storage import availability, files, sealing, segments
from pipeline.storage.batches import store
from pipeline.storage.rotation import rotate
from tests.storage.samples import NOON, batch, found, record

pytestmark = pytest.mark.django_db


def test_each_segment_keeps_its_own_constants_when_many_are_read_together():
    odd = [["東京"], ["true"], [True], [""], [2**63 - 1], ["h" * 5000]]
    hosts_by_segment = [["a"], ["a", "a"], ["a"], ["b"], ["a", "b"], [None], ["a", None], *odd]
    for second, hosts in enumerate(hosts_by_segment):
        fields = [{} if host is None else {"host": host} for host in hosts]
        store("web", batch(*(record("x", second=second, fields=each) for each in fields)))
        sealing.seal(RecordCounter.read())
    hosts = [host for each in hosts_by_segment for host in each]
    texts = Counter("true" if host is True else str(host) for host in hosts if host is not None)

    for live in (len(hosts_by_segment), 1):
        assert Segment.objects.live().count() == live
        assert [each["fields"].get("host") for each in found()] == hosts[::-1]
        assert dict(counts.count_by(Search(), "host").counts.rows()) == texts
        assert counts.count_by(Search.parse("host:b"), "source").counts.rows() == [("web", 2)]
        assert counts.count(Search.parse("-host:*")) == 2
        rotate()


def test_verifying_notices_a_constant_that_differs_from_the_one_written():
    store("web", batch(record("x", fields={"host": "a"})), backlog=True)
    segment = Segment.objects.get()
    segments.audit(segment)
    segment.omitted["host"] = "b"

    with pytest.raises(files.SegmentError, match="`omitted`"):
        segments.audit(segment)


def test_a_fresh_file_of_format_1_is_read_as_the_manual_describes():
    """Spelled out, so that a change to both the writer and the reader cannot pass unnoticed."""
    levels = pl.Enum(["unknown", "trace", "debug", "info", "warning", "error", "critical"])
    written = "01/Mar/2026:13:00:00 +0100"
    columns = {
        "time": pl.Series([NOON] * 3, dtype=pl.Datetime("us", "UTC")),
        "level": pl.Series(["info", "error", "unknown"], dtype=levels),
        "raw": [None, None, "kept as it is"],
        "status": [200, 502, None],
        "bytes": [0, 12, None],
        "client": ["::1", "10.0.0.7", None],
        "user": [None, "ann", None],
        "method": ["GET", "PUT", None],
        "path": [None, "/é", None],
        "referrer": [None, "/from", None],
        "user_agent": [None, "Bot 1", None],
        "extra": [None, '{"trailer":"rt=1"}', None],
        "written_time": [written, written, None],
        "line_ending": [None, " rt=1", None],
    }
    file = io.BytesIO()
    pl.DataFrame(columns).write_parquet(file)
    constants = {"source": "web", "format": "access", "protocol": "HTTP/2"}
    segment = Segment.objects.create(
        name="first.parquet",
        state="LIVE",
        format_version=1,
        omitted=constants | {"id": True, "raw": True},
        records=3,
        contents={"web": {"info": 1, "error": 1, "unknown": 1}},
        min_time=NOON,
        max_time=NOON,
        arrived_by=NOON,
        id_offset=40,
        min_id=41,
        max_id=43,
        memory_bytes=1000,
        checksum=zlib.crc32(file.getvalue()),
    )
    availability.claim()
    files.write(segment, file.getvalue())

    last, full, bare = found("source:web format:access protocol:HTTP/2")
    assert [(each["id"], each["level"], each["raw"]) for each in (bare, full, last)] == [
        (41, "info", f'::1 - - [{written}] "GET - HTTP/2" 200 0 "-" "-"'),
        (42, "error", f'10.0.0.7 - ann [{written}] "PUT /é HTTP/2" 502 12 "/from" "Bot 1" rt=1'),
        (43, "unknown", "kept as it is"),
    ]
    assert (full["message"], full["fields"]["trailer"]) == (full["raw"], "rt=1")
    assert last["fields"] == {"protocol": "HTTP/2"}


def test_a_long_constant_stays_in_the_file():
    store("web", batch(record("x", fields={"host": "h" * 5000, "app": "shop"})), backlog=True)

    assert Segment.objects.get().omitted.keys() == {"id", "source", "format", "app"}
