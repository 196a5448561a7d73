"""The meaning of queries: a tree in, a Polars expression out. No expression here gives null."""

import math
import operator
import re
from collections.abc import Callable
from datetime import datetime
from typing import Any

import polars as pl
from polars.exceptions import PolarsError

from pipeline.parsing import frame
from pipeline.parsing.frame import ANY_LAYOUT, Layout
from pipeline.parsing.levels import LEVEL_WORDS, LEVELS
from pipeline.search.errors import QueryError
from pipeline.search.query import AllOf, AnyOf, Field, Like, Node, Not, Regex, Text, terms
from pipeline.search.shapes import fits, shape
from pipeline.search.times import parse_time

COMPARISONS: dict[str, Callable[[pl.Expr, Any], pl.Expr]] = {
    ":": operator.eq,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")
# Every record has these, and they win over a field of the same name.
ATTRIBUTES = ("source", "level", "message", "raw", "format")


def value_of(name: str, layout: Layout = ANY_LAYOUT) -> pl.Expr:
    """An attribute or field as text; null where the record has no such field."""
    if name == "message":
        return frame.message()
    if name in ATTRIBUTES:
        return pl.col(name).cast(pl.String)
    return frame.field(name, layout)


def conditions(node: Node, now: datetime, layout: Layout = ANY_LAYOUT) -> list[pl.Expr]:
    """What a record must meet, kept apart so that the catalogue can test some by itself."""
    if isinstance(node, AllOf):
        return [each for operand in node.operands for each in conditions(operand, now, layout)]
    return [matches(node, now, layout)]


def matches(node: Node, now: datetime, layout: Layout) -> pl.Expr:
    match node:
        case Text(text):
            return has_text(text)
        case Regex():
            return has_pattern(node)
        case Like(template):
            return fits(shape(), template)
        case Not(operand):
            return ~matches(operand, now, layout)
        case AllOf(operands):
            return pl.all_horizontal(matches(operand, now, layout) for operand in operands)
        case AnyOf(operands):
            return pl.any_horizontal(matches(operand, now, layout) for operand in operands)
        case Field(name="level") if not is_glob(node):
            return has_level(node)
        case Field(operator=":"):
            return has_value(node, layout)
        case Field(name="time"):
            return compares_time(node, now)
        case Field():
            return compares(node, layout)


def effort(node: Node | None) -> float:
    """Roughly how many passes over a text the query can need."""
    found = terms(node) if node else []
    if any(isinstance(term, Regex | Like) for term in found):
        return math.inf  # Linear in the text, but some cost thousands of times what others do.
    return len(found) + sum(term.value.count("*") for term in found if isinstance(term, Field))


def has_text(*spellings: str) -> pl.Expr:
    return pl.col("raw").str.contains("(?i)" + "|".join(map(pl.escape_regex, spellings)))


def has_pattern(regex: Regex) -> pl.Expr:
    found = pl.col("raw").str.contains(regex.pattern)
    try:
        pl.DataFrame({"raw": [""]}).select(found)
    except PolarsError as error:
        reason = re.findall(r"error: (.+)", str(error)) or ["it is too large"]
        problem = f"this regular expression is not valid: {reason[-1].rstrip('.')}."
        raise QueryError(problem, regex.position) from None
    return found


def has_level(field: Field) -> pl.Expr:
    level = LEVEL_WORDS.get(field.value.lower(), field.value.lower())
    if level not in LEVELS:
        problem = f'"{field.value}" is not a level. Use one of {", ".join(LEVELS)}.'
        raise QueryError(problem, field.position)
    found = COMPARISONS[field.operator](pl.col("level"), level)
    # A record of unknown level is neither above nor below any other.
    return found if field.operator == ":" else found & (pl.col("level") != "unknown")


def is_glob(field: Field) -> bool:
    return field.operator == ":" and not field.quoted and "*" in field.value


def has_value(field: Field, layout: Layout) -> pl.Expr:
    value = value_of(field.name, layout)
    pieces = field.value.split("*") if is_glob(field) else [field.value]
    if pieces == ["", ""]:
        return value.is_not_null()
    found = value.str.contains(rf"(?is)\A{'.*'.join(map(pl.escape_regex, pieces))}\z")
    if field.name in (*ATTRIBUTES, *layout.full):
        return found
    spellings = [f"{field.name}:{field.value}"]
    if field.quoted:
        spellings.append(f'{field.name}:"{field.value}"')
    return found.fill_null(has_text(*spellings))


def compares_time(field: Field, now: datetime) -> pl.Expr:
    try:
        return COMPARISONS[field.operator](pl.col("time"), parse_time(field.value, now))
    except ValueError as error:
        raise QueryError(str(error), field.position) from None


def compares(field: Field, layout: Layout) -> pl.Expr:
    compare, value = COMPARISONS[field.operator], value_of(field.name, layout)
    if field.quoted or not NUMBER.fullmatch(field.value):
        return compare(value, pl.lit(field.value)).fill_null(False)
    if field.name in layout.typed and field.name in frame.INTEGER_FIELDS:
        # Parquet can test integers as it reads. Up to 15 digits, floats would agree with them.
        limit = int(field.value) if re.fullmatch("[0-9]{1,15}", field.value) else float(field.value)
        found = compare(pl.col(field.name), limit)
        return found if field.name in layout.full else found.fill_null(False)
    # Polars ranks NaN above every number.
    number = value.cast(pl.Float64, strict=False).fill_nan(None)
    return compare(number, float(field.value)).fill_null(False)
