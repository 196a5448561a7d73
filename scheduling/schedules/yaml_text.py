"""YAML without its traps: a value is text unless JSON would read it as something else."""

import re
from typing import Any

import yaml

MAX_BYTES = 32 * 1024 * 1024
MAX_DEPTH = 40  # A payload's own limit, and the levels above it.
TAG = "tag:yaml.org,2002:"
NUMBER = r"-?(0|[1-9][0-9]{0,99})"
PLAIN_VALUES = {
    "null": "~|null|Null|NULL|",
    "bool": "true|True|TRUE|false|False|FALSE",
    "int": NUMBER,
    "float": NUMBER + r"(\.[0-9]+)?([eE][-+]?[0-9]+)?",
    "merge": "<<",
}


class Loader(yaml.CSafeLoader):
    yaml_implicit_resolvers: dict[Any, Any] = {}


class Dumper(yaml.CSafeDumper):
    """Quotes whatever either our reader or a stock one would take for something other than text."""

    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.ScalarNode:
        return self.represent_scalar(TAG + "str", text, "|" if "\n" in text else None)


Dumper.add_representer(str, Dumper.represent_text)
for kind, pattern in PLAIN_VALUES.items():
    for resolver in (Loader, Dumper):
        resolver.add_implicit_resolver(TAG + kind, re.compile(rf"({pattern})\Z"), None)


def dump(value: Any) -> str:
    return yaml.dump(value, Dumper=Dumper, sort_keys=False, allow_unicode=True, width=-1)


def load(data: bytes) -> Any:
    """Raise ValueError, naming the line, for a file that is malformed, unclear or too large."""
    if len(data) > MAX_BYTES:
        raise ValueError(f"The file is larger than {MAX_BYTES >> 20} MiB.")
    try:
        _inspect(data)
        return yaml.load(data, Loader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        cause = ", ".join(filter(None, [error.context, error.problem]))
        hint = "Indent with spaces, and quote a value that starts with * or @ or holds ': '."
        raise ValueError(f"Line {line}: {cause}. {hint}") from None
    except yaml.reader.ReaderError as error:
        raise ValueError(f"Byte {error.position}: {error.reason}. Save it as UTF-8.") from None


class Level:
    """A list or mapping that is still open."""

    def __init__(self, event: Any, size_before: int) -> None:
        self.anchor, self.size_before = event.anchor, size_before
        self.is_mapping = isinstance(event, yaml.MappingStartEvent)
        self.keys: set[str] = set()
        self.items = self.height = 0


def _inspect(data: bytes) -> None:
    """Refuse what loading would drop in silence, or choke on. Nothing is built or expanded."""
    levels: list[Level] = []
    anchors: dict[str | None, tuple[int, int]] = {}  # The size and height that each stands for.
    size = 0
    for event in yaml.parse(data, Loader):
        height = 0
        if tag := getattr(event, "tag", None):
            raise _refusal(event, f"{tag} is read as a YAML tag. Put the value in quotes.")
        if isinstance(event, yaml.NodeEvent) and levels:
            _note_item(levels[-1], event)
        if isinstance(event, yaml.CollectionStartEvent):
            levels.append(Level(event, size))
            size += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            level = levels.pop()
            height = level.height + 1
            anchors[level.anchor] = size - level.size_before, height
        elif isinstance(event, yaml.ScalarEvent):
            anchors[event.anchor] = len(event.value) + 1, 0
            size += len(event.value) + 1
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchors:
                raise _refusal(event, f"*{event.anchor} names no value above. Put it in quotes.")
            added, height = anchors[event.anchor]
            size += added
        if levels:
            levels[-1].height = max(levels[-1].height, height)
        if len(levels) + height > MAX_DEPTH:
            raise _refusal(event, f"This is nested more than {MAX_DEPTH} levels deep.")
        if size > MAX_BYTES:
            raise _refusal(event, f"Aliases make the file larger than {MAX_BYTES >> 20} MiB.")


def _note_item(level: Level, event: Any) -> None:
    level.items += 1
    if level.is_mapping and level.items % 2:
        if not isinstance(event, yaml.ScalarEvent):
            raise _refusal(event, "A key must be plain text. Put the value in quotes.")
        if event.value in level.keys:
            raise _refusal(event, f"{event.value} is given twice.")
        level.keys.add(event.value)


def _refusal(event: Any, problem: str) -> ValueError:
    return ValueError(f"Line {event.start_mark.line + 1}: {problem}")
