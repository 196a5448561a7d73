"""Bytes to lines of text, each with its place in the input."""

import codecs
import re
from collections.abc import Iterator

import polars as pl

RECORD_LIMIT = 1024 * 1024

_SCHEMA = pl.Schema({"raw": pl.String(), "end": pl.Int64(), "unfinished": pl.Boolean()})
# A long run is a hole that a crash left, and one escape stands for it.
_NUL = re.compile(r"\x00{64,}|\x00")
_CONTROL = re.compile(r"[\x00-\x07\x0e-\x1a\x1c-\x1f]")


class NotText(ValueError):
    """The input is not text in the source's encoding."""


def check_encoding(name: str) -> None:
    try:
        b"\xff".decode(name, "backslashreplace")
        known = codecs.lookup(name).name not in {"utf-7", "unicode-escape", "raw-unicode-escape"}
    except (LookupError, ValueError):
        known = False
    if not known:
        raise ValueError(f"Unknown encoding {name!r}. Use one such as utf-8, utf-16 or cp1252.")


def with_byte_order(encoding: str, start: bytes) -> str:
    """Name the codec that can decode any later part of a file that starts with these bytes."""
    name = codecs.lookup(encoding).name.removesuffix("-sig")
    if name in ("utf-16", "utf-32"):
        return f"{name}-be" if start.startswith("\ufeff".encode(f"{name}-be")) else f"{name}-le"
    return name


def check_text(first_line: bytes, encoding: str) -> None:
    """Raise NotText for a binary file. A stray NUL, or a few bad bytes, do not make it one."""
    text = re.sub(r"\x00+", "\0", first_line.decode(encoding, "replace"))
    if "\0" in text and len(_CONTROL.findall(text)) >= max(4, len(text) / 16):
        raise NotText(
            f"not {encoding} text: its first line is full of NUL and control bytes, "
            "as in a binary file or another encoding such as utf-16"
        )


def split_lines(data: bytes, encoding: str, *, final: bool) -> pl.DataFrame:
    """Give `raw`, `start`, `end` and `unfinished` for each line, or piece of an overlong one.

    Bytes after the last line end are left out, unless `final`.
    """
    lines = _clean_lines(data) if encoding == "utf-8" else _SCHEMA.to_frame()
    position = lines["end"][-1] if lines.height else 0
    if rest := list(_pieces(data, position, encoding, final)):
        lines = pl.concat([lines, pl.DataFrame(rest, _SCHEMA, orient="row")], rechunk=True)
    return lines.with_columns(
        pl.col("raw").str.strip_suffix("\r").str.strip_prefix("\ufeff"),
        start=pl.col("end").shift(fill_value=0),
    )


def _clean_lines(data: bytes) -> pl.DataFrame:
    """All whole lines at once if none needs escaping or cutting, and otherwise no lines."""
    end = data.rfind(b"\n")
    if end < 0 or b"\0" in data:
        return _SCHEMA.to_frame()
    text = pl.Series("raw", [data[:end]], pl.Binary).cast(pl.String, strict=False)
    size = pl.col("raw").str.len_bytes().cast(pl.Int64) + 1
    lines = text.to_frame().select(pl.col("raw").str.split("\n").explode())
    lines = lines.with_columns(end=size.cum_sum(), unfinished=size > RECORD_LIMIT)
    return _SCHEMA.to_frame() if text.has_nulls() or lines["unfinished"].any() else lines


def _pieces(
    data: bytes, position: int, encoding: str, final: bool
) -> Iterator[tuple[str, int, bool]]:
    newline = "\n".encode(encoding)
    padding = re.compile(rb"(?:\x00{%d})++" % len(newline))
    while position < len(data):
        # Truncating a file under its writer leaves NULs ahead of the next line.
        if hole := padding.match(data, position):
            position = hole.end()
            yield "", position, False
            continue
        limit = position + RECORD_LIMIT
        found = data.find(newline, position, limit)
        while found >= 0 and (found - position) % len(newline):
            found = data.find(newline, found + 1, limit)
        if found >= 0:
            stop, end = found, found + len(newline)
        elif limit <= len(data):
            decoder = codecs.getincrementaldecoder(encoding)("ignore")
            decoder.decode(data[position:limit])
            stop = end = limit - len(decoder.getstate()[0])  # Never inside a character.
        elif final:
            stop = end = len(data)
        else:
            return
        text = data[position:stop].decode(encoding, "backslashreplace")
        yield _NUL.sub(r"\\x00", text) if "\0" in text else text, end, found < 0
        position = end
