import errno
import fcntl
import json
import shutil
import sqlite3
import threading
import zipfile
from contextlib import closing
from datetime import timedelta

import pytest
from django.contrib.auth.models import User
from django.core.management import CommandError, call_command
from django.db import connection, transaction
from django.db.models import Value
from django.db.models.functions import Concat
from django.utils import timezone

from logops.accounts import prepare_accounts
from logops.backup import archive, occupancy, restoring, saving, tables
from pipeline.models import RecordCounter, Segment
from pipeline.storage import files, sealing, segments
from pipeline.storage.batches import store
from pipeline.storage.rotation import rotate
from scheduling.alerts.checking import create_default_rules
from scheduling.audit import audit
from scheduling.models import AlertRule, Job, Process, Schedule, TaskState
from scheduling.schedules.declared import sync_declared
from tests.storage.samples import numbered
from tests.support.waiting import wait_until

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def filled(settings, tmp_path):
    settings.LOGOPS_ARTIFACT_DIR = str(tmp_path / "artifacts")
    store("app", numbered(0, 50))
    sealing.seal(RecordCounter.read())
    job = Job.objects.create(type="a", status="RUNNING", pid=1, worker="gone", artifact="1-a.csv")
    (tmp_path / f"artifacts/{job.pk}").mkdir(parents=True)
    (tmp_path / f"artifacts/{job.pk}/1-a.csv").write_text("a,b\n")
    (tmp_path / "out").mkdir()
    return tmp_path / "out" / "backup.zip"


@pytest.fixture
def backup(filled):
    call_command("backup", filled)
    return filled


def rewritten(path, change):
    """A copy with sound checksums, whose entries `change` has edited. The manifest is a dict."""
    with zipfile.ZipFile(path) as original:
        entries = {name: original.read(name) for name in original.namelist()}
    entries["manifest.json"] = json.loads(entries["manifest.json"])
    change(entries, entries["manifest.json"])
    entries["manifest.json"] = json.dumps(entries["manifest.json"])
    with zipfile.ZipFile(path.with_name("edited.zip"), "w") as copy:
        for name, content in entries.items():
            copy.writestr(name, content)
    return path.with_name("edited.zip")


def elsewhere(work):
    """Do it on another connection, as another process would."""
    thread = threading.Thread(target=lambda: (work(), connection.close()))
    thread.start()
    thread.join()


def test_the_file_is_private_and_replaces_another_only_on_request(backup):
    earlier = backup.read_bytes()
    with pytest.raises(CommandError, match="exists"):
        call_command("backup", backup)
    assert backup.read_bytes() == earlier

    backup.with_name("backup.zip.k1lled_0.partial").touch()
    with backup.with_name("backup.zip.at_work0.partial").open("w") as at_work:
        fcntl.flock(at_work, fcntl.LOCK_EX)
        call_command("backup", backup, "--replace")
    backup.with_name("backup.zip.at_work0.partial").unlink()

    assert backup.read_bytes() != earlier
    assert [each.stat().st_mode & 0o777 for each in backup.parent.iterdir()] == [0o600]


def test_an_empty_database_does_not_pass_for_a_backup(tmp_path):
    with pytest.raises(CommandError, match=r"is empty\. Check LOGOPS_DATA_DIR"):
        call_command("backup", tmp_path / "backup.zip")


def test_a_damaged_segment_fails_the_backup_or_on_request_is_named_and_left_out(
    filled, site, settings, capsys
):
    damaged = Segment.objects.get()
    files.path_of(damaged).write_bytes(b"rot")
    store("app", numbered(50, 57))
    sealing.seal(RecordCounter.read())

    with pytest.raises(
        CommandError, match=r"No backup was made. Segment .* damaged.*--skip-damaged"
    ):
        call_command("backup", filled)
    assert not list(filled.parent.iterdir())

    call_command("backup", filled, "--skip-damaged")
    assert damaged.name in capsys.readouterr().err
    restored = site.run("restore", filled)
    assert f"{damaged.name}. Records: 50, from " in restored.stderr
    assert "Records saved from the table: 50. Records lost: 0." in restored.stderr
    sound = Segment.objects.exclude(pk=damaged.pk).get().records
    assert f"Records: {sound + 50}. Segments: 1." in restored.stdout
    assert rows(site, "SELECT records FROM pipeline_sourcetotal") == [(sound + 50,)]
    assert site.run("search", "--count").stdout == f"{sound + 50}\n"

    shutil.rmtree(settings.LOGOPS_SEGMENT_URL)
    with pytest.raises(CommandError, match=r"No backup was made\. The segment store"):
        call_command("backup", filled, "--skip-damaged", "--replace")


def test_a_disk_that_fills_in_the_middle_of_a_table_fails_the_backup(filled, monkeypatch):
    def write_one(backup, table, rows):
        if next(rows, None):
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(archive, "write_rows", write_one)

    with pytest.raises(CommandError, match=r"No backup was made.*No space left"):
        call_command("backup", filled)
    assert not list(filled.parent.iterdir())
    assert Job.objects.count() == 1


def test_others_write_during_a_backup_and_it_sees_none_of_that(filled, monkeypatch):
    read = tables.read

    def read_late(*arguments):
        elsewhere(lambda: Job.objects.create(type="late"))
        return read(*arguments)

    monkeypatch.setattr(tables, "read", read_late)
    manifest = saving.back_up(filled, warn=pytest.fail)

    assert manifest.tables["scheduling_job"].rows == 1
    assert Job.objects.count() == 1 + len(manifest.tables)


def test_a_backup_keeps_its_segments_past_their_grace_but_no_longer(filled, monkeypatch):
    monkeypatch.setattr(segments, "GRACE", timedelta(seconds=0.5))
    save = saving.save_segment

    def save_late(backup, segment):
        Segment.objects.all().discard()
        overdue = timezone.now() + segments.GRACE
        wait_until(lambda: Segment.objects.get().changed_at > overdue)
        assert not segments.past_their_grace(overdue + segments.GRACE / 2)
        save(backup, segment)

    monkeypatch.setattr(saving, "save_segment", save_late)

    assert len(saving.back_up(filled, warn=pytest.fail).segments) == 1
    wait_until(lambda: segments.past_their_grace(timezone.now()))


def test_a_missing_artifact_is_reported_and_the_rest_is_saved(filled, settings):
    shutil.rmtree(settings.LOGOPS_ARTIFACT_DIR)
    warnings = []

    assert saving.back_up(filled, warn=warnings.append).artifacts == []
    assert warnings[0].startswith("Artifacts left out: 1.")


def test_a_bad_file_is_refused_with_its_cause(backup):
    whole = backup.read_bytes()
    inside = whole.index(b"PAR1") + 50
    other = backup.with_name("other")
    for content, cause in [
        (b"", "not a logops backup"),
        (b"SQLite format 3\0" * 9, "not a logops backup"),
        (whole[: len(whole) // 2], "cut short"),
        (whole[:-1], "cut short"),
        (whole[:inside] + bytes([whole[inside] ^ 1]) + whole[inside + 1 :], "damaged.*parquet"),
    ]:
        other.write_bytes(content)
        with pytest.raises(CommandError, match=cause):
            restoring.restore(other, warn=pytest.fail)

    for change, cause in [
        (lambda entries, _: entries.update({"logops-backup": "2"}), "format 2, of a newer"),
        (lambda _, about: about.update(release="99.0.0"), "made by logops 99.0.0"),
        (lambda _, about: about["migrations"].append(["logops", "0099_x"]), "logops.0099_x"),
        (lambda entries, _: entries.pop("tables/auth_user.jsonl.zst"), "damaged.*auth_user"),
        (lambda _, about: about["segments"].append("../outside"), "damaged.*segments"),
        (lambda _, about: about["artifacts"].append("1/../../outside"), "damaged.*artifacts"),
        (lambda _, about: None, "holds data, in "),
    ]:
        with pytest.raises(CommandError, match=cause):
            restoring.restore(rewritten(backup, change), warn=pytest.fail)
    assert Job.objects.count() == 1


def test_what_a_mere_start_makes_is_no_data_but_any_more_is(settings):
    def used():
        return occupancy.first_used(connection.introspection.table_names())

    settings.LOGOPS_ADMIN_PASSWORD = "a password"
    prepare_accounts()
    create_default_rules(timezone.now())
    TaskState.objects.register_all()
    sync_declared()
    upkeep = Schedule.objects.get(name="storage.rotate_cold_files")
    Job.objects.create(type=upkeep.name, queue="system", schedule=upkeep)
    rotate()
    assert used() is None

    for table, use in {
        "auth_user": lambda: User.objects.create(username="ada"),
        "pipeline_logrecord": lambda: store("app", numbered(0, 1)),
        "scheduling_alertrule": lambda: AlertRule.objects.update(name=Concat("name", Value("!"))),
        "scheduling_auditentry": lambda: audit("admin", "changed", upkeep),
        "scheduling_job": lambda: Job.objects.update(queue="default"),
        "scheduling_schedule": lambda: Schedule.objects.update(declared=None),
    }.items():
        with transaction.atomic():
            use()
            assert used() == table
            transaction.set_rollback(True)

    Process.objects.create(pk="web")
    with pytest.raises(CommandError, match="logops is running"):
        restoring.drop_unused_tables()


def rows(site, query):
    with closing(sqlite3.connect(site.folder / "data" / "logops.sqlite3")) as database:
        return database.execute(query).fetchall()


def test_a_restore_that_fails_or_is_killed_leaves_nothing_in_the_way(backup, empty_site, settings):
    site, data = empty_site, empty_site.folder / "data"
    site.env["LOGOPS_SEGMENT_URL"] = settings.LOGOPS_SEGMENT_URL
    assert "another installation" in site.run("restore", backup, check=False).stderr
    del site.env["LOGOPS_SEGMENT_URL"]

    def spoil(entries, about):
        entries["tables/scheduling_job.jsonl.zst"] *= 2

    failed = site.run("restore", rewritten(backup, spoil), check=False)
    assert "refuses a row of scheduling_job" in failed.stderr
    assert not [*data.glob("segments/*"), *data.glob("artifacts/*")]
    assert not rows(site, "SELECT name FROM sqlite_master")

    for last_step in ["connection._commit", "migrate"]:  # Just before the commit, and after it.
        dies = f"""import os; from pathlib import Path; from logops.backup import restoring
restoring.{last_step} = lambda: os.kill(os.getpid(), 9)
restoring.restore(Path({str(backup)!r}), warn=print)"""
        killed = site.run("shell", "-c", dies, check=False)
        assert killed.returncode == -9, killed.stderr
        assert list(data.glob("artifacts/*"))

    site.run("restore", backup)
    assert not list(data.glob("restore.*"))
    assert len(list(data.glob("segments/*"))) == 2  # With the marker.
    assert rows(site, "SELECT status FROM scheduling_job") == [("RUNNING",)]


def test_an_older_backup_is_migrated_on_and_no_id_is_used_twice(filled, empty_site):
    pruned = Job.objects.create(type="pruned").pk
    Job.objects.filter(pk=pruned).delete()
    call_command("backup", filled)

    def age(entries, about):
        about["migrations"] = [each for each in about["migrations"] if each[0] != "admin"]
        about["migrations"].remove(["sessions", "0001_initial"])
        about["migrations"].append(["admin", "0001_initial"])
        del about["tables"]["django_session"]

    empty_site.run("restore", rewritten(filled, age))

    assert rows(empty_site, "SELECT COUNT(*) FROM django_session") == [(0,)]
    assert len(rows(empty_site, "SELECT name FROM django_migrations WHERE app = 'admin'")) > 1
    assert rows(empty_site, "SELECT seq FROM sqlite_sequence WHERE name = 'scheduling_job'") == [
        (pruned,)
    ]
