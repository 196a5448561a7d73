"""Restores a backup in one transaction, from making the tables to the last file.

The tables are made as they were at the backup's migrations, and every row keeps its id, those of
permissions and content types too. Migrating on from there is an ordinary upgrade.
"""

from collections.abc import Callable
from pathlib import Path
from zipfile import ZipFile

from django.apps import apps
from django.apps.registry import Apps
from django.conf import settings
from django.core.management import CommandError
from django.db import DataError, IntegrityError, connection, transaction
from django.db.migrations.executor import MigrationExecutor
from django.db.migrations.loader import MigrationLoader
from django.utils import timezone
from django.utils.version import get_version_tuple

from logops import __version__
from logops.accounts import password_file
from logops.backup import archive, occupancy, tables
from logops.backup.archive import Manifest
from logops.backup.unpacking import close_journal, is_committed, unpacking
from logops.data_folder import setup_lock
from logops.database import migrate
from pipeline.inputs.positions import position_host
from pipeline.models import Segment
from pipeline.storage.totals import totals
from scheduling import sql
from scheduling.management.terminal import actor
from scheduling.models.processes import LEASE


def check(path: Path) -> Manifest:
    with archive.opening(path) as (_, manifest):
        refuse_newer(manifest)
    return manifest


def restore(path: Path, *, warn: Callable[[str], None]) -> Manifest:
    with archive.opening(path) as (backup, manifest), setup_lock(settings.LOGOPS_DATA_DIR):
        refuse_newer(manifest)
        if connection.vendor == "sqlite":
            Path(connection.settings_dict["NAME"]).touch(mode=0o600)
        if not is_committed(manifest):
            fill(backup, manifest, warn)
    password_file().unlink(missing_ok=True)  # That admin has been replaced.
    migrate()
    if lost := list(Segment.objects.live().filter(name__in=manifest.left_out)):
        from pipeline.storage.salvage import give_up  # Loads Polars.

        warn(f"The backup was made with --skip-damaged.\n{give_up(lost, by=actor())}")
        manifest.records = totals().records
    close_journal()
    if manifest.time_zone != settings.TIME_ZONE:
        warn(
            f"The time zone was {manifest.time_zone}, and here it is {settings.TIME_ZONE}. "
            "To keep it, set LOGOPS_TIME_ZONE before you start logops."
        )
    return manifest


def fill(backup: ZipFile, manifest: Manifest, warn: Callable[[str], None]) -> None:
    # SQLite changes its schema in a transaction only if the checks were off before it began.
    with connection.constraint_checks_disabled(), transaction.atomic():
        drop_unused_tables()
        with unpacking(backup, manifest) as store_marker:
            then = MigrationExecutor(connection).migrate(manifest.migrations).apps
            load_tables(backup, manifest, then)
            take_over_positions(then, warn)
            then.get_model("pipeline.RecordCounter").objects.update(store_marker=store_marker)
            # Or searches would take each file for one that was changed after it was written.
            then.get_model("pipeline.Segment").objects.update(changed_at=timezone.now())


def refuse_newer(manifest: Manifest) -> None:
    unknown = set(manifest.migrations) - MigrationLoader(None).disk_migrations.keys()
    if unknown or get_version_tuple(manifest.release) > get_version_tuple(__version__):
        lacking = f", which lacks the migration {'.'.join(min(unknown))}" if unknown else ""
        raise CommandError(
            f"The backup was made by logops {manifest.release}, and this is {__version__}{lacking}."
            " Restore it with that release or a later one."
        )


def drop_unused_tables() -> None:
    present = connection.introspection.table_names()
    is_sqlite = connection.vendor == "sqlite"
    if occupancy.is_running(present):
        raise CommandError(
            "logops is running on this database. Stop it first. "
            f"A role that was killed counts for {LEASE.seconds} s more."
        )
    # Locked only if it seems unused, so as not to hold up an installation that is at work.
    if present and not is_sqlite and not occupancy.first_used(present):
        sql.execute(f"LOCK TABLE {', '.join(map(tables.quote, present))}")
    if used := occupancy.first_used(present):
        raise CommandError(
            f"The database holds data, in {used}, and a restore overwrites none. "
            "Restore into a new data folder or an empty database."
        )
    for name in {*tables.models_of(apps), "django_migrations"}.intersection(present):
        sql.execute(f"DROP TABLE {tables.quote(name)} {'' if is_sqlite else 'CASCADE'}")
    if is_sqlite:
        sql.execute("PRAGMA user_version = 0")  # It says that there is nothing to migrate.


def load_tables(backup: ZipFile, manifest: Manifest, then: Apps) -> None:
    models = tables.models_of(then)
    expected = {(name, column) for name in models for column in tables.fields_of(models[name])}
    found = {(name, column) for name, table in manifest.tables.items() for column in table.columns}
    if odd := expected ^ found:
        raise CommandError(f"The backup and its migrations differ in {'.'.join(min(odd))}.")
    if connection.vendor == "postgresql":
        sql.execute("SET CONSTRAINTS ALL DEFERRED")  # Migrations leave some immediate.
    for name in models:
        sql.execute(f"DELETE FROM {tables.quote(name)}")  # Migrations make rows too.
    for name, table in manifest.tables.items():
        model = models[name]
        rows = archive.read_rows(backup, name, tables.row_type(model, table.columns))
        try:
            tables.write(model, table.columns, rows)
        except (DataError, IntegrityError) as error:
            cause = " ".join(str(error).split())
            raise CommandError(f"The database refuses a row of {name}: {cause}") from error
        tables.continue_after(model, table.last_id)
    connection.check_constraints()
    if connection.vendor == "postgresql":
        # Or the first queries would be planned for empty tables.
        sql.execute(f"ANALYZE {', '.join(map(tables.quote, models))}")


def take_over_positions(then: Apps, warn: Callable[[str], None]) -> None:
    """PostgreSQL keeps file positions under each host's name, and SQLite under none."""
    positions, here = then.get_model("pipeline.FilePosition").objects, position_host()
    hosts = set(positions.values_list("host", flat=True).distinct())
    if "" in hosts:
        former = ""
    elif not here and len(hosts) == 1:
        [former] = hosts
    else:
        former = settings.LOGOPS_HOST_NAME
    if hosts and former not in hosts:
        warn(
            f"No file position is this host's: they belong to {', '.join(sorted(hosts))}. To take "
            "over the files of one, restore and run with its name as LOGOPS_HOST_NAME."
        )
    elif hosts and former != here:
        positions.filter(host=here).delete()  # From before an earlier move, and out of date.
        positions.filter(host=former).update(host=here)
        if here:
            warn(f"The file positions now belong to {here}. Collect with that LOGOPS_HOST_NAME.")
