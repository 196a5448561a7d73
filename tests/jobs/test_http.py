import json
import time

import pytest
from django.core.exceptions import ValidationError

from scheduling import TaskError
from scheduling.jobs import context
from scheduling.jobs.artifacts import download
from scheduling.jobs.submission import prepare, submit
from scheduling.jobs.types import http as implementation
from scheduling.models import Job, Status
from scheduling.tasks import http
from tests.jobs.servers import self_signed, web_server


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    with web_server() as server:
        yield server


@pytest.fixture
def job(db, settings, tmp_path, monkeypatch):
    """A job that this process is running."""
    settings.LOGOPS_ARTIFACT_DIR = tmp_path
    job = submit("HTTP", {"url": "http://127.0.0.1/"})
    Job.objects.update(status=Status.RUNNING, pid=1, attempt_count=1)
    monkeypatch.setattr(
        context, "running", context.RunningJob(job.pk, "HTTP", {}, 1, None, None, None)
    )
    return job


def failure_of(*args, **kwargs):
    with pytest.raises(TaskError) as failure:
        http(*args, **kwargs)
    assert "127.0.0.1" not in str(failure.value) and "secret" not in str(failure.value)
    return str(failure.value)


def test_request_is_sent_as_it_was_written(server):
    assert http(f"{server.url}/é x?q=a%20b#part")["status"] == 200
    http(server.url.replace("//", "//ann:p%2Fw@"), body={"text": "Привет"})
    http(server.url, "put", {"content-TYPE": "text/csv", "X-Name": "Жора"}, "a,b")

    plain, posted, put = server.requests
    assert (plain.command, plain.path) == ("GET", "/%C3%A9%20x?q=a%20b")
    assert (posted.command, json.loads(posted.body)) == ("POST", {"text": "Привет"})
    assert posted.headers["Content-Type"] == "application/json"
    assert posted.headers["Authorization"] == "Basic YW5uOnAvdw=="
    assert (put.command, put.body) == ("PUT", b"a,b")
    assert put.headers.get_all("Content-Type") == ["text/csv"]
    assert put.headers["X-Name"].encode("latin-1").decode() == "Жора"


def test_other_status_fails_and_the_response_is_only_in_the_artifact(server, job, capfd):
    server.routes["/secret"] = (404, {"Content-Type": "text/html"}, b"No /secret here")
    assert failure_of(f"{server.url}/secret") == "The server answered 404 Not Found."

    job.refresh_from_db()
    assert job.artifact_name == "response-404.html"
    with download(job).file_to_stream as file:
        assert file.read() == b"No /secret here"
    assert capfd.readouterr() == ("", "")


def test_long_response_is_cut_and_a_broken_one_fails(server):
    server.routes["/long"] = (200, {}, b"x" * 3 * 2**20)
    server.routes["/short"] = (200, {"Content-Length": 10}, b"x")
    server.routes["/odd"] = lambda stream: stream.write(b"secret\r\n")
    assert http(f"{server.url}/long") == {"status": 200, "bytes": 2**20, "truncated": True}
    assert "broke off" in failure_of(f"{server.url}/short")
    assert "no valid answer" in failure_of(f"{server.url}/odd")


def test_dripping_answer_is_ended_unless_the_job_has_its_own_timeout(server, job, monkeypatch):
    def drip(stream):
        for byte in b"HTTP/1.0 204 No Content\r\n\r\n":
            stream.write(bytes([byte]))
            time.sleep(0.01)

    server.routes["/"] = drip
    monkeypatch.setattr(implementation, "TIMEOUT_SECONDS", 0.1)
    assert failure_of(server.url) == "The request did not finish within 0.1 s."
    Job.objects.update(timeout=job.retry_delay)
    assert http(server.url)["status"] == 204


@pytest.mark.parametrize(
    ("status", "method"), [(301, "POST"), (302, "GET"), (303, "GET"), (307, "POST"), (308, "POST")]
)
def test_redirect_on_the_same_server_keeps_the_headers(server, status, method):
    server.routes["/old"] = (status, {"Location": "new"}, b"")
    http(f"{server.url}/old", headers={"X-Key": "secret"}, body="text")
    last = server.requests[-1]
    assert (last.path, last.command, last.headers["X-Key"]) == ("/new", method, "secret")
    assert last.body == (b"text" if method == "POST" else b"")


def test_redirect_to_another_server_takes_no_credentials_along(server):
    with web_server() as other:
        server.routes["/"] = (307, {"Location": other.url}, b"")
        http(server.url.replace("//", "//ann:secret@"), headers={"X-Key": "secret"})
        assert "the body is not sent" in failure_of(server.url, body="secret")
    [request] = other.requests
    assert (request.headers["X-Key"], request.headers["Authorization"]) == (None, None)


def test_redirect_in_a_loop_or_to_a_file_fails(server, tmp_path):
    server.routes["/secret"] = (302, {"Location": "/secret"}, b"")
    server.routes["/file"] = (302, {"Location": (tmp_path / "secret").as_uri()}, b"")
    assert "more than 10 times" in failure_of(f"{server.url}/secret")
    assert "no HTTP URL" in failure_of(f"{server.url}/file")


def test_https_needs_a_trusted_certificate_and_is_never_left(server, tmp_path, monkeypatch):
    tls, certificate = self_signed(tmp_path)
    with web_server(tls) as secure:
        assert "not trusted" in failure_of(secure.url)
        monkeypatch.setenv("SSL_CERT_FILE", certificate)
        assert http(secure.url)["status"] == 200
        assert "localhost" not in failure_of(secure.url.replace("127.0.0.1", "localhost"))
        secure.routes["/"] = (302, {"Location": server.url}, b"")
        assert "from https to http" in failure_of(secure.url)
    assert "Connection refused" in failure_of(secure.url)


@pytest.mark.parametrize(
    "change",
    [
        {"url": "ftp://127.0.0.1/"},
        {"url": "127.0.0.1/path"},
        {"url": "http://"},
        {"url": "http://127.0.0.1:99999/"},
        {"url": "http://127.0.0.1/\r\nX: y"},
        {"method": "GET /"},
        {"headers": {"X": "a\r\nY: b"}},
        {"headers": {"X Y": "a"}},
        {"headers": {"Content-Length": "1"}},
    ],
)
def test_request_that_could_not_be_sent_is_refused_at_submission(change):
    with pytest.raises(ValidationError):
        prepare("HTTP", {"url": "http://127.0.0.1/"} | change)
