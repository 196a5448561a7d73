from typing import Any

from django.core.management import BaseCommand

from logops.processes import roles


class Command(BaseCommand):
    help = "Turn due schedules into jobs. Any number may run at once."
    requires_system_checks = []

    def handle(self, **options: Any) -> None:
        roles.supervise({"beat": roles.beat})
