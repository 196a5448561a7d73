"""Decides where in a file reading goes on.

A name or an inode proves nothing, as both are used again. So a position also describes its
content, by the first bytes and the last ones stored. It belongs to one file, its holder, and passes
to a copy only when the holder has lost that content.
"""

import zlib
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from datetime import timedelta
from itertools import chain
from pathlib import Path
from typing import Any

from django.conf import settings
from django.db import IntegrityError, connection, transaction
from django.db.models import Q, QuerySet

from pipeline.inputs.log_file import SAMPLE, LogFile, file_id_at
from pipeline.inputs.opening import READ_ERRORS
from pipeline.models import FilePosition
from pipeline.paths import earlier_names, live_name, printable

COPY_SLACK = timedelta(seconds=2)  # How long after its last read a copier may still write.


class StalePosition(Exception):
    """Another reader has moved the position, or the file's content was replaced."""


class Duplicate(Exception):
    """So far the file only repeats another, as a copy does while rotation is making it."""


def position_host() -> str:
    # SQLite serves one machine, whose name may change: a laptop's does, and a container's.
    return "" if connection.vendor == "sqlite" else settings.LOGOPS_HOST_NAME


def host_positions() -> QuerySet[FilePosition]:
    return FilePosition.objects.filter(host=position_host())


def move(position: FilePosition, **changes: Any) -> None:
    """Change a position, unless another reader has stored from it since it was loaded."""
    if not FilePosition.objects.filter(pk=position.pk, offset=position.offset).update(**changes):
        raise StalePosition


def resume(file: LogFile, *, new_path: str | None) -> FilePosition | None:
    """Return the position from which the file has more to store, or None if it has nothing.

    Content that was never seen gets a position under `new_path`, or is passed over if that is None.
    """
    # The row before the content: a mismatch then proves that the content is the newer of the two.
    position = host_positions().filter(file_id=file.id).first()
    file.rewind()
    if position and position.finished == file.version:
        return None
    if position and not holds(file, position):
        host_positions().filter(pk=position.pk, file_id=file.id).update(file_id=None)
        position = None
    try:
        position = position or adopt(file, new_path)
    except IntegrityError:
        raise StalePosition from None
    if position is None or file.read(position.offset, 1):
        return position
    if file.compressed:
        move(position, finished=file.version)
    return None


def holds(file: LogFile, position: FilePosition) -> bool:
    head = bytes(position.head)
    start = file.read(0, len(head))
    return (
        bool(start)  # Or a file that was emptied would keep a position that is still at byte 0.
        and head.startswith(start)
        and zlib.crc32(file.before(position.offset)) == position.tail_checksum
    )


def adopt(file: LogFile, new_path: str | None) -> FilePosition | None:
    """Give a file the position of the content that it carries on, or else a new one."""
    head = file.read(0, SAMPLE)
    if not head:
        return None
    for known in starting_with(head, file.name):
        is_copy = is_named_as_copy(file, known)
        if not is_copy and not may_replace(file, known):
            continue
        if holder := open_holder(known, near=file.path):
            with closing(holder):
                if is_copy and file.before(length := file.length()) == holder.before(length):
                    raise Duplicate(holder.name)
                if not holds(holder, known):  # Truncated in the middle of that comparison.
                    raise StalePosition
        elif holds(file, known):
            with transaction.atomic():
                move(known, file_id=file.id)
            return known
        elif is_copy and was_copied_early(file, known):
            return None
    if new_path is None:
        return None
    with transaction.atomic():
        return FilePosition.objects.create(
            host=position_host(),
            file_id=file.id,
            path=printable(new_path),
            live_name=live_name(printable(new_path)),
            head=head,
            head_checksum=zlib.crc32(head),
            written_at=file.written_at,
        )


def starting_with(head: bytes, path: str) -> Iterator[FilePosition]:
    """Yield the positions whose content starts in this way, the furthest read first."""
    related = Q(live_name=live_name(path))
    if len(head) == SAMPLE:
        related |= Q(head_checksum=zlib.crc32(head))
    for known in host_positions().filter(related).order_by("-offset"):
        if head[: len(known.head)] == known.head[: len(head)]:
            yield known


def is_named_as_copy(file: LogFile, known: FilePosition) -> bool:
    """Whether rotation could have made this file from the position's."""
    renamed = file.name != known.path and known.path in earlier_names(file.name)
    return live_name(file.name) == known.live_name and (renamed or file.compressed or file.moved)


def may_replace(file: LogFile, known: FilePosition) -> bool:
    """Whether the file could be the position's own, moved, remounted or rewritten by rsync.

    A log's next generation may well open with the same lines, and must not be taken for that.
    """
    if file.name != known.path:
        return known.offset >= SAMPLE
    if known.file_id is None or host_positions().filter(path=known.path, pk__gt=known.pk).exists():
        return False
    if known.file_id.endswith(f":{file.stat().st_ino}"):
        return True
    rotates = any(path != file.path in earlier_names(path) for path in neighbours(file.path))
    return not rotates and (known.offset >= SAMPLE or file.length() > known.offset)


def was_copied_early(file: LogFile, known: FilePosition) -> bool:
    """Whether copytruncate made this copy before the original's last lines were read."""
    return file.written_at <= known.written_at + COPY_SLACK and file.length() < known.offset


def open_holder(position: FilePosition, *, near: str) -> LogFile | None:
    """Open the position's file, if that still exists and has the content."""
    if position.file_id is None:
        return None
    for path in chain([position.path], neighbours(position.path), neighbours(near)):
        if file_id_at(path) == position.file_id:
            with suppress(*READ_ERRORS), ExitStack() as cleanup:
                file = cleanup.enter_context(closing(LogFile(path)))
                if holds(file, position):
                    cleanup.pop_all()
                    return file
            break
    return None


def neighbours(path: str) -> Iterator[str]:
    with suppress(OSError):
        yield from map(str, Path(path).parent.iterdir())
