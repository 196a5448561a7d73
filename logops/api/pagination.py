from typing import Any

from rest_framework import pagination
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.serializers import IntegerField, ValidationError

MAX_PAGE_SIZE = 1000


class CursorPagination(pagination.CursorPagination):
    """Newest first, unless the view sets `ordering`."""

    page_size = 100
    page_size_query_param = "page_size"

    def get_page_size(self, request: Request) -> int:
        asked = request.query_params.get("page_size") or self.page_size
        try:
            return IntegerField(min_value=1, max_value=MAX_PAGE_SIZE).run_validation(asked)
        except ValidationError as error:
            raise ValidationError({"page_size": error.detail}) from error

    def get_ordering(self, request: Request, queryset: Any, view: Any) -> tuple[str, ...]:
        self.ordering = getattr(view, "ordering", None) or "-id"
        return super().get_ordering(request, queryset, view)

    def get_paginated_response(self, data: Any) -> Response:
        return Response({"results": data, "next": self.get_next_link()})
