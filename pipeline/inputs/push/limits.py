"""How much a push may hold, and how many are served at once."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

MAX_BYTES = 32 << 20
MAX_RECORDS = 500_000
MAX_FIELD_BYTES = 256 << 20  # Every record repeats its stream's labels, so they multiply.
MAX_FIELD_COUNT = 10_000_000
MAX_MARKS = 4_000_000
MAX_SOURCES = 1000
MAX_SOURCE_LENGTH = 200

# In each web process. Pushes leave two of its eight threads for other requests.
ADMITTED = threading.Semaphore(6)
WORKING = threading.Semaphore(2)  # Parsing takes many times the body's size in memory.


class TooLarge(Exception):
    def __init__(self, limit: str = f"{MAX_BYTES >> 20} MiB after decompression") -> None:
        super().__init__(f"A push holds at most {limit}. Send smaller batches.")


class Overloaded(Exception):
    pass


def check_count(records: int) -> None:
    if records > MAX_RECORDS:
        raise TooLarge(f"{MAX_RECORDS:,} lines")


def check_marks(body: bytes, *, is_json: bool) -> None:
    """Refuse millions of tiny values before they are decoded, which takes memory for each.

    Every value follows one of these marks in JSON. In both protobuf protocols, an entry is field 2.
    """
    if sum(map(body.count, b"[{," if is_json else b"\x12")) > MAX_MARKS:
        raise TooLarge(f"{MAX_MARKS:,} {'commas and opening brackets' if is_json else 'values'}")


@contextmanager
def holding(places: threading.Semaphore, *, patience: float) -> Iterator[None]:
    if not places.acquire(timeout=patience):
        raise Overloaded("Too many pushes are in progress. Try again shortly.")
    try:
        yield
    finally:
        places.release()
