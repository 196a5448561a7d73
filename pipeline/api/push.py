"""What the three push routes share: admission, the body, idempotency and refusals."""

import gzip
import hashlib
import io
import logging
import time
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from django import db
from django.http import QueryDict
from rest_framework import exceptions, parsers, status
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from pipeline.inputs.dispatch import Unavailable, dispatch
from pipeline.inputs.push import limits
from pipeline.models import UsedKey
from pipeline.parser_options import OPTION_NAMES, parser_options
from pipeline.search import admission
from pipeline.storage.disk import DiskFull
from scheduling.errors import Conflict

if TYPE_CHECKING:
    import polars as pl

logger = logging.getLogger(__name__)

# Seconds.
RETRY_AFTER = {status.HTTP_429_TOO_MANY_REQUESTS: 1, status.HTTP_503_SERVICE_UNAVAILABLE: 2}
TURN_WAIT = 10
UPLOAD_WAIT = 30
DISCARD_WAIT = 2

GZIP_MARK = b"\x1f\x8b"


class Refusal(exceptions.APIException):
    def __init__(self, status_code: int, detail: object) -> None:
        super().__init__(str(detail))
        self.status_code, self.wait = status_code, RETRY_AFTER.get(status_code)


class Unread(parsers.BaseParser):
    """Keeps the CSRF check, which looks for a form, from using up the body."""

    media_type = "*/*"

    def parse(self, stream: Any, media_type: Any = None, parser_context: Any = None) -> QueryDict:
        return QueryDict()


class PushView(APIView):
    parser_classes = (Unread,)
    own_encodings: tuple[str, ...] = ()  # Those that the protocol's reader undoes.

    def receive(self, read: Callable[..., "pl.DataFrame"], default_source: str = "") -> int:
        """Make the request's records durable, and return their number."""
        request = self.request
        source = request.query_params.get("source") or default_source
        if len(source) > limits.MAX_SOURCE_LENGTH or not source.isprintable():
            problem = f"Use at most {limits.MAX_SOURCE_LENGTH} printable characters."
            raise exceptions.ValidationError({"source": [problem]})
        options = replace(options_in(request), inherit_times=False)
        with (
            limits.holding(limits.ADMITTED, patience=0),
            limits.holding(admission.SHARED_PLACES, patience=admission.SLOW_SECONDS),
        ):
            body = body_of(request)
            with limits.holding(limits.WORKING, patience=TURN_WAIT):
                body = unpacked(request, body, self.own_encodings)
                try:
                    records = read(body, options, is_json=is_json(request))
                except ValueError as error:
                    raise exceptions.ParseError(str(error)) from None
                batches = {source: records} if source else by_source(records)
                key = key_of(request, body)
                return sum(
                    dispatch(name, batch.drop("source", strict=False), key=key and f"{key}:{name}")
                    for name, batch in batches.items()
                )

    def handle_exception(self, exc: Exception) -> Response:
        if isinstance(exc, limits.TooLarge):
            exc = Refusal(status.HTTP_413_REQUEST_ENTITY_TOO_LARGE, exc)
        elif isinstance(exc, limits.Overloaded):
            exc = Refusal(status.HTTP_429_TOO_MANY_REQUESTS, exc)
        # Checking the token needs the database too, and OTLP clients do not retry a 500.
        elif isinstance(exc, Unavailable | db.Error) and self.request.method == "POST":
            logger.warning("A push was refused: %s", exc)
            full = isinstance(exc.__cause__, DiskFull)
            problem = (
                "The disk is nearly full, so intake is paused" if full else "Storage is unavailable"
            )
            exc = Refusal(status.HTTP_503_SERVICE_UNAVAILABLE, f"{problem}. Try again.")
        return super().handle_exception(exc)


def is_json(request: Request) -> bool:
    return request.content_type.lower().startswith("application/json")


def options_in(request: Request) -> Any:
    given = {name: text for name in OPTION_NAMES if (text := request.query_params.get(name))}
    for name, text in given.items():
        try:
            parser_options(**{name: text})
        except ValueError as error:
            raise exceptions.ValidationError({name: [str(error)]}) from None
    return parser_options(**given)


def body_of(request: Request) -> bytes:
    if request.content_type.startswith("multipart/"):
        problem = "Send the records as the body itself, as `curl --data-binary @FILE` does."
        raise Refusal(status.HTTP_415_UNSUPPORTED_MEDIA_TYPE, problem)
    length = int(request.META.get("CONTENT_LENGTH") or 0)
    stream = request._request
    if "Transfer-Encoding" in request.headers:  # Django takes a chunked body for an empty one.
        if not request.META.get("wsgi.input_terminated"):
            raise Refusal(status.HTTP_411_LENGTH_REQUIRED, "This server needs a Content-Length.")
        stream = request.META["wsgi.input"]
    set_patience(request, UPLOAD_WAIT)  # A client that vanished must not keep its place.
    try:
        body = stream.read(limits.MAX_BYTES + 1) if length <= limits.MAX_BYTES else b""
    except OSError as error:
        raise Refusal(status.HTTP_408_REQUEST_TIMEOUT, f"The body broke off: {error}.") from None
    if max(length, len(body)) > limits.MAX_BYTES:
        # Many clients read the answer only when they have sent it all, and retry a broken pipe.
        set_patience(request, DISCARD_WAIT)
        deadline = time.monotonic() + DISCARD_WAIT
        with suppress(OSError):
            while time.monotonic() < deadline and stream.read(1 << 16):
                pass
        raise limits.TooLarge
    if len(body) < length:
        raise exceptions.ParseError("The body is shorter than its Content-Length.")
    return body


def set_patience(request: Request, seconds: float) -> None:
    if socket := request.META.get("gunicorn.socket"):
        socket.settimeout(seconds)


def unpacked(request: Request, body: bytes, also: tuple[str, ...]) -> bytes:
    encoding = request.headers.get("Content-Encoding", "").lower()
    if encoding not in ("", "identity", "gzip", *also):
        problem = f"Content-Encoding {encoding!r} is not supported. Use gzip or none."
        raise Refusal(status.HTTP_415_UNSUPPORTED_MEDIA_TYPE, problem)
    if encoding == "gzip" or body.startswith(GZIP_MARK):
        try:
            body = gzip.GzipFile(fileobj=io.BytesIO(body)).read(limits.MAX_BYTES + 1)
        except (OSError, EOFError, zlib.error) as error:
            raise exceptions.ParseError(f"The body is not sound gzip: {error}.") from None
    if len(body) > limits.MAX_BYTES:
        raise limits.TooLarge
    return body


def by_source(records: "pl.DataFrame") -> dict[str, "pl.DataFrame"]:
    if records["source"].n_unique() > limits.MAX_SOURCES:
        raise limits.TooLarge(f"{limits.MAX_SOURCES:,} sources")
    return {name: part for (name,), part in records.partition_by("source", as_dict=True).items()}


def key_of(request: Request, body: bytes) -> str | None:
    """The key to dispatch under. Raise Conflict if the client has used it for another push."""
    if not (given := request.headers.get("Idempotency-Key")):
        return None
    digest = hashlib.sha256(repr((request.path, sorted(request.query_params.items()))).encode())
    digest.update(body)
    key, fingerprint = f"push:{request.user.pk}:{given}", digest.hexdigest()
    if UsedKey.use(key, fingerprint)[0].fingerprint != fingerprint:
        raise Conflict("This Idempotency-Key was already used for another push.")
    return f"{key}:{fingerprint}"
