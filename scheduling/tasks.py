"""The job types that every installation has, and the queue's own upkeep."""

from scheduling import tracked_task
from scheduling.jobs.types.command import check_command, run_command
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
