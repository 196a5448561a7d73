import copy
from typing import Any

from django.db import transaction
from django_filters import rest_framework as filters
from rest_framework import serializers, viewsets
from rest_framework.exceptions import PermissionDenied

from scheduling.access import may, needs_of, require_right_to_define
from scheduling.alerts.registry import all_conditions
from scheduling.api.editing import AuditedViewSet
from scheduling.api.fields import StrictSerializer, WorkSerializer
from scheduling.audit import audit_edit, stored
from scheduling.models import Alert, AlertRule, Silence


class AlertSerializer(serializers.ModelSerializer):
    class Meta:
        model = Alert
        fields = ["id", "rule", "subject", "text", "path", "opened_at", "resolved_at"]


class AlertFilter(filters.FilterSet):
    open = filters.BooleanFilter("resolved_at", lookup_expr="isnull")
    rule = filters.ModelChoiceFilter(queryset=AlertRule.objects.all())


class AlertViewSet(viewsets.ReadOnlyModelViewSet):
    """What rules have found, newest first. `open=true` gives what needs attention now."""

    queryset = Alert.objects.all()
    serializer_class = AlertSerializer
    filterset_class = AlertFilter
    needs = needs_of(Alert)

    def get_queryset(self) -> Any:
        return Alert.objects.visible(lambda permission: may(self.request, permission))


class EditingViewSet(AuditedViewSet, viewsets.ModelViewSet):
    """Saves what the model's own checks pass, and notes it in the audit trail."""

    def check_rights(self, row: Any) -> None:
        pass

    @transaction.atomic
    def perform_update(self, serializer: Any, **fixed: Any) -> None:
        row = copy.copy(serializer.instance) or serializer.Meta.model()
        self.check_rights(row)
        before, values = stored(row), serializer.validated_data | fixed
        channels = values.pop("channels", None)
        for name, value in values.items():
            setattr(row, name, value)
        self.check_rights(row)
        row.full_clean()
        row.save()
        if channels is not None:
            row.channels.set(channels)
        audit_edit(self.request.user.get_username(), row, before)
        serializer.instance = row

    def perform_destroy(self, instance: Any) -> None:
        self.check_rights(instance)
        super().perform_destroy(instance)


class AlertRuleSerializer(WorkSerializer):
    priority = None  # type: ignore[assignment]

    class Meta:
        model = AlertRule
        fields = [
            *("id", "name", "enabled", "condition", "query", "threshold", "duration", "only"),
            *("exclude", "notify", "channels", "remind_every", "type", "payload", "checked_at"),
        ]


class AlertRuleViewSet(EditingViewSet):
    """What to watch, whom to tell, and which job to submit."""

    queryset = AlertRule.objects.prefetch_related("channels")
    serializer_class = AlertRuleSerializer
    needs = needs_of(AlertRule)

    def check_rights(self, row: AlertRule) -> None:
        require_right_to_define(self.request, row.type)
        kind = all_conditions().get(row.condition)
        if kind and not may(self.request, kind.needs):
            raise PermissionDenied(f"The condition {kind.id} needs the permission {kind.needs}.")


class SilenceSerializer(StrictSerializer, serializers.ModelSerializer):
    class Meta:
        model = Silence
        fields = ["id", "rule", "only", "starts_at", "ends_at", "reason", "created_by"]


class SilenceViewSet(EditingViewSet):
    """Times in which some alerts send no message and submit no job."""

    queryset = Silence.objects.all()
    serializer_class = SilenceSerializer
    needs = needs_of(Silence)

    def perform_create(self, serializer: Any) -> None:
        self.perform_update(serializer, created_by=self.request.user.get_username())
