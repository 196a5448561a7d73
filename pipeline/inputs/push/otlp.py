"""OTLP/HTTP's export request for logs, as protobuf or JSON."""

import json
from base64 import b64encode
from collections.abc import Iterator
from typing import Any

import msgspec
import polars as pl
from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest

from pipeline.inputs.push.entries import Entry, flat, from_json, records_of, source_name
from pipeline.inputs.push.limits import check_marks
from pipeline.parsing.levels import LEVEL_WORDS, LEVELS
from pipeline.parsing.parser import Options
from pipeline.parsing.structured import Fields

# Four severity numbers to a level, from trace to fatal.
SEVERITIES = {number: LEVELS[(number + 3) // 4] for number in range(1, 25)}


class Message(msgspec.Struct, rename="camel", frozen=True, gc=False):
    """The JSON form, under protobuf's names, so that one reader serves both.

    Protobuf's own JSON reader is far slower, and takes the hexadecimal ids for base64.
    """


class AnyValue(Message, frozen=True):
    string_value: str | None = None
    int_value: int | None = None
    bool_value: bool | None = None
    double_value: float | None = None
    bytes_value: str | None = None
    array_value: "Array | None" = None
    kvlist_value: "KeyValues | None" = None

    def WhichOneof(self, _: str) -> str | None:
        for name in self.__struct_fields__:
            if getattr(self, name) is not None:
                return name
        return None


class KeyValue(Message, frozen=True):
    key: str = ""
    value: AnyValue = AnyValue()


class Array(Message, frozen=True):
    values: tuple[AnyValue, ...] = ()


class KeyValues(Message, frozen=True):
    values: tuple[KeyValue, ...] = ()


class Origin(Message, frozen=True):
    """A resource or a scope."""

    name: str = ""
    version: str = ""
    attributes: tuple[KeyValue, ...] = ()


class LogRecord(Message, frozen=True):
    time_unix_nano: int = 0
    observed_time_unix_nano: int = 0
    severity_number: int = 0
    severity_text: str = ""
    body: AnyValue = AnyValue()
    attributes: tuple[KeyValue, ...] = ()
    trace_id: str = ""
    span_id: str = ""
    event_name: str = ""


class ScopeLogs(Message, frozen=True):
    scope: Origin = Origin()
    log_records: tuple[LogRecord, ...] = ()


class ResourceLogs(Message, frozen=True):
    resource: Origin = Origin()
    scope_logs: tuple[ScopeLogs, ...] = ()


class Request(Message, frozen=True):
    resource_logs: tuple[ResourceLogs, ...] = ()


def read(body: bytes, options: Options, *, is_json: bool) -> pl.DataFrame:
    check_marks(body, is_json=False)
    try:
        request = from_json(body, Request) if is_json else ExportLogsServiceRequest.FromString(body)
    except DecodeError as error:
        raise ValueError(f"The body is not an OTLP export request: {error}.") from None
    return records_of(entries_of(request), options)


def entries_of(request: Request) -> Iterator[Entry]:
    for logs in request.resource_logs:
        resource = flat(mapping(logs.resource.attributes))
        service = source_name(resource.get("service.name") or "")
        source = "otlp" if not service or service.startswith("unknown_service") else service
        for scoped in logs.scope_logs:
            scope = scoped.scope
            named = present({"scope.name": scope.name, "scope.version": scope.version})
            shared = resource | flat(named | mapping(scope.attributes))
            for record in scoped.log_records:
                yield entry_of(record, source, shared)


def entry_of(record: LogRecord, source: str, shared: Fields) -> Entry:
    body = value_of(record.body)
    if body is None:
        body = record.event_name
    named = {
        "trace_id": hexadecimal(record.trace_id),
        "span_id": hexadecimal(record.span_id),
        "event.name": record.event_name,
    }
    own = mapping(record.attributes) | present(named)
    return Entry(
        body if isinstance(body, str) else json.dumps(body, ensure_ascii=False),
        source,
        record.time_unix_nano or record.observed_time_unix_nano,
        SEVERITIES.get(record.severity_number) or LEVEL_WORDS.get(record.severity_text.lower()),
        shared | flat(own) if own else shared,
    )


def present(fields: Fields) -> Fields:
    return {name: value for name, value in fields.items() if value}


def hexadecimal(identifier: bytes | str) -> str:
    """An id of zeros stands for none."""
    text = identifier.hex() if isinstance(identifier, bytes) else identifier.lower()
    return text if text.strip("0") else ""


def mapping(pairs: tuple[KeyValue, ...]) -> Fields:
    return {pair.key: value_of(pair.value) for pair in pairs}


def value_of(value: AnyValue) -> Any:
    kind = value.WhichOneof("value")
    held: Any = kind and getattr(value, kind)
    if kind == "array_value":
        return [value_of(item) for item in held.values]
    if kind == "kvlist_value":
        return mapping(held.values)
    return b64encode(held).decode() if isinstance(held, bytes) else held
