from copy import copy
from typing import Any

from rest_framework import serializers, viewsets
from rest_framework.exceptions import PermissionDenied
from rest_framework.request import Request
from rest_framework.response import Response

from pipeline.models import Generator, Source, SourceStatus
from pipeline.parser_options import OPTION_NAMES
from scheduling.access import needs_of
from scheduling.api.editing import AuditedViewSet
from scheduling.api.fields import StrictSerializer


class SettingsSerializer(StrictSerializer, serializers.ModelSerializer):
    """Applies the model's own checks, and keeps its SUPERUSER_FIELDS from everybody else."""

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        model: Any = self.Meta.model
        edited = copy(self.instance) or model()
        locked = getattr(edited, "SUPERUSER_FIELDS", ())
        for name, value in attrs.items():
            guarded = name in locked and value != getattr(edited, name)
            if guarded and not self.context["request"].user.is_superuser:
                raise PermissionDenied(f"Only a superuser may set `{name}`.")
            setattr(edited, name, value)
        edited.clean()
        return attrs


class SourceStatusSerializer(serializers.ModelSerializer):
    class Meta:
        model = SourceStatus
        fields = ("host", "files", "records", "rate", "lag", "dropped", "errors", "reported_at")


class SourceSerializer(SettingsSerializer):
    collectors = SourceStatusSerializer(source="statuses", many=True, read_only=True)

    class Meta:
        model = Source
        fields = ("id", *Source.SUPERUSER_FIELDS, "name", *OPTION_NAMES, "state", "collectors")


class SourceViewSet(AuditedViewSet, viewsets.ModelViewSet):
    """The files and syslog ports that collectors read. Only a superuser decides which."""

    queryset = Source.objects.prefetch_related("statuses")
    serializer_class = SourceSerializer
    filterset_fields = ("enabled",)
    needs = needs_of(Source)

    def perform_destroy(self, instance: Source) -> None:
        if not self.request.user.is_superuser:
            raise PermissionDenied("Only a superuser may delete a source.")
        super().perform_destroy(instance)


class GeneratorSerializer(SettingsSerializer):
    class Meta:
        model = Generator
        fields = (*Generator.SETTINGS, "measured_rate", "records", "error")


class SingletonViewSet(AuditedViewSet, viewsets.GenericViewSet):
    """For a model with one row, which is shown and changed where a router would only list."""

    pagination_class = None
    filter_backends = ()

    @classmethod
    def as_view(cls, actions: Any = None, **options: Any) -> Any:
        return super().as_view({**actions, "put": "change", "patch": "change"}, **options)

    def get_object(self) -> Any:
        serializer: Any = self.serializer_class
        return serializer.Meta.model.load()

    def validated(self, request: Request) -> serializers.BaseSerializer:
        partial = request.method == "PATCH"
        serializer = self.get_serializer(self.get_object(), data=request.data, partial=partial)
        serializer.is_valid(raise_exception=True)
        return serializer

    def list(self, request: Request) -> Response:
        return Response(self.get_serializer(self.get_object()).data)

    def change(self, request: Request) -> Response:
        serializer = self.validated(request)
        self.perform_update(serializer)
        return Response(serializer.data)


class GeneratorViewSet(SingletonViewSet):
    """The generator of sample records. Set `running` to start or stop it."""

    serializer_class = GeneratorSerializer
    needs = needs_of(Generator, change="change")

    def get_view_name(self) -> str:
        return "Generator"
