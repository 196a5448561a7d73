from dataclasses import asdict
from functools import partial
from typing import Any

from django.core.exceptions import PermissionDenied
from django.http import HttpResponse
from rest_framework import parsers, serializers, viewsets
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from scheduling.access import may, may_define, require_right_to_define
from scheduling.api.fields import StrictSerializer
from scheduling.schedules.applying import apply
from scheduling.schedules.exporting import export
from scheduling.schedules.yaml_text import MAX_BYTES


class BytesParser(parsers.BaseParser):
    media_type = "*/*"

    def parse(self, stream: Any, media_type: Any = None, parser_context: Any = None) -> Any:
        return {"file": stream.read(MAX_BYTES + 1)}


class ApplySerializer(StrictSerializer):
    dry_run = serializers.BooleanField(default=False)
    prune = serializers.BooleanField(default=False)


class DocumentViewSet(viewsets.GenericViewSet):
    """All schedules and calendars as one YAML file."""

    serializer_class = ApplySerializer
    parser_classes = [BytesParser]
    needs = dict.fromkeys(["export", "apply"], "scheduling.view_schedule")

    def perform_content_negotiation(self, request: Request, force: bool = False) -> Any:
        return super().perform_content_negotiation(request, force=True)  # Clients may ask for YAML.

    @action(detail=False)
    def export(self, request: Request) -> HttpResponse:
        """The file that `apply` takes. Payloads that you may not read are hidden."""
        text = export(partial(may_define, request), may(request, "scheduling.view_calendar"))
        return HttpResponse(text, content_type="application/yaml; charset=utf-8")

    @action(detail=False, methods=["post"])
    def apply(self, request: Request) -> Response:
        """Apply the YAML or JSON body, all or nothing. Add `?dry_run=true` or `?prune=true`."""
        options = self.get_serializer(data=request.query_params.dict())
        options.is_valid(raise_exception=True)
        changes = apply(
            dict(request.data).get("file", b""),
            by=request.user.get_username(),
            authorize=self.authorize,
            **options.validated_data,
        )
        shown = [asdict(change) for change in changes if change.action != "keep"]
        unchanged = len(changes) - len(shown)
        return Response({**options.validated_data, "changes": shown, "unchanged": unchanged})

    def authorize(self, code_name: str, *task_ids: str) -> None:
        if not may(self.request, permission := f"scheduling.{code_name}"):
            raise PermissionDenied(f"This file needs the permission {permission}.")
        require_right_to_define(self.request, *task_ids)
