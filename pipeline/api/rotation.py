from typing import Any

from rest_framework import serializers, viewsets
from rest_framework.request import Request
from rest_framework.response import Response

from pipeline.api.inputs import SettingsSerializer, SingletonViewSet
from pipeline.models import Rotation, RotationPolicy
from pipeline.storage import retention
from scheduling.access import needs_of
from scheduling.api.fields import WorkSerializer


class RotationPolicySerializer(SettingsSerializer):
    serializer_field_mapping = WorkSerializer.serializer_field_mapping  # For durations.
    would_delete = serializers.SerializerMethodField()

    class Meta:
        model = RotationPolicy
        fields = (*RotationPolicy.UPKEEP, *RotationPolicy.RETENTION, "would_delete")

    def get_would_delete(self, policy: RotationPolicy) -> dict[str, Any]:
        return retention.preview(policy)


class RotationPolicyViewSet(SingletonViewSet):
    """How records are sealed, compacted and deleted. With `?dry_run`, a change is only shown."""

    serializer_class = RotationPolicySerializer
    needs = needs_of(RotationPolicy, change="change")

    def get_view_name(self) -> str:
        return "Rotation policy"

    def change(self, request: Request) -> Response:
        serializer = self.validated(request)
        # Passing over a misspelt `dry_run` would delete records.
        if unknown := set(request.query_params) - {"dry_run", "format"}:
            problem = "This is not known here, so nothing was saved. To preview, add ?dry_run."
            raise serializers.ValidationError({name: [problem] for name in sorted(unknown)})
        if "dry_run" not in request.query_params:
            return super().change(request)
        for name, value in serializer.validated_data.items():
            setattr(serializer.instance, name, value)
        return Response(serializer.data)


class RotationSerializer(serializers.ModelSerializer):
    class Meta:
        model = Rotation
        fields = ("id", "started_at", "finished_at", *Rotation.OUTCOMES, "out_of_time", "problems")


class RotationViewSet(viewsets.ReadOnlyModelViewSet):
    """What each run of the rotation did, newest first."""

    queryset = Rotation.objects.all()
    serializer_class = RotationSerializer
    needs = needs_of(Rotation)
