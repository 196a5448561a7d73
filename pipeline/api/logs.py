from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from rest_framework import status
from rest_framework.decorators import action
from rest_framework.exceptions import NotFound, Throttled, ValidationError
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.settings import api_settings
from rest_framework.utils.urls import replace_query_param
from rest_framework.viewsets import ViewSet

from pipeline.api.push import PushView
from pipeline.search.admission import admitted
from pipeline.search.cursor import Cursor
from pipeline.search.errors import InvalidSearch, NoSuchRecord, SearchFailed, TooBusy

# The engine is imported inside the views: a process that has used Polars must not fork.
if TYPE_CHECKING:
    from pipeline.search.criteria import Search

MAX_GROUPS = 1000
READING = (
    "list",
    "retrieve",
    "context",
    "tail",
    "count",
    "histogram",
    "stats",
    "fields",
    "patterns",
)
RETRY_SECONDS_WHEN_BUSY = 1


class LogViewSet(ViewSet, PushView):
    """Stored records, newest first. Narrow them with `q`, `since` and `until`."""

    needs = {"create": "pipeline.add_logrecord"} | dict.fromkeys(READING, "pipeline.view_logrecord")
    lookup_value_regex = "[0-9]{1,19}"

    @admitted()
    def list(self, request: Request) -> Response:
        from pipeline.search import output, records

        text = request.query_params.get("cursor")
        cursor = Cursor.parse(text) if text else None
        found, after = records.page(search_in(request, cursor), page_size(request), cursor)
        link = after and replace_query_param(request.build_absolute_uri(), "cursor", str(after))
        return Response({"results": output.as_dicts(found), "next": link})

    def create(self, request: Request) -> Response:
        """Store text lines, JSON Lines or a JSON array under the name in `source`."""
        from pipeline.inputs.push import lines

        return Response({"stored": self.receive(lines.read, default_source="http")})

    @admitted()
    def retrieve(self, request: Request, pk: str) -> Response:
        from pipeline.search import neighbours, output

        return Response(output.as_dicts(neighbours.record(int(pk)))[0])

    @action(detail=True)
    @admitted()
    def context(self, request: Request, pk: str) -> Response:
        """A record with `before` and `after` others of its source, in order of arrival."""
        from pipeline.search import neighbours, output

        found = neighbours.context(int(pk), number(request, "before"), number(request, "after"))
        return Response({"results": output.as_dicts(found), "next": None})

    @action(detail=False)
    @admitted()
    def tail(self, request: Request) -> Response:
        """The matches that arrived after the id in `after`. Poll `next` to miss none."""
        from pipeline.search import neighbours, output

        search = search_in(request)
        found, after, more = neighbours.tail(search, page_size(request), number(request, "after"))
        link = replace_query_param(request.build_absolute_uri(), "after", after)
        # An age that moved on with each poll would skip the records that come late.
        for name, moment in (("since", search.since), ("until", search.until)):
            link = replace_query_param(link, name, moment.isoformat()) if moment else link
        results = output.as_dicts(found)
        return Response({"results": results, "next": link, "after": after, "more": more})

    @action(detail=False)
    def count(self, request: Request) -> Response:
        """How many records match. With `by`, also the `page_size` most common values of a field."""
        if not (field := request.query_params.get("by")):
            return summary(request, total)
        return summary(request, groups_of, field, page_size(request, default=MAX_GROUPS))

    @action(detail=False)
    def histogram(self, request: Request) -> Response:
        """The matches in each `step` of time, by level."""
        from pipeline.search.histogram import histogram

        return summary(request, histogram, request.query_params.get("step", ""))

    @action(detail=False)
    def stats(self, request: Request) -> Response:
        """The sum, mean, extremes and percentiles of the numbers in `field`."""
        from pipeline.search.fields import stats

        return summary(request, stats, request.query_params.get("field", ""))

    @action(detail=False)
    def fields(self, request: Request) -> Response:
        """The fields of the newest matches, with their most common values."""
        from pipeline.search.fields import overview

        return summary(request, overview, page_size(request, default=MAX_GROUPS))

    @action(detail=False)
    def patterns(self, request: Request) -> Response:
        """Messages grouped into templates. With `since`, those that are new are marked."""
        from pipeline.search.patterns import patterns

        return summary(request, patterns, page_size(request), looks_back=True)

    def perform_content_negotiation(self, request: Request, force: bool = False) -> Any:
        # In a push, `format` is the lines' and not the answer's.
        return super().perform_content_negotiation(request, force or self.action == "create")

    def handle_exception(self, exc: Exception) -> Response:
        if isinstance(exc, SearchFailed):
            wait = {"Retry-After": str(exc.retry_after)} if exc.retry_after else {}
            return Response({"detail": str(exc)}, status.HTTP_503_SERVICE_UNAVAILABLE, headers=wait)
        if isinstance(exc, TooBusy):
            exc = Throttled(RETRY_SECONDS_WHEN_BUSY, str(exc))
        if isinstance(exc, NoSuchRecord):
            exc = NotFound(str(exc))
        if isinstance(exc, InvalidSearch):
            exc = ValidationError({exc.parameter: [str(exc)]})
        return super().handle_exception(exc)


@admitted()
def summary(
    request: Request, answer: Callable[..., Any], *arguments: Any, looks_back: bool = False
) -> Response:
    from pipeline.search.cache import answered

    return Response(answered(search_in(request), answer, *arguments, looks_back=looks_back))


def total(search: "Search") -> dict[str, Any]:
    from pipeline.search.counts import count

    return {"count": count(search)}


def groups_of(search: "Search", field: str, size: int) -> dict[str, Any]:
    from pipeline.search.fields import count_by

    groups = count_by(search, field)
    return {
        "count": groups.total,
        "groups": list(groups.largest(size)),
        "distinct": groups.counts.height,
        "missing": groups.missing,
    }


def number(request: Request, name: str) -> int | None:
    try:
        return int(text) if (text := request.query_params.get(name)) else None
    except ValueError:
        raise InvalidSearch(name, "This must be a whole number.") from None


def search_in(request: Request, cursor: Cursor | None = None) -> "Search":
    from pipeline.search.criteria import Search

    if "query" in request.query_params:  # Its name in payloads and rules. Ignored, all would match.
        raise InvalidSearch("query", "Here it is named q.")
    q, since, until = (request.query_params.get(name, "") for name in ("q", "since", "until"))
    return Search.parse(q, since, until, now=cursor.asked_at if cursor else None)


def page_size(request: Request, default: int | None = None) -> int:
    pagination: Any = api_settings.DEFAULT_PAGINATION_CLASS
    paginator = pagination()
    paginator.page_size = default or paginator.page_size
    return paginator.get_page_size(request)
