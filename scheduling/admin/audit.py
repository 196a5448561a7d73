from django.contrib import admin
from django.template.defaultfilters import linebreaksbr

from scheduling.admin.base import HistoryAdmin
from scheduling.models import AuditEntry


@admin.register(AuditEntry)
class AuditEntryAdmin(HistoryAdmin):
    list_display = ["time", "actor", "action", "kind", "subject", "details"]
    search_fields = ["actor", "action", "subject"]

    def details(self, entry: AuditEntry) -> str:
        return linebreaksbr(entry.detail[:500])
