from datetime import UTC, datetime, timedelta
from typing import Any
from urllib.parse import urlencode

from django.contrib import admin, messages
from django.core.exceptions import PermissionDenied
from django.db.models import Count, Max
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import reverse
from django.utils import timezone

from scheduling.access import may_define
from scheduling.admin.base import MAX_COUNTED, HistoryAdmin, link, page_of, pretty
from scheduling.admin.filters import (
    CauseFilter,
    OwnerFilter,
    QueueFilter,
    ScheduleFilter,
    StatusFilter,
    TaskFilter,
)
from scheduling.admin.forms import JobForm
from scheduling.jobs import actions
from scheduling.jobs.options import READERS
from scheduling.jobs.output import read_output, size_of_output
from scheduling.jobs.registry import all_tasks
from scheduling.jobs.submission import submit_all
from scheduling.jobs.waiting import why_waiting
from scheduling.models import DeadLetter, Job, Status
from scheduling.models.jobs import ACTIVE
from scheduling.templatetags.scheduling_pages import badge, note, took

SHOWN_OUTPUT_BYTES = 200_000
SHOWN_ATTEMPTS = 50
SHOWN_CAUSES = 30
LOG_MARGIN = timedelta(minutes=1)
BUTTONS = {
    Status.PENDING: ["cancel"],
    Status.RUNNING: ["stop"],
    **{status: ["retry"] for status in actions.REPLAYABLE},
}


def in_the_logs(start: datetime, end: datetime | None, **query: str) -> str:
    """The explorer's address for that time and a little around it. No end means until now."""
    window = {"since": start - LOG_MARGIN, "until": end and end + LOG_MARGIN}
    query |= {name: f"{at.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}" for name, at in window.items() if at}
    return f"/logs/?{urlencode(query, safe=':')}"


@admin.register(Job)
class JobAdmin(HistoryAdmin):
    list_display = ["job", "state", "of_schedule", "queue", "tries", "run_at", "took", "note"]
    list_filter = [StatusFilter, OwnerFilter, TaskFilter, ScheduleFilter, QueueFilter]
    sortable_by = ()
    empty_value_display = ""
    actions = ["cancel", "stop", "retry"]
    form = JobForm
    fields = ["type", "payload", *READERS]
    when_empty = "Schedules make them. To run one now, use <code>logops jobs submit</code>."

    def get_queryset(self, request: HttpRequest) -> Any:
        jobs = super().get_queryset(request).defer("payload", "result")
        return jobs.prefetch_related("schedule")

    def has_add_permission(self, request: HttpRequest) -> bool:
        return request.user.has_perm("scheduling.add_job")

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return request.user.has_perm("scheduling.view_job")

    def has_cancel_permission(self, request: HttpRequest) -> bool:
        return request.user.has_perm("scheduling.cancel_job")

    def has_retry_permission(self, request: HttpRequest) -> bool:
        return request.user.has_perm("scheduling.retry_job")

    def save_model(self, request: HttpRequest, obj: Job, form: Any, change: bool) -> None:
        submit_all([obj], by=request.user.get_username())

    def add_view(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        context = {"show_save_and_continue": False, "show_save_and_add_another": False}
        return super().add_view(request, extra_context=context)

    def response_add(self, request: HttpRequest, obj: Job, *args: Any) -> HttpResponse:
        return redirect(page_of(obj))

    def change_view(
        self, request: HttpRequest, object_id: str, *args: Any, **_: Any
    ) -> HttpResponse:
        if not self.has_view_permission(request):
            raise PermissionDenied
        job = get_object_or_404(Job, pk=object_id if object_id.isdecimal() else None)
        asked = request.GET.get("attempt", "")
        number = min(int(asked), job.attempt_count) if asked.isdecimal() else job.attempt_count
        start = max(size_of_output(job.pk, number) - SHOWN_OUTPUT_BYTES, 0)
        attempts, task = job.all_attempts(), all_tasks().get(job.type)
        may_read = may_define(request, job.type)
        has_download = job.artifact and may_read
        links = {"Download": reverse("job-artifact", args=[job.pk])} if has_download else {}
        context = {
            "title": str(job),
            "description": task and task.description,
            "refresh": job.status in ACTIVE and "1s",
            "job": job,
            "waiting": job.status == Status.PENDING and why_waiting(job, timezone.now()),
            "buttons": self.buttons(request, BUTTONS.get(Status(job.status), [])),
            "payload": may_read and pretty(job.payload),
            "result": job.result is not None and pretty(job.result),
            "attempts": attempts[-SHOWN_ATTEMPTS:],
            "shown_attempt": number,
            "output": read_output(job.pk, number, offset=start, final=False)[0],
            "output_is_cut": start > 0,
            "links": links,
        }
        if request.user.has_perm("pipeline.view_logrecord"):
            spans = {each.number: (each.started_at, each.finished_at) for each in attempts}
            span = spans.get(number, (job.slot or job.created_at, job.last_slot or job.finished_at))
            links["All logs of that time"] = in_the_logs(*span)
            context["output_in_logs"] = in_the_logs(*span, q=f"job_id:{job.pk} attempt:{number}")
        return self.page(request, "job/page.html", context)

    def job(self, job: Job) -> str:
        return str(job)

    @admin.display(description="Status")
    def state(self, job: Job) -> str | None:
        return badge(job.status)

    @admin.display(description="Schedule")
    def of_schedule(self, job: Job) -> str | None:
        return link(job.schedule)

    @admin.display(description="Attempts")
    def tries(self, job: Job) -> int | None:
        return job.attempt_count or None

    def took(self, job: Job) -> str:
        return took(job)

    def note(self, job: Job) -> str:
        return note(job)

    @admin.action(description="Cancel selected", permissions=["cancel"])
    def cancel(self, request: HttpRequest, jobs: Any) -> None:
        self.act_on_all(request, jobs, "Jobs cancelled", actions.cancel)

    @admin.action(description="Stop selected", permissions=["cancel"])
    def stop(self, request: HttpRequest, jobs: Any) -> None:
        self.act_on_all(request, jobs, "Jobs being stopped", actions.stop)

    @admin.action(description="Replay selected", permissions=["retry"])
    def retry(self, request: HttpRequest, jobs: Any) -> None:
        self.act_on_all(request, jobs, "Jobs replayed", actions.retry)

    def act_on_all(self, request: HttpRequest, jobs: Any, done: str, action: Any) -> None:
        ids = list(jobs.order_by("pk").values_list("pk", flat=True))
        changed = action.on_all(ids, by=request.user.get_username())
        if changed:
            self.message_user(request, f"{done}: {changed:,}.", messages.SUCCESS)
        if changed < len(ids):
            refusal = f"Left alone, as their status does not allow it: {len(ids) - changed:,}."
            self.message_user(request, refusal, messages.WARNING)


@admin.register(DeadLetter)
class DeadLetterAdmin(JobAdmin):
    list_display = ["job", "of_schedule", "queue", "tries", "finished_at", "note"]
    list_filter = [TaskFilter, CauseFilter]
    actions = ["retry"]
    when_empty = "Nothing to do. A job that has used up its attempts waits here to be replayed."

    def get_queryset(self, request: HttpRequest) -> Any:
        return super().get_queryset(request).dead()

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        newest = Job.objects.dead().order_by("-id").values("pk")[:MAX_COUNTED]
        groups = Job.objects.dead().filter(pk__in=newest).values("type", "cause")
        causes = groups.annotate(count=Count("id"), newest=Max("id"), last=Max("finished_at"))
        context = {
            "causes": causes.order_by("-count")[:SHOWN_CAUSES],
            "may_retry": self.has_retry_permission(request),
        }
        return super().changelist_view(request, context)
