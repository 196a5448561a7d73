"""The `logops` command, which is `manage.py` under another name."""

import os
import sys

import django
from django.core.management import execute_from_command_line

WITHOUT_DATABASE = {"check", "cron", "help", "makemigrations", "migrate", "parse", "up"}


def main() -> None:
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "logops.settings")
    django.setup()
    if len(sys.argv) > 1 and sys.argv[1] not in WITHOUT_DATABASE:
        from logops.database import prepare_database

        prepare_database()
    execute_from_command_line(sys.argv)
