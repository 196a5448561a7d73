"""Calls a URL. No error names it, as everyone who may see jobs can read those."""

import json
import mimetypes
import re
import signal
import ssl
import string
import sys
import urllib.request
from base64 import b64encode
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from http.client import HTTPException, HTTPResponse, responses
from typing import Any
from urllib.parse import SplitResult, quote, unquote_to_bytes, urljoin, urlsplit

from scheduling.jobs.artifacts import writing_artifact
from scheduling.jobs.context import TaskError, current_job
from scheduling.jobs.payloads import Payload
from scheduling.models import Job

TIMEOUT_SECONDS = 30
MAX_REDIRECTS = 10
MAX_RESPONSE_BYTES = 1024 * 1024
REDIRECTS = {301, 302, 303, 307, 308}
PORTS = {"http": 80, "https": 443}
TOKEN = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
CONTROL = re.compile("[\x00-\x08\x0a-\x1f\x7f]")


@dataclass(frozen=True)
class Request:
    method: str
    url: SplitResult
    headers: dict[str, str]  # Names are in lower case.
    body: bytes | None

    def send(self) -> HTTPResponse:
        opener = urllib.request.OpenerDirector()  # A bare one, which follows no redirect.
        opener.addheaders = [("User-Agent", "logops"), ("Accept", "*/*")]
        opener.add_handler(urllib.request.ProxyHandler())
        opener.add_handler(urllib.request.HTTPHandler())
        opener.add_handler(urllib.request.HTTPSHandler())
        opener.add_handler(urllib.request.UnknownHandler())
        headers: dict[str, Any] = {name: value.encode() for name, value in self.headers.items()}
        url = self.url.geturl()
        return opener.open(urllib.request.Request(url, self.body, headers, method=self.method))

    def redirected(self, status: int, location: str) -> "Request":
        try:
            # Headers are read as Latin-1, so this keeps the bytes that the server sent.
            target = quote(location, string.punctuation, "latin-1")
            url = read_url(urljoin(self.url.geturl(), target))
        except ValueError:
            raise TaskError("The server redirected to something that is no HTTP URL.") from None
        if (self.url.scheme, url.scheme) == ("https", "http"):
            raise TaskError("The server redirected from https to http, which is not followed.")

        request = replace(self, url=url)
        # Browsers do this after a 301 too, but then a webhook that moved would lose its body.
        if (status == 303 and self.method != "HEAD") or (status, self.method) == (302, "POST"):
            kept = {k: v for k, v in self.headers.items() if not k.startswith("content-")}
            request = Request("GET", url, kept, None)
        if is_same_server(self.url, url):
            return request
        if request.body:
            raise TaskError("The server redirected to another one, to which the body is not sent.")
        return replace(request, headers={})  # Any header may be a credential.


def is_same_server(old: SplitResult, new: SplitResult) -> bool:
    before, after = ((url.scheme, url.port or PORTS[url.scheme]) for url in (old, new))
    upgrade = (before, after) == (("http", 80), ("https", 443))
    return old.hostname == new.hostname and (before == after or upgrade)


def read_url(text: str) -> SplitResult:
    """The URL as it is sent: in ASCII, and without a user or password."""
    with suppress(ValueError):
        url = urlsplit(text.strip())
        host = (url.hostname or "").encode("idna").decode()
        if url.scheme in PORTS and re.fullmatch(r"[\w.:-]+", host) and not CONTROL.search(text):
            server = (f"[{host}]" if ":" in host else host) + (f":{url.port}" if url.port else "")
            path, query = (quote(part, string.punctuation) for part in (url.path, url.query))
            if url.port != 0:
                return SplitResult(url.scheme, server, path, query, "")
    raise ValueError("'url' must be an http:// or https:// URL with a host.")


def read_request(
    url: str, method: str | None = None, headers: dict[str, str] | None = None, body: Any = None
) -> Request:
    """Raise ValueError for a request that could not be sent."""
    method = method or ("GET" if body is None else "POST")
    if not TOKEN.fullmatch(method):
        raise ValueError("'method' must be one word, such as POST.")
    given = {name.lower(): value for name, value in (headers or {}).items()}
    if not all(TOKEN.fullmatch(name) and not CONTROL.search(given[name]) for name in given):
        raise ValueError("In 'headers', each name must be one word, and each value one line.")
    if given.keys() & {"content-length", "transfer-encoding"}:
        raise ValueError("Leave Content-Length and Transfer-Encoding out of 'headers'.")

    target, parts = read_url(url), urlsplit(url)
    if parts.username is not None:
        login = unquote_to_bytes(f"{parts.username}:{parts.password or ''}")
        given.setdefault("authorization", f"Basic {b64encode(login).decode()}")
    if isinstance(body, str):
        given.setdefault("content-type", "text/plain; charset=utf-8")
    elif body is not None:
        given.setdefault("content-type", "application/json")
        body = json.dumps(body, ensure_ascii=False)
    return Request(method.upper(), target, given, None if body is None else body.encode())


def check_request(payload: Payload) -> None:
    read_request(**payload)


def call(request: Request) -> dict[str, Any]:
    """Return what is known of a 2xx answer. Raise TaskError for any other, or for none."""
    job = current_job()
    has_timeout = job and Job.objects.filter(pk=job.id, timeout__isnull=False).exists()
    try:
        with time_limit(0 if has_timeout else TIMEOUT_SECONDS), follow(request) as response:
            body = response.read(MAX_RESPONSE_BYTES + 1)
    except (OSError, HTTPException) as error:
        raise TaskError(f"The request failed: {explain(error)}.") from None

    truncated, body = len(body) > MAX_RESPONSE_BYTES, body[:MAX_RESPONSE_BYTES]
    if job and body:
        keep(response, body)
    answer = f"The server answered {response.status} {responses.get(response.status, '')}".strip()
    if response.status // 100 != 2:
        raise TaskError(f"{answer}.")
    if response.length and not truncated:
        raise TaskError(f"{answer}, but broke off after {len(body):,} bytes.")
    return {"status": response.status, "bytes": len(body), "truncated": truncated}


def follow(request: Request) -> HTTPResponse:
    for _ in range(MAX_REDIRECTS + 1):
        response = request.send()
        if response.status not in REDIRECTS or "Location" not in response.headers:
            return response
        response.close()
        request = request.redirected(response.status, response.headers["Location"])
    raise TaskError(f"The server redirected more than {MAX_REDIRECTS} times.")


def keep(response: HTTPResponse, body: bytes) -> None:
    """A response may echo the request, so it is the artifact, which is hidden like the payload."""
    suffix = mimetypes.guess_extension(response.headers.get_content_type()) or ""
    try:
        with writing_artifact(f"response-{response.status}{suffix}") as path:
            path.write_bytes(body)
    except OSError as error:  # The request was made, and failing the job could make it again.
        print(f"The response was not kept: {error.strerror}.", file=sys.stderr)


@contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """Unlike a socket's timeout, this also ends an answer that drips. 0 means no limit."""

    def expire(*_: object) -> None:
        raise TaskError(f"The request did not finish within {seconds:g} s.")

    previous = signal.signal(signal.SIGALRM, expire)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)


def explain(error: Exception) -> str:
    cause = error.reason if isinstance(error, urllib.error.URLError) else error
    if isinstance(cause, ssl.SSLCertVerificationError):
        # After a comma comes the host's name.
        return f"the certificate is not trusted ({cause.verify_message.partition(',')[0]})"
    return getattr(cause, "strerror", None) or f"no valid answer ({type(cause).__name__})"
