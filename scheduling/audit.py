from collections.abc import Iterable

from django.db.models import Model

from scheduling.jobs.payloads import storable
from scheduling.models import AuditEntry


def audit(by: str, action: str, subject: Model, detail: str = "") -> None:
    """Note an action in the audit trail. `detail` must hold no restricted payload."""
    audit_all(by, [(action, subject, detail)])


def audit_all(by: str, actions: Iterable[tuple[str, Model, str]]) -> None:
    AuditEntry.objects.bulk_create(
        AuditEntry(
            actor=by[:200],
            action=action,
            kind=str(subject._meta.verbose_name),
            subject=str(subject)[:200],
            detail=storable(detail),
        )
        for action, subject, detail in actions
    )
