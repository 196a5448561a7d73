import pytest

from scheduling.models import Job
from tests.support import tasks
from tests.support.api import client_with
from tests.support.work import Worker

pytestmark = pytest.mark.django_db

JOBS = "/api/v1/jobs"


def post(client, url, body=None, **headers):
    return client.post(url, body or {}, content_type="application/json", headers=headers)


def test_submitted_job_is_shown_whole(admin_client):
    body = {"type": "test.add", "payload": {"a": 1}, "priority": "HIGH", "timeout": "PT1M"}
    created = post(admin_client, JOBS, body | {"run_at": "2100-01-01T10:00:00+02:00"})

    assert created.status_code == 201
    job = created.json()
    assert job == admin_client.get(f"{JOBS}/{job['id']}").json()
    expected = body | {"status": "PENDING", "timeout": "1m", "retry_delay": "5s", "error": None}
    assert job.items() >= (expected | {"attempt_count": 0, "submitted_by": "admin"}).items()
    assert job["run_at"] == "2100-01-01T08:00:00Z"


@pytest.mark.parametrize(
    ("body", "field"),
    [
        ({"payload": {}}, "type"),
        ({"type": "nothing"}, "type"),
        ({"type": "test.add", "payload": {"a": "x"}}, "payload"),
        ({"type": "test.add", "payload": "x"}, "payload"),
        ({"type": "test.add", "priority": 1}, "priority"),
        ({"type": "test.add", "timeout": "soon"}, "timeout"),
        ({"type": "test.add", "max_attempts": 0}, "max_attempts"),
        ({"type": "test.add", "max_attemps": 1}, "max_attemps"),
    ],
)
def test_bad_job_is_a_400_keyed_by_field(admin_client, body, field):
    refused = post(admin_client, JOBS, body)

    assert (refused.status_code, list(refused.json())) == (400, [field])


def test_array_is_submitted_all_or_none(admin_client):
    good = {"type": "test.add"}

    assert post(admin_client, JOBS, [good, {"type": "nothing"}]).status_code == 400
    assert not Job.objects.exists()
    assert len(post(admin_client, JOBS, [good, good]).json()) == Job.objects.count() == 2


def test_idempotency_key_gives_the_same_job_for_the_same_request(admin_client):
    key = {"Idempotency-Key": "order-7"}
    first, again = (post(admin_client, JOBS, {"type": "test.add"}, **key) for _ in range(2))

    assert (again.status_code, again.json()) == (201, first.json())
    assert post(admin_client, JOBS, {"type": "test.echo"}, **key).status_code == 409
    assert Job.objects.count() == 1
    others = post(client_with("add_job"), JOBS, {"type": "test.add"}, **key)
    assert others.json()["id"] != first.json()["id"]


def test_list_is_filtered_and_paged_newest_first(admin_client):
    added = [tasks.add.submit().pk for _ in range(3)]
    elsewhere = tasks.echo.using(queue="other").submit()

    def ids(url):
        page = admin_client.get(url).json()
        return [job["id"] for job in page["results"]] + (ids(page["next"]) if page["next"] else [])

    assert ids(f"{JOBS}?type=test.add&page_size=2") == added[::-1]
    assert ids(f"{JOBS}?queue=other&status=PENDING") == [elsewhere.pk]
    assert ids(f"{JOBS}?status=FAILED") == ids(f"{JOBS}?schedule=99") == []
    assert admin_client.get(f"{JOBS}?status=DONE").status_code == 400


def test_each_action_fits_only_some_states(admin_client):
    url = f"{JOBS}/{tasks.add.submit().pk}"

    assert [post(admin_client, f"{url}/{name}").status_code for name in ("stop", "retry")] == [
        409
    ] * 2
    assert admin_client.delete(url).json()["status"] == "CANCELLED"
    assert admin_client.delete(url).status_code == 409
    assert post(admin_client, f"{url}/retry").json()["status"] == "PENDING"
    Worker().claim()
    assert admin_client.delete(url).status_code == 409
    assert post(admin_client, f"{url}/stop").status_code == 200
    (attempt,) = admin_client.get(f"{url}/attempts").json()["results"]
    assert (attempt["number"], attempt["outcome"], attempt["worker"]) == (1, "RUNNING", "worker")


@pytest.mark.parametrize("path", ["999", "x", "999/attempts", "{}/artifact", "{}/output?attempt=4"])
def test_what_does_not_exist_is_a_404(admin_client, path):
    assert admin_client.get(f"{JOBS}/{path.format(tasks.add.submit().pk)}").status_code == 404


def test_viewer_can_change_nothing():
    viewer, url = client_with("view_job", "view_queue"), f"{JOBS}/{tasks.add.submit().pk}"

    assert viewer.get(url).status_code == 200
    assert viewer.delete(url).status_code == 403
    for forbidden in (JOBS, f"{url}/retry", f"{url}/stop", "/api/v1/queues/default/pause"):
        assert post(viewer, forbidden, {"type": "test.add"}).status_code == 403


def test_restricted_payload_is_neither_set_nor_seen_without_the_permission(admin_client):
    editor = client_with("view_job", "add_job")
    body = {"type": "test.secret", "payload": {"password": "hunter2"}}

    assert post(editor, JOBS, body).status_code == 403
    assert post(editor, JOBS, [{"type": "test.add"}, body]).status_code == 403
    job = post(admin_client, JOBS, body).json()
    assert job["payload"] == body["payload"]
    for url in (JOBS, f"{JOBS}/{job['id']}", f"/admin/scheduling/job/{job['id']}/change/"):
        for accept in ("application/json", "text/html"):
            assert "hunter2" not in editor.get(url, headers={"Accept": accept}).text


def test_queues_show_their_state_and_can_be_paused(admin_client):
    Worker()
    tasks.add.using(queue="reports").submit()
    post(admin_client, "/api/v1/queues/default/pause")

    assert admin_client.get("/api/v1/queues").json()["results"] == [
        {"name": "default", "paused": True, "workers": 1, "slots": 1, "pending": 0, "running": 0},
        {"name": "reports", "paused": False, "workers": 0, "slots": 0, "pending": 1, "running": 0},
    ]


def test_registry_lists_a_task_that_has_only_the_decorator(admin_client):
    task = admin_client.get("/api/v1/scheduler/tasks/test.add").json()

    assert task.items() >= {"description": "Add two numbers.", "status": "REGISTERED"}.items()
    listed = admin_client.get("/api/v1/scheduler/tasks").json()["results"]
    assert task in listed


@pytest.mark.parametrize("path", ["jobs", "jobs/{}", "jobs/{}/attempts", "jobs/{}/retry", "queues"])
def test_browsable_api_renders(admin_client, path):
    url = f"/api/v1/{path.format(tasks.add.submit().pk)}"

    assert admin_client.get(url, headers={"Accept": "text/html"}).status_code == 200
