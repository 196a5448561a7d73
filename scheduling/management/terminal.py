"""What the commands share in talking to a person at a terminal."""

import os
import pwd
from collections.abc import Iterable, Sequence
from datetime import datetime

from django.utils import timezone
from rich.cells import cell_len

# Control characters can drive a terminal, and the bidirectional ones can reorder a line.
UNSAFE = (*range(0x20), *range(0x7F, 0xA0), *range(0x202A, 0x202F), *range(0x2066, 0x206A))
IN_A_LINE = {code: ascii(chr(code))[1:-1] for code in UNSAFE}
IN_TEXT = IN_A_LINE | {ord("\n"): "\n", ord("\t"): "\t"}


def actor() -> str:
    """Who ran this command, for the audit trail. Unlike $USER, the caller cannot choose it."""
    try:
        name = pwd.getpwuid(os.getuid()).pw_name
    except KeyError:  # A container may run under an id that has no name.
        name = f"uid {os.getuid()}"
    return f"{name} (command line)"


def escape(text: str) -> str:
    """Lines of text, with whatever could drive a terminal spelt out."""
    return text.replace("\r\n", "\n").translate(IN_TEXT)


def cell(value: object) -> str:
    """A value on one line: a time in the site's zone, and a dash for None."""
    if isinstance(value, datetime):
        return timezone.localtime(value).isoformat(timespec="seconds")
    return "-" if value is None else str(value).translate(IN_A_LINE)


def table(rows: Iterable[Sequence[object]]) -> str:
    """Rows in aligned columns. If there is a heading, it is the first row."""
    cells = [[cell(value) for value in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]

    def pad(text: str, width: int) -> str:
        return text + " " * (width - cell_len(text))

    return "\n".join("  ".join(map(pad, row, widths)).rstrip() for row in cells)
