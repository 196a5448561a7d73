"""Lines that a client has already told apart, each with what its envelope says of it."""

import json
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

import msgspec
import polars as pl
from django.utils import timezone

from pipeline.inputs.push.limits import (
    MAX_FIELD_BYTES,
    MAX_RECORDS,
    MAX_SOURCE_LENGTH,
    TooLarge,
    check_count,
)
from pipeline.parsing.frame import COMMON_FIELDS, SCHEMA, from_flat
from pipeline.parsing.parser import RECORD_LIMIT, Options, _finish
from pipeline.parsing.recognition import read_lines
from pipeline.parsing.structured import JSON, MAX_FIELDS, Fields
from pipeline.parsing.times import Calendar

TIME_LIMIT = 1 << 64  # Nanoseconds, as in OTLP: the year 2554.


class Entry(NamedTuple):
    line: str
    source: str = ""
    nanoseconds: int = 0  # Since 1970. Zero if the envelope has no time.
    level: str | None = None
    fields: Fields = {}  # As `flat` gives them.


def records_of(entries: Iterable[Entry], options: Options) -> pl.DataFrame:
    """A record for each entry, with a `source` column. The envelope wins over the line."""
    kept = list(islice(within_limits(entries), MAX_RECORDS + 1))
    check_count(len(kept))
    if not kept:
        return SCHEMA.to_frame().with_columns(source=pl.lit(""))
    lines, sources, nanoseconds, levels, fields = zip(*kept, strict=True)
    time = pl.lit(pl.Series(nanoseconds, dtype=pl.UInt64))
    records = parse_each(pl.Series(lines), options).with_columns(
        time=pl.when(time > 0).then((time // 1000).cast(SCHEMA["time"])).otherwise("time"),
        level=pl.coalesce(pl.Series(levels, dtype=SCHEMA["level"]), "level"),
        source=pl.Series(sources),
    )
    return with_fields(records, fields) if any(fields) else records


def with_fields(records: pl.DataFrame, added: Sequence[Fields]) -> pl.DataFrame:
    """Add each record's fields, in place of those of the same name that it has."""
    own = records["extra"].fill_null("{}").to_list()
    bare = records.drop("extra", *COMMON_FIELDS)
    result = from_flat(bare.with_columns(fields=pl.Series(list(merged(own, added)))))
    for name in COMMON_FIELDS:
        if records[name].count():
            is_added = pl.Series([name in fields for fields in added])
            result = result.with_columns(result[name].zip_with(is_added, records[name]))
    return result


def parse_each(lines: pl.Series, options: Options) -> pl.DataFrame:
    """Unlike `parse`, this neither cuts at newlines nor joins a line to its neighbour."""
    readings = read_lines(lines, options.formats).with_columns(raw=lines, continued=False)
    calendar = Calendar(options.zone, options.date_order, timezone.now())
    return _finish(readings, options, calendar, {})


def within_limits(entries: Iterable[Entry]) -> Iterator[Entry]:
    for entry in entries:
        line, source, nanoseconds, level, fields = entry
        if not 0 <= nanoseconds < TIME_LIMIT:
            raise ValueError(f"{nanoseconds} is not a time in nanoseconds since 1970.")
        line = storable(line).removesuffix("\n").removesuffix("\r")
        size = RECORD_LIMIT if line.isascii() else RECORD_LIMIT // 4
        if len(line) <= size or len(line.encode()) <= RECORD_LIMIT:
            yield entry if line is entry.line else entry._replace(line=line)
            continue
        for start in range(0, len(line), size):
            marked = fields | {"continued": True} if start else fields
            yield Entry(line[start : start + size], source, nanoseconds, level, marked)


def merged(own: list[str], added: Iterable[Fields]) -> Iterator[str]:
    size = 0
    for text, fields in zip(own, added, strict=True):
        both = msgspec.json.encode(msgspec.json.decode(text) | fields)
        if (size := size + len(both)) > MAX_FIELD_BYTES:
            raise TooLarge(f"{MAX_FIELD_BYTES >> 20} MiB of fields, counted for every record")
        yield both.decode()


def storable(text: str) -> str:
    """Escape what PostgreSQL refuses: NUL and lone surrogates."""
    if not text.isascii():
        text = text.encode(errors="backslashreplace").decode()
    return text.replace("\0", r"\x00")


def flat(values: Fields) -> Fields:
    """The values as fields, by the rules for a line of JSON."""
    is_flat = len(values) <= MAX_FIELDS and all(
        name.isprintable() and (value.isprintable() if type(value) is str else type(value) is int)
        for name, value in values.items()
    )
    return values if is_flat else JSON.fields(json.dumps(values))


def source_name(value: object) -> str:
    return storable(str(value))[:MAX_SOURCE_LENGTH]


def from_json(body: bytes, shape: Any) -> Any:
    """Read JSON into the shape. As protobuf's JSON allows, null is unset and "1" a number."""

    def without_nulls(members: Fields) -> Fields:
        return {name: value for name, value in members.items() if value is not None}

    # Unlike msgspec's decoder, this one does not refuse a whole batch for one broken character.
    text = body.decode("utf-8-sig", "replace")
    try:
        document = json.loads(text, object_hook=without_nulls if "null" in text else None)
        return msgspec.convert(document, shape, strict=False)
    except (ValueError, msgspec.ValidationError, RecursionError) as error:
        raise ValueError(f"The body is not the expected JSON: {error}.") from None
