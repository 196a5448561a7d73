"""What the scheduling admins have in common."""

import json
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

from django.contrib import admin, messages
from django.contrib.admin.utils import quote
from django.core.exceptions import ValidationError
from django.core.paginator import Paginator
from django.db.models import Model
from django.http import HttpRequest, HttpResponseRedirect
from django.template.response import TemplateResponse
from django.urls import reverse
from django.utils.html import format_html, format_html_join

from scheduling.errors import Conflict

MAX_COUNTED = 10_000
SHOWN_LINKS = 50


def pretty(value: Any) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False)


def page_of(row: Model) -> str:
    return reverse(
        f"admin:{row._meta.app_label}_{row._meta.model_name}_change", args=[quote(row.pk)]
    )


def link(row: Model | None) -> str | None:
    return format_html('<a href="{}">{}</a>', page_of(row), row) if row else None


def links_to(rows: Any) -> str:
    return format_html_join(", ", "{}", [(link(row),) for row in rows[:SHOWN_LINKS]])


class CappedPaginator(Paginator):
    """Counting a long history would take longer than showing it. Filters reach the rest."""

    @cached_property
    def count(self) -> int:
        return self.object_list.order_by().values("pk")[:MAX_COUNTED].count()  # type: ignore[attr-defined]

    def is_capped(self) -> bool:
        return self.count == MAX_COUNTED


class SchedulingAdmin(admin.ModelAdmin):
    """A row's page offers the list's actions as buttons, so that each is written once."""

    paginator = CappedPaginator
    list_per_page = 50
    show_full_result_count = False
    show_facets = admin.ShowFacets.NEVER

    class Media:
        css = {"all": ["scheduling/admin.css"]}

    def lookup_allowed(self, lookup: str, value: Any, request: Any = None) -> bool:
        # A filter in the address could spell out a hidden payload, letter by letter.
        is_hidden = lookup.startswith("payload")
        return not is_hidden and super().lookup_allowed(lookup, value, request)

    def get_form(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        form: Any = super().get_form(request, *args, **kwargs)
        form.request = request
        return form

    def page(self, request: HttpRequest, template: str, context: Any) -> TemplateResponse:
        frame = self.admin_site.each_context(request) | {"opts": self.opts, "media": self.media}
        return TemplateResponse(request, f"admin/scheduling/{template}", frame | context)

    def buttons(self, request: HttpRequest, names: Iterable[str]) -> list[tuple[str, str]]:
        allowed = self.get_actions(request)
        return [
            (name, allowed[name][2].replace(" selected", "")) for name in names if name in allowed
        ]

    def response_action(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        response = super().response_action(request, *args, **kwargs)
        came_from = request.POST.get("_row")
        if came_from and (response is None or isinstance(response, HttpResponseRedirect)):
            return HttpResponseRedirect(page_of(self.model(pk=came_from)))
        return response

    def act_on(
        self, request: HttpRequest, rows: Iterable[Any], done: str, action: Callable[..., Any]
    ) -> None:
        """Call `action(row, by=...)` for each row, and report how it went."""
        succeeded, refusals = 0, []
        for row in rows:
            try:
                action(row, by=request.user.get_username())
                succeeded += 1
            except Conflict as error:
                refusals.append(str(error))
            except ValidationError as error:
                refusals.append(f"{row}: {' '.join(error.messages)}")
        if succeeded:
            self.message_user(request, f"{done}: {succeeded:,}.", messages.SUCCESS)
        if refusals:
            more = f" {len(refusals) - 1:,} more were refused too." if refusals[1:] else ""
            self.message_user(request, refusals[0] + more, messages.ERROR)


class HistoryAdmin(SchedulingAdmin):
    """Rows that change only through named actions."""

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False
