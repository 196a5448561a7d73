"""Which paths belong to one log, and which logops must never touch."""

import os
import re
from contextlib import suppress
from pathlib import Path
from stat import S_ISREG

from django.conf import settings

DATE = r"[._-]\d{4}-?\d\d-?\d\d[\d._T-]*"
ROTATION_SUFFIX = re.compile(rf"(?<=[^/])(\.\d{{1,3}}|\.old|{DATE})?(\.gz|\.zst)?$")
DATE_BEFORE_EXTENSION = re.compile(rf"(?<=[^/]){DATE}(?=\.[a-z]+$)")


class ProtectedPath(PermissionError):
    def __init__(self) -> None:
        super().__init__("it is part of logops's own data or secrets")


def earlier_names(path: str) -> tuple[str, str]:
    """Return the path without a suffix from rotation, and then also without a date inside it.

    Both are app.log for app.log.1, app.log.2.gz, app.log.old and app.log-20250131.
    """
    plain = ROTATION_SUFFIX.sub("", path)
    return plain, DATE_BEFORE_EXTENSION.sub("", plain)


def live_name(path: str) -> str:
    """Return the name that all generations of one log have in common."""
    return earlier_names(path)[1]


def absolute(path: str) -> str:
    # Symbolic links stay: `current.log` must follow its link when that moves.
    return os.path.normpath(Path(os.path.expanduser(path)).absolute())  # noqa: PTH111


def is_protected(path: str | Path) -> bool:
    # /proc shows every process's environment, and so the database password.
    folders = (settings.LOGOPS_DATA_DIR, settings.LOGOPS_SEGMENT_URL, "/proc")
    real = Path(os.path.realpath(path))
    return any(real.is_relative_to(os.path.realpath(folder)) for folder in folders)


def refuse_unsafe(path: str, opened: os.stat_result) -> None:
    """Check a file after opening it, so that swapping a link in between gains nothing."""
    if not S_ISREG(opened.st_mode):
        raise OSError("it is not a regular file")
    real = Path(path).resolve()
    if is_protected(real):
        raise ProtectedPath
    if not os.path.samestat(real.lstat(), opened):
        raise FileNotFoundError("it was moved while being opened")
    # A secret may have a second name: a hard link to it, or the target of a linked `.env`.
    for own in settings.LOGOPS_DATA_DIR.iterdir():
        with suppress(FileNotFoundError):
            if os.path.samestat(own.stat(), opened):
                raise ProtectedPath


def printable(path: str) -> str:
    """Escape the bytes of a file name that are not UTF-8, which no database would take."""
    return os.fsencode(path).decode(errors="backslashreplace")
