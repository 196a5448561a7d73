from functools import partial
from typing import Any

from django.http import HttpRequest, JsonResponse
from django.views.decorators.csrf import csrf_exempt
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.routers import APIRootView, DefaultRouter
from rest_framework.viewsets import ViewSet

import pipeline.api
import scheduling.api
from logops.api.browsing import may_open
from logops.overview import overview
from scheduling.access import may


class RootView(APIRootView):
    """Scripts send `Authorization: Bearer TOKEN`. Make a token with `logops token create USER`.

    The reference is at /api/docs/, and its OpenAPI schema at /api/schema/.
    """

    name = "API"
    needs = {"get": None}

    def get(self, request: Request, *args: Any, **kwargs: Any) -> Response:
        routes = super().get(request, *args, **kwargs).data
        return Response({name: url for name, url in routes.items() if may_open(request, url)})


class OverviewViewSet(ViewSet):
    """Health, and the totals of each part that you may view."""

    needs = {"list": None}

    def get_view_name(self) -> str:
        return "Overview"

    def list(self, request: Request) -> Response:
        return Response(overview(partial(may, request)))


@csrf_exempt
def no_such_route(request: HttpRequest) -> JsonResponse:
    detail = "There is no such route. /api/v1/ lists them, and none ends in a slash."
    return JsonResponse({"detail": detail}, status=404)


router = DefaultRouter(trailing_slash=False)
router.APIRootView = RootView
router.include_format_suffixes = False  # The ids of tasks contain dots.
router.register("overview", OverviewViewSet, basename="overview")
router.registry += scheduling.api.router.registry + pipeline.api.router.registry
