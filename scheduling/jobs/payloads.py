"""A payload is a task's keyword arguments, as JSON."""

import inspect
import json
import re
import typing
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import msgspec
from django.core.exceptions import ValidationError

MAX_PAYLOAD_BYTES = 256 * 1024
MAX_NESTING = 32
UNSTORABLE = re.compile("[\x00\ud800-\udfff]")  # PostgreSQL refuses these in text and in JSON.

Payload = dict[str, Any]


def storable(text: str) -> str:
    return UNSTORABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def to_json(value: Any) -> str:
    """Encode a value, dates and dataclasses too. Raise ValueError if it could not be stored."""
    try:
        plain = msgspec.to_builtins(value, str_keys=True)
        text = json.dumps(plain, ensure_ascii=False, allow_nan=False)
    except (TypeError, ValueError, RecursionError) as error:
        raise ValueError(f"is not JSON: {error}") from None
    if len(text) > MAX_PAYLOAD_BYTES or len(text.encode(errors="replace")) > MAX_PAYLOAD_BYTES:
        raise ValueError(f"is larger than {MAX_PAYLOAD_BYTES // 1024} KiB")
    if any(UNSTORABLE.search(string) for string in _strings_in(plain, MAX_NESTING)):
        raise ValueError("holds a NUL or a lone surrogate")
    return text


def _strings_in(value: Any, levels_left: int) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        if not levels_left:
            raise ValueError(f"is nested more than {MAX_NESTING} levels deep")
        for item in (*value, *value.values()) if isinstance(value, dict) else value:
            yield from _strings_in(item, levels_left - 1)


class Parameters:
    """A task's signature: which payloads fit it, and how one becomes a call."""

    def __init__(self, function: Callable[..., Any], *, typed: bool) -> None:
        self.signature = inspect.signature(function)
        parameters = self.signature.parameters.values()
        self.named = {each.name: each for each in parameters if each.kind != each.VAR_KEYWORD}
        self.takes_any_name = len(self.named) < len(parameters)
        self.required = [
            name
            for name, each in self.named.items()
            if each.default is each.empty and each.kind != each.VAR_POSITIONAL
        ]
        self.by_position = any(
            each.kind in (each.POSITIONAL_ONLY, each.VAR_POSITIONAL) for each in parameters
        )
        self.types: dict[str, Any] = {}
        with suppress(NameError):  # Names that are imported only for a type checker.
            hints = typing.get_type_hints(function, include_extras=True) if typed else {}
            self.types = {
                name: hints[name]
                for name, each in self.named.items()
                if name in hints and each.kind != each.VAR_POSITIONAL
            }

    def to_payload(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Payload:
        """Name the positional arguments of a call."""
        try:
            named = self.signature.bind_partial(*args).arguments
        except TypeError as error:
            raise ValidationError({"payload": f"The arguments do not fit: {error}."}) from None
        if twice := named.keys() & kwargs.keys():
            raise ValidationError({"payload": f"'{twice.pop()}' is given twice."})
        return {**named, **kwargs}

    def convert(self, payload: Payload) -> Payload:
        """The payload's values as the annotations ask for them. Raise ValidationError."""
        problems = [f"'{name}' is required." for name in self.required if name not in payload]
        values = dict(payload)
        for name, value in payload.items():
            if name not in self.named and not self.takes_any_name:
                takes = ", ".join(self.named) or "no arguments"
                problems.append(f"'{name}' is unknown: the task takes {takes}.")
            elif name in self.types:
                try:
                    values[name] = msgspec.convert(value, self.types[name], str_keys=True)
                except msgspec.ValidationError as error:
                    problems.append(f"'{name}': {error}.")
                except TypeError:
                    pass  # An annotation that cannot be checked, such as `list[int] | set[int]`.
        if problems:
            raise ValidationError({"payload": problems})
        return values

    def to_arguments(self, payload: Payload) -> tuple[Sequence[Any], Payload]:
        values = self.convert(payload)
        if not self.by_position:
            return (), values
        call = self.signature.bind_partial()
        call.arguments = {name: values.pop(name) for name in self.named if name in values}
        call.apply_defaults()
        return call.args, call.kwargs | values
