"""The meaning of queries: a tree in, a Polars expression out. No expression here gives null."""

import operator
import re
from collections.abc import Callable
from datetime import datetime
from typing import Any

import polars as pl
from polars.exceptions import PolarsError

from pipeline.parsing import frame
from pipeline.parsing.levels import LEVEL_WORDS, LEVELS
from pipeline.search.errors import QueryError
from pipeline.search.query import AllOf, AnyOf, Field, Like, Node, Not, Regex, Text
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


def value_of(name: str) -> pl.Expr:
    """An attribute or field as text; null where the record has no such field."""
    if name == "message":
        return frame.message()
    if name in ATTRIBUTES:
        return pl.col(name).cast(pl.String)
    return frame.field(name)


def conditions(node: Node, now: datetime) -> list[pl.Expr]:
    """What a record must meet, kept apart so that the catalogue can test some by itself."""
    if isinstance(node, AllOf):
        return [each for operand in node.operands for each in conditions(operand, now)]
    return [matches(node, now)]


def matches(node: Node, now: datetime) -> pl.Expr:
    match node:
        case Text(text):
            return has_text(text)
        case Regex():
            return has_pattern(node)
        case Like(template):
            return fits(shape(), template)
        case Not(operand):
            return ~matches(operand, now)
        case AllOf(operands):
            return pl.all_horizontal(matches(operand, now) for operand in operands)
        case AnyOf(operands):
            return pl.any_horizontal(matches(operand, now) for operand in operands)
        case Field(name="level") if not is_glob(node):
            return has_level(node)
        case Field(operator=":"):
            return has_value(node)
        case Field(name="time"):
            return compares_time(node, now)
        case Field():
            return compares(node)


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


def has_value(field: Field) -> pl.Expr:
    value = value_of(field.name)
    pieces = field.value.split("*") if is_glob(field) else [field.value]
    if pieces == ["", ""]:
        return value.is_not_null()
    found = value.str.contains(rf"(?is)\A{'.*'.join(map(pl.escape_regex, pieces))}\z")
    if field.name in ATTRIBUTES:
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


def compares(field: Field) -> pl.Expr:
    compare, value = COMPARISONS[field.operator], value_of(field.name)
    if field.quoted or not NUMBER.fullmatch(field.value):
        return compare(value, pl.lit(field.value)).fill_null(False)
    # Polars ranks NaN above every number.
    number = value.cast(pl.Float64, strict=False).fill_nan(None)
    return compare(number, float(field.value)).fill_null(False)
