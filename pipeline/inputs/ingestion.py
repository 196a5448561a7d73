"""Stores whole files once, sharing their positions with the collector. Importing loads Polars."""

import os
from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import accumulate
from pathlib import Path

import polars as pl

from pipeline.inputs.discovery import fits, tree
from pipeline.inputs.log_file import LogFile, file_id_at
from pipeline.inputs.opening import STANDARD_INPUT
from pipeline.inputs.positions import StalePosition, host_positions, resume
from pipeline.inputs.readers import FileReader, Reader
from pipeline.inputs.streams import StreamReader
from pipeline.parsing.frame import field
from pipeline.parsing.parser import Options
from pipeline.parsing.threads import side_by_side
from pipeline.paths import absolute, is_protected, printable
from pipeline.storage.disk import MIB

# Nobody waits behind it, so batches can be larger than the collector's. Memory is the bound.
BYTES_AT_ONCE = 60 * MIB


def expand(paths: list[str]) -> Iterator[str]:
    """Replace each folder by the files in and below it."""
    for path in paths:
        if path == STANDARD_INPUT or not os.path.isdir(path) or is_protected(path):  # noqa: PTH112
            yield path
            continue
        for folder in tree(Path(path)):
            if not is_protected(folder):
                yield from files_in(folder)


def files_in(folder: Path) -> list[str]:
    try:
        return sorted(
            str(each) for each in folder.iterdir() if fits(each.name, "*") and each.is_file()
        )
    except OSError:
        return [str(folder)]  # Opening it will report the cause.


def size_of(path: str) -> int:
    with suppress(OSError):
        return 0 if path == STANDARD_INPUT else Path(path).stat().st_size
    return 0


def bytes_after_each(inputs: list[tuple[str, int]]) -> list[int]:
    """About how much is left to store in the inputs that follow each, given paths and sizes."""
    stored = dict(host_positions().values_list("file_id", "offset").exclude(file_id=None))
    # An offset counts decompressed bytes, so it may pass the size.
    unread = [max(0, size - stored.get(file_id_at(path), 0)) for path, size in inputs]
    total = sum(unread)
    return [total - so_far for so_far in accumulate(unread)]


class Ingestion:
    """One input's way into storage. `records` counts what is stored, even after a failure."""

    def __init__(self, path: str, name: str, options: Options, *, later_bytes: int = 0) -> None:
        self.path, self.name, self.options, self.later_bytes = path, name, options, later_bytes
        self.readers: list[Reader] = []

    @property
    def records(self) -> int:
        return sum(reader.stored_records for reader in self.readers)

    def run(self) -> Iterator[int]:
        """Store what is new, and yield after each batch how many of the input's bytes are done."""
        piped = self.path == STANDARD_INPUT
        if piped or Path(self.path).is_fifo():
            name = self.name or ("stdin" if piped else printable(absolute(self.path)))
            stream = StreamReader(self.path, name, self.options)
            yield from (stream.stored_bytes for _ in self.batches(stream))
            return
        with closing(LogFile(absolute(self.path))) as file:
            while True:
                with suppress(StalePosition):  # A collector or another ingest has the file too.
                    if position := resume(file, new_path=file.path):
                        reader = FileReader(file, position, self.name, self.options)
                        reader.on_batch = refuse_ambiguous_dates
                        for _ in self.batches(reader):
                            yield file.raw.tell() if file.compressed else position.offset
                    return

    def batches(self, reader: Reader) -> Iterator[None]:
        reader.max_batch_bytes = BYTES_AT_ONCE // side_by_side()
        reader.later_bytes = self.later_bytes
        self.readers.append(reader)
        return reader.batches()


def refuse_ambiguous_dates(extra: pl.Series) -> None:
    """A file can be read again, so stop before a record is stored under the wrong time."""
    if not extra.count() or not extra.str.contains("ambiguous_time", literal=True).any():
        return
    for time in extra.to_frame().select(field("ambiguous_time").drop_nulls()).to_series():
        raise ValueError(f"the date in {time!r} is ambiguous. Give --date-order dmy, mdy or ymd")
