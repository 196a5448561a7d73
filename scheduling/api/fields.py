"""What serializers have in common."""

from collections.abc import Callable, Mapping
from typing import Any

from rest_framework import serializers

from scheduling.access import may_define
from scheduling.jobs.options import Priority, read_priority
from scheduling.models.durations import DurationField
from scheduling.triggers.durations import format_duration, parse_duration


def reading(read: Callable[[Any], Any], value: Any) -> Any:
    try:
        return read(value)
    except ValueError as error:
        raise serializers.ValidationError(str(error)) from None


class Duration(serializers.Field):
    def to_internal_value(self, data: Any) -> Any:
        return reading(parse_duration, data)

    def to_representation(self, value: Any) -> str:
        return format_duration(value)


class PriorityName(serializers.ChoiceField):
    def __init__(self) -> None:
        super().__init__(Priority.names, required=False, allow_null=True)

    def to_internal_value(self, data: Any) -> Any:
        return reading(read_priority, data)

    def to_representation(self, value: Any) -> str:
        return Priority(value).name


class StrictSerializer(serializers.Serializer):
    # A misspelt field would otherwise be dropped in silence, and its default would apply.

    def to_internal_value(self, data: Any) -> Any:
        known = {*self.fields, "csrfmiddlewaretoken"}
        if isinstance(data, Mapping) and (unknown := data.keys() - known):
            raise serializers.ValidationError({name: ["Unknown field."] for name in unknown})
        return super().to_internal_value(data)


class WorkSerializer(StrictSerializer, serializers.ModelSerializer):
    """For models with a task's `type`, its `payload` and the options of its jobs."""

    serializer_field_mapping = serializers.ModelSerializer.serializer_field_mapping | {
        DurationField: Duration
    }
    priority = PriorityName()

    def to_representation(self, instance: Any) -> dict[str, Any]:
        shown = super().to_representation(instance)
        request = self.context["request"]  # None from a command, whose user can read the database.
        if request and not isinstance(instance, Mapping) and not may_define(request, instance.type):
            shown["payload"] = None
        return shown
