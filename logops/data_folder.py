"""The folder that holds the embedded database, the segments and the secrets."""

import fcntl
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs
from django.core.exceptions import ImproperlyConfigured


def open_data_folder() -> Path:
    named = os.environ.get("LOGOPS_DATA_DIR") or platformdirs.user_data_dir("logops")
    folder = Path(named).expanduser().resolve()
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise ImproperlyConfigured(
            f"Cannot use {folder} as the data folder: {error.strerror}. Set LOGOPS_DATA_DIR."
        ) from error
    return folder


def write_private(path: Path, text: str) -> None:
    with open(path, "w", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())


@contextmanager
def setup_lock(folder: Path) -> Iterator[None]:
    """Let one process at a time set the folder up."""
    with (folder / "setup.lock").open("w") as lock:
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
