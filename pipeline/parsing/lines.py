"""Bytes to lines of text, each with its place in the input."""

import codecs
import re
from collections.abc import Iterator
from typing import Any

import polars as pl

RECORD_LIMIT = 1024 * 1024
BULK = 32 * 1024  # Python splits fewer bytes than this sooner than Polars does.

_SCHEMA = pl.Schema({"raw": pl.String(), "end": pl.Int64(), "unfinished": pl.Boolean()})
# A long run is a hole that a crash left, and one escape stands for it.
_NUL = re.compile(r"\x00{64,}|\x00")
# Polars would try to decompress text that happens to start like zlib, gzip or zstd.
_COMPRESSION_MARKS = (b"x\x01", b"x^", b"x\x9c", b"x\xda", b"\x1f\x8b", b"(\xb5")
_BARE_CR = re.compile(rb"[^\0\r\n]{1,65536}+\r\r?[^\r\n]")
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


def text_style(start: bytes, encoding: str) -> dict[str, Any]:
    """What the start of a file says of the rest: its byte order, and whether CR ends its lines."""
    name = codecs.lookup(encoding).name.removesuffix("-sig")
    if name in ("utf-16", "utf-32"):
        name += "-be" if start.startswith("\ufeff".encode(f"{name}-be")) else "-le"
    return {"encoding": name, "bare_cr": "\r".encode(name) == b"\r" and bool(_BARE_CR.match(start))}


def check_text(first_line: bytes, encoding: str) -> None:
    """Raise NotText for a binary file. A stray NUL, or a few bad bytes, do not make it one."""
    text = re.sub(r"\x00+", "\0", first_line.decode(encoding, "replace"))
    if "\0" in text and len(_CONTROL.findall(text)) >= max(4, len(text) / 16):
        raise NotText(
            f"not {encoding} text: its first line is full of NUL and control bytes, "
            "as in a binary file or another encoding such as utf-16"
        )


def split_lines(data: bytes, encoding: str, *, final: bool, continued: bool) -> pl.DataFrame:
    """A row for each line, or piece of an overlong one, with its `start` and `end` in `data`.

    Bytes after the last line end are left out, unless `final`. What follows an `unfinished`
    line is `continued`.
    """
    lines = _clean_lines(data) if encoding == "utf-8" else _SCHEMA.to_frame()
    position = lines["end"][-1] if lines.height else 0
    if rest := list(_pieces(data, position, encoding, final)):
        lines = lines.vstack(pl.DataFrame(rest, _SCHEMA, orient="row"))
    return lines.with_columns(
        initial=pl.col("raw").str.head(1),
        start=pl.col("end").shift(fill_value=0),
        continued=pl.col("unfinished").shift(fill_value=continued),
    )


def _clean_lines(data: bytes) -> pl.DataFrame:
    """All whole lines at once if none needs escaping or cutting, and otherwise no lines."""
    end = data.rfind(b"\n") + 1
    if end < BULK or b"\0" in data or data.startswith(_COMPRESSION_MARKS):
        return _SCHEMA.to_frame()
    raw, size = pl.col("raw"), pl.col("raw").str.len_bytes().cast(pl.Int64) + 1
    if not data.isascii():  # An unfinished last line may stop inside a character.
        data, raw = data[:end], raw.str.strip_prefix("\ufeff")
    if b"\r" in data:  # Polars would drop it, uncounted.
        data, raw = data.replace(b"\r\n", b"\0\n"), raw.str.strip_suffix("\0")
    try:
        lines = pl.read_lines(data, name="raw")
    except pl.exceptions.ComputeError:
        return _SCHEMA.to_frame()
    lines = lines.with_columns(raw, end=size.cum_sum(), unfinished=size > RECORD_LIMIT)
    lines = lines.head(int((lines["end"] <= end).sum()))
    return _SCHEMA.to_frame() if lines["unfinished"].any() else lines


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
        text = text.removesuffix("\r").removeprefix("\ufeff")
        yield _NUL.sub(r"\\x00", text) if "\0" in text else text, end, found < 0
        position = end
