import json
from pathlib import PurePath
from typing import Any

from django.contrib import admin, messages
from django.db.models import QuerySet
from django.db.models.functions import Left
from django.http import HttpRequest, HttpResponse
from django.template.defaultfilters import filesizeformat
from django.utils import timezone
from django.utils.html import format_html
from django.utils.text import Truncator

from pipeline.models import LogRecord, RotationPolicy, Segment, SourceTotal
from pipeline.search.errors import InvalidSearch, SearchFailed

EXCERPT_LENGTH = 200
MAX_MATCHES = 1000


class ReadOnlyAdmin(admin.ModelAdmin):
    show_full_result_count = False
    show_facets = admin.ShowFacets.NEVER

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False


class SourceFilter(admin.SimpleListFilter):
    """Takes its choices from the totals, where Django's own filter would scan the table."""

    title = parameter_name = "source"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return list(SourceTotal.objects.order_by("source").values_list("source", "source"))

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        if self.value() and self.value() not in dict(self.lookup_choices):
            return queryset.none()  # PostgreSQL refuses even to look for a NUL.
        return queryset.filter(source=self.value()) if self.value() else queryset


def preformatted(text: str) -> str:
    return format_html('<pre style="white-space: pre-wrap; margin: 0; padding: 0">{}</pre>', text)


@admin.register(LogRecord)
class LogRecordAdmin(ReadOnlyAdmin):
    list_display = ["short_time", "level", "short_source", "excerpt"]
    list_filter = ["level", SourceFilter]
    ordering = ["-id"]
    sortable_by = []  # Only the id has an index.
    search_fields = ["raw"]
    search_help_text = 'A query, such as: timeout level>=warning -path:/health "connection reset"'
    fields = ["id", "precise_time", "source", "level", "format", "text", "raw_text", "field_values"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[LogRecord]:
        records = LogRecord.objects.defer("message", "raw", "fields").order_by("-id")
        return records.annotate(opening=Left("message", EXCERPT_LENGTH + 1))

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        subtitle = (
            f"The last {RotationPolicy.load().window:,} to arrive, at most. "
            "The search command and the API cover every record."
        )
        return super().changelist_view(request, {"title": "Log records", "subtitle": subtitle})

    def get_search_results(
        self, request: HttpRequest, queryset: QuerySet[LogRecord], search_term: str
    ) -> tuple[QuerySet[LogRecord], bool]:
        if not search_term or not (oldest := queryset.last()):
            return queryset, False
        from pipeline.search import records
        from pipeline.search.criteria import Search

        try:
            found = records.page(Search.parse(search_term).at_least("id", oldest.pk), MAX_MATCHES)
        except (InvalidSearch, SearchFailed) as error:
            self.message_user(request, str(error), messages.ERROR)
            return queryset.none(), False
        if found.next:
            note = f"Only the newest {found.records.height:,} matches count here. There are more."
            self.message_user(request, note, messages.WARNING)
        return queryset.filter(id__in=found.records["id"].to_list()), False

    @admin.display(description="time")
    def precise_time(self, record: LogRecord) -> str:
        return timezone.localtime(record.time).isoformat(" ")

    @admin.display(description="time")
    def short_time(self, record: LogRecord) -> str:
        time = self.precise_time(record)
        return format_html('<span class="nowrap" title="{}">{}</span>', time, time[:19])

    @admin.display(description="message")
    def excerpt(self, record: Any) -> str:
        text = Truncator(record.opening).chars(EXCERPT_LENGTH)
        return format_html('<div style="overflow-wrap: anywhere; min-width: 20em">{}</div>', text)

    @admin.display(description="source")
    def short_source(self, record: LogRecord) -> str:
        return format_html(
            '<span title="{}">{}</span>', record.source, PurePath(record.source).name
        )

    @admin.display(description="message")
    def text(self, record: LogRecord) -> str:
        return preformatted(record.message)

    @admin.display(description="raw")
    def raw_text(self, record: LogRecord) -> str:
        return preformatted(record.raw)

    @admin.display(description="fields")
    def field_values(self, record: LogRecord) -> str:
        return preformatted(json.dumps(record.fields, indent=2, ensure_ascii=False, sort_keys=True))


@admin.register(Segment)
class SegmentAdmin(ReadOnlyAdmin):
    list_display = ["name", "state", "records", "size", "min_time", "max_time"]
    list_filter = ["state"]
    search_fields = ["name"]

    @admin.display(ordering="file_bytes")
    def size(self, segment: Segment) -> str:
        return filesizeformat(segment.file_bytes)
