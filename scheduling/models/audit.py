from django.db import models
from django.utils import timezone


class AuditEntry(models.Model):
    """Who changed or ran what. It holds names rather than links, so it outlives its subjects."""

    time = models.DateTimeField(default=timezone.now, db_index=True)
    actor = models.CharField(max_length=200)
    action = models.CharField(max_length=50)
    kind = models.CharField(max_length=50)
    subject = models.CharField(max_length=200)
    detail = models.TextField(blank=True)

    class Meta:
        verbose_name_plural = "audit trail"
        default_permissions = ["view"]

    def __str__(self) -> str:
        return f"{self.actor} {self.action} {self.kind} {self.subject}"
