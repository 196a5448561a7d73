"""Opens plain text, gzip, zstd and JSON arrays. The first bytes decide which, never the name."""

import codecs
import gzip
import io
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

STANDARD_INPUT = "-"
GZIP_MAGIC = b"\x1f\x8b"
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
ARRAY_OF_OBJECTS = re.compile(rb'(?:\xef\xbb\xbf)?\s*\[\s*\{\s*"')
MAX_ARRAY_BYTES = 256 << 20
PART_BYTES = 1 << 20

# What opening or reading raises for a missing, unreadable, cut-off or damaged file.
READ_ERRORS = (OSError, EOFError, zlib.error, zstd.ZstdError)


def decompressed(file: io.BufferedReader) -> io.BufferedIOBase:
    """Return the file's content as a stream: the file itself, unless it must be unpacked."""
    start = file.peek(len(ZSTD_MAGIC))
    if start.startswith(GZIP_MAGIC):
        return gzip.GzipFile(fileobj=file)
    if start.startswith(ZSTD_MAGIC):
        return zstd.ZstdFile(file)
    if ARRAY_OF_OBJECTS.match(start) and file.seekable():
        return as_json_lines(file)
    return file


def as_json_lines(file: io.BufferedReader) -> io.BufferedIOBase:
    """Give each element of the array a line, unless the file only starts like one."""
    text = file.read(MAX_ARRAY_BYTES).removeprefix(codecs.BOM_UTF8)
    try:
        elements = msgspec.json.decode(text, type=list[msgspec.Raw])
    except (msgspec.DecodeError, RecursionError) as error:
        # Read as text now, an unfinished array would be stored again once it is whole.
        if "truncated" in str(error):
            size = f"{MAX_ARRAY_BYTES >> 20} MiB"
            raise OSError(f"its JSON array is unfinished, or longer than {size}") from None
        file.seek(0)
        return file
    return io.BytesIO(b"".join(msgspec.json.format(each, indent=-1) + b"\n" for each in elements))


@contextmanager
def open_input(path: str) -> Iterator[io.BufferedIOBase]:
    """Open a file, or standard input for `-`."""
    piped = path == STANDARD_INPUT
    with open(sys.stdin.fileno(), "rb", closefd=False) if piped else Path(path).open("rb") as file:
        yield decompressed(file)


def read_up_to(
    size: int, stream: io.BufferedIOBase, start: bytes
) -> tuple[bytes, Exception | None]:
    """Add to `start` part by part, so that what lies before a damaged spot is given with it."""
    parts, length, damage = [start], len(start), None
    try:
        while length < size and (part := stream.read1(PART_BYTES)):
            parts.append(part)
            length += len(part)
    except READ_ERRORS as error:
        damage = error
    return b"".join(parts), damage


def cause(error: Exception) -> str:
    """Say what went wrong, without Python's `[Errno 2]` and the repeated path."""
    return getattr(error, "strerror", None) or str(error)
