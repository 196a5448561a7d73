from datetime import timedelta

import pytest
from django.contrib.auth.models import Group
from django.test import Client
from django.test.client import MULTIPART_CONTENT
from django.urls import include, path
from django.utils import timezone
from rest_framework import routers, serializers, viewsets
from rest_framework.decorators import action
from rest_framework.response import Response

from logops import urls
from logops.api.routes import router as real_router
from logops.models import Token

pytestmark = [pytest.mark.django_db, pytest.mark.urls(__name__)]


class GroupSerializer(serializers.ModelSerializer):
    class Meta:
        model = Group
        fields = ["name"]


class Groups(viewsets.ModelViewSet):
    queryset = Group.objects.all()
    serializer_class = GroupSerializer
    needs = {
        "list": "auth.view_group",
        "create": "auth.add_group",
        "push": "pipeline.add_logrecord",
    }

    @action(detail=False, methods=["post"])
    def push(self, request):
        return Response()


router = routers.SimpleRouter(trailing_slash=False)
router.register("groups", Groups)
urlpatterns = [path("", include(router.urls)), *urls.urlpatterns]


def client_of(user, **fields):
    secret = Token(user=user, **fields).issue()
    return Client(enforce_csrf_checks=True, headers={"Authorization": f"Bearer {secret}"})


@pytest.mark.parametrize("header", ["", "Bearer", "Bearer wrong", "Bearer a b", "Bearer \xff"])
def test_request_without_valid_credentials_gets_401(client, header):
    response = client.get("/groups", headers={"Authorization": header})
    assert (response.status_code, response["WWW-Authenticate"]) == (401, "Bearer")


@pytest.mark.parametrize(
    ("scope", "statuses"),
    [("full", [200, 201, 200]), ("read", [200, 403, 403]), ("ingest", [403, 403, 200])],
)
def test_scope_narrows_what_even_a_superuser_may_do(admin_user, scope, statuses):
    api = client_of(admin_user, scope=scope)
    responses = [api.get("/groups"), api.post("/groups", {"name": "a"}), api.post("/groups/push")]
    assert [response.status_code for response in responses] == statuses


def test_full_token_may_do_no_more_than_its_user(user_who_may):
    api = client_of(user_who_may("view_group"))
    assert api.get("/groups").status_code == api.head("/groups").status_code == 200
    assert "auth.add_group" in api.post("/groups", {"name": "a"}).json()["detail"]


def test_ingest_token_works_for_a_user_who_may_only_add_records(user_who_may):
    api = client_of(user_who_may("add_logrecord"), scope="ingest")
    assert api.post("/groups/push").status_code == 200


def test_action_that_a_view_does_not_list_is_denied(admin_client):
    assert admin_client.delete(f"/groups/{Group.objects.create().pk}").status_code == 403


def test_method_that_a_route_lacks_gets_405(admin_client):
    assert admin_client.put("/groups").status_code == 405


def test_every_real_route_names_permissions_that_exist(admin_user):
    existing = admin_user.get_all_permissions() | {None}
    for route in real_router.urls:
        needs = route.callback.cls.needs
        assert set(getattr(route.callback, "actions", {}).values()) <= set(needs), route
        assert set(needs.values()) <= existing, route


def test_expired_token_is_refused(admin_user):
    api = client_of(admin_user, expires_at=timezone.now() - timedelta(seconds=1))
    assert api.get("/groups").json() == {"detail": "This token has expired."}


def test_token_of_a_deactivated_user_is_refused(admin_user):
    admin_user.is_active = False
    admin_user.save()
    assert client_of(admin_user).get("/groups").status_code == 401


def test_last_use_is_written_once_a_minute(admin_user, time_machine):
    api, start = client_of(admin_user), timezone.now().replace(microsecond=0)
    for elapsed, noted in [(0, 0), (59, 0), (60, 60)]:
        time_machine.move_to(start + timedelta(seconds=elapsed), tick=False)
        api.get("/groups")
        assert Token.objects.get().last_used_at == start + timedelta(seconds=noted)


def test_signed_in_browser_needs_the_csrf_token_to_write(admin_user):
    browser = Client(enforce_csrf_checks=True)
    browser.force_login(admin_user)
    assert browser.post("/groups", {"name": "a"}).status_code == 403


@pytest.mark.parametrize("may_add", [True, False])
def test_forms_and_options_offer_only_what_the_user_may_do(client, user_who_may, may_add):
    client.force_login(user_who_may("view_group", *["add_group"] * may_add))
    page = client.get("/groups", headers={"Accept": "text/html"})
    options = client.options("/groups")

    assert page.status_code == options.status_code == 200
    assert ("post-object-form" in page.text) == ("actions" in options.json()) == may_add


@pytest.mark.parametrize(("ordering", "names"), [(None, "bca"), ("name", "abc")])
def test_pages_follow_each_other_in_the_order_of_the_view(
    admin_client, monkeypatch, ordering, names
):
    monkeypatch.setattr(Groups, "ordering", ordering, raising=False)
    Group.objects.all().delete()
    for name in "acb":
        Group.objects.create(name=name)

    first = admin_client.get("/groups?page_size=2").json()

    assert first["results"] == [{"name": name} for name in names[:2]]
    assert admin_client.get(first["next"]).json() == {"results": [{"name": names[2]}], "next": None}


@pytest.mark.parametrize("size", ["0", "1001", "many"])
def test_impossible_page_size_is_refused(admin_client, size):
    response = admin_client.get(f"/groups?page_size={size}")
    assert (response.status_code, list(response.json())) == (400, ["page_size"])


@pytest.mark.parametrize("content_type", ["application/json", MULTIPART_CONTENT])
@pytest.mark.parametrize(
    ("route", "body", "slip"),
    [
        ("sources", {"pattern": "/var/log/shop/*"}, "exlude"),
        ("alerts/silences", {"ends_at": "2100-01-01T00:00Z"}, "ony"),
        ("calendars", {"name": "holidays", "rules": "12-25"}, "time_zone"),
    ],
)
def test_misspelt_field_is_refused(admin_client, route, body, slip, content_type):
    response = admin_client.post(f"/api/v1/{route}", body | {slip: "x"}, content_type)
    assert (response.status_code, response.json()) == (400, {slip: ["Unknown field."]})
