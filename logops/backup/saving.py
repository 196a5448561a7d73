"""Takes a backup while everything runs: one snapshot of the database, then the files it names."""

import zlib
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from zipfile import ZipFile

import msgspec
from django.apps import apps
from django.conf import settings
from django.core.management import CommandError
from django.db import connection
from django.db.migrations.loader import MigrationLoader
from django.db.models import Model, Sum
from django.utils import timezone

from logops import __version__
from logops.backup import archive, tables
from logops.backup.archive import Manifest, Table
from pipeline.models import Segment, SourceTotal
from pipeline.search.snapshot import take_snapshot
from pipeline.storage import files
from pipeline.storage.errors import SegmentError, StoreUnavailable
from pipeline.storage.places import place
from pipeline.storage.salvage import in_words
from pipeline.storage.segments import holding
from scheduling.models import Job

# Every other table is taken whole.
ONLY_WHERE = {
    "django_session": "FALSE",  # Each row would sign its reader in.
    # These last minutes, and hold text from strangers that PostgreSQL may refuse.
    "axes_accessattempt": "FALSE",
    "axes_accessattemptexpiration": "FALSE",
    # Without its worker's heartbeat, a RUNNING job is rescued just as after a crash.
    "scheduling_process": "FALSE",
    "pipeline_segment": "state = 'LIVE'",
    "pipeline_segmentindex": "segment_id IN (SELECT id FROM pipeline_segment WHERE state = 'LIVE')",
}


def back_up(
    path: Path, *, replace: bool = False, skip_damaged: bool = False, warn: Callable[[str], None]
) -> Manifest:
    migrations, models = latest_migrations(), tables.models_of(apps)
    # With the wrong settings, a command makes a new database. That must not pass for a backup.
    if not any(map(tables.holds_data, models)):
        raise CommandError(
            f"The database {connection.settings_dict['NAME']} is empty. "
            "Check LOGOPS_DATA_DIR and LOGOPS_DATABASE_URL."
        )
    with archive.creating(path, replace=replace) as backup, holding() as held:
        with take_snapshot() as snapshot:
            made_at = timezone.now()
            segments = list(Segment.objects.live().defer("contents", "layout").order_by("id"))
            held.update(segment.pk for segment in segments)
            made = Job.objects.exclude(artifact="").values_list("pk", "artifact")
            artifacts = [f"{job_id}/{name}" for job_id, name in made]
            records = SourceTotal.objects.aggregate(all=Sum("records", default=0))["all"]
            saved = {name: save_table(backup, each) for name, each in models.items()}

        # The snapshot is over, so the database need not keep old rows while files are copied.
        found = [each for each in artifacts if save_artifact(backup, each)]
        sound, left_out = [], []
        for segment in segments:
            try:
                save_segment(backup, segment)
            except StoreUnavailable:
                raise
            except SegmentError as error:
                if not skip_damaged:
                    raise SegmentError(f"{error} --skip-damaged leaves it out.") from error
                warn(f"{error} It is left out. {in_words(segment)}.")
                left_out.append(segment.name)
                records -= segment.records
            else:
                sound.append(segment.name)
        manifest = Manifest(
            release=__version__,
            made_at=made_at,
            migrations=migrations,
            time_zone=settings.TIME_ZONE,
            store_marker=snapshot.counter.store_marker or None,
            records=records,
            tables=saved,
            segments=sound,
            left_out=left_out,
            artifacts=found,
        )
        backup.writestr(archive.MANIFEST, msgspec.json.encode(manifest))
    if missing := len(artifacts) - len(found):
        warn(
            f"Artifacts left out: {missing:,}. Their jobs have just been pruned, or they are not "
            f"in this host's {settings.LOGOPS_ARTIFACT_DIR}."
        )
    return manifest


def latest_migrations() -> list[tuple[str, str]]:
    loader = MigrationLoader(connection)
    known = {*loader.disk_migrations}.union(*(m.replaces for m in loader.disk_migrations.values()))
    for app, name in loader.applied_migrations.keys() - known:
        if app in loader.migrated_apps:  # Its new tables and columns would be left out.
            raise CommandError(f"A newer release has migrated the database ({app}.{name}). Use it.")
    return loader.graph.leaf_nodes()


def save_table(backup: ZipFile, model: type[Model]) -> Table:
    name = model._meta.db_table
    # Left half read, the rows would keep the connection from its rollback.
    with closing(tables.read(model, ONLY_WHERE.get(name, "TRUE"))) as rows:
        count = archive.write_rows(backup, name, rows)
    return Table(list(tables.fields_of(model)), count, tables.last_id(model))


def save_artifact(backup: ZipFile, path: str) -> bool:
    try:
        backup.write(Path(settings.LOGOPS_ARTIFACT_DIR, path), archive.artifact_entry(path))
    except FileNotFoundError:
        return False
    return True


def save_segment(backup: ZipFile, segment: Segment) -> None:
    with files.failing_to_be("read", segment):
        content = place().read(segment.name)
    if zlib.crc32(content) != segment.checksum:
        raise files.loss(segment)
    backup.writestr(archive.segment_entry(segment.name), content)
