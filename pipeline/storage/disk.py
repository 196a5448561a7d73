"""Pauses intake while a disk is nearly full, which leaves rotation and jobs room to work."""

import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from django.conf import settings
from django.db import connection

from pipeline.storage.places import Folder, place

RETRY_SECONDS = 1
MIB = 1 << 20

_announce: ContextVar[Callable[[str], None] | None] = ContextVar("announce", default=None)


class DiskFull(OSError):
    """Nothing was stored. The same records will be taken once there is room."""


def fullest() -> tuple[int, Path]:
    """The least free space, in bytes, of the folders that this host keeps records in."""
    folders = [settings.LOGOPS_DATA_DIR]
    if connection.vendor == "sqlite":
        folders.append(Path(connection.settings_dict["NAME"]).parent)
    if isinstance(segments := place(), Folder) and segments.root.is_dir():
        folders.append(segments.root)
    return min((shutil.disk_usage(folder).free, folder) for folder in set(folders))


def shortage() -> str | None:
    free, folder = fullest()
    if free >= settings.LOGOPS_MIN_FREE_MIB * MIB:
        return None
    return (
        f"the disk of {folder} is nearly full, with less than {settings.LOGOPS_MIN_FREE_MIB:,} MiB "
        "free (LOGOPS_MIN_FREE_MIB)"
    )


def check() -> None:
    if not (problem := shortage()):
        return
    if not (announce := _announce.get()):
        raise DiskFull(problem)
    announce(f"Paused until there is room: {problem}.")
    while shortage():
        time.sleep(RETRY_SECONDS)
    announce("There is room again.")


@contextmanager
def waiting_for_room(announce: Callable[[str], None]) -> Iterator[None]:
    """Wait instead of raising DiskFull, for an input that cannot be read a second time."""
    token = _announce.set(announce)
    try:
        yield
    finally:
        _announce.reset(token)
