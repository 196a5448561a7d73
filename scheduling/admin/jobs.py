import json
from datetime import timedelta
from typing import Any

from django.contrib import admin, messages
from django.core.exceptions import PermissionDenied
from django.db.models import Count, Max
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.template.response import TemplateResponse
from django.utils import timezone
from django.utils.text import Truncator

from scheduling.access import may_define
from scheduling.admin.base import HistoryAdmin, badge, link, page_of
from scheduling.admin.forms import JobForm
from scheduling.jobs import actions
from scheduling.jobs.options import READERS
from scheduling.jobs.output import read_output, size_of_output
from scheduling.jobs.registry import all_tasks
from scheduling.jobs.submission import submit_all
from scheduling.jobs.waiting import why_waiting
from scheduling.models import DeadLetter, Job, Status
from scheduling.models.jobs import ACTIVE
from scheduling.triggers.durations import format_duration

SHOWN_OUTPUT_BYTES = 200_000
SHOWN_ATTEMPTS = 50
SHOWN_CAUSES = 30
BUTTONS = {
    Status.PENDING: ["cancel"],
    Status.RUNNING: ["stop"],
    **{status: ["retry"] for status in actions.REPLAYABLE},
}


class TaskFilter(admin.SimpleListFilter):
    """Offers the registry's tasks, as finding those in the history would read all of it."""

    title, parameter_name = "task", "type"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return [(name, name) for name in sorted(all_tasks())]

    def queryset(self, request: HttpRequest, queryset: Any) -> Any:
        return queryset.filter(type=self.value()) if self.value() else queryset


class StatusFilter(admin.SimpleListFilter):
    title = parameter_name = "status"

    def lookups(self, request: HttpRequest, model_admin: Any) -> Any:
        return Status.choices

    def queryset(self, request: HttpRequest, queryset: Any) -> Any:
        return queryset.with_status([self.value()]) if self.value() else queryset


def rounded(duration: timedelta) -> str:
    digits = 3 if duration < timedelta(seconds=1) else 0
    return format_duration(timedelta(seconds=round(duration.total_seconds(), digits)))


@admin.register(Job)
class JobAdmin(HistoryAdmin):
    list_display = ["job", "state", "of_schedule", "queue", "tries", "run_at", "took", "note"]
    list_filter = [StatusFilter, TaskFilter, "priority"]
    sortable_by = ()
    actions = ["cancel", "stop", "retry"]
    form = JobForm
    fields = ["type", "payload", *READERS]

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

    def get_form(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        form: Any = super().get_form(request, *args, **kwargs)
        form.request = request
        return form

    def save_model(self, request: HttpRequest, obj: Job, form: Any, change: bool) -> None:
        submit_all([obj], by=request.user.get_username())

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
        context = {
            "title": str(job),
            "opts": self.opts,
            "media": self.media,
            "job": job,
            "is_active": job.status in ACTIVE,
            "waiting": job.status == Status.PENDING and why_waiting(job, timezone.now()),
            "buttons": self.buttons(request, BUTTONS.get(Status(job.status), [])),
            "payload": may_define(request, job.type) and pretty(job.payload),
            "result": job.result is not None and pretty(job.result),
            "timeout": job.timeout and format_duration(job.timeout),
            "took": self.took(job),
            "attempts": job.all_attempts()[-SHOWN_ATTEMPTS:],
            "shown_attempt": number,
            "output": read_output(job.pk, number, offset=start, final=False)[0],
            "output_is_cut": start > 0,
        }
        return TemplateResponse(
            request,
            "admin/scheduling/job/page.html",
            self.admin_site.each_context(request) | context,
        )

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

    def took(self, job: Job) -> str | None:
        started, finished = job.started_at, job.finished_at
        return rounded(finished - started) if started and finished else None

    def note(self, job: Job) -> str:
        slots = (
            f"{job.slot_count or 'Many'} slots: " if job.last_slot and job.slot_count != 1 else ""
        )
        return slots + Truncator(job.error).chars(120)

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


def pretty(value: Any) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False)


@admin.register(DeadLetter)
class DeadLetterAdmin(JobAdmin):
    list_display = ["job", "of_schedule", "queue", "tries", "finished_at", "note"]
    list_filter = [TaskFilter]
    actions = ["retry"]

    def get_queryset(self, request: HttpRequest) -> Any:
        return super().get_queryset(request).dead()

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        groups = Job.objects.dead().values("type", "cause")
        causes = groups.annotate(count=Count("id"), newest=Max("id"), last=Max("finished_at"))
        context = {
            "title": "Dead letters",
            "causes": causes.order_by("-count")[:SHOWN_CAUSES],
            "may_retry": self.has_retry_permission(request),
        }
        return super().changelist_view(request, context)
