"""The API as a browser shows it, with links to only what the reader may use."""

from typing import Any
from urllib.parse import urlsplit

from django.urls import resolve
from rest_framework import renderers, status
from rest_framework.request import Request

from scheduling.access import may


def may_open(request: Request, url: str) -> bool:
    """Whether they may read the route or, if it has nothing to read, send its form."""
    view: Any = resolve(urlsplit(url).path).func
    needs = view.cls.needs if hasattr(view, "cls") else {}  # An id such as "?" leads to no route.
    actions = getattr(view, "actions", None) or {method: method for method in needs}
    action = actions.get("get") or actions.get("post")
    return action in needs and may(request, needs[action])


class BrowsableAPIRenderer(renderers.BrowsableAPIRenderer):
    def get_context(self, data: Any, accepted_media_type: Any, renderer_context: Any) -> Any:
        request, response = renderer_context["request"], renderer_context["response"]
        if request.method == "GET" and response.status_code == status.HTTP_405_METHOD_NOT_ALLOWED:
            response.status_code = status.HTTP_200_OK  # They came for the form.
            data = {"detail": "This route takes a POST. Send one with the form below."}
        context = super().get_context(data, accepted_media_type, renderer_context)
        context["breadcrumblist"] = [
            (name, url) for name, url in context["breadcrumblist"] if may_open(request, url)
        ]
        more = (context["extra_actions"] or {}).items()
        context["extra_actions"] = {name: url for name, url in more if may_open(request, url)}
        return context
