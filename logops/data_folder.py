"""The folder that holds the embedded database, the segments and the secrets."""

import errno
import fcntl
import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

import platformdirs
from django.core.exceptions import ImproperlyConfigured


def open_data_folder() -> Path:
    named = os.environ.get("LOGOPS_DATA_DIR") or platformdirs.user_data_dir("logops")
    folder = Path(named).expanduser().resolve()
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = folder.stat()
        if status.st_uid == os.geteuid() and stat.S_IMODE(status.st_mode) & 0o077:
            if status.st_mode & stat.S_ISVTX:
                raise PermissionError(errno.EPERM, "it is shared by all users")
            folder.chmod(0o700)
    except OSError as error:
        raise ImproperlyConfigured(
            f"Cannot use {folder} as the data folder: {error.strerror}. Set LOGOPS_DATA_DIR."
        ) from error
    return folder


def open_private(path: Path) -> TextIO:
    return open(path, "w", opener=lambda name, flags: os.open(name, flags, 0o600))


def write_private(path: Path, text: str) -> None:
    with open_private(path) as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())


@contextmanager
def setup_lock(folder: Path) -> Iterator[None]:
    """Let one process at a time set the folder up."""
    with open_private(folder / "setup.lock") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def secret_key(folder: Path) -> str:
    path = folder / "secret_key"
    if not path.exists():
        with setup_lock(folder):
            if not path.exists():
                draft = path.with_suffix(".new")
                write_private(draft, secrets.token_urlsafe(50))
                draft.rename(path)
    return path.read_text().strip()
