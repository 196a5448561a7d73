from typing import TYPE_CHECKING, Any

from rest_framework import status
from rest_framework.decorators import action
from rest_framework.exceptions import ValidationError
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.settings import api_settings
from rest_framework.utils.urls import replace_query_param
from rest_framework.viewsets import ViewSet

from pipeline.api.push import PushView
from pipeline.search.cursor import Cursor
from pipeline.search.errors import InvalidSearch, SearchFailed

# The engine is imported inside the views: a process that has used Polars must not fork.
if TYPE_CHECKING:
    from pipeline.search.criteria import Search

MAX_GROUPS = 1000


class LogViewSet(ViewSet, PushView):
    """Stored records, newest first. Narrow them with `q`, `since` and `until`."""

    needs = {
        "create": "pipeline.add_logrecord",
        "list": "pipeline.view_logrecord",
        "count": "pipeline.view_logrecord",
    }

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

    @action(detail=False)
    def count(self, request: Request) -> Response:
        """How many records match. With `by`, also the `page_size` most common values of a field."""
        from pipeline.search import counts

        search = search_in(request)
        if not (field := request.query_params.get("by")):
            return Response({"count": counts.count(search)})
        size = page_size(request, default=MAX_GROUPS)
        groups = counts.count_by(search, field)
        return Response(
            {
                "count": groups.total,
                "groups": list(groups.largest(size)),
                "distinct": groups.counts.height,
                "missing": groups.missing,
            }
        )

    def perform_content_negotiation(self, request: Request, force: bool = False) -> Any:
        # In a push, `format` is the lines' and not the answer's.
        return super().perform_content_negotiation(request, force or self.action == "create")

    def handle_exception(self, exc: Exception) -> Response:
        if isinstance(exc, SearchFailed):
            wait = {"Retry-After": str(exc.retry_after)} if exc.retry_after else {}
            return Response({"detail": str(exc)}, status.HTTP_503_SERVICE_UNAVAILABLE, headers=wait)
        if isinstance(exc, InvalidSearch):
            exc = ValidationError({exc.parameter: [str(exc)]})
        return super().handle_exception(exc)


def search_in(request: Request, cursor: Cursor | None = None) -> "Search":
    from pipeline.search.criteria import Search

    q, since, until = (request.query_params.get(name, "") for name in ("q", "since", "until"))
    return Search.parse(q, since, until, now=cursor.asked_at if cursor else None)


def page_size(request: Request, default: int | None = None) -> int:
    pagination: Any = api_settings.DEFAULT_PAGINATION_CLASS
    paginator = pagination()
    paginator.page_size = default or paginator.page_size
    return paginator.get_page_size(request)
