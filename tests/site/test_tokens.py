import re
from datetime import timedelta

import pytest
from django.core.management import CommandError, call_command

from logops.models import Token, digest_of

pytestmark = pytest.mark.django_db


@pytest.fixture
def token_command(admin_user, capsys):
    def run(*arguments):
        call_command("token", *arguments)
        return capsys.readouterr().out

    return run


def test_created_token_is_printed_alone_and_kept_nowhere(token_command):
    output = token_command("create", "admin", "--scope=read", "--name=grafana", "--expires=90d")
    [secret] = output.split()
    token, listing = Token.objects.get(), token_command("list")

    assert (token.digest, token.scope) == (digest_of(secret), "read")
    assert abs(token.expires_at - token.created_at - timedelta(days=90)) < timedelta(minutes=1)
    assert "grafana" in listing
    assert secret not in f"{listing} {Token.objects.values().get()}"


@pytest.mark.parametrize("by_id", [True, False])
def test_revoked_token_stops_working(token_command, client, by_id):
    secret = token_command("create", "admin").strip()
    headers = {"Authorization": f"Bearer {secret}"}
    assert client.get("/api/v1/", headers=headers).status_code == 200

    token_command("revoke", str(Token.objects.get().pk) if by_id else secret)

    assert client.get("/api/v1/", headers=headers).status_code == 401


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["create", "nobody"], "no active user named 'nobody'"),
        (["create", "admin", "--expires=soon"], "--expires"),
        (["create", "admin", "--expires=0"], "in the future"),
        (["create", "admin", f"--name={'n' * 101}"], "at most 100 characters"),
        (["revoke", "9" * 30], "no such token"),
    ],
)
def test_mistake_is_named(token_command, arguments, cause):
    with pytest.raises(CommandError, match=cause):
        token_command(*arguments)
    assert not Token.objects.exists()


def test_admin_shows_a_new_token_once(admin_client, admin_user):
    page = admin_client.post("/admin/logops/token/add/", {"user": admin_user.pk, "scope": "read"})
    secret = re.search(r'class="secret">(.+)<', page.text)[1]
    token = Token.objects.get(digest=digest_of(secret))

    assert "no-store" in page["Cache-Control"]
    for later in ["/admin/logops/token/", f"/admin/logops/token/{token.pk}/change/"]:
        text = admin_client.get(later).text
        assert token.prefix in text and secret not in text


def test_only_a_superuser_makes_or_sees_the_tokens_of_others(client, user_who_may, admin_user):
    Token(user=admin_user, name="not for Ann").issue()
    client.force_login(ann := user_who_may("add_token", "view_token"))

    client.post("/admin/logops/token/add/", {"user": admin_user.pk, "scope": "full", "name": "own"})

    assert Token.objects.get(name="own").user == ann
    assert "not for Ann" not in client.get("/admin/logops/token/").text
