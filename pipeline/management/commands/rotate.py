from typing import Any

from django.core.management import BaseCommand, CommandError


class Command(BaseCommand):
    help = "Seal waiting records into segments, trim the table and compact small segments."
    requires_system_checks = []

    def handle(self, *args: Any, **options: Any) -> None:
        from pipeline.storage.rotation import RotationError, rotate

        try:
            done = rotate()
        except RotationError as error:
            raise CommandError(error) from error
        summary = ", ".join(f"{name.replace('_', ' ')}: {count:,}" for name, count in done.items())
        self.stderr.write(f"{summary.capitalize()}.", style_func=str)
