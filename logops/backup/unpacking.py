"""Puts a backup's segments and artifacts in place, and takes them away if the restore fails."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from zipfile import ZipFile

import msgspec
from django.conf import settings
from django.core.management import CommandError
from django.db import connection

from logops.backup import archive
from logops.backup.archive import Manifest
from logops.data_folder import write_private
from pipeline.models import RecordCounter
from pipeline.storage.availability import new_marker
from pipeline.storage.places import place, sync


class Journal(msgspec.Struct):
    """What a restore is about to write. If it is killed, the next one clears that away."""

    made_at: datetime  # Of the backup.
    database: str
    marker: str
    store: str
    segments: list[str]
    artifacts: list[str]


def journal_path() -> Path:
    return settings.LOGOPS_DATA_DIR / "restore.journal"


def this_database() -> str:
    return "{HOST}:{PORT}/{NAME}".format_map(connection.settings_dict)


def read_journal() -> Journal | None:
    """That of another database is no guide: its restore may have committed, and use the files."""
    if not journal_path().exists():
        return None
    journal = msgspec.json.decode(journal_path().read_bytes(), type=Journal)
    return journal if journal.database == this_database() else None


def is_committed(manifest: Manifest) -> bool:
    """Whether a restore of this backup was killed when only its last steps were left."""
    journal = read_journal()
    return (
        journal is not None
        and journal.made_at == manifest.made_at
        and RecordCounter._meta.db_table in connection.introspection.table_names()
        and RecordCounter.objects.filter(store_marker=journal.marker).exists()
    )


def close_journal() -> None:
    journal_path().unlink(missing_ok=True)
    sync(journal_path().parent)


@contextmanager
def unpacking(backup: ZipFile, manifest: Manifest) -> Iterator[str]:
    """Give the store's marker: a new one, so that no host can take the old store for this one."""
    root, marker = Path(settings.LOGOPS_ARTIFACT_DIR), new_marker()
    undo()
    refuse_used_folders(manifest, root)
    artifacts = [str(root / path) for path in manifest.artifacts]
    journal = Journal(
        manifest.made_at,
        this_database(),
        marker,
        settings.LOGOPS_SEGMENT_URL,
        manifest.segments,
        artifacts,
    )
    draft = journal_path().with_suffix(".new")
    write_private(draft, msgspec.json.encode(journal).decode())
    draft.replace(journal_path())
    try:
        with using_the_store():
            place().write(marker, b"")
            for name in manifest.segments:
                place().write(name, backup.read(archive.segment_entry(name)))
        root.mkdir(mode=0o700, parents=True, exist_ok=True)
        for path in manifest.artifacts:
            unpack_artifact(backup, path, root / path)
        sync(root)
        yield marker
    except BaseException:
        with suppress(CommandError):
            undo()
        raise


def unpack_artifact(backup: ZipFile, path: str, target: Path) -> None:
    target.parent.mkdir()
    with backup.open(archive.artifact_entry(path)) as entry, target.open("xb") as file:
        shutil.copyfileobj(entry, file)
    sync(target)
    sync(target.parent)


def refuse_used_folders(manifest: Manifest, artifacts: Path) -> None:
    """Two installations that shared files would delete each other's."""
    for name in filter(None, [manifest.store_marker, *manifest.segments]):
        with using_the_store(), suppress(FileNotFoundError):
            place().read(name)
            raise CommandError(
                f"{settings.LOGOPS_SEGMENT_URL} already holds {name}, so another installation may "
                "be using it. Restore into a new data folder, or set another LOGOPS_SEGMENT_URL."
            )
    if any(artifacts.glob("[0-9]*")):
        raise CommandError(
            f"{artifacts} already holds artifacts. "
            "Restore into a new data folder, or set another LOGOPS_ARTIFACT_DIR."
        )


def undo() -> None:
    """Only for a database that is known to be unused."""
    if not (journal := read_journal()):
        return
    # With other settings, these files are in nobody's way, and the keys may not fit.
    if journal.store == settings.LOGOPS_SEGMENT_URL:
        with using_the_store():
            for name in [journal.marker, *journal.segments]:
                place().delete(name)
    for path in map(Path, journal.artifacts):
        path.unlink(missing_ok=True)
        with suppress(OSError):
            path.parent.rmdir()
    close_journal()


@contextmanager
def using_the_store() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        problem = f"Cannot use the segment store {settings.LOGOPS_SEGMENT_URL}: {error.strerror}."
        raise CommandError(problem) from error
