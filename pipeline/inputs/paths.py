"""Which paths belong to one log, and which logops must never touch."""

import os
import re
from contextlib import suppress
from pathlib import Path

from django.conf import settings

DATE = r"[._-]\d{4}-?\d\d-?\d\d[\d._T-]*"
# app.log.1, app.log.2.gz, app.log-20250131, app.log.old and app-2025-01-31.log are all app.log.
ROTATION_MARK = re.compile(
    rf"(?<=[^/])(?:(?:\.\d{{1,3}}|\.old|{DATE})?(?:\.gz|\.zst)?$"
    rf"|{DATE}(?=\.[a-z]+(?:\.gz|\.zst)?$))"
)


class ProtectedPath(PermissionError):
    def __init__(self) -> None:
        super().__init__("It is part of logops's own data or secrets")


def live_name(path: str) -> str:
    """Return the name that a file had before it was rotated, or its own if it shows no sign."""
    return ROTATION_MARK.sub("", path)


def absolute(path: str) -> str:
    # Symbolic links stay: `current.log` must follow its link when that moves.
    return os.path.normpath(Path(os.path.expanduser(path)).absolute())  # noqa: PTH111


def is_protected(path: str | Path) -> bool:
    # /proc shows every process's environment, and so the database password.
    folders = (settings.LOGOPS_DATA_DIR, settings.LOGOPS_SEGMENT_URL, "/proc")
    real = Path(os.path.realpath(path))
    return any(real.is_relative_to(os.path.realpath(folder)) for folder in folders)


def refuse_protected(path: str, opened: os.stat_result) -> None:
    """Check a file after opening it, so that swapping a link in between gains nothing."""
    real = Path(path).resolve()
    if is_protected(real):
        raise ProtectedPath
    if not os.path.samestat(real.lstat(), opened):
        raise FileNotFoundError("It was moved while being opened")
    # A secret may have a second name: a hard link to it, or the target of a linked `.env`.
    for own in settings.LOGOPS_DATA_DIR.iterdir():
        with suppress(FileNotFoundError):
            if os.path.samestat(own.stat(), opened):
                raise ProtectedPath
