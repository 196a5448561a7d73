"""Segment files. Nothing else knows where or how they are kept."""

import functools
import io
import os
import time
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import polars as pl
from django.conf import settings
from polars.exceptions import PanicException, PolarsError

from pipeline.models import Segment
from pipeline.parsing import frame

FORMAT_VERSION = 1
SCHEMA = pl.Schema({"id": pl.Int64(), "source": pl.String(), **frame.SCHEMA})
ROW_GROUP_RECORDS = 20_000  # The least that a search must decompress to show one record.
ROW_GROUP_BYTES = 8 << 20
QUICK_ZSTD = 1  # For arriving records: a quarter less work than the next, for 1 or 2% more bytes.
THOROUGH_ZSTD = 3
TRUST_SECONDS = 600  # How long a process relies on its last check of an unchanged file.


class SegmentError(Exception):
    """A segment cannot be read or written."""

    def __init__(self, segment: Segment, problem: str) -> None:
        super().__init__(f"Segment {path_of(segment)} {problem}.")


def path_of(segment: Segment) -> Path:
    return Path(settings.LOGOPS_SEGMENT_URL) / segment.name


def write(segment: Segment, records: pl.DataFrame, level: int) -> None:
    """Make the file durable, and note on `segment` how to recognise it."""
    content = io.BytesIO()
    fitting = ROW_GROUP_BYTES * segment.records // segment.memory_bytes
    records.write_parquet(
        content,
        compression="zstd",
        compression_level=level,
        row_group_size=max(1, min(ROW_GROUP_RECORDS, fitting)),
        metadata={"logops.format_version": str(FORMAT_VERSION)},
    )
    path = path_of(segment)
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(content.getbuffer())
        for entry in (path, path.parent, path.parent.parent):
            sync(entry)
    except OSError as error:
        raise SegmentError(segment, f"cannot be written: {error.strerror}") from error
    segment.file_bytes = content.getbuffer().nbytes
    segment.checksum = zlib.crc32(content.getbuffer())


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def delete(segment: Segment) -> None:
    try:
        path_of(segment).unlink(missing_ok=True)
    except OSError as error:
        raise SegmentError(segment, f"cannot be deleted: {error.strerror}") from error


def scan(segment: Segment) -> pl.LazyFrame:
    """The segment's records. Collect them inside `reading`."""
    records = pl.scan_parquet(path_of(segment), schema=SCHEMA, glob=False, hive_partitioning=False)
    if segment.id_offset:
        return records.with_columns(pl.col("id") + segment.id_offset)
    return records


@contextmanager
def reading(segments: Sequence[Segment]) -> Iterator[None]:
    """Raise SegmentError, naming the file, if one of these segments is missing or damaged."""
    for segment in segments:
        verify(segment, trust_recent=True)
    try:
        yield
    except (OSError, PolarsError, PanicException):
        for segment in segments:
            verify(segment)
        raise


def verify(segment: Segment, *, trust_recent: bool = False) -> None:
    if segment.format_version != FORMAT_VERSION:
        raise SegmentError(segment, f"has format {segment.format_version}: upgrade logops")
    path = path_of(segment)
    try:
        if trust_recent:
            period = int(time.monotonic() // TRUST_SECONDS)
            checksum = remembered_checksum(path, path.stat().st_ctime_ns, period)
        else:
            checksum = checksum_of(path)
    except OSError as error:
        raise SegmentError(segment, f"cannot be read: {error.strerror}") from error
    if checksum != segment.checksum:
        raise SegmentError(segment, "is damaged: its checksum differs from the catalogue's")


def checksum_of(path: Path) -> int:
    return zlib.crc32(path.read_bytes())


@functools.lru_cache(maxsize=10_000)
def remembered_checksum(path: Path, changed_ns: int, period: int) -> int:
    """Parquet can decode a flipped bit, and a failing disk flips one without changing any time."""
    return checksum_of(path)
