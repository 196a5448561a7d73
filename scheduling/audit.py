from django.db.models import Model

from scheduling.jobs.payloads import storable
from scheduling.models import AuditEntry


def audit(by: str, action: str, subject: Model, detail: str = "") -> None:
    """Note an action in the audit trail. `detail` must hold no restricted payload."""
    AuditEntry.objects.create(
        actor=by[:200],
        action=action,
        kind=str(subject._meta.verbose_name),
        subject=str(subject)[:200],
        detail=storable(detail),
    )
