"""How a job is run, as opposed to what it does. Every way in reads these options here."""

import re
import socket
from collections.abc import Callable, Mapping
from datetime import timedelta
from typing import Any

from django.core.exceptions import ValidationError
from django.db.models import IntegerChoices
from django.utils import timezone

from scheduling.triggers.durations import parse_duration
from scheduling.triggers.zones import read_time

DEFAULT_QUEUE = "default"
SYSTEM_QUEUE = "system"  # Has workers of its own, so that users' jobs never starve logops.
MAX_ATTEMPTS = 1_000
QUEUE_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,99}")


class Priority(IntegerChoices):
    """The most urgent sorts first."""

    CRITICAL = 0, "CRITICAL"
    HIGH = 1, "HIGH"
    NORMAL = 2, "NORMAL"
    LOW = 3, "LOW"


DEFAULT_OPTIONS: dict[str, Any] = {
    "priority": Priority.NORMAL,
    "queue": DEFAULT_QUEUE,
    "timeout": None,
    "max_attempts": 3,
    "retry_delay": timedelta(seconds=5),
}


def host_queue() -> str:
    """The queue that only this host's workers read."""
    return f"host.{socket.gethostname()}"


def read_priority(value: Any) -> Priority:
    if isinstance(value, Priority):
        return value
    if str(value).upper() not in Priority.names:
        raise ValueError(f"{value!r} is not a priority: use LOW, NORMAL, HIGH or CRITICAL.")
    return Priority[value.upper()]


def read_queue(value: Any) -> str:
    if not isinstance(value, str) or not QUEUE_NAME.fullmatch(value):
        raise ValueError(
            f"{value!r} is not a queue name: use up to 100 letters, digits, dots, dashes "
            "and underscores."
        )
    return value


def read_timeout(value: Any) -> timedelta:
    if not (timeout := parse_duration(value)):
        raise ValueError("A timeout must be longer than 0s. Leave it out for no timeout.")
    return timeout


def read_max_attempts(value: Any) -> int:
    if type(value) is not int or not 1 <= value <= MAX_ATTEMPTS:
        raise ValueError(f"{value!r} is not a whole number from 1 to {MAX_ATTEMPTS:,}.")
    return value


READERS: dict[str, Callable[[Any], Any]] = {
    "priority": read_priority,
    "queue": read_queue,
    "timeout": read_timeout,
    "max_attempts": read_max_attempts,
    "retry_delay": parse_duration,
    "run_at": lambda value: read_time(value, timezone.get_default_timezone()),
}


def read_options(given: Mapping[str, Any]) -> dict[str, Any]:
    """Check and convert the options that are set. Raise a ValidationError keyed by option."""
    options, errors = {}, {}
    for name, value in given.items():
        if name not in READERS:
            errors[name] = f"Unknown option. A job takes type, payload, {', '.join(READERS)}."
        elif value is not None:
            try:
                options[name] = READERS[name](value)
            except ValueError as error:
                errors[name] = str(error)
    if errors:
        raise ValidationError(errors)
    return options


def check_queue(queue: str, *, default: str) -> None:
    if queue == SYSTEM_QUEUE != default:
        raise ValidationError({"queue": f"'{queue}' is reserved for logops's own tasks."})
