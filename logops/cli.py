"""The `logops` command, which is `manage.py` under another name."""

import gc
import os
import signal
import sys
from typing import NoReturn

from logops import __version__

HELP = """\
logops runs a team's scheduled work and keeps its logs.

Usage: logops COMMAND [OPTIONS]

Running
  up          Start everything: the site, the scheduler, workers and the collector
  web         Serve the site and the API only
  beat        Turn due schedules into jobs only
  worker      Run jobs only
  collect     Follow log sources only

Logs
  ingest      Store the records of log files
  parse       Show how log files are read, and store nothing
  search      Find, count or follow records
  generate    Make sample log records
  rotate      Seal and compact stored records, and apply retention
  verify      Check the stored segments against the catalogue

Scheduled work
  jobs        Submit, list, show, cancel, retry or stop jobs
  cron        Explain a cron expression and list its next times
  schedules   List, steer, export or apply schedules, or import a crontab

Administration
  token       Create, list or revoke API tokens
  backup      Save everything in one file, while logops runs
  restore     Fill a new installation, on either database, from a backup

`logops COMMAND --help` explains one command. Django's own, such as migrate, createsuperuser
and changepassword, work too: `logops help --commands` names them all.
"""

WITHOUT_DATABASE = {"check", "cron", "makemigrations", "migrate", "parse", "restore", "up"}
# Django gives these to every command. They work, but would crowd our own out of the help.
RARE_OPTIONS = {"--force-color", "--pythonpath", "--settings", "--verbosity", "--version"}


def main() -> None:
    arguments = sys.argv[1:]
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        run(arguments)
        sys.stdout.flush()
    except KeyboardInterrupt:
        fail("Interrupted.", 128 + signal.SIGINT)
    except BrokenPipeError:
        # Or Python would fail once more, when it flushes on its way out.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(128 + signal.SIGPIPE)  # The reader, such as `head`, has seen enough.
    except Exception as error:
        if "--traceback" in arguments:
            raise
        from django.core.management import CommandError

        fail(explain(error), error.returncode if isinstance(error, CommandError) else 1)


def run(arguments: list[str]) -> None:
    # These two answer without Django, so they are quick and work whatever the settings are.
    if arguments in ([], ["help"], ["--help"], ["-h"]):
        print(HELP, end="")
    elif arguments in (["version"], ["--version"]):
        print("logops", __version__)
    elif arguments[0] == "up" and "--demo" in arguments:
        from logops.demo import own_environment

        with own_environment():
            load_django()
            run_command(arguments)
    else:
        load_django()
        run_command(arguments)


def load_django() -> None:
    # Not a default: a value left over from another project would aim us at its database.
    os.environ["DJANGO_SETTINGS_MODULE"] = "logops.settings"
    gc.disable()  # Imports make many objects and next to no garbage.
    import django

    django.setup()
    gc.freeze()
    gc.enable()


def run_command(arguments: list[str]) -> None:
    from django.core.management import BaseCommand, execute_from_command_line, get_commands

    from logops.database import prepare_database

    command, *rest = arguments
    if command in get_commands():
        if command not in WITHOUT_DATABASE and "--help" not in rest:
            prepare_database()
        # With this, Django leaves a CommandError for `main` to report. Subcommands refuse it.
        rest = ["--traceback", *(word for word in rest if word != "--traceback")]
    BaseCommand.suppressed_base_arguments = RARE_OPTIONS
    execute_from_command_line(["logops", command, *rest])


def explain(error: Exception) -> str:
    from django.core.exceptions import ImproperlyConfigured
    from django.core.management import CommandError
    from django.db import OperationalError

    if isinstance(error, CommandError):
        return str(error)
    cause = str(error).strip().partition("\n")[0]
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    if isinstance(error, ImproperlyConfigured | OSError):
        return cause
    if isinstance(error, OperationalError):
        return f"Cannot use the database: {cause}"
    return f"{type(error).__name__}: {cause} (--traceback shows where)"


def fail(message: str, status: int) -> NoReturn:
    print(f"logops: {message}", file=sys.stderr)
    sys.exit(status)
