"""Bytes in, records out."""

import codecs
import json
import re
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import Enum, auto
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import polars as pl

from pipeline.parsing.frame import SCHEMA, spread
from pipeline.parsing.levels import LEVEL_WORDS

RECORD_LIMIT = 1024 * 1024
FORMAT_NAMES = ("access", "json", "plain")
ACCESS = re.compile(r'(\S+) \S+ \S+ \[([^]]+)\] "(\S+) (\S+)[^"]*" (\d{3}) (\d+|-)')


class NotText(ValueError):
    """The input is not text in the source's encoding."""


class Flush(Enum):
    NONE = auto()  # Hold back a last record that might still continue.
    LINES = auto()  # Emit every complete line.
    ALL = auto()  # Emit an unfinished last line too.


@dataclass(frozen=True)
class Options:
    format: str | None = None
    zone: ZoneInfo = ZoneInfo("UTC")
    encoding: str = "utf-8"

    def __post_init__(self) -> None:
        if self.format and self.format not in FORMAT_NAMES:
            raise ValueError(f"Unknown format {self.format!r}. Use {', '.join(FORMAT_NAMES)}.")
        try:
            codecs.lookup(self.encoding)
        except LookupError:
            raise ValueError(f"Unknown encoding {self.encoding!r}.") from None


class Parsed(NamedTuple):
    frame: pl.DataFrame
    consumed: int
    state: dict[str, Any]


def parse(
    data: bytes,
    options: Options,
    *,
    state: dict[str, Any],
    written_at: datetime,
    flush: Flush,
    max_records: int | None = None,
) -> Parsed:
    rows: list[dict[str, Any]] = []
    consumed = 0
    for line in re.findall(rb"[^\n]{0,%d}\n|[^\n]{1,%d}" % (RECORD_LIMIT, RECORD_LIMIT), data):
        whole = line.endswith(b"\n") or len(line) == RECORD_LIMIT or flush is Flush.ALL
        if len(rows) == max_records or not whole:
            break
        consumed += len(line)
        raw = line.strip(b"\0").decode(options.encoding, "backslashreplace").rstrip("\r\n")
        if raw.strip():
            row = {"raw": raw.replace("\0", r"\x00"), "time": written_at, "level": "unknown"}
            rows.append(row | _read(raw))
    return Parsed(pl.from_dicts(rows, schema=SCHEMA), consumed, state)


def _read(raw: str) -> dict[str, Any]:
    try:
        if found := ACCESS.match(raw):
            client, time, method, path, status, size = found.groups()
            return {
                "format": "access",
                "time": datetime.strptime(time, "%d/%b/%Y:%H:%M:%S %z").astimezone(UTC),
                "level": {"5": "error", "4": "warning"}.get(status[0], "info"),
                **{"client": client, "method": method, "path": path, "status": int(status)},
                "bytes": int(size.replace("-", "0")),
            }
        fields = json.loads(raw)
        row = {
            "format": "json",
            "level": LEVEL_WORDS.get(str(fields.pop("level", "")).lower(), "unknown"),
            "message": fields.pop("message", None) or fields.pop("msg", None),
        }
        if "time" in fields:
            row["time"] = datetime.fromisoformat(fields.pop("time")).astimezone(UTC)
        return row | spread(fields)
    except (ValueError, TypeError, AttributeError):
        return {"format": "plain"}
