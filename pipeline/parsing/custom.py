"""Formats made from a description: a pattern, an nginx `log_format`, a W3C `#Fields` line."""

import re
from functools import lru_cache

import polars as pl

from pipeline.parsing.formats import REQUEST, Format

MAX_PATTERN = 4096

_NGINX_NAMES = {
    **dict.fromkeys(("time_local", "time_iso8601", "msec"), "time"),
    **dict.fromkeys(("body_bytes_sent", "bytes_sent"), "bytes"),
    **dict.fromkeys(("request_uri", "uri"), "path"),
    "remote_addr": "client",
    "remote_user": "user",
    "request_method": "method",
    "server_protocol": "protocol",
    "http_referer": "referrer",
    "http_user_agent": "user_agent",
}
_W3C_NAMES = {
    "c_ip": "client",
    "cs_username": "user",
    "cs_method": "method",
    "cs_uri_stem": "path",
    "cs_uri": "path",
    "cs_uri_query": "query",
    "cs_version": "protocol",
    "cs_host": "host",
    "cs_referer": "referrer",
    "cs_user_agent": "user_agent",
    "sc_status": "status",
    "sc_bytes": "bytes",
}


@lru_cache(maxsize=256)
def from_pattern(name: str, pattern: str, *, multiline: bool = True) -> Format:
    """A format whose lines start with the pattern. Raise ValueError if it is not sound."""
    if len(pattern) > MAX_PATTERN:
        raise ValueError(f"The pattern is longer than {MAX_PATTERN} characters.")
    try:
        pl.Series([""]).str.contains(pattern)
        groups = pl.Series([""]).str.extract_groups(f"(?:{pattern})").struct.fields
    except pl.exceptions.PolarsError as error:
        cause = re.search(r"^error: (.*)", str(error), re.MULTILINE)
        raise ValueError(f"The pattern is not valid: {cause[1] if cause else error}.") from None
    names = [group for group in groups if not group.isdigit()]
    if not names:
        raise ValueError("The pattern has no named group. Add one such as (?P<message>.*).")
    if odd := [group for group in names if not re.fullmatch(r"[A-Za-z][\w.]*", group)]:
        raise ValueError(f"The group name {odd[0]!r} must be a letter, then letters or digits.")
    return Format(name, f"(?:{pattern})", multiline=multiline)


def from_nginx(name: str, log_format: str) -> Format:
    """A format from a `log_format` string, or from the whole directive as nginx.conf has it."""
    text = log_format.strip()
    if text.startswith(("log_format ", "'")):
        quoted = re.findall(r"""'((?:[^'\\]|\\.)*)'|"((?:[^"\\]|\\.)*)\"""", text)
        text = re.sub(r"""\\(["'])""", r"\1", "".join(map("".join, quoted)))
    first, *rest = re.split(r"\$(\{\w+\}|\w+)", text.replace(r"\t", "\t"), flags=re.ASCII)
    if not rest:
        raise ValueError("The log_format has no variable, such as $remote_addr.")
    pattern = pl.escape_regex(first)
    for written, after in zip(rest[::2], rest[1::2], strict=True):
        variable = written.strip("{}")
        value = r"[^ ]+ [+-][0-9]{4}" if variable == "time_local" else ".*?"
        if variable.startswith("upstream_"):  # These list each server that was tried.
            value = "[^ ]*?(?:(?:, | : )[^ ]+?)*"
        if variable == "request" and not re.search("<(?:method|path|protocol)>", pattern):
            pattern += REQUEST.strip('"')
        else:
            pattern += _group(pattern, _NGINX_NAMES.get(variable, variable), variable, value)
        pattern += pl.escape_regex(after)
    return from_pattern(name, f"{pattern}$", multiline=False)


def from_w3c(directive: str) -> Format:
    """The format of the lines that follow a `#Fields:` directive."""
    pattern = ""
    for column in directive.split()[1:100]:
        name = re.sub("[^a-z0-9]+", "_", column.lower()).strip("_")
        value = {"date": "[0-9][0-9/-]+", "time": "[0-9][0-9:.]+"}.get(name, r'"[^"]*"|[^ \t]+')
        pattern += _group(pattern, _W3C_NAMES.get(name, name), name, value) + r"(?:[ \t]+|$)"
    return Format("w3c", f"{pattern}$", _w3c_time, multiline=False)


def _w3c_time(groups: pl.DataFrame) -> pl.DataFrame:
    if "time" not in groups.columns:
        return groups
    parts = [name for name in ("date", "time") if name in groups.columns]
    time = pl.concat_str(parts, separator=" ") + "Z"  # The standard has all times in UTC.
    return groups.with_columns(time=time).drop("date", strict=False)


def _group(pattern: str, name: str, fallback: str, value: str) -> str:
    """A group under the first of the two names that is usable and not yet in the pattern."""
    free = (each for each in (name, fallback) if each[:1].isalpha() and f"<{each}>" not in pattern)
    return next((f"(?P<{each}>{value})" for each in free), f"(?:{value})")
