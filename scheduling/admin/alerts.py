"""Alerts, their rules, channels and silences."""

import glob
import json
from datetime import timedelta
from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import Count, OuterRef, Subquery
from django.http import HttpRequest
from django.utils import timezone
from django.utils.html import format_html, format_html_join

from scheduling.access import may_define
from scheduling.admin.audit import AuditedAdmin
from scheduling.admin.base import HistoryAdmin, SchedulingAdmin
from scheduling.alerts.registry import all_conditions, visible_conditions
from scheduling.alerts.sending import name_of_service, send_test
from scheduling.audit import in_words
from scheduling.jobs.registry import all_tasks
from scheduling.models import Alert, AlertRule, Channel, Message, Silence
from scheduling.models.alerts import PARAMETERS
from scheduling.templatetags.scheduling_pages import badge
from scheduling.triggers.durations import format_duration

USUAL_SILENCE = timedelta(hours=8)
SHOWN_MESSAGES = 10


class StateFilter(admin.SimpleListFilter):
    title = parameter_name = "state"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return [("open", "Open"), ("resolved", "Resolved")]

    def queryset(self, request: HttpRequest, queryset: Any) -> Any:
        is_open = self.value() == "open"
        return queryset.filter(resolved_at__isnull=is_open) if self.value() else queryset


@admin.register(Alert)
class AlertAdmin(HistoryAdmin):
    list_display = ["about", "state", "text", "rule", "opened_at", "resolved_at"]
    list_display_links = None
    list_filter = [StateFilter, "rule"]
    list_select_related = ["rule"]
    fields = list_display  # type: ignore[assignment]
    sortable_by = ()
    when_empty = 'Nothing has gone wrong. The <a href="../alertrule/">rules</a> say what would.'

    def get_queryset(self, request: HttpRequest) -> Any:
        return Alert.objects.visible(request.user.has_perm)

    def about(self, alert: Alert) -> str:
        return format_html('<a href="{}">{}</a>', alert.path, alert.subject)

    def state(self, alert: Alert) -> str | None:
        return badge("Resolved" if alert.resolved_at else "Open")


class RuleForm(forms.ModelForm):
    request: Any
    condition = forms.ChoiceField()
    type = forms.ChoiceField(label="Task", required=False)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        fields: Any = self.fields
        if "payload" not in fields:  # A page for viewing only.
            return
        kinds = [all_conditions()[each] for each in visible_conditions(self.request.user.has_perm)]
        fields["condition"].choices = [(each.id, each.label) for each in kinds]
        fields["condition"].widget.attrs["data-defaults"] = json.dumps(
            {each.id: each.parameters for each in kinds}, default=format_duration
        )
        tasks = [name for name in sorted(all_tasks()) if may_define(self.request, name)]
        fields["type"].choices = [("", "None"), *((name, name) for name in tasks)]
        fields["channels"].help_text = AlertRule.channels.field.help_text
        for name in ("query", "only", "exclude", "payload"):
            fields[name].widget.attrs.update(rows=2, spellcheck="false")

    def _post_clean(self) -> None:
        if not self.errors:
            super()._post_clean()  # type: ignore[misc]


def may_edit(request: HttpRequest, rule: AlertRule) -> bool:
    return may_define(request, rule.type) and request.user.has_perm(rule.kind.needs)


@admin.register(AlertRule)
class AlertRuleAdmin(AuditedAdmin, SchedulingAdmin):
    form = RuleForm
    list_display = ["name", "watches", "state", "notify", "type"]
    readonly_fields = ["hidden_payload"]
    when_empty = "Nothing is watched. Add one, unless logops has yet to start and make its own."

    class Media:
        js = ["scheduling/rule_form.js"]

    def get_queryset(self, request: HttpRequest) -> Any:
        alerts = Alert.objects.open().filter(rule=OuterRef("pk")).values("rule")
        count = Subquery(alerts.annotate(count=Count("pk")).values("count"))
        return super().get_queryset(request).annotate(open_alerts=count)

    def get_fieldsets(self, request: HttpRequest, obj: AlertRule | None = None) -> Any:
        payload = "hidden_payload" if obj and not may_define(request, obj.type) else "payload"
        is_fixed = not self.has_change_permission(request, obj)
        parameters = obj.kind.parameters if obj and is_fixed else PARAMETERS
        return [
            (None, {"fields": ["name", "enabled"]}),
            ("When", {"fields": ["condition", *parameters]}),
            ("Whom to tell", {"fields": ["notify", "channels", "remind_every"]}),
            ("A job to submit when an alert opens", {"fields": ["type", payload]}),
        ]

    def get_form(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        kwargs["widgets"] = {"channels": forms.CheckboxSelectMultiple}
        return super().get_form(request, *args, **kwargs)

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return super().has_change_permission(request) and (not obj or may_edit(request, obj))

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return super().has_delete_permission(request) and (not obj or may_edit(request, obj))

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        """A rule's alerts go with it, though nobody may delete an alert."""
        refused = {"alert rule" for each in objs if not self.has_delete_permission(request, each)}
        return [str(each) for each in objs], {"alert rules": len(objs)}, refused, []

    @admin.display(description="Payload")
    def hidden_payload(self, rule: AlertRule) -> str:
        return "Hidden: you may not define this task."

    def watches(self, rule: AlertRule) -> str:
        words = rule.kind.label.replace("threshold", str(rule.threshold))
        return words.replace("the duration", in_words(rule.duration)).replace(
            " 1 times running", ""
        )

    def state(self, rule: Any) -> str | None:
        if rule.enabled and rule.open_alerts:
            link = '<a href="../alert/?state=open&amp;rule__id__exact={}">{} {}</a>'
            return format_html(link, rule.pk, badge("Open"), f"{rule.open_alerts:,}")
        return badge("Active" if rule.enabled else "Paused")


class ChannelForm(forms.ModelForm):
    url = forms.CharField(
        label="Address or URL",
        max_length=2000,
        widget=forms.PasswordInput({"class": "vTextField", "autocomplete": "new-password"}),
        help_text="Mail addresses, a Slack or Discord webhook's URL, jsons://HOST/PATH, or any "
        "other Apprise URL. It is never shown again; leave it empty to keep it.",
    )

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if "url" in self.fields:
            self.fields["url"].required = not self.instance.pk

    def clean_url(self) -> str:
        if url := self.cleaned_data["url"]:
            self.instance.service = name_of_service(url)
        return url or self.instance.url


@admin.register(Channel)
class ChannelAdmin(AuditedAdmin, SchedulingAdmin):
    form = ChannelForm
    change_form_template = "admin/scheduling/channel/change_form.html"
    list_display = ["name", "service", "enabled", "last_attempt"]
    readonly_fields = ["service", "recent_messages"]
    actions = ["test"]
    when_empty = "Alerts show only on the dashboard. A superuser can add mail, Slack or a webhook."

    def get_queryset(self, request: HttpRequest) -> Any:
        tried = Message.objects.filter(channel=OuterRef("pk"), attempts__gt=0).order_by("-pk")
        return super().get_queryset(request).annotate(error=Subquery(tried.values("error")[:1]))

    def get_fields(self, request: HttpRequest, obj: Any = None) -> Any:
        url = ["url"] if self.has_change_permission(request) else []
        return ["name", *url, "enabled", *(self.readonly_fields if obj else [])]

    def lookup_allowed(self, lookup: str, value: Any, request: Any = None) -> bool:
        return not lookup.startswith("url") and super().lookup_allowed(lookup, value, request)

    def has_add_permission(self, request: Any, obj: Any = None) -> bool:
        return request.user.is_superuser

    has_change_permission = has_delete_permission = has_add_permission

    def render_change_form(self, request: HttpRequest, context: Any, *args: Any, **kw: Any) -> Any:
        if context["original"]:
            context |= {"row": context["original"], "buttons": self.buttons(request, ["test"])}
        return super().render_change_form(request, context, *args, **kw)

    @admin.action(description="Send a test message", permissions=["change"])
    def test(self, request: HttpRequest, queryset: Any) -> None:
        self.act_on(request, queryset, "Test messages sent", send_test)

    def last_attempt(self, channel: Any) -> str | None:
        return channel.error or ("Delivered" if channel.error == "" else None)

    def recent_messages(self, channel: Channel) -> str:
        lines = [
            (
                badge("Success" if each.sent_at else "Pending" if each.due_at else "Failed"),
                f"{timezone.localtime(each.created_at):%Y-%m-%d %H:%M:%S}",
                each.error,
            )
            for each in channel.messages.order_by("-pk")[:SHOWN_MESSAGES]
        ]
        return format_html_join("", "{} {} {}<br>", lines) or "None yet. Send a test message."


@admin.register(Silence)
class SilenceAdmin(AuditedAdmin, SchedulingAdmin):
    list_display = ["__str__", "starts_at", "ends_at", "reason", "created_by"]
    when_empty = "Before planned work, add one. Or press Silence beside an alert on the dashboard."
    list_select_related = ["rule"]

    def get_changeform_initial_data(self, request: HttpRequest) -> Any:
        initial: dict[str, Any] = {"ends_at": timezone.now() + USUAL_SILENCE}
        asked = request.GET.get("alert", "")
        alerts = Alert.objects.visible(request.user.has_perm)
        if asked.isdecimal() and (alert := alerts.filter(pk=asked[:18]).first()):
            initial |= {"rule": alert.rule_id, "only": glob.escape(alert.subject)}
        return initial

    def save_model(self, request: HttpRequest, obj: Silence, form: Any, change: bool) -> None:
        obj.created_by = obj.created_by or request.user.get_username()
        super().save_model(request, obj, form, change)
