from argparse import ArgumentParser
from typing import Any

from django.core.management import BaseCommand, CommandError

from logops.processes import roles
from scheduling.jobs.options import read_queue


class Command(BaseCommand):
    help = "Run jobs."
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "--queue",
            action="append",
            default=[],
            metavar="NAME",
            help="Read this queue instead of the default one and logops' own. May be repeated.",
        )

    def handle(self, *, queue: list[str], **options: Any) -> None:
        try:
            queues = [read_queue(name) for name in queue]
        except ValueError as error:
            raise CommandError(f"{error} For several queues, repeat --queue.") from None
        roles.supervise(roles.workers(queues))
