from functools import partial
from typing import Any

from django.contrib import admin
from django.core.exceptions import PermissionDenied
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.template.response import TemplateResponse
from django.urls import URLPattern, path
from django.utils import timezone

from scheduling.access import may_define
from scheduling.admin.base import page_of, pretty
from scheduling.admin.forms import ScheduleForm
from scheduling.admin.preview import preview_of, preview_of_form
from scheduling.admin.schedule_list import ScheduleList, ids_of
from scheduling.admin.schedule_page import answer_to, history_of
from scheduling.models import Schedule
from scheduling.models.schedules import JOB_OPTIONS
from scheduling.schedules import editing
from scheduling.schedules.declared import edits_to
from scheduling.schedules.documents import HIDDEN


@admin.register(Schedule)
class ScheduleAdmin(ScheduleList):
    form = ScheduleForm
    autocomplete_fields = ["after"]

    class Media:
        js = ["scheduling/schedule_form.js"]

    def get_fieldsets(self, request: HttpRequest, obj: Schedule | None = None) -> Any:
        payload = "hidden_payload" if obj and not may_define(request, obj.type) else "payload"
        triggers = ["cron", "dialect", "every", "delay", "at", "after", "solar", "timezone"]
        return [
            (None, {"fields": ["name", "type", payload, "description", "enabled"]}),
            ("When", {"fields": triggers, "description": "Fill in one trigger."}),
            ("Policies", {"fields": ["overlap", "misfire", "grace", "jitter", "calendar"]}),
            ("Start and end", {"fields": ["starts_at", "ends_at"], "classes": ["collapse"]}),
            ("Its jobs", {"fields": JOB_OPTIONS, "classes": ["collapse"]}),
        ]

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> Any:
        return ["hidden_payload"]

    def get_urls(self) -> list[URLPattern]:
        view = self.admin_site.admin_view(self.preview_view)
        return [path("preview/", view, name="scheduling_schedule_preview"), *super().get_urls()]

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return super().has_change_permission(request) and (not obj or may_define(request, obj.type))

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        allowed = not obj or (
            may_define(request, obj.type) and not editing.obstacle_to_deleting(obj)
        )
        return super().has_delete_permission(request) and allowed

    def save_model(self, request: HttpRequest, obj: Schedule, form: Any, change: bool) -> None:
        by = request.user.get_username()
        save = partial(editing.update_schedule, obj.pk) if change else editing.create_schedule
        saved = save(form.changes(), by=by)
        obj.pk, obj.name = saved.pk, saved.name

    def delete_model(self, request: HttpRequest, obj: Schedule) -> None:
        editing.delete_schedules(obj.pk, by=request.user.get_username())

    def delete_queryset(self, request: HttpRequest, queryset: Any) -> None:
        editing.delete_schedules(*ids_of(queryset), by=request.user.get_username())

    def change_view(
        self, request: HttpRequest, object_id: str, *args: Any, **kwargs: Any
    ) -> HttpResponse:
        """A schedule opens on its state and history. Its form is at `?edit`."""
        if request.method == "POST" or {"edit", "_popup"} & set(request.GET):
            return super().change_view(request, object_id, *args, **kwargs)
        if not self.has_view_permission(request):
            raise PermissionDenied
        if not (schedule := self.get_object(request, object_id)):
            raise Http404
        actions = ["run_now", "pause"] if schedule.enabled else ["resume", "run_now"]
        context = {
            "title": str(schedule),
            "description": schedule.description,
            "refresh": "3s",
            "schedule": schedule,
            "state": self.state(schedule),
            "buttons": self.buttons(request, [*actions, "backfill"]),
            "links": {"Edit": "?edit"} if self.has_change_permission(request, schedule) else {},
            "payload": may_define(request, schedule.type) and pretty(schedule.payload),
            "edits": edits_to(schedule),
            "answer": answer_to(schedule, request.GET.get("why", "")),
            "preview": preview_of(schedule),
            "is_overdue": (next_run := schedule.coming_run_at)
            and next_run + schedule.grace < timezone.now(),
            "jobs": None,
        }
        if request.user.has_perm("scheduling.view_job"):
            context |= history_of(schedule)
        return self.page(request, "schedule/page.html", context)

    def render_change_form(
        self, request: HttpRequest, context: Any, *args: Any, **kwargs: Any
    ) -> Any:
        context["preview"] = preview_of(kwargs["obj"] or Schedule())
        context["show_save_and_continue"] = False
        return super().render_change_form(request, context, *args, **kwargs)

    def response_post_save_change(self, request: HttpRequest, obj: Schedule) -> Any:
        return redirect(page_of(obj))

    response_post_save_add = response_post_save_change

    def preview_view(self, request: HttpRequest) -> HttpResponse:
        if not (self.has_add_permission(request) or self.has_change_permission(request)):
            raise PermissionDenied
        form = self.get_form(request)(request.POST)
        form.is_valid()
        return TemplateResponse(
            request, "admin/scheduling/schedule/preview.html", {"preview": preview_of_form(form)}
        )

    @admin.display(description="Payload")
    def hidden_payload(self, schedule: Schedule) -> str:
        return HIDDEN
