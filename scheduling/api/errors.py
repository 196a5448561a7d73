from typing import Any

from django.core.exceptions import ValidationError
from rest_framework import serializers, status, views
from rest_framework.response import Response

from scheduling.errors import Conflict


def handle_exception(error: Exception, context: Any) -> Response | None:
    """Lets views call the same functions as the admin, and leave their refusals uncaught."""
    if isinstance(error, Conflict):
        return Response({"detail": str(error)}, status.HTTP_409_CONFLICT)
    if isinstance(error, ValidationError):
        error = serializers.ValidationError(serializers.as_serializer_error(error))
    return views.exception_handler(error, context)
