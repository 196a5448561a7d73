import socket

import pytest
from aiosmtpd.smtp import AuthResult
from django.core.exceptions import ValidationError

from scheduling import PermanentError, TaskError
from scheduling.jobs.submission import prepare
from scheduling.jobs.types import mail
from scheduling.jobs.types.mail import send_mail
from tests.jobs.servers import mail_server, self_signed
from tests.support.api import Api
from tests.support.waiting import free_port

LETTER = {"to": "ann@example.com", "subject": "Hello", "body": "Text"}

pytestmark = pytest.mark.filterwarnings("ignore:Session.login_data")


@pytest.fixture
def mailbox(settings):
    with mail_server() as mailbox:
        settings.LOGOPS_EMAIL_URL = f"smtp://{mailbox.address}"
        yield mailbox


def test_mail_fails_three_times_while_the_server_is_down_and_a_replay_delivers_it(site):
    port = free_port()
    site.env["LOGOPS_EMAIL_URL"] = f"smtp://127.0.0.1:{port}"
    site.up()
    api = Api(site)
    with mail_server(port) as mailbox:
        sent = api.wait_for(api.submit("EMAIL", LETTER, priority="HIGH"))
    assert sent["result"] == {"message_id": mailbox.messages[0]["Message-ID"]}

    failed = api.wait_for(api.submit("EMAIL", LETTER, priority="HIGH", retry_delay="50ms"))
    assert (failed["status"], api.outcomes(failed["id"])) == ("FAILED", ["FAILED"] * 3)
    assert "Connection refused" in failed["error"]

    with mail_server(port) as mailbox:
        api("POST", f"jobs/{failed['id']}/retry")
        api.wait_for(failed["id"], "COMPLETED")
    assert mailbox.recipients == ["ann@example.com"]
    assert api.outcomes(failed["id"]) == ["FAILED"] * 3 + ["SUCCESS"]


@pytest.mark.parametrize(
    "subject",
    [
        "",
        "Отчёт за неделю, 日本語の件名 " * 5 + "!",
        "=?utf-8?q?=0ABcc=3A_x?=",
        "a " * 99 + "b",
    ],
)
def test_text_and_attachments_arrive_as_they_were_given(mailbox, tmp_path, subject):
    body = f"Привет 世界\n.\n.dot\n{'x' * 2000}\n"
    (file := tmp_path / "отчёт.pdf").write_bytes(bytes(range(256)) * 1000)
    send_mail(
        ["Жора <g@пример.рф>", '"Lee, Ann" <a@example.com>, a@example.com'], subject, body, [file]
    )

    [message] = mailbox.messages
    [attachment] = message.iter_attachments()
    assert mailbox.recipients == ["g@xn--e1afmkfd.xn--p1ai", "a@example.com"]
    assert message["To"].addresses[0].display_name == "Жора"
    assert (message["Subject"], message["Bcc"]) == (subject, None)
    assert message.get_body().get_content() == body
    assert (attachment.get_filename(), attachment.get_content()) == (file.name, file.read_bytes())


def test_body_with_a_line_of_one_dot_does_not_end_the_mail(mailbox):
    send_mail("ann@example.com", "Dots", "one\r\n.\r\n..two\r.\rthree")
    assert mailbox.messages[0].get_content() == "one\n.\n..two\n.\nthree\n"


@pytest.mark.parametrize("refused", ["bob@example.com", "DATA"])
@pytest.mark.parametrize(("code", "kind"), [(451, TaskError), (550, PermanentError)])
def test_refusal_mails_nobody_and_is_permanent_if_it_is_5xx(mailbox, refused, code, kind):
    mailbox.refusals[refused] = f"{code} Not now"
    with pytest.raises(TaskError, match=f"refused the .*: {code} Not now") as failure:
        send_mail(["ann@example.com", "bob@example.com"], "Hello", "Text")
    assert (failure.type, mailbox.messages) == (kind, [])


@pytest.mark.parametrize(
    "change",
    [
        {"subject": "Hello\r\nBcc: eve@example.com"},
        {"subject": "Hello\u2028there"},
        {"to": "ann@example.com\nBcc: eve@example.com"},
        {"to": "=?utf-8?q?Ann=0ABcc=3A?= <ann@example.com>"},
        {"to": "ann@example.com eve@example.com"},
        {"to": ["ann@example.com", "bob"]},
        {"to": "ann@"},
        {"to": ""},
        {"to": []},
        {"to": [", ".join(f"{team}{n}@x.org" for n in range(60)) for team in "ab"]},
    ],
)
def test_bad_header_is_refused_at_submission(change):
    with pytest.raises(ValidationError):
        prepare("EMAIL", LETTER | change)


@pytest.mark.parametrize(
    "url", ["", "smtp://ann:hunter2/x@127.0.0.1", "smtp://ann:hunter2é@127.0.0.1", "smtp://"]
)
def test_missing_or_broken_url_fails_for_good_and_names_the_setting(settings, url):
    settings.LOGOPS_EMAIL_URL = url
    with pytest.raises(PermanentError, match="LOGOPS_EMAIL_URL") as failure:
        send_mail(**LETTER)
    assert "hunter2" not in str(failure.value)


@pytest.mark.parametrize("scheme", ["smtp+tls", "smtps"])
def test_tls_needs_a_trusted_certificate_and_the_password(settings, tmp_path, monkeypatch, scheme):
    def authenticator(server, session, envelope, mechanism, login):
        return AuthResult(success=login == (b"ann@example.com", b"p/w"), handled=False)

    context, certificate = self_signed(tmp_path)
    tls = {"ssl_context": context, "auth_require_tls": False}
    if scheme == "smtp+tls":
        tls = {"tls_context": context, "require_starttls": True}
    with mail_server(authenticator=authenticator, **tls) as mailbox:
        settings.LOGOPS_EMAIL_URL = f"{scheme}://ann@example.com:p%2Fw@{mailbox.address}"
        with pytest.raises(TaskError, match="certificate verify failed"):
            send_mail(**LETTER)
        monkeypatch.setenv("SSL_CERT_FILE", certificate)
        send_mail(**LETTER)
        settings.LOGOPS_EMAIL_URL = f"{scheme}://ann:hunter2@{mailbox.address}"
        with pytest.raises(PermanentError, match="refused the user and password") as failure:
            send_mail(**LETTER)
    assert "hunter2" not in str(failure.value)
    assert [message["From"] for message in mailbox.messages] == ["ann@example.com"]


def test_password_is_not_sent_to_another_machine_without_tls(mailbox, settings, monkeypatch):
    monkeypatch.setattr(mail, "LOOPBACK", set())
    settings.LOGOPS_EMAIL_URL = f"smtp://ann:hunter2@{mailbox.address}"
    with pytest.raises(TaskError, match="STARTTLS"):
        send_mail(**LETTER)


def test_server_that_hangs_is_a_failure(settings, monkeypatch):
    monkeypatch.setattr(mail, "TIMEOUT_SECONDS", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        settings.LOGOPS_EMAIL_URL = f"smtp://127.0.0.1:{silent.getsockname()[1]}"
        with pytest.raises(TaskError, match="did not answer within"):
            send_mail(**LETTER)
