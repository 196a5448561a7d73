import pytest

from scheduling.models import AuditEntry, Schedule
from tests.schedules.conftest import schedule_of
from tests.support.api import client_with

SCHEDULES = "/api/v1/schedules"
NIGHTLY = {"name": "nightly", "type": "test.add", "cron": "30 2 * * *"}
EDITOR = [f"{verb}_schedule" for verb in ("view", "add", "change", "delete", "run", "pause")]


@pytest.fixture
def send(clock, admin_client):
    def send(method, path="", body=None, client=admin_client):
        return getattr(client, method)(SCHEDULES + path, body, content_type="application/json")

    return send


def test_schedule_is_created_with_the_documented_defaults(send):
    created = send("post", body=NIGHTLY | {"timezone": "europe/berlin"})

    assert created.status_code == 201
    expected = NIGHTLY | {
        **{"enabled": True, "timezone": "Europe/Berlin", "dialect": "unix", "every": None},
        **{"overlap": "skip", "misfire": "latest", "priority": "NORMAL", "queue": "default"},
        **{"max_attempts": 3, "timeout": None, "next_run_at": "2030-01-08T01:30:00Z"},
    }
    assert created.json().items() >= expected.items()


def test_what_was_read_can_be_put_back_unchanged(send):
    shown = send("post", body=NIGHTLY | {"jitter": "PT1M", "payload": {"a": 1}}).json()

    assert send("put", f"/{shown['id']}", shown).json() == shown
    assert AuditEntry.objects.count() == 1


def test_patching_one_trigger_replaces_the_other(send):
    url = f"/{send('post', body=NIGHTLY).json()['id']}"
    send("post", body=NIGHTLY | {"name": "leader"})

    assert send("patch", url, {"cron": "0 0 3 L * ?"}).json()["dialect"] in ("spring", "quartz")
    changed = send("patch", url, {"every": 90}).json()
    assert (changed["every"], changed["cron"], changed["dialect"]) == ("1m30s", None, None)
    assert send("patch", url, {"after": "leader"}).json()["trigger"] == "After leader succeeds"
    once = send("patch", url, {"at": "2030-02-01T09:00", "timezone": "Asia/Tokyo"}).json()
    assert once["next_run_at"] == "2030-02-01T00:00:00Z"


@pytest.mark.parametrize(
    ("change", "field", "message"),
    [
        ({"cron": "0 0 31 2 *"}, "cron", "never"),
        ({"cron": "0 0 9 ? * 1"}, "cron", "Quartz"),
        ({"cron": "0 0 9 1 1 ? 2020"}, "cron", "would never fire"),
        ({"cron": None}, "cron", "exactly one trigger"),
        ({"every": "1h"}, "every", "exactly one trigger"),
        ({"cron": None, "every": "PT1D"}, "every", "did you mean P1D?"),
        ({"cron": None, "delay": "99ms"}, "delay", "100ms"),
        ({"cron": None, "every": 0}, "every", "100ms"),
        ({"cron": None, "at": "2029-01-01T00:00Z"}, "at", "would never fire"),
        ({"cron": None, "after": 999}, "after", "does not exist"),
        ({"cron": None, "solar": "teatime 0 0"}, "solar", "sunrise"),
        ({"ends_at": "2030-01-07T13:00Z"}, "ends_at", "would never fire"),
        ({"type": "nothing"}, "type", "There is no task"),
        ({"payload": {"c": 1}}, "payload", "'c' is unknown"),
        ({"timezone": "Berlin"}, "timezone", "did you mean Europe/Berlin?"),
        ({"overlap": "sometimes"}, "overlap", "not a valid choice"),
        ({"queue": "system"}, "queue", "reserved"),
        ({"name": "taken"}, "name", "already"),
        ({"evry": "1h"}, "evry", "Unknown field"),
    ],
)
def test_schedule_that_could_not_run_is_refused_by_field(send, change, field, message):
    schedule_of(name="taken", every="1h")
    refused = send("post", body=NIGHTLY | change)

    assert refused.status_code == 400
    assert message in refused.json()[field][0]
    assert Schedule.objects.count() == 1


def test_actions_work_and_are_audited(send, clock):
    url = f"/{send('post', body=NIGHTLY).json()['id']}"

    paused = send("post", f"{url}/pause", {"reason": "migration", "until": "2030-02-01"}).json()
    assert (paused["enabled"], paused["next_run_at"]) == (False, None)
    clock.skip("1d")
    assert (
        "Paused by admin: migration"
        in send("get", f"{url}/why?at=2030-01-08T02:30").json()["reason"]
    )
    assert send("post", f"{url}/resume").json()["next_run_at"] == "2030-01-09T02:30:00Z"
    assert send("post", f"{url}/run").json()["status"] == "PENDING"
    filled = send("post", f"{url}/backfill", {"start": "2030-01-07", "end": "2030-01-08T12:00"})
    assert filled.json()["created"] == 2
    assert send("delete", url).status_code == 204

    assert list(AuditEntry.objects.order_by("pk").values_list("actor", "action")) == [
        ("admin", action)
        for action in ("created", "paused", "resumed", "ran", "backfilled", "deleted")
    ]


def test_viewer_can_change_nothing(send):
    url, viewer = f"/{schedule_of(every='1h').pk}", client_with("view_schedule")

    assert send("get", url, client=viewer).status_code == 200
    attempts = [("post", f"{url}/{action}") for action in ("run", "pause", "resume", "backfill")]
    for method, path in (*attempts, ("post", ""), ("patch", url), ("delete", url)):
        assert send(method, path, NIGHTLY, client=viewer).status_code == 403


def test_restricted_schedule_can_be_run_but_not_defined_or_read_without_the_permission(send):
    secret = NIGHTLY | {"type": "test.secret", "payload": {"password": "hunter2"}}
    url, plain = (
        f"/{send('post', body=secret).json()['id']}",
        f"/{schedule_of(name='b', every=5).pk}",
    )
    editor = client_with(*EDITOR, "view_auditentry")

    assert send("post", "", secret | {"name": "mine"}, editor).status_code == 403
    assert send("patch", url, {"every": "1s"}, editor).status_code == 403
    assert send("patch", url, {"type": "test.echo"}, editor).status_code == 403
    assert send("patch", plain, {"type": "test.secret"}, editor).status_code == 403
    assert send("delete", url, None, editor).status_code == 403
    assert send("post", f"{url}/run", None, editor).json()["payload"] is None
    for page in (
        SCHEDULES,
        SCHEDULES + url,
        f"/admin/scheduling/schedule{url}/change/",
        "/admin/scheduling/auditentry/",
    ):
        shown = editor.get(page, headers={"Accept": "text/html"})
        assert shown.status_code == 200 and "hunter2" not in shown.text


def test_calendar_is_checked_and_cannot_be_deleted_while_in_use(send, admin_client):
    def post(rules):
        body = {"name": "holidays", "rules": rules}
        return admin_client.post("/api/v1/calendars", body, content_type="application/json")

    assert "Line 2" in post("12-25\n25/12/2030").json()["rules"][0]
    calendar = post("12-25").json()
    assert (
        send("post", body=NIGHTLY | {"calendar": "holidays"}).json()["calendar"] == calendar["id"]
    )
    assert admin_client.delete(f"/api/v1/calendars/{calendar['id']}").status_code == 409


@pytest.mark.parametrize("path", ["", "/{}", "/{}/pause", "/{}/backfill", "/{}/why", "/{}/run"])
def test_browsable_api_renders(clock, admin_client, path):
    url = SCHEDULES + path.format(schedule_of(every="1h").pk)

    assert admin_client.get(url, headers={"Accept": "text/html"}).status_code == 200


def test_time_that_the_clocks_skip_is_refused(clock, admin_client):
    fields = {
        "name": "a",
        "type": "test.add",
        "at": "2030-03-31T02:30",
        "timezone": "Europe/Berlin",
    }
    answer = admin_client.post("/api/v1/schedules", fields, content_type="application/json")

    assert "skip or repeat" in answer.json()["at"][0]


def test_a_form_makes_an_enabled_schedule_and_its_typos_are_refused(admin_client):
    form = "name=a&type=jobs.prune_history&every=1h&csrfmiddlewaretoken=x"
    as_form = {"content_type": "application/x-www-form-urlencoded"}

    assert list(admin_client.post("/api/v1/schedules", f"{form}&jiter=1", **as_form).json()) == [
        "jiter"
    ]
    assert admin_client.post("/api/v1/schedules", form, **as_form).json()["enabled"]
