import fcntl
import multiprocessing
from argparse import ArgumentParser
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand, CommandError
from django.db import connections

from logops import demo
from logops.accounts import prepare_accounts
from logops.data_folder import open_private
from logops.database import migrate
from logops.health import reach_broker
from logops.processes import roles
from logops.processes.web import WebServer


class Command(BaseCommand):
    help = "Start everything: the site, the scheduler, workers and the collector."
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        roles.add_address_options(parser)
        parser.add_argument(
            "--watch",
            action="extend",
            nargs="+",  # The shell expands a glob that is not in quotes.
            default=[],
            metavar="GLOB",
            help="Follow these log files, now and on later starts. Put a glob in quotes.",
        )
        parser.add_argument(
            "--demo",
            action="store_true",
            help="Run a made-up shop, in a folder of its own that is deleted afterwards.",
        )

    def handle(self, *, host: str, port: int, watch: list[str], **options: Any) -> None:
        if options["demo"] and not demo.mail_socket:  # Abbreviated, say: the settings are real.
            raise CommandError("Start the demo as `logops up --demo`, spelled out.")
        with only_one_up():
            web = WebServer(host, port)
            migrate()
            try:
                reach_broker()
            except Exception as error:
                raise CommandError(f"Cannot reach the broker: {error}") from error
            add_sources(watch)
            self.stderr.write(f"Data folder: {settings.LOGOPS_DATA_DIR}", style_func=str)
            prepare_accounts()
            everything = {"web": web.run, "beat": roles.beat, "collector": roles.collector}
            if options["demo"]:
                from logops.demo import outbox, shop

                shop.open_shop()
                everything["outbox"] = outbox.receive_mail
            roles.supervise({**everything, **roles.workers([])}, web.announce_if_ready)


@contextmanager
def only_one_up() -> Iterator[None]:
    with open_private(settings.LOGOPS_DATA_DIR / "up.lock") as lock:
        try:
            fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)  # Unlike flock, no fork inherits it.
        except (BlockingIOError, PermissionError):
            raise CommandError(
                f"`logops up` is already running on {settings.LOGOPS_DATA_DIR}. "
                "Stop it first, or set LOGOPS_DATA_DIR to another folder."
            ) from None
        yield


def add_sources(patterns: list[str]) -> None:
    from pipeline.inputs.sources import watch

    # In a child: checking a source may run Polars, which would then hang in every role.
    connections.close_all()
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as child:
        for pattern in patterns:
            child.submit(watch, pattern).result()
