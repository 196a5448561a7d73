"""Loki's push request: JSON, or protobuf in a snappy block."""

import re
from collections.abc import Iterator
from typing import Any

import cramjam
import msgspec
import polars as pl
from google.protobuf import text_format
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass

from pipeline.inputs.push.entries import Entry, flat, from_json, records_of, source_name
from pipeline.inputs.push.limits import MAX_BYTES, TooLarge, check_marks
from pipeline.parsing.levels import LEVEL_WORDS
from pipeline.parsing.parser import Options
from pipeline.parsing.structured import Fields

# The likeliest first.
SOURCE_LABELS = ("service_name", "service", "app", "application", "job", "container")
LEVEL_LABELS = ("level", "severity", "severity_text", "detected_level")

QUOTED = r'"(?:[^"\\]|\\.)*+"'
LABEL = re.compile(rf'\s*+([^\s=,"]++|{QUOTED})\s*=\s*({QUOTED})\s*,?')
LABELS = re.compile(rf"\s*\{{((?:{LABEL.pattern})*+)\s*\}}\s*")

# Text is declared as bytes: shippers pass on lines that are not UTF-8, which protobuf would refuse.
SCHEMA = """
name: "loki.proto" syntax: "proto3"
message_type { name: "Push"
  field { number: 1 name: "streams" type_name: "Stream" label: LABEL_REPEATED } }
message_type { name: "Stream"
  field { number: 1 name: "labels" type: TYPE_BYTES }
  field { number: 2 name: "entries" type_name: "Entry" label: LABEL_REPEATED } }
message_type { name: "Entry"
  field { number: 1 name: "time" type_name: "Time" }
  field { number: 2 name: "line" type: TYPE_BYTES }
  field { number: 3 name: "metadata" type_name: "Pair" label: LABEL_REPEATED } }
message_type { name: "Time"
  field { number: 1 name: "seconds" type: TYPE_INT64 }
  field { number: 2 name: "nanos" type: TYPE_INT32 } }
message_type { name: "Pair"
  field { number: 1 name: "name" type: TYPE_BYTES }
  field { number: 2 name: "value" type: TYPE_BYTES } }
"""
pool = DescriptorPool()
pool.Add(text_format.Parse(SCHEMA, FileDescriptorProto()))
ProtobufPush: Any = GetMessageClass(pool.FindMessageTypeByName("Push"))


class Value(msgspec.Struct, array_like=True, gc=False):
    nanoseconds: int
    line: str
    metadata: Fields | None = None


class Stream(msgspec.Struct):
    stream: Fields = {}
    values: list[Value] = []


class Push(msgspec.Struct):
    streams: list[Stream]


def read(body: bytes, options: Options, *, is_json: bool) -> pl.DataFrame:
    streams = from_json(body, Push).streams if is_json else from_protobuf(body)
    return records_of((entry for stream in streams for entry in entries_of(stream)), options)


def entries_of(stream: Any) -> Iterator[Entry]:
    labels = flat(stream.stream)
    source = source_name(next(filter(None, map(labels.get, SOURCE_LABELS)), "loki"))
    level = level_in(labels)
    for value in stream.values:
        if value.metadata:
            own = flat(value.metadata)
            yield Entry(value.line, source, value.nanoseconds, level_in(own) or level, labels | own)
        else:
            yield Entry(value.line, source, value.nanoseconds, level, labels)


def level_in(fields: Fields) -> str | None:
    words = (str(fields[name]).lower() for name in LEVEL_LABELS if name in fields)
    return next(filter(None, map(LEVEL_WORDS.get, words)), None)


def from_protobuf(body: bytes) -> Iterator[Stream]:
    try:
        if cramjam.snappy.decompress_raw_len(body) > MAX_BYTES:
            raise TooLarge
        body = bytes(cramjam.snappy.decompress_raw(body))
        check_marks(body, is_json=False)
        push = ProtobufPush.FromString(body)
    except (cramjam.DecompressionError, DecodeError) as error:
        raise ValueError(
            f"The body is not a push request in protobuf and snappy: {error}. "
            "For JSON, send Content-Type: application/json."
        ) from None
    for stream in push.streams:
        values: Any = map(value_of, stream.entries)  # Lazy, so that too many are never all made.
        yield Stream(labels_of(decoded(stream.labels)), values)


def value_of(entry: Any) -> Value:
    # Go's unset time is long before 1970.
    nanoseconds = max(0, entry.time.seconds * 10**9 + entry.time.nanos)
    metadata = {decoded(pair.name): decoded(pair.value) for pair in entry.metadata}
    return Value(nanoseconds, decoded(entry.line), metadata)


def decoded(data: bytes) -> str:
    return data.decode(errors="backslashreplace")


def labels_of(text: str) -> Fields:
    if not (found := LABELS.fullmatch(text)):
        raise ValueError(f'{text[:200]!r} is not a set of labels such as {{app="shop"}}.')
    return {unquoted(name): unquoted(value) for name, value in LABEL.findall(found[1])}


def unquoted(text: str) -> str:
    """Go's escapes are Python's too."""
    if not text.startswith('"'):
        return text
    return text[1:-1].encode("latin-1", "backslashreplace").decode("unicode_escape")
