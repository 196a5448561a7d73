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
    MAX_FIELD_COUNT,
    MAX_RECORDS,
    MAX_SOURCE_LENGTH,
    TooLarge,
    check_count,
    check_marks,
)
from pipeline.parsing.frame import COMMON_FIELDS, SCHEMA, from_flat, message
from pipeline.parsing.parser import RECORD_LIMIT, Options, parse_each
from pipeline.parsing.structured import MAX_FIELDS, Fields, all_fields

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
    records = parse_each(pl.Series(lines), options, written_at=timezone.now()).with_columns(
        time=pl.when(time > 0).then((time // 1000).cast(SCHEMA["time"])).otherwise("time"),
        level=pl.coalesce(pl.Series(levels, dtype=SCHEMA["level"]), "level"),
        source=pl.Series(sources),
    )
    return with_fields(records, fields) if any(fields) else records


def with_fields(records: pl.DataFrame, added: Sequence[Fields]) -> pl.DataFrame:
    """Add each record's fields, in place of those of the same name that it has.

    Those past the limit go on a line of their own at the end of `raw`.
    """
    own = records["extra"].fill_null("{}").to_list()
    kept, rest = (
        pl.Series(each, dtype=pl.String) for each in zip(*merged(own, added), strict=True)
    )
    raw = pl.concat_str("raw", pl.lit(rest), separator="\n", ignore_nulls=True)
    bare = records.drop("extra", *COMMON_FIELDS)
    result = from_flat(bare.with_columns(fields=kept, raw=raw, message=message()))
    for name in COMMON_FIELDS:
        if records[name].count():
            is_added = pl.Series([name in fields for fields in added])
            result = result.with_columns(result[name].zip_with(is_added, records[name]))
    return result


def within_limits(entries: Iterable[Entry]) -> Iterator[Entry]:
    field_count = 0
    for entry in entries:
        line, source, nanoseconds, level, fields = entry
        if (field_count := field_count + len(fields)) > MAX_FIELD_COUNT:
            raise TooLarge(f"{MAX_FIELD_COUNT:,} fields, counted for every record")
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


def merged(own: list[str], added: Iterable[Fields]) -> Iterator[tuple[str, str | None]]:
    """As JSON, each record's fields and those that there is no room for."""
    size = 0
    for text, fields in zip(own, added, strict=True):
        both, rest = msgspec.json.decode(text) | fields, b""
        if len(both) > MAX_FIELDS:
            rest = msgspec.json.encode(dict(islice(both.items(), MAX_FIELDS, None)))
            both = dict(islice(both.items(), MAX_FIELDS))
        if len(rest) > RECORD_LIMIT:
            raise TooLarge(f"1 MiB of fields past a record's first {MAX_FIELDS:,}")
        kept = msgspec.json.encode(both)
        if (size := size + len(kept) + len(rest)) > MAX_FIELD_BYTES:
            raise TooLarge(f"{MAX_FIELD_BYTES >> 20} MiB of fields, counted for every record")
        yield kept.decode(), rest.decode() or None


def storable(text: str) -> str:
    """Escape what PostgreSQL refuses: NUL and lone surrogates."""
    if not text.isascii():
        text = text.encode(errors="backslashreplace").decode()
    return text.replace("\0", r"\x00")


def flat(values: Fields) -> Fields:
    """The values as fields, by the rules for a line of JSON."""
    is_flat = all(
        name.isprintable() and (value.isprintable() if type(value) is str else type(value) is int)
        for name, value in values.items()
    )
    return values if is_flat else all_fields(json.dumps(values))


def source_name(value: object) -> str:
    return storable(str(value))[:MAX_SOURCE_LENGTH]


def from_json(body: bytes, shape: Any) -> Any:
    """Read JSON into the shape. As protobuf's JSON allows, null is unset and "1" a number."""

    def without_nulls(members: Fields) -> Fields:
        return {name: value for name, value in members.items() if value is not None}

    check_marks(body, is_json=True)
    # Unlike msgspec's decoder, this one does not refuse a whole batch for one broken character.
    text = body.decode("utf-8-sig", "replace")
    try:
        document = json.loads(text, object_hook=without_nulls if "null" in text else None)
        return msgspec.convert(document, shape, strict=False)
    except (ValueError, msgspec.ValidationError, RecursionError) as error:
        raise ValueError(f"The body is not the expected JSON: {error}.") from None
