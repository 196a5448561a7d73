from typing import Any

from django.utils import timezone
from rest_framework import serializers, viewsets
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from scheduling.api.fields import StrictSerializer
from scheduling.triggers.cron import DIALECTS
from scheduling.triggers.preview import DEFAULT_COUNT, PreviewError, preview

OPTIONAL: dict[str, Any] = {"default": None, "allow_null": True, "allow_blank": True}


class PreviewSerializer(StrictSerializer):
    cron = serializers.CharField()
    dialect = serializers.ChoiceField(DIALECTS, help_text="Inferred if left out.", **OPTIONAL)
    timezone = serializers.CharField(max_length=100, help_text="An IANA name.", **OPTIONAL)
    after = serializers.CharField(max_length=100, help_text="ISO 8601; or now.", **OPTIONAL)
    count = serializers.IntegerField(default=DEFAULT_COUNT)


class CronViewSet(viewsets.GenericViewSet):
    serializer_class = PreviewSerializer
    needs = {"preview": "scheduling.view_schedule"}

    @action(detail=False, methods=["post"])
    def preview(self, request: Request) -> Response:
        """The next times of a cron expression, with its meaning in English and any warnings."""
        serializer = self.get_serializer(data=request.data)
        serializer.is_valid(raise_exception=True)
        asked = serializer.validated_data
        try:
            result = preview(
                asked["cron"],
                dialect=asked["dialect"],
                zone=asked["timezone"] or timezone.get_default_timezone(),
                after=asked["after"],
                count=asked["count"],
            )
        except PreviewError as error:
            raise serializers.ValidationError({error.field: [str(error)]}) from error
        return Response(vars(result) | {"next": [time.isoformat() for time in result.next]})
