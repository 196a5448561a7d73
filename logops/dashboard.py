from typing import Any

from django.contrib.admin.views.decorators import staff_member_required
from django.db.models.functions import Left
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

from logops.overview import overview
from pipeline.models import LogRecord
from scheduling.models import TaskState

RECENT_RECORDS = 20
EXCERPT_CHARACTERS = 400  # More than the page shows, so that it can mark the cut.


@require_safe
@never_cache
@staff_member_required
def dashboard(request: HttpRequest) -> HttpResponse:
    context: dict[str, Any] = overview(request.user.has_perm)
    if "tasks" in context:
        context["task_states"] = TaskState.objects.with_status()
    if "logs" in context:
        # The last to arrive are rows, so a page that refreshes all day need not open a segment.
        context["records"] = LogRecord.objects.order_by("-id").values(
            "time", "level", "source", excerpt=Left("message", EXCERPT_CHARACTERS)
        )[:RECENT_RECORDS]
    return render(request, "logops/dashboard.html", {"title": "Dashboard", **context})
