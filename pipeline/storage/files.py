"""Segment files. Nothing else knows how they are written, read and checked."""

import functools
import io
import json
import zlib
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import polars as pl
from polars.exceptions import PanicException, PolarsError

from pipeline.models import Segment
from pipeline.parsing import frame
from pipeline.storage import availability, omission
from pipeline.storage.errors import SegmentError, SegmentLost
from pipeline.storage.places import place

FORMAT_VERSION = 1
SCHEMA = pl.Schema({"id": pl.Int64(), "source": pl.String(), **frame.SCHEMA})
PAGE_BYTES = 8 << 20
QUICK_ZSTD = 1  # For arriving records: a quarter less work than the next, for 1 or 2% more bytes.
THOROUGH_ZSTD = 9  # For compaction: a sixth fewer bytes, which are quicker to read too.
DAMAGED = "is damaged: its checksum differs from the catalogue's"


def path_of(segment: Segment) -> Path | str:
    return place().locate(segment.name)


def fault(segment: Segment, problem: str) -> SegmentError:
    return SegmentError(f"Segment {path_of(segment)} {problem}.")


def loss(segment: Segment, problem: str = DAMAGED) -> SegmentLost:
    remedy = "Put it back from a backup, or run `logops verify --give-up`."
    return SegmentLost(f"{fault(segment, problem)} {remedy}")


@contextmanager
def failing_to_be(done: str, segment: Segment) -> Iterator[None]:
    """Blame an OSError on the store if that is unavailable, and otherwise on the segment."""
    try:
        yield
    except OSError as error:
        availability.check()
        kind = loss if isinstance(error, FileNotFoundError) else fault
        raise kind(segment, f"cannot be {done}: {error.strerror}") from error


def encode(segment: Segment, records: pl.DataFrame, block_records: int | None) -> bytes:
    """Give the file's content, and note on `segment` how to recognise it.

    Compaction gives the size of a row group. Otherwise the file is the one quickest to write.
    """
    columns = records[SCHEMA.names()]
    if not block_records:
        columns, segment.omitted = omission.shorten(records, SCHEMA)
    content = io.BytesIO()
    columns.write_parquet(
        content,
        compression="zstd",
        compression_level=THOROUGH_ZSTD if block_records else QUICK_ZSTD,
        statistics=bool(block_records),  # Of a whole file, the catalogue has them.
        data_page_size=PAGE_BYTES if block_records else None,
        row_group_size=block_records or records.height,
        metadata={
            "logops.format_version": str(FORMAT_VERSION),
            "logops.omitted": json.dumps(segment.omitted),
        },
    )
    segment.file_bytes, segment.checksum = content.tell(), zlib.crc32(content.getvalue())
    return content.getvalue()


def write(segment: Segment, content: bytes) -> None:
    with failing_to_be("written", segment):
        place().write(segment.name, content)


def delete(segment: Segment) -> None:
    availability.check()  # In another store, the file would only seem to be gone.
    with failing_to_be("deleted", segment):
        place().delete(segment.name)


def omitted_from(segment: Segment) -> object:
    """What the file itself says that it leaves out. Ask inside `reading`."""
    metadata = pl.read_parquet_metadata(str(path_of(segment)), **place().scan_options)
    return json.loads(metadata["logops.omitted"])


def alike(segment: Segment) -> object:
    """Equal for segments that one scan can read."""
    return segment.pk if segment.id_offset or "id" in segment.omitted else segment.omitted


def scan(segment: Segment, *others: Segment) -> pl.LazyFrame:
    """The records of segments that are `alike`. Collect them inside `reading`."""
    records = pl.scan_parquet(
        [str(path_of(each)) for each in (segment, *others)],
        schema=omission.schema_in_file(SCHEMA, segment.omitted),
        missing_columns="insert",
        glob=False,
        hive_partitioning=False,
        **place().scan_options,
    )
    if segment.omitted:
        records = omission.fill_in(records, segment.omitted).select(*SCHEMA)
    if segment.id_offset:
        return records.with_columns(pl.col("id") + segment.id_offset)
    return records


@contextmanager
def reading(segments: Sequence[Segment]) -> Iterator[None]:
    """Raise SegmentError, naming the file, if one of these segments is missing or damaged.

    If the whole store is failing, raise StoreUnavailable instead.
    """
    if segments:
        availability.check_if_failing()
    for segment in segments:
        verify(segment, trust_recent=True)
    try:
        yield
    except (OSError, PolarsError, PanicException):
        availability.check()
        for segment in segments:
            verify(segment)
        raise


def glance_at(segment: Segment) -> None:
    """Notice a lost or overwritten file, though a search has no need to read it."""
    with failing_to_be("read", segment):
        touched = place().touched_since(segment.name, segment.changed_at.timestamp())
    if touched:
        verify(segment, trust_recent=True)


def verify(segment: Segment, *, trust_recent: bool = False) -> None:
    if segment.format_version != FORMAT_VERSION:
        raise fault(segment, f"has format {segment.format_version}: upgrade logops")
    with failing_to_be("read", segment):
        name, expected = segment.name, segment.checksum
        trusted = trust_recent and remembered_checksum(name, place().version(name)) == expected
        if not trusted and place().checksum(name) != expected:
            raise loss(segment)


@functools.lru_cache(maxsize=10_000)
def remembered_checksum(name: str, version: Hashable) -> int:
    """Parquet can decode a flipped bit, so a file is checked before a search relies on it."""
    return place().checksum(name)
