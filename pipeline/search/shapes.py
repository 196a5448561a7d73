"""A record's shape: the line that says what happened, with <#> for each number, id or address.

A template is a shape in which <*> may stand for any one word.
"""

import re

import polars as pl

from pipeline.parsing import frame

LENGTH = 200
READ_LENGTH = 1000
VALUE, ANY_WORD = "<#>", "<*>"
WORD = r"""[^ /=:,;"'()\[\]{}]+"""  # The same to Python and to Polars.
# Words that tell what happened, and so are never taken for values.
TELLING = (
    r"\b(?:[Ff]ail(?:ed|ure)?|FAIL(?:ED|URE)?|[Ee]rror|ERROR|[Ww]arning|WARN(?:ING)?|[Ff]atal|FATAL"
    r"|[Dd]enied|DENIED|[Rr]efused|[Nn]ot|GET|HEAD|POST|PUT|PATCH|DELETE|OPTIONS)\b"
)

_PART = "[0-9A-Za-z_]"
_REST = r"""[^\s"'<>,;()\[\]{}]"""
_DAY, _MONTH = "Mon|Tue|Wed|Thu|Fri|Sat|Sun", "Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec"
ADDRESSES = "|".join(
    [
        rf"[a-z]+://{_REST}+",
        r"[0-9A-Za-z_.+-]+@[0-9A-Za-z-]+\.[0-9A-Za-z.-]+",
        rf"(?-u:\B)/[0-9A-Za-z_.-]+/{_REST}*",
        rf"(?-u:\b)(?:(?:{_DAY}),? )?(?:[0-9]+[ /-])?(?:{_MONTH})[ /-]+[0-9]+",
        r"(?-u:\b)[0-9a-fA-F]{2,4}(?:::?[0-9a-fA-F]{1,4}){2,}(?-u:\b)",
    ]
)
NUMBERS = rf"<\*>|(?:(?-u:\B)-)?(?:{_PART}+[.-])*{_PART}*[0-9]{_PART}*(?:[.-]{_PART}+)*"


def first_line() -> pl.Expr:
    """Or the last, of a Python traceback."""
    message = frame.message()
    traceback = pl.when(message.str.starts_with("Traceback ")).then(message)
    last = traceback.str.strip_chars_end().str.split("\n").list.last()
    text = pl.coalesce(last, message).str.head(READ_LENGTH).str.strip_chars_start()
    return text.str.replace(r"(?s)\n.*", "")


def request(path: pl.Expr) -> pl.Expr:
    """An access log has no message, and its lines differ in every part but these."""
    parts = pl.concat_str("status", "method", path, separator=" ")
    return pl.when(frame.message() == pl.col("raw")).then(parts)


def bare_path() -> pl.Expr:
    return pl.col("path").str.head(READ_LENGTH).str.replace(r"(?s)\?.*", "")


def headline() -> pl.Expr:
    """The line itself, as an example of its shape."""
    return shortened(pl.coalesce(request(bare_path()), first_line()))


def shape() -> pl.Expr:
    route = request(bare_path().str.replace_all(NUMBERS, VALUE))
    line = pl.when(request(pl.col("path")).is_null()).then(first_line())
    masked = line.str.replace_all(ADDRESSES, VALUE).str.replace_all(NUMBERS, VALUE)
    joined = masked.str.replace_all(f"{VALUE}(?:[-+:,./ ]*{VALUE})+", VALUE)
    text = pl.coalesce(route, joined).str.replace_all(r"\s{2,}|[^\S ]", " ")
    return shortened(
        text.str.strip_chars().str.replace_all(f"[ {VALUE}", f"[{VALUE}", literal=True)
    )


def shortened(text: pl.Expr) -> pl.Expr:
    return text.str.replace(rf"(?s)\A(.{{{LENGTH}}}).+", "${1}…")


def fits(shapes: pl.Expr, template: str) -> pl.Expr:
    if ANY_WORD not in template:
        return shapes == template
    words = WORD.join(map(pl.escape_regex, template.split(ANY_WORD)))
    telling = shapes.str.extract(rf"\A{words}\z", 0).str.count_matches(f"(?-u){TELLING}")
    return telling.eq_missing(len(re.findall(TELLING, template, re.ASCII)))
