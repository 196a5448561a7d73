"""JSON and logfmt in bulk.

Most lines of a log have one of a few shapes: the same keys in the same order. A sample line is
made into a pattern for its shape, so that Polars reads all its like at once, with the result
that `structured.read_line` gives for each. Only what is left over is read by that function.
"""

import json
import re
from collections.abc import Iterator

import polars as pl

from pipeline.parsing.frame import COMMON_FIELDS, INTEGER_FIELDS, SCHEMA
from pipeline.parsing.structured import (
    JSON,
    PAIR,
    ROLES,
    TESTS,
    Fields,
    Syntax,
    arrange,
    fits,
    read_line,
)

MIN_LINES = 500  # Fewer are read sooner than a pattern is compiled.
MAX_KEYS = 200
MAX_BYTES = 16_000  # A longer line could hold a number with more digits than PostgreSQL takes.
MAX_MISSES = 4  # Of samples whose shape proves rare.
GROUPS_PER_PATTERN = 15  # With one more for the whole, the most that the quick regex engine takes.

_HEX = "[0-9a-fA-F]"
# Any escape but NUL and the surrogates, which need repair.
_ESCAPE = (
    rf'\\(?:["\\/bfnrt]|u(?:0(?:0[1-9a-fA-F]|[1-9a-fA-F]{_HEX})|[1-9a-cefA-CEF]{_HEX}{{2}}){_HEX})'
)
_STRING = rf'"(?:[^"\\\x00-\x1f]|{_ESCAPE})*"'
_SCALAR = rf"{_STRING}|-?(?:0|[1-9][0-9]{{0,18}})(?:\.[0-9]+)?|true|false|null"
_ARRAY = rf"\[(?:(?:{_SCALAR})(?:, ?(?:{_SCALAR}))*)?\]|\{{\}}"
_LOGFMT_VALUE = rf'{_STRING}|[^ "\\\x00-\x1f]*'
_MEMBER = re.compile(rf'("(?:[^"\\]|\\.)*+")\s*:\s*({_SCALAR}|{_ARRAY})|"(?:[^"\\]|\\.)*+"')

_ROW = {
    **dict.fromkeys(("time", "nanoseconds", "level", "message", "format", "extra"), pl.String()),
    **{name: SCHEMA[name] for name in COMMON_FIELDS},
    "envelope": pl.Boolean(),
}


def read_structured(lines: pl.DataFrame, syntax: Syntax) -> Iterator[pl.DataFrame]:
    """Read each `text`, and yield the results with their `row`, in no order."""
    misses = 0
    while lines.height >= MIN_LINES and misses < MAX_MISSES:
        sample = lines["text"][lines.height * (misses + 1) // (MAX_MISSES + 1)]
        before = lines.height
        if shape := _shape(sample, syntax):
            found, lines = _read_shape(lines, syntax, *shape)
            yield found
        misses += before - lines.height < max(before / 30, MIN_LINES / 5)
    if lines.height:
        rows = [read_line(line, syntax) for line in lines["text"].to_list()]
        present = set().union(*rows)
        schema = {name: dtype for name, dtype in _ROW.items() if name in present}
        yield pl.from_dicts(rows, schema).with_columns(lines["row"])


def _shape(sample: str, syntax: Syntax) -> tuple[Fields, list[str]] | None:
    """The sample's fields, and for each a pattern that runs from the value before to its own."""
    try:
        fields = syntax.fields(sample)
    except (ValueError, RecursionError):
        return None
    values = [m for m in (_MEMBER if syntax is JSON else PAIR).finditer(sample) if m[2] is not None]
    if not 0 < len(values) == len(fields) <= MAX_KEYS:
        return None
    steps, position = [], 0
    for number, (found, value) in enumerate(zip(values, fields.values(), strict=True)):
        if syntax is JSON and repr(json.loads(found[2])) != repr(value):
            return None  # A repeated key, or an array of objects, has put the two out of step.
        pattern = _ARRAY if isinstance(value, list | dict) else _SCALAR
        pattern = pattern if syntax is JSON else _LOGFMT_VALUE
        steps.append(
            f"{pl.escape_regex(sample[position : found.start(2)])}(?P<v{number}>{pattern})"
        )
        position = found.end(2)
    steps[-1] += f"{pl.escape_regex(sample[position:])}$"
    return fields, steps


def _read_shape(
    lines: pl.DataFrame, syntax: Syntax, fields: Fields, steps: list[str]
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Give the lines of this shape, read, and the other lines."""
    found, unread = lines, lines["text"]
    while len(steps) > GROUPS_PER_PATTERN:
        pattern = f"^(?P<head>{''.join(steps[:GROUPS_PER_PATTERN])})"
        groups = unread.str.extract_groups(pattern).struct.unnest()
        found, unread = found.hstack(groups.drop("head")), unread.str.strip_prefix(groups["head"])
        steps = steps[GROUPS_PER_PATTERN:]
    found = found.hstack(unread.str.extract_groups(f"^{''.join(steps)}").struct.unnest())

    written = {key: pl.col(f"v{number}") for number, key in enumerate(fields)}
    escapes = bool(lines["text"].str.contains("\\", literal=True).any())
    texts = {key: _text(found[f"v{n}"], escapes) for n, key in enumerate(fields) if key in ROLES}
    same = found.to_series(-1).is_not_null() & (lines["text"].str.len_bytes() <= MAX_BYTES)
    for key, text in texts.items():
        if test := TESTS.get(key):
            same &= text.str.contains(f"^(?:{test})$") == fits(key, fields[key])
        elif syntax is JSON:
            same &= found.select(written[key].str.starts_with('"')).to_series() == fits(
                key, fields[key]
            )

    columns, rest, constants = arrange(fields, syntax)
    extra: list[pl.Expr] = []
    for key in rest:
        value = written[key] if syntax is JSON else '"' + _unquoted(written[key]) + '"'
        extra += [pl.lit(f"{',' if extra else '{'}{json.dumps(key, ensure_ascii=False)}:"), value]
    read = found.select(
        "row",
        *(
            (_integer(texts[key]) if role in INTEGER_FIELDS else texts[key]).alias(role)
            for role, key in columns.items()
        ),
        *([pl.concat_str(*extra, pl.lit("}")).alias("extra")] if extra else []),
        **{name: pl.lit(value) for name, value in constants.items()},
    )
    return read if same.all() else read.filter(same), lines.filter(~same)


def _integer(texts: pl.Series) -> pl.Series:
    numbers = texts.cast(pl.Int64, strict=False)
    if numbers.count() == texts.count():
        return numbers
    return texts.str.strip_suffix(".0").cast(pl.Int64, strict=False)


def _unquoted(value: pl.Expr) -> pl.Expr:
    """A slice shares its text, where stripping would copy it."""
    return (
        pl.when(value.str.starts_with('"')).then(value.str.slice(1).str.head(-1)).otherwise(value)
    )


def _text(values: pl.Series, escapes: bool) -> pl.Series:
    value, quoted = pl.col(values.name), values.str.starts_with('"')
    if not quoted.any():
        return values
    text = _unquoted(value)
    if escapes and (escaped := quoted & values.str.contains("\\", literal=True)).any():
        text = pl.coalesce(pl.when(escaped).then(value).str.json_decode(pl.String), text)
    return values.to_frame().select(text).to_series()
