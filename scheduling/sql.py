"""Hand-written SQL for the few statements that run for every job or batch, where the ORM costs
more than the database does. They are written once for both databases; what differs is here."""

import json
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

from django.db import DEFAULT_DB_ALIAS, OperationalError, connections, transaction

DIALECTS = {
    "postgresql": {
        # The subquery hides the list's length, which would get each call a plan of its own.
        "among": "= ANY((SELECT %s::bigint[])::bigint[])",
        "skip_locked": "FOR UPDATE SKIP LOCKED",
        "json": "::jsonb",
        "text": "::text",
        "time": "::timestamptz",
        "by_lane": "",
    },
    # SQLite has one writer at a time, and keeps JSON and times as text.
    "sqlite": {
        "among": "IN (SELECT value FROM json_each(%s))",
        "skip_locked": "",
        "json": "",
        "text": "",
        "time": "",
        "by_lane": "INDEXED BY job_lanes",  # It keeps no statistics, and would pick a worse index.
    },
}
PLAN_SECONDS = 2
MAX_PAIRS = 50  # A PostgreSQL function takes 100 arguments.
LOCK_PATIENCE = "250ms"
LOCK_NOT_AVAILABLE = "55P03"


def execute(sql: str, parameters: Sequence[Any] = ()) -> list[tuple[Any, ...]]:
    """Run a statement and return its rows, if it has any. `{among}` takes a list of ids."""
    database = connections[DEFAULT_DB_ALIAS]
    if database.connection is None:
        database.ensure_connection()
    with database.wrap_database_errors:
        if database.vendor == "sqlite":
            adapted = [_for_sqlite(each) for each in parameters]
            return list(database.connection.execute(_in_dialect(sql, "sqlite"), adapted))

        cursor, statement = _prepared(database.connection, sql, time.monotonic() // PLAN_SECONDS)
        cursor.execute(
            statement, [_array(each) if type(each) is list else each for each in parameters]
        )
        return cursor.fetchall() if cursor.rownumber is not None else []


def execute_both(first: tuple[str, list[Any]], second: tuple[str, list[Any]]) -> None:
    """Run two changes, neither of which reads the other's, with their parameters."""
    if connections[DEFAULT_DB_ALIAS].vendor == "sqlite":
        execute(*first)
        execute(*second)
    else:  # In one round trip. A WITH clause that nothing reads runs last.
        execute(f"WITH second AS ({second[0]}) {first[0]}", second[1] + first[1])


@lru_cache(maxsize=32)
def _prepared(connection: Any, sql: str, period: float) -> tuple[Any, str]:
    """Planning costs more than running, so psycopg prepares a statement that is repeated. The
    comment retires its plan, which may have been made for a table that was still empty."""
    import psycopg

    return psycopg.Cursor(connection), f"{_in_dialect(sql, 'postgresql')} -- {period}"


@lru_cache(maxsize=64)
def _in_dialect(sql: str, vendor: str) -> str:
    statement = sql.format_map(DIALECTS[vendor])
    return statement.replace("%s", "?") if vendor == "sqlite" else statement


def _for_sqlite(value: Any) -> Any:
    if isinstance(value, datetime):
        return str(value.astimezone(UTC).replace(tzinfo=None))
    return json.dumps(value) if isinstance(value, list) else value


def _array(ids: list[int]) -> str:
    return "{" + ",".join(map(str, ids)) + "}"


def values(row: str, rows: Sequence[Sequence[Any]]) -> tuple[str, list[Any]]:
    """A table of literal rows, with columns named column1 and so on, and its parameters."""
    return f"(VALUES {','.join([row] * len(rows))})", [value for each in rows for value in each]


def sum_of(column: str, numbers: dict[str, int]) -> tuple[str, list[Any]]:
    """A column's JSON object with these numbers added to its own, and the parameters for that."""
    if connections[DEFAULT_DB_ALIAS].vendor == "sqlite":
        sums = f"json_group_object(key, value + COALESCE(json_extract({column}, fullkey), 0))"
        return f"json_patch({column}, (SELECT {sums} FROM json_each(%s)))", [json.dumps(numbers)]
    # A subquery like that one would cost PostgreSQL twice as much.
    pairs = [f"%s::text, COALESCE(({column} ->> %s)::bigint, 0) + %s::bigint"] * len(numbers)
    parameters = [value for key, number in numbers.items() for value in (key, key, str(number))]
    parts = (pairs[start : start + MAX_PAIRS] for start in range(0, len(pairs), MAX_PAIRS))
    return column + "".join(
        f" || jsonb_build_object({', '.join(part)})" for part in parts
    ), parameters


def aware(moment: datetime | str) -> datetime:
    """A time from a row. SQLite's may be text, and come without their zone, which is UTC."""
    if isinstance(moment, str):
        moment = datetime.fromisoformat(moment)
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


@contextmanager
def unless_locked() -> Iterator[None]:
    """A transaction that is given up rather than wait long for a row, to be tried again later.

    Whoever keeps a heartbeat writes this way: a frozen process may hold the row for a whole lease.
    """
    try:
        with transaction.atomic():
            if connections[DEFAULT_DB_ALIAS].vendor == "postgresql":
                execute("SELECT set_config('lock_timeout', %s, true)", [LOCK_PATIENCE])
            yield
    except OperationalError as error:
        if getattr(error.__cause__, "sqlstate", None) != LOCK_NOT_AVAILABLE:
            raise
