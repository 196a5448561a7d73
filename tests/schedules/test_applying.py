import pytest
from django.contrib.auth.models import Permission
from django.core.exceptions import ValidationError
from django.db import connection
from django_celery_beat.models import PeriodicTask

from scheduling.models import AuditEntry, Calendar, Schedule
from scheduling.schedules import actions
from scheduling.schedules.applying import apply
from scheduling.schedules.exporting import export
from scheduling.schedules.yaml_text import dump, load
from tests.schedules.conftest import edit, schedule_of

FILE = """
timezone: Europe/Berlin
schedules:
  - {name: after, type: test.add, after: backup}
  - name: backup
    type: COMMAND
    cron: 0 0 9 ? * 1
    dialect: quartz
    calendar: holidays
    payload: {command: dump secret}
  - {name: once, type: test.add, at: 2030-01-07 14:00, priority: high}
  - {name: paused, type: test.add, every: 90, enabled: no}
calendars:
  - {name: holidays, rules: 2030-12-25}
"""


def applied(text, **options):
    changes = apply(text.encode(), by="editor", **options)
    return {each.name: each.action for each in changes if each.action != "keep"}


def one(fields):
    return f"schedules:\n- {{name: a, type: test.add, {fields}}}"


def wipe():
    Schedule.objects.update(after=None)
    PeriodicTask.objects.all().delete()
    Calendar.objects.all().delete()


def test_an_export_changes_nothing_here_and_rebuilds_an_empty_installation(clock):
    applied(FILE)
    clock.run("2h", step="1h")
    text, audited = export(), AuditEntry.objects.count()

    assert applied(text, prune=True) == {}
    assert AuditEntry.objects.count() == audited
    wipe()
    applied(text)
    assert export() == text
    assert "finished: true" in text


def test_changing_pausing_and_deleting_many_takes_few_queries(clock, django_assert_max_num_queries):
    def many(count, fields):
        entries = (f"\n- {{name: s{n}, type: test.add, {fields}}}" for n in range(count))
        return "schedules:" + "".join(entries)

    applied(many(100, "every: 1h"))
    for fields in ("every: 2h", "every: 2h, enabled: false"):
        with django_assert_max_num_queries(50):
            applied(many(100, fields))
    assert PeriodicTask.objects.filter(interval__every=2, enabled=False).count() == 100
    with django_assert_max_num_queries(50):
        applied(many(1, "every: 2h"), prune=True)
    assert PeriodicTask.objects.filter(task="test.add").count() == 1
    assert AuditEntry.objects.filter(subject="s99").count() == 4


def test_a_renamed_schedule_of_the_code_is_not_doubled_elsewhere(clock):
    applied(FILE)
    edit(Schedule.objects.get(name="storage.rotate_cold_files"), name="rotate", every="1h")
    text = export()
    wipe()

    assert applied(text)["storage.rotate_cold_files"] == "change"
    assert export() == text


def test_an_export_leaves_defaults_out(clock):
    schedule_of(cron="*/5 * * * *")

    wanted = [{"name": "nightly", "type": "test.add", "cron": "*/5 * * * *"}]
    assert load(export().encode())["schedules"] == wanted


def test_a_broken_schedule_does_not_fail_a_round_trip(clock):
    applied(FILE)
    Schedule.objects.filter(name="backup").update(type="gone", problem="There is no task.")
    text = export()

    assert applied(text) == {}
    assert applied(text.replace("type: gone", "type: gone\n  enabled: false")) == {
        "backup": "change"
    }
    wipe()
    outcome = applied(text)
    assert (outcome["backup"], outcome["after"], outcome["once"]) == ("leave", "leave", "create")


def test_other_spellings_of_the_same_values_change_nothing(clock):
    applied(FILE)

    assert applied(FILE) == {}


def test_a_time_without_an_offset_is_in_the_schedules_zone(clock):
    applied(FILE)

    assert Schedule.objects.get(name="once").at.isoformat() == "2030-01-07T13:00:00+00:00"


def test_a_field_that_is_taken_out_goes_back_to_its_default_but_a_pause_stays(clock):
    applied(one("every: 1h, jitter: 5s"))
    actions.pause(Schedule.objects.get(name="a").pk, by="operator")

    (change,) = apply(one("every: 1h").encode(), by="editor")
    assert change.details == ["jitter: 5s -> none"]
    applied(one("every: 1h, enabled: true"))
    assert Schedule.objects.get(name="a").enabled


def test_a_diff_never_spells_out_a_command(clock):
    applied(FILE)

    changes = apply(FILE.replace("secret", "other").encode(), by="editor")
    assert [each.details for each in changes if each.details] == [["payload: (hidden)"]]


def test_one_bad_schedule_or_a_dry_run_saves_nothing(clock):
    with pytest.raises(ValidationError, match="Schedule paused: every"):
        applied(FILE.replace("every: 90", "every: soon"))
    assert len(applied(FILE, dry_run=True)) == 5
    assert not Calendar.objects.exists()
    assert not Schedule.objects.filter(declared__isnull=True).exists()


def test_pruning_deletes_chains_and_calendars_but_not_what_the_code_declares(clock):
    applied(FILE)

    outcome = applied("schedules: []", prune=True)
    assert outcome == dict.fromkeys(["after", "backup", "once", "paused", "holidays"], "delete")


def test_a_chain_can_be_turned_round(clock):
    chain = (
        "schedules: [{name: %s, type: test.add, after: %s}, {name: %s, type: test.add, every: 9}]"
    )
    applied(chain % ("a", "b", "b"))

    assert applied(chain % ("b", "a", "a")) == {"a": "change", "b": "change"}


@pytest.mark.parametrize(
    "text", ["no", "12:30", "0755", "2030-01-01", "1_000", "0x1F", "=", ".inf"]
)
def test_what_only_yaml_would_convert_stays_text(text):
    assert load(f"a: {text}".encode()) == {"a": text}


def test_every_value_survives_being_written_and_read():
    values = [
        "1e3",
        "null",
        "",
        " a\n\tb \n\n",
        "a\r\nb",
        "\x85\u2028",
        "<<",
        1e17,
        -0.5,
        None,
        True,
    ]

    assert load(dump({"<<": values}).encode()) == {"<<": values}


BOMB = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(20))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("schedules:\n- cron: */5 * * * *", "Line 2: .* quote a value"),
        ("schedules:\n- cron: @daily", "Line 2: .* quote a value"),
        ("schedules:\n- command: ! grep a b", "Line 2: ! is read as a YAML tag"),
        (one("every: 1h, every: 2h"), "Line 2: every is given twice"),
        ("schedules: [{name: a}, {name: a}]", "Two schedules are named a"),
        ("schedules: []\n---\nschedules: []", "Line 2: expected a single document"),
        (BOMB, "Aliases make the file larger"),
        ("a: &a [*a]", "names no value above"),
        ("[" * 50 + "]" * 50, "nested more than 40"),
        ("[" * 100_000, "Line 1: .*nest"),
        ("", "must have a list"),
        (one("evry: 1h"), "Schedule a: evry: Unknown field"),
        (one("cron: 5"), "cron: This must be text"),
        (one("every: 1h, max_attempts: 2.5"), "max_attempts: 2.5 is not a whole number"),
        (one("after: a"), "would wait for each other"),
        (one("at: 2020-01-01"), "would never fire"),
        (one("at: 2030-10-27 02:30, timezone: Europe/Berlin"), "at: .* Add its offset"),
    ],
    ids=lambda value: value[:30],
)
def test_an_unclear_file_is_refused_with_the_place_and_the_cause(clock, text, message):
    with pytest.raises(ValidationError, match=message):
        applied(text)


@pytest.fixture
def client_with(clock, client, django_user_model):
    def sign_in(*names):
        user = django_user_model.objects.create_user("ann")
        wanted = ["view_schedule", "view_calendar", *names]
        user.user_permissions.set(Permission.objects.filter(codename__in=wanted))
        client.force_login(user)
        return client

    applied(FILE)
    return sign_in


def post(client, text, query=""):
    return client.post(f"/api/v1/schedules/apply{query}", text, content_type="application/yaml")


def test_the_api_applies_a_file_unless_it_is_a_dry_run(clock, admin_client):
    assert len(post(admin_client, FILE, "?dry_run=true").json()["changes"]) == 5
    assert post(admin_client, FILE, "?dry-run=true").status_code == 400
    assert post(admin_client, "").status_code == 400
    assert len(post(admin_client, FILE).json()["changes"]) == 5
    assert post(admin_client, FILE).json()["unchanged"] == 5


def test_a_hidden_payload_is_kept_and_cannot_be_guessed_or_moved(client_with):
    client = client_with("change_schedule", "add_schedule")
    text = client.get("/api/v1/schedules/export", HTTP_ACCEPT="application/yaml").text

    assert "secret" not in text
    assert post(client, text).json()["changes"] == []
    assert post(client, FILE).status_code == 403
    assert post(client, text.replace("0 0 9", "0 0 8")).status_code == 403
    assert post(client, text.replace("type: COMMAND", "type: test.add")).status_code == 400
    assert Schedule.objects.get(name="backup").payload == {"command": "dump secret"}


@pytest.mark.parametrize(
    ("old", "new", "permission"),
    [
        ("every: 1m30s", "every: 2m", "change_schedule"),
        ("enabled: false", "enabled: true", "pause_schedule"),
        ("schedules:", "schedules:\n- {name: b, type: test.add, every: 1h}", "add_schedule"),
        ("2030-12-25", "2030-12-26", "change_calendar"),
        ("name: paused", "name: renamed", "delete_schedule"),
    ],
)
def test_each_change_needs_its_own_permission(client_with, old, new, permission):
    needed = {"add_schedule", "change_schedule", "pause_schedule", "delete_schedule"}
    client, before = client_with(*needed - {permission}), export()
    text = client.get("/api/v1/schedules/export").text

    response = post(client, text.replace(old, new), "?prune=true")
    assert response.status_code == 403
    assert permission in response.json()["detail"]
    assert export() == before


@pytest.mark.skipif(connection.vendor != "sqlite", reason="Only SQLite has one writer.")
def test_more_changes_than_sqlite_can_save_in_time_are_refused(clock, monkeypatch):
    monkeypatch.setattr("scheduling.schedules.applying.MAX_SQLITE_CHANGES", 1)

    with pytest.raises(ValidationError, match="Apply it in parts"):
        applied(FILE)
    assert not Schedule.objects.filter(declared__isnull=True).exists()
