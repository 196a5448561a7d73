"""Hand-written SQL for the few statements that run for every job, where the ORM costs more than
the database does. They are written once for both databases; what differs is here."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import Any

from django.db import connection

DIALECTS = {
    "postgresql": {
        "skip_locked": "FOR UPDATE SKIP LOCKED",
        "json": "::jsonb",
        "time": "::timestamptz",
    },
    # SQLite has one writer at a time, and keeps JSON and times as text.
    "sqlite": {"skip_locked": "", "json": "", "time": ""},
}


def execute(sql: str, parameters: Sequence[Any] = ()) -> list[tuple[Any, ...]]:
    """Run a statement and return its rows, if it has any."""
    adapt = connection.ops.adapt_datetimefield_value
    adapted = [adapt(value) if isinstance(value, datetime) else value for value in parameters]
    with connection.cursor() as cursor:
        cursor.execute(sql.format_map(DIALECTS[connection.vendor]), adapted)
        return cursor.fetchall() if cursor.description else []


def id_list(ids: Iterable[int]) -> str:
    return ",".join(f"{each:d}" for each in ids)


def values(row: str, rows: Sequence[Sequence[Any]]) -> tuple[str, list[Any]]:
    """A table of literal rows, with columns named column1 and so on, and its parameters."""
    return f"(VALUES {','.join([row] * len(rows))})", [value for each in rows for value in each]


def aware(moment: datetime | str) -> datetime:
    """A time from a row. SQLite's may be text, and come without their zone, which is UTC."""
    if isinstance(moment, str):
        moment = datetime.fromisoformat(moment)
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
