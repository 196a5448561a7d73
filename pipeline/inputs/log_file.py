import io
import os
from datetime import UTC, datetime
from pathlib import Path

from pipeline.inputs.opening import decompressed
from pipeline.paths import printable, refuse_unsafe

SAMPLE = 1024  # Content is recognised by this many bytes at its start, and before an offset.


def file_id(status: os.stat_result) -> str:
    return f"{status.st_dev}:{status.st_ino}"


def file_id_at(path: str) -> str | None:
    try:
        return file_id(Path(path).stat())
    except OSError:
        return None


def open_without_waiting(path: str, flags: int) -> int:
    # Should the path have become a named pipe, a plain open would wait for its other end.
    return os.open(path, flags | os.O_NONBLOCK, 0o666)


class LogFile:
    """An open regular file, which stays the same file when it is renamed or deleted."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.raw = open(path, "rb", opener=open_without_waiting)  # noqa: SIM115
        try:
            self.descriptor = self.raw.fileno()
            refuse_unsafe(path, self.stat())
            self.id = file_id(self.stat())
            self.rewind()
        except OSError:
            self.close()
            raise

    def close(self) -> None:
        self.raw.close()

    def stat(self) -> os.stat_result:
        return os.fstat(self.descriptor)

    def rewind(self) -> None:
        """Look at the file afresh: since last time it may have gained its first bytes."""
        status = self.stat()
        self.version = f"{status.st_size}:{status.st_mtime_ns}"
        self.raw.seek(0, os.SEEK_END)  # Drops what is buffered.
        self.raw.seek(0)
        self.content: io.BufferedIOBase = decompressed(self.raw)

    @property
    def name(self) -> str:
        return printable(self.path)

    @property
    def compressed(self) -> bool:
        return self.content is not self.raw

    @property
    def moved(self) -> bool:
        return file_id_at(self.path) != self.id

    @property
    def written_at(self) -> datetime:
        return datetime.fromtimestamp(self.stat().st_mtime, UTC)

    def read(self, offset: int, size: int) -> bytes:
        if not self.compressed:
            return os.pread(self.descriptor, size, offset)
        self.content.seek(offset)
        return self.content.read(size)

    def before(self, offset: int) -> bytes:
        return self.read(max(0, offset - SAMPLE), min(offset, SAMPLE))

    def length(self) -> int:
        return self.content.seek(0, os.SEEK_END)

    def estimated_length(self) -> int:
        """The content's length, judging a compressed file by the part that has been read."""
        ratio = self.content.tell() / max(1, self.raw.tell()) if self.compressed else 1
        return round(self.stat().st_size * ratio)
