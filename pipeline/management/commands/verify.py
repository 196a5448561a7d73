from typing import Any

from django.core.management import BaseCommand, CommandError

from pipeline.models import Segment
from pipeline.storage.errors import SegmentError, StoreUnavailable


class Command(BaseCommand):
    help = "Check every segment against the catalogue, and name those that are missing or damaged."
    requires_system_checks = []

    def handle(self, *args: Any, **options: Any) -> None:
        from pipeline.storage import availability
        from pipeline.storage import segments as catalogue

        if problem := availability.status()["problem"]:
            raise CommandError(problem)
        segments, faulty = list(Segment.objects.live().order_by("id")), 0
        for segment in segments:
            try:
                catalogue.audit(segment)
            except StoreUnavailable as error:
                raise CommandError(error) from error
            except SegmentError as error:
                # A rotation may have deleted it since the list was made.
                if Segment.objects.live().filter(pk=segment.pk).exists():
                    self.stdout.write(str(error))
                    faulty += 1
        if faulty:
            raise CommandError(f"Segments missing or damaged: {faulty:,} of {len(segments):,}.")
        self.stderr.write(f"Segments checked: {len(segments):,}. All are sound.", style_func=str)
