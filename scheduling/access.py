"""Who may do what, for the admin and the API alike."""

from typing import Any

from django.core.exceptions import PermissionDenied

from scheduling.jobs.registry import is_restricted

DEFINE_COMMAND = "scheduling.define_command"


def may(request: Any, permission: str) -> bool:
    """Whether the user holds the permission, and their token, if they used one, covers it."""
    token = getattr(request, "auth", None)
    return (token is None or token.covers(permission)) and request.user.has_perm(permission)


def may_define(request: Any, task_id: str) -> bool:
    """Whether the user may set, or read, a payload of this task."""
    return not is_restricted(task_id) or may(request, DEFINE_COMMAND)


def require_right_to_define(request: Any, *task_ids: str) -> None:
    for task_id in task_ids:
        if not may_define(request, task_id):
            raise PermissionDenied(f"Defining a {task_id} needs the permission {DEFINE_COMMAND}.")
