"""Who may do what, for the admin and the API alike."""

from typing import Any

from django.core.exceptions import PermissionDenied

from scheduling.jobs.registry import all_tasks

DEFINE_COMMAND = "scheduling.define_command"


def may(request: Any, permission: str) -> bool:
    """Whether the user holds the permission, and their token, if they used one, covers it."""
    token = getattr(request, "auth", None)
    return (token is None or token.covers(permission)) and request.user.has_perm(permission)


def lacking(request: Any, task_id: str) -> str | None:
    """The permission that the user would need to set or read the task's payloads and artifacts."""
    if (task := all_tasks().get(task_id)) is None:
        return None
    needed = [DEFINE_COMMAND, *task.needs] if task.restricted else task.needs
    return next((each for each in needed if not may(request, each)), None)


def may_define(request: Any, task_id: str) -> bool:
    return lacking(request, task_id) is None


def require_right_to_define(request: Any, *task_ids: str) -> None:
    for task_id in task_ids:
        if permission := lacking(request, task_id):
            raise PermissionDenied(f"The task {task_id} needs the permission {permission}.")
