"""The API's routes and the admin's pages."""

from datetime import timedelta

import pytest
import time_machine

from pipeline.models import Segment
from pipeline.storage import files
from pipeline.storage.batches import store
from tests.storage.samples import NOON, batch, numbered, record

pytestmark = pytest.mark.django_db
RECORDS = "/admin/pipeline/logrecord/"
ROUTES = ["", "/count", "/histogram", "/stats", "/fields", "/patterns", "/tail", "/1", "/1/context"]


def test_the_api_gives_whole_records(admin_client):
    store("app", batch(record("boom", level="error", fields={"status": 500}), "fine"))

    assert admin_client.get("/api/v1/logs", {"q": "level:error"}).json() == {
        "results": [
            {
                "id": 1,
                "time": "2026-03-01T12:00:00.000000+00:00",
                "source": "app",
                "level": "error",
                "message": "boom",
                "raw": "boom",
                "format": "plain",
                "fields": {"status": 500},
            }
        ],
        "next": None,
    }


def test_pages_hold_still_while_time_passes_and_records_arrive(admin_client):
    store("app", numbered(0, 7))
    link, seen = "/api/v1/logs?since=1m&page_size=3", []
    with time_machine.travel(NOON + timedelta(seconds=30)) as clock:
        while link:
            page = admin_client.get(link).json()
            link, seen = page["next"], seen + [each["id"] for each in page["results"]]
            store("app", numbered(0, 7))
            clock.shift(timedelta(minutes=5))

    assert seen == [7, 6, 5, 4, 3, 2, 1]


def test_the_api_counts_in_all_and_by_field(admin_client):
    store("app", batch("none", *(record("hit", fields={"status": n}) for n in (404, 200, 200))))

    assert admin_client.get("/api/v1/logs/count?q=hit").json() == {"count": 3}
    assert admin_client.get("/api/v1/logs/count?by=status&page_size=1").json() == {
        "count": 4,
        "groups": [{"value": 200, "count": 2}],
        "distinct": 2,
        "missing": 1,
    }


@pytest.mark.parametrize(
    "route",
    [
        *(
            "logs?q=OR+a",
            "logs?since=x",
            "logs?until=x",
            "logs?page_size=1001",
            "logs/count?by=%00",
        ),
        *("logs/count?by=a%5C", "logs?cursor=x", f"logs?cursor={'9' * 18}_1_1_1"),
        *("logs/histogram?step=soon", "logs/histogram?step=0", "logs/histogram?step=500ms"),
        *(
            "logs/count?query=a",
            "logs/stats?field=",
            "logs/tail?after=x",
            "logs/tail?after=9",
            "logs/1/context?after=101",
        ),
    ],
)
def test_a_bad_parameter_is_a_400_keyed_by_its_name(admin_client, route):
    response = admin_client.get(f"/api/v1/{route}")

    assert response.status_code == 400
    assert list(response.json()) == [route.split("?")[1].split("=")[0]]


def test_a_missing_segment_is_a_503_that_names_it(admin_client):
    store("app", batch("gone"), backlog=True)
    files.delete(segment := Segment.objects.get())
    response = admin_client.get("/api/v1/logs")

    assert response.status_code == 503
    assert segment.name in response.json()["detail"]


@pytest.mark.parametrize("route", [RECORDS, *(f"/api/v1/logs{each}" for each in ROUTES)])
def test_reading_logs_takes_the_permission(client, django_user_model, route):
    client.force_login(django_user_model.objects.create_user("guest", is_staff=True))

    assert client.get(route).status_code == 403


def test_the_admin_searches_with_the_query_language(admin_client):
    store("app", batch(record("boom", level="error"), "fine"))

    page = admin_client.get(RECORDS, {"q": "level>=warning", "source": "app"})
    assert [each.pk for each in page.context["cl"].result_list] == [1]
    assert not admin_client.get(RECORDS, {"source": "\0"}).context["cl"].result_list
    assert "At character 3" in admin_client.get(RECORDS, {"q": "a ) OR b"}).text


def test_the_admin_links_to_the_same_search_over_records_that_left_the_table(admin_client):
    old = [record("boom", level="error"), record("fine", level="error"), record("bang")]
    store("my app", batch(*old), backlog=True)
    store("other", batch(*old))

    page = admin_client.get(
        RECORDS, {"q": "boom OR bang", "source": "my app", "level__exact": "error"}
    )
    assert "at most the last 200,000 records" in page.text
    everything = admin_client.get(page.context["everything"].replace("/logs/", "/logs/records/"))
    assert [each["id"] for each in everything.context["rows"]] == [1]


def test_the_admin_shows_records_as_text_in_few_queries(
    admin_client, django_assert_max_num_queries
):
    store("<i>app", batch(*[record("<i>hi", fields={"<i>": "<i>"})] * 50))

    for route in (RECORDS, f"{RECORDS}1/change/", "/api/v1/logs?format=api"):
        with django_assert_max_num_queries(12):
            page = admin_client.get(route).text
        assert "&lt;i&gt;hi" in page
        assert "<i>" not in page


@pytest.mark.parametrize("model", ["logrecord", "segment"])
def test_the_admin_is_read_only(admin_client, model):
    store("app", batch("row"))
    store("app", batch("file"), backlog=True)
    base = f"/admin/pipeline/{model}/"
    [shown] = admin_client.get(base).context["cl"].result_list

    assert admin_client.get(f"{base}{shown.pk}/change/").status_code == 200
    for route in ("add/", f"{shown.pk}/change/", f"{shown.pk}/delete/"):
        assert admin_client.post(base + route).status_code == 403
