import hashlib
from datetime import datetime, timedelta
from uuid import UUID

from django.db import models
from django.utils import timezone

KEY_LIFETIME = timedelta(days=7)  # As long as Kafka keeps a message by default.
PRUNE_BATCH = 5000  # Bounds how long intake waits for the write lock.


class UsedKey(models.Model):
    """A key that has been seen, so that a retry or a replay is known for what it is."""

    id = models.UUIDField(primary_key=True)  # A digest, as a key is any text of any length.
    fingerprint = models.CharField(max_length=64, blank=True)  # Of the request that brought it.
    used_at = models.DateTimeField(default=timezone.now, db_index=True)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return str(self.id)

    @classmethod
    def use(cls, key: str, fingerprint: str = "") -> tuple["UsedKey", bool]:
        """Give the key's row, and whether this is its first use. Waits for a use in progress."""
        digest = UUID(bytes=hashlib.sha256(key.encode()).digest()[:16])
        return cls.objects.get_or_create(id=digest, defaults={"fingerprint": fingerprint})

    @classmethod
    def prune(cls, now: datetime) -> int:
        expired = cls.objects.filter(used_at__lt=now - KEY_LIFETIME).values("id")
        total = 0
        while deleted := cls.objects.filter(id__in=expired[:PRUNE_BATCH]).delete()[0]:
            total += deleted
        return total
