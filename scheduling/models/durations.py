from datetime import timedelta
from typing import Any

from django import forms
from django.core.exceptions import ValidationError
from django.db import models

from scheduling.triggers.durations import format_duration, parse_duration


def read_duration(value: Any) -> timedelta | None:
    try:
        return None if value in (None, "") else parse_duration(value)
    except ValueError as error:
        raise ValidationError(str(error)) from None


class DurationInput(forms.Field):
    def prepare_value(self, value: Any) -> Any:
        return format_duration(value) if isinstance(value, timedelta) else value

    def to_python(self, value: Any) -> timedelta | None:
        return read_duration(value)


class DurationField(models.DurationField):
    """A duration that is written as logops writes them: 90s, 1h30m."""

    def to_python(self, value: Any) -> timedelta | None:
        return read_duration(value)

    def formfield(self, *args: Any, **kwargs: Any) -> forms.Field | None:
        return super().formfield(*args, **{"form_class": DurationInput, **kwargs})
