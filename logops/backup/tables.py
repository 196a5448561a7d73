"""Streams rows out of and into either database, past the ORM, which is far slower.

In between, a value has the form that Django gives it in SQLite: times are UTC text, durations
are microseconds, and JSON is text.
"""

from collections.abc import Generator, Iterable, Sequence
from typing import Any

from django.apps.registry import Apps
from django.contrib.auth.models import Group
from django.db import connection
from django.db.models import Field, Model

from logops.roles import ROLES
from scheduling import sql

STREAM_ROWS = 100  # Fetched at once, unless the table has binary values, which can be huge.
FROM_POSTGRESQL = {
    "date": "{}::text",
    "interval": "(extract(epoch FROM {}) * 1000000)::bigint",
    "jsonb": "{}::text",
    "timestamp with time zone": "replace(to_char({}, 'YYYY-MM-DD HH24:MI:SS.US'), '.000000', '')",
    "uuid": "replace({}::text, '-', '')",
}
FILLED_BY_MIGRATE = {
    "django_migrations",
    "django_content_type",
    "auth_permission",
    "auth_group_permissions",
}

quote = connection.ops.quote_name


def models_of(apps: Apps) -> dict[str, type[Model]]:
    """Every model that has a table, by the table's name."""
    models = apps.get_models(include_auto_created=True)
    return {each._meta.db_table: each for each in models if each._meta.can_migrate(connection)}


def fields_of(model: type[Model]) -> dict[str, "Field[Any, Any]"]:
    fields = model._meta.local_concrete_fields
    return {str(field.column): field for field in fields if not field.generated}


def row_type(model: type[Model], columns: list[str]) -> Any:
    """Tells a JSON decoder which strings stand for bytes."""
    fields = fields_of(model)
    types = [bytes | None if is_binary(fields[name]) else Any for name in columns]
    return tuple[*types]  # type: ignore[valid-type]


def is_binary(field: "Field[Any, Any]") -> bool:
    return field.get_internal_type() == "BinaryField"


def holds_data(table: str) -> bool:
    """Whether it has more than `migrate` puts there."""
    if table == Group._meta.db_table:
        return Group.objects.exclude(name__in=ROLES).exists()
    query = f"SELECT 1 FROM {quote(table)} LIMIT 1"
    return table not in FILLED_BY_MIGRATE and bool(sql.execute(query))


def read(model: type[Model], condition: str) -> Generator[Sequence[Any], None, None]:
    fields, rest = fields_of(model), f"FROM {quote(model._meta.db_table)} WHERE {condition}"
    with connection.wrap_database_errors:
        if connection.vendor == "sqlite":
            # The plus hides the column's type, for which Django would convert each value.
            values = ", ".join(f"+{quote(name)}" for name in fields)
            yield from connection.connection.execute(f"SELECT {values} {rest}")
        else:
            values = ", ".join(
                FROM_POSTGRESQL.get(str(field.db_type(connection)), "{}").format(quote(name))
                for name, field in fields.items()
            )
            size = 1 if any(map(is_binary, fields.values())) else STREAM_ROWS
            yield from connection.connection.cursor().stream(f"SELECT {values} {rest}", size=size)


def write(model: type[Model], columns: list[str], rows: Iterable[Sequence[Any]]) -> None:
    target = f"{quote(model._meta.db_table)} ({', '.join(map(quote, columns))})"
    with connection.wrap_database_errors:
        if connection.vendor == "sqlite":
            marks = ", ".join("?" * len(columns))
            connection.connection.executemany(f"INSERT INTO {target} VALUES ({marks})", rows)
            return
        types = [fields_of(model)[name].db_type(connection) for name in columns]
        durations = [number for number, name in enumerate(types) if name == "interval"]
        with connection.connection.cursor().copy(f"COPY {target} FROM STDIN") as copy:
            for row in map(list, rows):
                for number in durations:
                    if row[number] is not None:
                        row[number] = f"{row[number]} microseconds"
                copy.write_row(row)


def last_id(model: type[Model]) -> int:
    if not (field := model._meta.auto_field):
        return 0
    table = model._meta.db_table
    if connection.vendor == "sqlite":
        return (
            sql.execute("SELECT MAX(seq) FROM sqlite_sequence WHERE name = %s", [table])[0][0] or 0
        )
    query = f"""SELECT GREATEST(pg_sequence_last_value(pg_get_serial_sequence(%s, %s)),
        MAX({quote(str(field.column))}), 0) FROM {quote(table)}"""
    return sql.execute(query, [quote(table), field.column])[0][0]


def continue_after(model: type[Model], last: int) -> None:
    if not (last and (field := model._meta.auto_field)):
        return
    table = model._meta.db_table
    if connection.vendor == "sqlite":
        sql.execute("DELETE FROM sqlite_sequence WHERE name = %s", [table])
        sql.execute("INSERT INTO sqlite_sequence VALUES (%s, %s)", [table, last])
    else:
        query = "SELECT setval(pg_get_serial_sequence(%s, %s), %s)"
        sql.execute(query, [quote(table), field.column, last])
