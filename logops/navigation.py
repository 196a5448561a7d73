"""The links at the top of every page."""

from typing import Any

from django.http import HttpRequest
from django.urls import reverse

# Label, URL name, and the permission without which the link is hidden.
LINKS = [
    ("Dashboard", "dashboard", None),
    ("Records", "admin:pipeline_logrecord_changelist", "pipeline.view_logrecord"),
    ("Admin", "admin:index", None),
    ("API", "api-root", None),
]


def navigation(request: HttpRequest) -> dict[str, Any]:
    urls = {
        label: reverse(name)
        for label, name, permission in LINKS
        if permission is None or request.user.has_perm(permission)
    }
    current = max(filter(request.path.startswith, urls.values()), key=len, default=None)
    links = [
        {"label": label, "url": url, "is_current": url == current} for label, url in urls.items()
    ]
    return {"navigation": links}
