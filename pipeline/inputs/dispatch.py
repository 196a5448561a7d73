"""Takes records that have no file position to storage: straight, or through Kafka."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING
from uuid import uuid4

from django import db
from django.conf import settings

from pipeline.models import UsedKey
from pipeline.storage.errors import SegmentError

# Storage is imported late: the tasks and the URLs load this module before their process forks.
if TYPE_CHECKING:
    import polars as pl


class Unavailable(Exception):
    """The records could not be made durable. Send them again later."""


class AlreadyStored(Exception):
    pass


def dispatch(
    source: str,
    frame: "pl.DataFrame",
    *,
    key: str | None = None,
    advance: Callable[[], None] | None = None,
) -> int:
    """Return the number of records once all are durable, or raise Unavailable.

    The same records under the same key are stored once, however often they are dispatched.
    `advance` runs first, without Kafka in the first transaction; if it raises, nothing is sent.
    """
    if frame.is_empty():
        return 0
    with outages_as_unavailable():
        if not settings.LOGOPS_KAFKA_SERVERS:
            store_once(source, frame, key, advance)
            return frame.height
        from pipeline.inputs.kafka import publish

        if advance:
            advance()
        for part_key, part in publish(source, frame, key or uuid4().hex):
            store_once(source, part, part_key)  # Too large for Kafka, but not to be lost.
    return frame.height


def store_once(
    source: str, frame: "pl.DataFrame", key: str | None, advance: Callable[[], None] | None = None
) -> None:
    """Store batch by batch, each under a key of its own, so that a retry adds only the rest."""
    from pipeline.storage.batches import MAX_TABLE_BATCH, store

    def use_key(number: int) -> None:
        if key and not UsedKey.use(f"{key}#{number}")[1]:
            raise AlreadyStored
        if advance and number == 0:
            advance()

    for number, batch in enumerate(frame.iter_slices(MAX_TABLE_BATCH)):
        with suppress(AlreadyStored):
            store(source, batch, advance=partial(use_key, number))


@contextmanager
def outages_as_unavailable() -> Iterator[None]:
    try:
        yield
    except (db.Error, OSError, SegmentError) as error:
        if not db.connection.in_atomic_block:
            db.connection.close()  # It may be broken, and the next use opens a new one.
        raise Unavailable(str(error)) from error
