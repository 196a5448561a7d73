from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.template.response import TemplateResponse

from logops.models import Token

admin.site.site_header = admin.site.site_title = "logops"
admin.site.index_title = "Admin"
admin.site.enable_nav_sidebar = False  # The header navigates, and lists need the width.


@admin.register(Token)
class TokenAdmin(admin.ModelAdmin):
    """A token acts as its user, so only a superuser sees or makes those of others."""

    list_display = ["__str__", "user", "scope", "created_at", "expires_at", "last_used_at"]
    list_filter = ["scope"]
    search_fields = ["name", "prefix", "user__username"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Token]:
        tokens = super().get_queryset(request)
        return tokens if request.user.is_superuser else tokens.filter(user=request.user)

    def get_fields(self, request: HttpRequest, obj: Token | None = None) -> Any:
        if obj:
            return ["name", "prefix", *self.list_display[1:]]
        return ["name", *(["user"] if request.user.is_superuser else []), "scope", "expires_at"]

    def get_changeform_initial_data(self, request: HttpRequest) -> dict[str, Any]:
        return {"user": request.user.pk}

    def has_change_permission(self, request: HttpRequest, obj: Token | None = None) -> bool:
        return False

    def save_model(self, request: HttpRequest, obj: Any, form: Any, change: bool) -> None:
        obj.user = form.cleaned_data.get("user", request.user)
        obj.secret = obj.issue()

    def response_add(self, request: HttpRequest, obj: Any, *args: Any) -> HttpResponse:
        # A page, not a message: messages are kept in a cookie or in the database.
        context = {"title": "Your new token", "opts": self.opts, "secret": obj.secret}
        return TemplateResponse(
            request,
            "admin/logops/token/issued.html",
            self.admin_site.each_context(request) | context,
        )
