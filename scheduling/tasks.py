"""The job types that every installation has, and the queue's own upkeep."""

from typing import Any

from django.utils import timezone

from scheduling import SYSTEM_QUEUE, tracked_task
from scheduling.jobs.pruning import prune
from scheduling.jobs.types.command import check_command, run_command
from scheduling.jobs.types.http import call, check_request, read_request
from scheduling.jobs.types.mail import check_email, send_mail


@tracked_task("EMAIL", description="Send a mail", check=check_email)
def email(to: str | list[str], subject: str, body: str) -> dict[str, str]:
    return {"message_id": send_mail(to, subject, body)}


@tracked_task(
    "COMMAND", description="Run a shell line", restricted=True, max_attempts=1, check=check_command
)
def command(
    command: str,
    cwd: str | None = None,
    env: dict[str, str] | None = None,
    stdin: str | None = None,
) -> dict[str, int]:
    run_command(command, cwd, env or {}, stdin or "")
    return {"exit_code": 0}


@tracked_task(
    "HTTP", description="Call a URL", restricted=True, max_attempts=1, check=check_request
)
def http(
    url: str, method: str | None = None, headers: dict[str, str] | None = None, body: Any = None
) -> dict[str, Any]:
    return call(read_request(url, method, headers, body))


@tracked_task(
    "jobs.prune_history",
    description="Delete old jobs with their output and artifacts, and other old history",
    every="300s",
    queue=SYSTEM_QUEUE,
    max_attempts=1,
    keep_successes=False,
)
def prune_history() -> dict[str, int]:
    return prune(timezone.now())
