from typing import Any

from django.contrib.staticfiles.management.commands import runserver

from logops.accounts import create_first_admin


class Command(runserver.Command):
    def handle(self, *args: Any, **options: Any) -> None:
        create_first_admin()
        super().handle(*args, **options)
