from typing import Any

from django.core.management import BaseCommand, CommandError, CommandParser

from pipeline.models import Segment
from pipeline.storage.errors import SegmentError, SegmentLost, StoreUnavailable
from scheduling.management.terminal import actor


class Command(BaseCommand):
    help = "Check every segment against the catalogue, and name those that are missing or damaged."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "--give-up",
            action="store_true",
            help="go on without those segments: of their records, only the table's copies are kept",
        )

    def handle(self, *, give_up: bool, **options: Any) -> None:
        from pipeline.storage import availability
        from pipeline.storage import segments as catalogue

        if problem := availability.status()["problem"]:
            raise CommandError(problem)
        segments, faulty, lost = list(Segment.objects.live().order_by("id")), 0, []
        for segment in segments:
            try:
                catalogue.audit(segment)
            except StoreUnavailable as error:
                raise CommandError(error) from error
            except SegmentError as error:
                # A rotation may have deleted it since the list was made.
                if not Segment.objects.live().filter(pk=segment.pk).exists():
                    continue
                if give_up and isinstance(error, SegmentLost):
                    lost.append(segment)
                else:
                    self.stdout.write(str(error))
                    faulty += 1
        if lost:
            self.give_up(lost)
        if faulty:
            raise CommandError(f"Segments missing or damaged: {faulty:,} of {len(segments):,}.")
        verdict = "The rest are sound" if lost else "All are sound"
        self.stderr.write(f"Segments checked: {len(segments):,}. {verdict}.", style_func=str)

    def give_up(self, lost: list[Segment]) -> None:
        from pipeline.storage import salvage
        from pipeline.storage.segments import Superseded

        try:
            self.stdout.write(salvage.give_up(lost, by=actor()))
        except SegmentError as error:
            raise CommandError(error) from error
        except Superseded:
            raise CommandError("Another process has just removed one. Run this again.") from None
