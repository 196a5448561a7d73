"""The one shape of parsed records, in memory and in segments.

A field lives in its own column if it has one and the value is of that column's type. Otherwise
it is in `extra`, a flat JSON object. `message` is null where it would repeat `raw`.
"""

import json
from collections.abc import Mapping
from functools import cache
from itertools import groupby
from typing import Any, NamedTuple

import polars as pl

from pipeline.parsing.levels import LEVELS

INTEGER_FIELDS = ("status", "bytes", "pid")
TEXT_FIELDS = (
    *("client", "user", "method", "path", "protocol", "referrer", "user_agent"),
    *("host", "app", "logger", "thread", "stream"),
)
COMMON_FIELDS = (*INTEGER_FIELDS, *TEXT_FIELDS)

SCHEMA = pl.Schema(
    {
        "time": pl.Datetime("us", "UTC"),
        "level": pl.Enum(LEVELS),
        "message": pl.String(),
        "raw": pl.String(),
        "format": pl.String(),
        **dict.fromkeys(INTEGER_FIELDS, pl.Int64()),
        **dict.fromkeys(TEXT_FIELDS, pl.String()),
        "extra": pl.String(),
    }
)

_PLAIN_VALUE = r'"[^"\\]*"|-?[0-9]+(?:\.[0-9]*[1-9])?|true|false'
# A member that has a column, as Python or PostgreSQL writes it.
_COMMON = (
    rf'"(?:(?:{"|".join(INTEGER_FIELDS)})": ?-?[0-9]{{1,18}}'
    rf'|(?:{"|".join(TEXT_FIELDS)})": ?"(?:[^"\\]|\\.)*"), ?'
)
_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


class Layout(NamedTuple):
    """What is known about where some records keep their common fields."""

    typed: tuple[str, ...] = ()  # These are only ever in their own column.
    full: tuple[str, ...] = ()  # Of those, the ones that every record has.


ANY_LAYOUT = Layout()


def message() -> pl.Expr:
    return pl.coalesce("message", "raw")


def field(name: str, layout: Layout = ANY_LAYOUT) -> pl.Expr:
    """The field's value as text, or null if the record lacks it."""
    if name in layout.typed:
        return pl.col(name).cast(pl.String)
    key = json.dumps(name, ensure_ascii=False)
    extra = pl.col("extra")
    # A pattern is several times quicker than JSONPath, but only sure of plain values, and only
    # where no array holds objects with keys of their own.
    pattern = rf"[{{,] ?{pl.escape_regex(key)}: ?(?:{_PLAIN_VALUE})[,}}]"
    is_plain = extra.str.contains(pattern) & ~extra.str.slice(1).str.contains('{"', literal=True)
    found = pl.when(is_plain).then(extra).str.extract(pattern, 0)
    plain = found.str.strip_chars_start("{, ").str.slice(len(key) + 1).str.head(-1)
    other = pl.when(~is_plain & extra.str.contains(key, literal=True)).then(extra)
    value = pl.coalesce(
        plain.str.strip_prefix(" ").str.strip_chars('"'), other.str.json_path_match(f"$[{key}]")
    )
    if name in COMMON_FIELDS:
        value = pl.coalesce(pl.col(name).cast(pl.String), value)
    return value.alias(name)


def fields_json(records: pl.DataFrame | None = None) -> pl.Expr:
    """All of a record's fields as one flat JSON object. Knowing the `records` makes it quicker."""
    present = [name for name in COMMON_FIELDS if records is None or records[name].count()]
    full = {name for name in present if records is not None and not records[name].has_nulls()}
    members = []
    for is_full, names in groupby(present, full.__contains__):
        if is_full:
            members.append(members_of(pl.struct(names).struct.json_encode()))
        else:
            members += [member(name, pl.col(name)) for name in names]
    return json_object(*members, members_of(pl.col("extra"))).alias("fields")


def from_flat(frame: pl.DataFrame) -> pl.DataFrame:
    """Spread a `fields` column of JSON text over SCHEMA's columns. Other columns are kept."""
    text = frame["fields"].fill_null("{}")
    odd = text.str.contains(r'.\{"|\\u|\\"[^"]*":').arg_true()
    text.scatter(odd, pl.Series([_respelled(each) for each in text[odd]], dtype=pl.String))
    members = pl.select(members_of(pl.lit(text)) + ",").to_series()
    # Access logs have nothing but common fields, which saves picking those out.
    mixed = members.set(members.str.contains(f"^(?:{_COMMON})*$"), None)
    common = mixed.str.extract_all(_COMMON).list.join("").fill_null(members)
    schema = pl.Struct({name: SCHEMA[name] for name in COMMON_FIELDS})
    columns = ("{" + common.str.strip_chars_end(", ") + "}").str.json_decode(schema)
    rest = mixed.str.replace_all(_COMMON, "").str.strip_chars_end(", ")
    return (
        frame.drop("fields")
        .hstack(columns.struct.unnest())
        .with_columns(extra=pl.when(rest != "").then("{" + rest + "}"))
        .cast({name: SCHEMA[name] for name in ("time", "level", "message", "raw", "format")})
        .with_columns(message=pl.when(pl.col("message") != pl.col("raw")).then("message"))
        .select(*SCHEMA, pl.exclude(*SCHEMA))
    )


def records_jsonl(frame: pl.DataFrame) -> str:
    """Records as users see them, a JSON object a line, with `id` and `source` if present."""
    time = pl.col("time").dt.to_string("%Y-%m-%dT%H:%M:%S%.6f+00:00")
    shown = {"time": time, "message": message()}
    names = ("id", "time", "source", "level", "message", "raw", "format")
    head = pl.struct(shown.get(name, pl.col(name)) for name in names if name in frame.columns)
    opening = head.struct.json_encode().str.strip_suffix("}")
    line = pl.concat_str(opening, pl.lit(',"fields":'), fields_json(frame), pl.lit("}\n"))
    return str(frame.select(line.str.join("")).item())


def to_json(fields: dict[str, Any]) -> str | None:
    """Flat fields as the value of `extra`."""
    return _encode(fields) if fields else None


def add_fields(*members: pl.Expr) -> pl.Expr:
    """`extra` with these members too."""
    extra = json_object(members_of(pl.col("extra")), *members)
    return pl.when(extra != "{}").then(extra).alias("extra")


def widen(frame: pl.DataFrame, schema: Mapping[str, pl.DataType]) -> pl.DataFrame:
    """Add, as nulls, the schema's columns that the frame lacks."""
    missing = (_nulls(name, schema[name]) for name in schema.keys() - frame.columns)
    return frame.hstack([column.new_from_index(0, frame.height) for column in missing])


@cache
def _nulls(name: str, dtype: pl.DataType) -> pl.Series:
    return pl.Series(name, [None], dtype)


def distinct(texts: pl.Series) -> list[str]:
    return [text for text in texts.unique().to_list() if text is not None] if texts.count() else []


def member(name: str, value: pl.Expr) -> pl.Expr:
    """`"name":value` as JSON text, or null if the value is null."""
    encoded = pl.struct(value.alias(name)).struct.json_encode()
    return pl.when(value.is_not_null()).then(members_of(encoded))


def members_of(json_text: pl.Expr) -> pl.Expr:
    return json_text.str.strip_prefix("{").str.strip_suffix("}")


def json_object(*members: pl.Expr) -> pl.Expr:
    return "{" + pl.concat_str(members, separator=",", ignore_nulls=True) + "}"


def _respelled(fields: str) -> str:
    """The same JSON with no needless escapes, spaced so that only real keys fit _COMMON."""
    members = (
        _encode(name)
        + (" :" if '"' in name else ":")
        + json.dumps(value, ensure_ascii=False, separators=(",", " :"))
        for name, value in json.loads(fields).items()
    )
    return f"{{{','.join(members)}}}"
