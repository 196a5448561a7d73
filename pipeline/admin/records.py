from contextlib import suppress
from pathlib import PurePath
from typing import Any, ClassVar

from django.contrib import admin, messages
from django.core.paginator import Paginator
from django.db.models import QuerySet
from django.db.models.functions import Left
from django.http import HttpRequest, HttpResponse
from django.template.defaultfilters import filesizeformat
from django.urls import reverse
from django.utils import timezone
from django.utils.html import format_html
from django.utils.text import Truncator

from pipeline.models import LogRecord, RotationPolicy, Segment, SourceTotal
from pipeline.search.admission import admitted
from pipeline.search.errors import InvalidSearch, SearchFailed, TooBusy
from scheduling.admin.base import HistoryAdmin, pretty
from scheduling.templatetags.scheduling_pages import badge

EXCERPT_LENGTH = 200
MAX_MATCHES = 1000


class SourceFilter(admin.SimpleListFilter):
    """Takes its choices from the totals, where Django's own filter would scan the table."""

    title = parameter_name = "source"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return list(SourceTotal.objects.order_by("source").values_list("source", "source"))

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        if self.value() and self.value() not in dict(self.lookup_choices):
            return queryset.none()  # PostgreSQL refuses even to look for a NUL.
        return queryset.filter(source=self.value()) if self.value() else queryset


def over_everything(request: HttpRequest) -> str:
    """The address of the list's search and filters, over all records."""
    from pipeline.search.query import narrowed, quote

    query = request.GET.get("q", "")
    with suppress(InvalidSearch):  # The list reports it.
        for name, parameter in (("source", "source"), ("level", "level__exact")):
            if value := request.GET.get(parameter):
                query = narrowed(query, f"{name}:{quote(value)}")
    return reverse("explorer:page", query={"q": query} if query else None)


def preformatted(text: str) -> str:
    return format_html('<pre class="wrapped">{}</pre>', text)


@admin.register(LogRecord)
class LogRecordAdmin(HistoryAdmin):
    list_display = ["short_time", "severity", "short_source", "excerpt"]
    list_filter = ["level", SourceFilter]
    ordering = ["-id"]
    sortable_by = []  # Only the id has an index.
    # The window bounds the count, so every row can be reached.
    paginator: ClassVar[Any] = Paginator
    search_fields = ["raw"]
    search_help_text = 'A query, such as: timeout level>=warning -path:/health "connection reset"'
    fields = ["id", "precise_time", "source", "level", "format", "text", "raw_text", "field_values"]
    when_empty = "Store a file with <code>logops ingest app.log</code>, or add a source."

    def get_queryset(self, request: HttpRequest) -> QuerySet[LogRecord]:
        records = LogRecord.objects.defer("own_message", "message", "raw", "fields").order_by("-id")
        return records.annotate(opening=Left("message", EXCERPT_LENGTH + 1))

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        context = {"window": RotationPolicy.load().window}
        return super().changelist_view(request, context | {"everything": over_everything(request)})

    def get_search_results(
        self, request: HttpRequest, queryset: QuerySet[LogRecord], search_term: str
    ) -> tuple[QuerySet[LogRecord], bool]:
        if not search_term or not (oldest := queryset.last()):
            return queryset, False
        from pipeline.search import records
        from pipeline.search.criteria import Search

        try:
            search = Search.parse(search_term).at_least("id", oldest.pk)
            with admitted():
                found = records.page(search, MAX_MATCHES)
        except (InvalidSearch, SearchFailed, TooBusy) as error:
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

    @admin.display(description="level")
    def severity(self, record: LogRecord) -> str | None:
        return badge(record.level)

    @admin.display(description="message")
    def excerpt(self, record: Any) -> str:
        text = Truncator(record.opening).chars(EXCERPT_LENGTH)
        return format_html('<div class="excerpt">{}</div>', text)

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
        return preformatted(pretty(dict(sorted(record.fields.items()))))


@admin.register(Segment)
class SegmentAdmin(HistoryAdmin):
    list_display = ["name", "state", "records", "size", "min_time", "max_time"]
    list_filter = ["state"]
    search_fields = ["name"]
    when_empty = "Each rotation seals new records into one. <code>logops rotate</code> does so now."

    @admin.display(ordering="file_bytes")
    def size(self, segment: Segment) -> str:
        return filesizeformat(segment.file_bytes)
