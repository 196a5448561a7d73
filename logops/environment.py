"""Reads settings from the environment, and names the one that is wrong."""

import os
import re
from contextlib import suppress
from difflib import get_close_matches
from ipaddress import IPv4Network, IPv6Network, ip_network
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

import environ
import tzlocal
from django.core.exceptions import ImproperlyConfigured
from dotenv.parser import parse_stream

PREFIX = "LOGOPS_"


def load_env_file(path: Path) -> list[str]:
    """Set the file's variables that are not set yet. Return the names that now have its values."""
    values: dict[str, str | None] = {}
    with suppress(FileNotFoundError), path.open(encoding="utf-8-sig") as file:
        for line in parse_stream(file):
            if line.error:  # Skipped, a database's URL would quietly give way to the embedded one.
                # The parser counts from the blank lines before it.
                text, number = line.original
                number += text.removesuffix(text.lstrip()).count("\n")
                raise ImproperlyConfigured(f"Line {number} of {path} is not NAME=VALUE.")
            if line.key:
                values[line.key] = line.value
    return [
        name
        for name, value in values.items()
        if value is not None and os.environ.setdefault(name, value) == value
    ]


class Environment(environ.Env):
    def __init__(self) -> None:
        super().__init__()
        self.known = {"DATA_DIR"}  # The names that have been read, without their prefix.

    def get_value(
        self, var: str, cast: Any = None, default: Any = None, parse_default: bool = False
    ) -> Any:
        self.known.add(var.removeprefix(PREFIX))
        # Unlike django-environ's own: empty means unset, and a leading "$" is only text.
        text = os.environ.get(var, "")
        if not text:
            return default
        try:
            value = self.parse_value(text, cast)
        except ValueError:
            kind = "a whole number" if cast is int else "a number"
            raise ImproperlyConfigured(f"{var} must be {kind}, not {text!r}.") from None
        return [item.strip() for item in value] if cast is list else value

    def refuse_misspellings(self) -> None:
        """Other unknown names pass: scripts and Kubernetes make their own, such as LOGOPS_PORT."""
        given = {name.removeprefix(PREFIX) for name in os.environ if name.startswith(PREFIX)}
        for name in sorted(given - self.known):
            if near := get_close_matches(name, self.known, n=1, cutoff=0.85):
                raise ImproperlyConfigured(
                    f"{PREFIX}{name} is not a setting. Did you mean {PREFIX}{near[0]}?"
                )

    def switch(self, name: str, default: bool) -> bool:
        text = self.str(name, str(default))
        if text.lower() not in ("true", "yes", "on", "1", "false", "no", "off", "0"):
            raise ImproperlyConfigured(f"{name} must be true or false, not {text!r}.")
        return self.bool(name, default)

    def at_least(self, minimum: int, name: str, default: int) -> int:
        if (value := self.int(name, default)) < minimum:
            raise ImproperlyConfigured(f"{name} must be {minimum} or more, not {value}.")
        return value

    def names(self, name: str, default: list[str], *, slip: str, advice: str) -> list[str]:
        """A list in which no item fits the pattern `slip`."""
        items: list[str] = self.list(name, default=default)
        if any(re.search(slip, item) for item in items):
            raise ImproperlyConfigured(f"{name} must list {advice}.")
        return items

    def networks(self, name: str) -> tuple[IPv4Network | IPv6Network, ...]:
        try:
            return tuple(ip_network(each, strict=False) for each in self.list(name, default=[]))
        except ValueError as error:
            raise ImproperlyConfigured(
                f"{name} must list addresses or networks, such as 127.0.0.1,10.0.0.0/8: {error}."
            ) from None

    def url_of(self, schemes: list[str], name: str) -> str:
        """Return the URL, or "" if it is unset. The error leaves it out: it may hold a password."""
        url = self.str(name, "")
        prefixes = tuple(f"{scheme}://" for scheme in schemes)
        if url and not url.startswith(prefixes):
            raise ImproperlyConfigured(f"{name} must start with one of: {', '.join(prefixes)}")
        return url

    def folder(self, name: str, default: str, *, within: Path) -> Path:
        """A relative path counts from `within`, so that every process means the same folder."""
        if "://" in (text := self.str(name, default)):
            raise ImproperlyConfigured(f"{name} must be the path of a folder, not a URL.")
        return within / Path(text).expanduser()

    def time_zone(self, name: str) -> str:
        try:
            return ZoneInfo(self.str(name, "") or tzlocal.get_localzone_name() or "UTC").key
        except (LookupError, ValueError, OSError):
            problem = f"{name}={value}" if (value := self.str(name, "")) else "This machine's zone"
            raise ImproperlyConfigured(
                f"{problem} is not a known time zone. Set {name} to one like Europe/Berlin or UTC."
            ) from None
