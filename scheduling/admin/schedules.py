from datetime import datetime
from functools import partial
from typing import Any

from django import forms
from django.contrib import admin
from django.core.exceptions import PermissionDenied
from django.db.models import OuterRef, Q, Subquery
from django.http import HttpRequest, HttpResponse
from django.template.response import TemplateResponse
from django.urls import URLPattern, path, reverse
from django.utils import timezone
from django.utils.html import format_html, format_html_join

from scheduling.access import may_define
from scheduling.admin.base import SchedulingAdmin, badge
from scheduling.admin.forms import BackfillForm, PauseForm, ScheduleForm, in_zone
from scheduling.admin.jobs import TaskFilter
from scheduling.admin.preview import preview_of, preview_of_form
from scheduling.jobs.waiting import no_reader
from scheduling.models import Calendar, Job, Process, Schedule, Status
from scheduling.models.schedules import JOB_OPTIONS, site_zone
from scheduling.schedules import actions, editing
from scheduling.schedules.declared import edits_to
from scheduling.schedules.documents import HIDDEN
from scheduling.schedules.why import why
from scheduling.triggers.zones import read_time

HISTORY_IN_LIST = 8
HISTORY_ON_PAGE = 10


class StateFilter(admin.SimpleListFilter):
    title = parameter_name = "state"
    STATES = {
        "active": Q(enabled=True, problem=""),
        "paused": Q(enabled=False),
        "broken": ~Q(problem=""),
        "orphaned": Q(orphaned=True),
    }

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return [(name, name.title()) for name in self.STATES]

    def queryset(self, request: HttpRequest, queryset: Any) -> Any:
        return queryset.filter(self.STATES.get(self.value() or "", Q()))


@admin.register(Schedule)
class ScheduleAdmin(SchedulingAdmin):
    form = ScheduleForm
    list_display = ["name", "type", "trigger", "state", "next_run", "last_outcome", "history"]
    list_filter = [StateFilter, TaskFilter]
    search_fields = ["name", "description", "type"]
    autocomplete_fields = ["after"]
    actions = ["run_now", "pause", "resume", "backfill"]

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

    def get_form(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        form: Any = super().get_form(request, *args, **kwargs)
        form.request = request
        return form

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

    def has_run_permission(self, request: HttpRequest) -> bool:
        return request.user.has_perm("scheduling.run_schedule")

    def has_pause_permission(self, request: HttpRequest) -> bool:
        return request.user.has_perm("scheduling.pause_schedule")

    def save_model(self, request: HttpRequest, obj: Schedule, form: Any, change: bool) -> None:
        by = request.user.get_username()
        save = partial(editing.update_schedule, obj.pk) if change else editing.create_schedule
        saved = save(form.changes(), by=by)
        obj.pk, obj.name = saved.pk, saved.name

    def delete_model(self, request: HttpRequest, obj: Schedule) -> None:
        editing.delete_schedules(obj.pk, by=request.user.get_username())

    def delete_queryset(self, request: HttpRequest, queryset: Any) -> None:
        editing.delete_schedules(*ids_of(queryset), by=request.user.get_username())

    def get_queryset(self, request: HttpRequest) -> Any:
        statuses = Job.objects.filter(schedule=OuterRef("pk")).order_by("-id").values("status")
        history = {f"status_{n}": Subquery(statuses[n : n + 1]) for n in range(HISTORY_IN_LIST)}
        outcomes = statuses.filter(status__in=[Status.COMPLETED, Status.FAILED])
        is_read = Q(queue__in=Process.objects.alive().queues())
        schedules = super().get_queryset(request).prefetch_related("after")
        return schedules.annotate(**history, outcome=Subquery(outcomes[:1]), is_read=is_read)

    def render_change_form(
        self, request: HttpRequest, context: Any, *args: Any, **kwargs: Any
    ) -> Any:
        if schedule := kwargs["obj"]:
            switch = "pause" if schedule.enabled else "resume"
            context |= {
                "state": self.state(schedule),
                "buttons": self.buttons(request, ["run_now", switch, "backfill"]),
                "edits": edits_to(schedule),
                "answer": self.answer(request, schedule),
            }
            if request.user.has_perm("scheduling.view_job"):
                jobs = schedule.jobs.defer("payload", "result")
                context["jobs"] = jobs.order_by("-id")[:HISTORY_ON_PAGE]
        context["preview"] = preview_of(schedule or Schedule())
        return super().render_change_form(request, context, *args, **kwargs)

    def answer(self, request: HttpRequest, schedule: Schedule) -> Any:
        asked = request.GET.get("why", "").strip()
        try:
            return why(schedule, read_time(asked, schedule.zone) if asked else None, timezone.now())
        except ValueError as error:
            return {"reason": str(error)}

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

    def trigger(self, schedule: Schedule) -> str | None:
        elsewhere = schedule.cron and schedule.timezone != site_zone()
        zone = f" ({schedule.timezone})" if elsewhere else ""
        return None if schedule.problem else schedule.trigger_in_words() + zone

    def state(self, schedule: Any) -> str:
        if schedule.problem:
            state, note = "Broken", schedule.problem
        elif not schedule.enabled:
            state, note = "Orphaned" if schedule.orphaned else "Paused", schedule.pause_note
        elif not schedule.is_read:
            state, note = "Unread", no_reader(schedule.queue)
        else:
            state, note = (
                "Active",
                "Edited since the code declared it." if edits_to(schedule) else "",
            )
        return format_html('{} <small class="quiet">{}</small>', badge(state), note)

    @admin.display(ordering="next_run_at")
    def next_run(self, schedule: Schedule) -> datetime | None:
        return schedule.coming_run_at

    def last_outcome(self, schedule: Any) -> str | None:
        return badge(schedule.outcome)

    def history(self, schedule: Schedule) -> str:
        statuses = [getattr(schedule, f"status_{n}") for n in reversed(range(HISTORY_IN_LIST))]
        marks = [(status.lower(), status) for status in statuses if status]
        return format_html(
            '<a class="history" href="{}?schedule__id__exact={}" aria-label="Jobs of {}">{}</a>',
            reverse("admin:scheduling_job_changelist"),
            schedule.pk,
            schedule,
            format_html_join("", '<i class="badge-{}" title="{}"></i>', marks),
        )

    @admin.action(description="Run selected now", permissions=["run"])
    def run_now(self, request: HttpRequest, schedules: Any) -> None:
        self.act_on(request, ids_of(schedules), "Jobs submitted", actions.run_now)

    @admin.action(description="Pause selected…", permissions=["pause"])
    def pause(self, request: HttpRequest, schedules: Any) -> HttpResponse | None:
        return self.ask_and_act(
            request, schedules, PauseForm, "Pause", "Schedules paused", actions.pause
        )

    @admin.action(description="Resume selected", permissions=["pause"])
    def resume(self, request: HttpRequest, schedules: Any) -> None:
        self.act_on(request, ids_of(schedules), "Schedules resumed", actions.resume)

    @admin.action(description="Backfill selected…", permissions=["run"])
    def backfill(self, request: HttpRequest, schedules: Any) -> HttpResponse | None:
        done = "Schedules backfilled"
        return self.ask_and_act(
            request, schedules, BackfillForm, "Backfill", done, actions.backfill
        )

    def ask_and_act(
        self,
        request: HttpRequest,
        schedules: Any,
        questions: type[forms.Form],
        verb: str,
        done: str,
        action: Any,
    ) -> HttpResponse | None:
        form = questions(request.POST if "_answered" in request.POST else None)
        if form.is_valid():

            def act(schedule: Schedule, by: str) -> None:
                action(schedule.pk, by=by, **in_zone(form.cleaned_data, schedule.timezone))

            self.act_on(request, schedules, done, act)
            return None
        count = schedules.count()
        context = {
            "title": f"{verb} {schedules[0] if count == 1 else f'{count:,} schedules'}",
            "verb": verb,
            "form": form,
            "opts": self.opts,
            "media": self.media + form.media,
            "carried": [
                (name, value)
                for name in ("action", "select_across", "_selected_action", "_row")
                for value in request.POST.getlist(name)
            ],
        }
        return TemplateResponse(
            request,
            "admin/scheduling/schedule/questions.html",
            self.admin_site.each_context(request) | context,
        )


def ids_of(schedules: Any) -> list[int]:
    return list(schedules.values_list("pk", flat=True))


@admin.register(Calendar)
class CalendarAdmin(admin.ModelAdmin):
    list_display = ["name", "timezone"]
    actions = None

    def save_model(self, request: HttpRequest, obj: Calendar, form: Any, change: bool) -> None:
        editing.save_calendar(obj, by=request.user.get_username())

    def delete_model(self, request: HttpRequest, obj: Calendar) -> None:
        editing.delete_calendar(obj, by=request.user.get_username())
