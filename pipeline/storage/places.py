"""Where segment files are kept: a folder or a bucket. Both fail with OSError."""

import functools
import os
import time
import zlib
from collections.abc import Hashable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured

TRUST_SECONDS = 600  # How long a process relies on its last check of an unchanged file.
PART_BYTES = 64 << 10
S3_RETRIES = 2
S3_TIMEOUTS = {"connect_timeout": "2s", "timeout": "20s"}


class Folder:
    def __init__(self, url: str) -> None:
        self.root = Path(url)
        self.scan_options: dict[str, Any] = {}

    def locate(self, name: str) -> Path:
        return self.root / name

    def read(self, name: str) -> bytes:
        return self.locate(name).read_bytes()

    def checksum(self, name: str) -> int:
        """Part by part, as each thread's heap would keep the room for a whole file."""
        value = 0
        with self.locate(name).open("rb") as file:
            while part := file.read(PART_BYTES):
                value = zlib.crc32(part, value)
        return value

    def version(self, name: str) -> Hashable:
        """Changes when the file may have. A failing disk flips a bit without changing any time."""
        return self.locate(name).stat().st_ctime_ns, time.monotonic() // TRUST_SECONDS

    def touched_since(self, name: str, timestamp: float) -> bool:
        return self.locate(name).stat().st_ctime > timestamp

    def write(self, name: str, content: bytes) -> None:
        path = self.locate(name)
        self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(content)
        for entry in (path, self.root, self.root.parent):
            sync(entry)

    def delete(self, name: str) -> None:
        self.locate(name).unlink(missing_ok=True)


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


class Bucket:
    def __init__(self, url: str) -> None:
        try:
            from obstore.store import S3Store
        except ImportError:
            raise ImproperlyConfigured("Segments on S3 need: pip install obstore") from None

        self.root = url.rstrip("/")
        # With keys and a region given, neither library goes looking for them.
        config: Any = {
            "aws_access_key_id": settings.LOGOPS_S3_ACCESS_KEY,
            "aws_secret_access_key": settings.LOGOPS_S3_SECRET_KEY,
            "aws_region": settings.LOGOPS_S3_REGION,
        }
        client: Any = dict(S3_TIMEOUTS)
        if endpoint := settings.LOGOPS_S3_ENDPOINT:
            config["aws_endpoint"] = endpoint.rstrip("/")
            client["allow_http"] = str(endpoint.startswith("http://")).lower()
        self.client = S3Store.from_url(
            self.root,
            config=config,
            client_options=client,
            retry_config={"max_retries": S3_RETRIES, "retry_timeout": timedelta(seconds=5)},
        )
        retries = {"max_retries": S3_RETRIES, "retry_timeout_ms": 5000}
        self.scan_options: dict[str, Any] = {
            "storage_options": config | client | retries,
            "credential_provider": None,
        }

    def locate(self, name: str) -> str:
        return f"{self.root}/{name}"

    def read(self, name: str) -> bytes:
        with as_os_error():
            return self.client.get(name).bytes().to_bytes()

    def checksum(self, name: str) -> int:
        with as_os_error():
            return zlib.crc32(self.client.get(name).bytes())

    def version(self, name: str) -> Hashable:
        """An object store guards against rot itself, and each look would cost a request."""
        return None

    def touched_since(self, name: str, timestamp: float) -> bool:
        return False

    def write(self, name: str, content: bytes) -> None:
        with as_os_error():
            # In one request: the parts of a killed upload would stay, unknown to the catalogue.
            self.client.put(name, content, use_multipart=False)

    def delete(self, name: str) -> None:
        with suppress(FileNotFoundError), as_os_error():
            self.client.delete(name)


@contextmanager
def as_os_error() -> Iterator[None]:
    from obstore.exceptions import BaseError, NotFoundError

    try:
        yield
    except (FileNotFoundError, NotFoundError) as error:
        raise FileNotFoundError(0, "No such object or bucket") from error
    except (OSError, BaseError) as error:
        raise OSError(0, str(error).partition("\n")[0].rstrip(".")) from error


def place() -> Folder | Bucket:
    return place_at(settings.LOGOPS_SEGMENT_URL)


@functools.cache
def place_at(url: str) -> Folder | Bucket:
    return Bucket(url) if url.startswith("s3://") else Folder(url)
