"""Cuts a syslog stream into messages (RFC 6587), and makes one record of each message."""

import re
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from pipeline.parsing.parser import Options, Parsed, State

MAX_MESSAGE = 64 * 1024  # No datagram is longer.

# Only ahead of a priority is a number a count: a bare line may start with one too.
COUNT = re.compile(rb"([1-9][0-9]{0,8}) (?=<)")
TRAILER = re.compile(rb"[\n\0]")  # Python's SysLogHandler ends a message with NUL.
DEFAULT_PRIORITY = "<13>"  # What RFC 3164 gives a message that has none.


class Message(NamedTuple):
    data: bytes
    sender: str
    arrived_at: float
    continued: bool = False


class Framer:
    """One connection's bytes. Each message is either counted or ends with a trailer."""

    def __init__(self) -> None:
        self.pending = b""
        self.owed = 0  # What is left of a counted message.
        self.continued = False

    def feed(self, data: bytes) -> Iterator[tuple[bytes, bool]]:
        """Yield each whole message, and whether it continues one that was too long.

        No data means that the connection has ended.
        """
        text, start = self.pending + data, 0
        while start < len(text):
            if not (self.owed or self.continued) and (count := COUNT.match(text, start)):
                self.owed, start = int(count[1]), count.end()
            end = start + min(self.owed or MAX_MESSAGE, MAX_MESSAGE)
            if trailer := None if self.owed else TRAILER.search(text, start, end):
                end = trailer.end()
            if end > len(text) and data:
                break
            yield text[start:end], self.continued
            if self.owed:
                self.owed -= end - start
                self.continued = self.owed > 0
            else:
                self.continued = trailer is None
            start = end
        self.pending = text[start:]


def read_messages(messages: list[Message], options: "Options", state: "State") -> "Parsed":
    """Only first lines are parsed, so no message can split or join another. Loads Polars."""
    import polars as pl

    from pipeline.parsing.frame import SCHEMA, add_fields, member
    from pipeline.parsing.parser import Flush, parse

    data, senders, arrivals, continued = zip(*messages, strict=True)
    texts = [each.decode(options.encoding, "backslashreplace") for each in data]
    raw = pl.Series(texts).str.replace_all("\0", r"\x00", literal=True)
    first = raw.str.extract(r"^[^\r\n]*", 0)
    lines = first.zip_with(first.str.contains("^<[0-9]{1,3}>"), DEFAULT_PRIORITY + first)
    latest = datetime.fromtimestamp(arrivals[-1], UTC)
    parsed = parse(
        (lines + "\n").str.join("").item().encode(),
        replace(options, encoding="utf-8", inherit_times=False),
        state=state,
        written_at=latest,
        flush=Flush.ALL,
    )
    arrived = (pl.Series(arrivals) * 1e6).cast(pl.Int64).cast(SCHEMA["time"])
    frame = parsed.frame.with_columns(
        pl.when(pl.col("time") != latest).then("time").otherwise(arrived),
        pl.col("message") + raw.str.slice(first.str.len_chars()),
        pl.col("host").fill_null(pl.Series(senders)),
        add_fields(member("continued", pl.when(pl.Series(continued)).then(True))),
        raw=raw,
    )
    return parsed._replace(frame=frame)
