from typing import Any

from django.core.management import BaseCommand


class Command(BaseCommand):
    help = "Follow the sources' files and run the generator, until stopped."
    requires_system_checks = []

    def handle(self, **options: Any) -> None:
        from pipeline.inputs.collector import run_collector

        run_collector()
