"""Lines that name their own fields, JSON and logfmt, read one at a time."""

import json
import math
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any

from pipeline.parsing.frame import INTEGER_FIELDS, TEXT_FIELDS, to_json
from pipeline.parsing.levels import SPELLINGS

MAX_FIELDS = 1000
MAX_DEPTH = 32
MAX_PREFIX = 256  # Every field in an object repeats its name, so a long one would multiply.

Fields = dict[str, Any]

# The keys that may fill each part of a record, the likeliest first.
_KEYS = {
    "time": "@timestamp timestamp time ts t @t __REALTIME_TIMESTAMP timeMillis Timestamp Time "
    "asctime datetime date t.$date time_iso8601 time_local eventTime record.time.timestamp "
    "instant.epochSecond timestamp.seconds timestampSeconds StartUTC start_time _time T",
    "nanoseconds": "instant.nanoOfSecond timestamp.nanos timestampNanos",
    "level": "level_name levelname log.level level severity lvl @l @level PRIORITY Level LogLevel "
    "loglevel log_level severity_text severityText error_severity record.level.name L s",
    "message": "message msg @m @message MESSAGE Message RenderedMessage event logEvent.message "
    "short_message record.message fields.message @mt MessageTemplate textPayload _msg log M",
    **{name: name for name in (*INTEGER_FIELDS, *TEXT_FIELDS)},
}
# Web servers' own names, which count beside a status and stay as fields too.
_ACCESS_KEYS = {
    "status": "http.response.status_code DownstreamStatus response_code",
    "bytes": "size body_bytes_sent bytes_sent http.response.body.bytes DownstreamContentSize",
    "method": "request.method request_method http.request.method RequestMethod",
    "path": "request.uri request_uri uri url.path RequestPath",
    "client": "request.client_ip request.remote_ip remote_addr remote_ip client.ip ClientHost",
}
ROLES = {
    key: (role, rank)
    for rank, (role, key) in enumerate(
        (role, key)
        for role, keys in (*_KEYS.items(), *_ACCESS_KEYS.items())
        for key in keys.split()
    )
}
_ALIASES = frozenset(" ".join(_ACCESS_KEYS.values()).split())
# What a value must look like to fill its key's role. Other keys take any string.
_ROLE_TESTS = {
    "time": r"[ -~]*[0-9]:[0-9]{2}[ -~]*[0-9][ -~]*|[0-9]{9,19}(?:\.[0-9]+)?",
    "nanoseconds": "[0-9]{1,9}",
    "level": f" *(?i:{'|'.join(filter(str.isidentifier, SPELLINGS))})(?:[.]|[+-][0-9])? *"
    "|[1-6]0(?:[.]0)?",
    **dict.fromkeys(INTEGER_FIELDS, "(?:0|[1-9][0-9]{0,17})(?:[.]0)?"),
}
TESTS = {key: _ROLE_TESTS[role] for key, (role, _) in ROLES.items() if role in _ROLE_TESTS} | {
    **dict.fromkeys(("PRIORITY", "severity"), f"{_ROLE_TESTS['level']}|[0-7]"),
    "s": "[IWEF]|D[1-5]",  # MongoDB
}
_TESTS = {key: re.compile(test, re.ASCII).fullmatch for key, test in TESTS.items()}


@dataclass(frozen=True)
class Syntax:
    name: str
    fields: Callable[[str], Fields]  # Raises ValueError for a line that is not in this syntax.


def fits(key: str, value: Any) -> bool:
    """Whether the value can fill the role that its key stands for."""
    test = _TESTS.get(key)
    return (
        type(value) in (str, int, float) and bool(test(str(value))) if test else type(value) is str
    )


def arrange(fields: Fields, syntax: Syntax) -> tuple[dict[str, str], list[str], Fields]:
    """Give the key that fills each column, the keys left for `extra`, and constant columns."""
    columns: dict[str, str] = {}
    for key in sorted(fields.keys() & ROLES.keys(), key=lambda key: ROLES[key][1]):
        if ROLES[key][0] not in columns and fits(key, fields[key]):
            columns[ROLES[key][0]] = key
    columns = {
        role: key
        for role, key in columns.items()
        if key not in _ALIASES or ("status" in columns and role not in fields)
    }
    constants: Fields = {"format": syntax.name}
    if columns.get("message") == "log" and "stream" in columns and "time" in columns:
        constants = {"format": "docker", "envelope": True}
    elif columns.get("time") == "__REALTIME_TIMESTAMP":
        constants["format"] = "journald"
    elif columns.get("time") == "@t" and "@l" not in fields and "level" not in columns:
        constants["level"] = "info"  # Serilog leaves out its default level.
    moved = set(columns.values()) - _ALIASES
    return columns, [key for key in fields if key not in moved], constants


def read_line(line: str, syntax: Syntax) -> Fields:
    try:
        fields = syntax.fields(line)
    except (ValueError, RecursionError):
        return {"format": "plain"}
    columns, rest, row = arrange(fields, syntax)
    for role, key in columns.items():
        text = str(fields[key])
        row[role] = int(text.removesuffix(".0")) if role in INTEGER_FIELDS else text
    row["extra"] = to_json({key: fields[key] for key in rest})
    return row


# PostgreSQL refuses NUL and lone surrogates, and `\x` is how a bad byte was escaped. The first
# two alternatives step over what is sound.
_UNSTORABLE = re.compile(
    r"\\\\|\\u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w|(\\u0000|\\u[dD][89a-fA-F]|\\x)"
)
_DECODER = json.JSONDecoder(
    strict=False,
    parse_constant=str,
    parse_float=lambda text: number if math.isfinite(number := float(text)) else text,
)


def _decode(text: str) -> Any:
    return _DECODER.decode(_UNSTORABLE.sub(lambda m: "\\" + m[0] if m[1] else m[0], text))


def _flatten(document: Fields) -> Fields:
    """Join nested keys by dots, leaving out what is past the limits."""
    return dict(islice(_leaves(document, "", MAX_DEPTH, {}), MAX_FIELDS))


def all_fields(text: str) -> Fields:
    """A JSON object's fields, however many. A value that is nested too deeply is its JSON text."""
    deep: Fields = {}
    fields = dict(_leaves(_decode(text), "", MAX_DEPTH, deep))
    return fields | {name: json.dumps(value, ensure_ascii=False) for name, value in deep.items()}


def _leaves(document: Fields, prefix: str, levels: int, deep: Fields) -> Iterator[tuple[str, Any]]:
    for key, value in document.items():
        if type(value) is dict and value:
            if levels > 1 and len(prefix) + len(key) <= MAX_PREFIX:
                yield from _leaves(value, f"{prefix}{key}.", levels - 1, deep)
                continue
        elif type(value) is not list or _is_shallow(value, levels - 1):
            yield prefix + key, value
            continue
        deep[prefix + key] = value


def _is_shallow(value: Any, levels: int) -> bool:
    if not isinstance(value, list | dict):
        return True
    items = value.values() if isinstance(value, dict) else value
    return levels > 0 and all(_is_shallow(item, levels - 1) for item in items)


KEY = "[A-Za-z_@][0-9A-Za-z_.@/-]*"
PAIR = re.compile(rf'(?<![^ ])({KEY})=("(?:[^"\\]|\\.)*+"|[^ ]*)')


def _logfmt_fields(line: str) -> Fields:
    fields = {}
    for key, value in PAIR.findall(line)[:MAX_FIELDS]:
        quoted = len(value) > 1 and value[0] == value[-1] == '"'
        fields[key] = value[1:-1] if quoted else value
        if quoted and "\\" in value:
            with suppress(ValueError):
                fields[key] = _decode(value)
    return fields


def _json_fields(line: str) -> Fields:
    fields = _flatten(_decode(line))
    if type(fields.get("MESSAGE")) is list:  # journald's way with text that has control bytes.
        with suppress(ValueError, TypeError):
            text = bytes(fields["MESSAGE"]).decode(errors="backslashreplace")
            fields["MESSAGE"] = text.replace("\0", r"\x00")
    return fields


JSON = Syntax("json", _json_fields)
LOGFMT = Syntax("logfmt", _logfmt_fields)
