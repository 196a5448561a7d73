"""Opens plain, gzip and zstd input alike. The first bytes decide which it is, never the name."""

import gzip
import io
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

STANDARD_INPUT = "-"
GZIP_MAGIC = b"\x1f\x8b"
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"

# What opening or reading raises for a missing, unreadable, cut-off or damaged file.
READ_ERRORS = (OSError, EOFError, zlib.error, zstd.ZstdError)


def decompressed(file: io.BufferedReader) -> io.BufferedIOBase:
    """Return the file's content as a stream: the file itself, unless it is compressed."""
    start = file.peek(len(ZSTD_MAGIC))
    if start.startswith(GZIP_MAGIC):
        return gzip.GzipFile(fileobj=file)
    if start.startswith(ZSTD_MAGIC):
        return zstd.ZstdFile(file)
    return file


@contextmanager
def open_input(path: str) -> Iterator[io.BufferedIOBase]:
    """Open a file, or standard input for `-`."""
    piped = path == STANDARD_INPUT
    with open(sys.stdin.fileno(), "rb", closefd=False) if piped else Path(path).open("rb") as file:
        yield decompressed(file)


def cause(error: Exception) -> str:
    """Say what went wrong, without Python's `[Errno 2]` and the repeated path."""
    return getattr(error, "strerror", None) or str(error)
