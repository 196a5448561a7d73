from django.core.management import CommandError

from pipeline.models import Source
from pipeline.paths import ProtectedPath, absolute, is_protected


def watch(pattern: str) -> Source:
    """Make sure that an enabled source collects this file, folder or glob."""
    pattern = absolute(pattern)
    if is_protected(pattern):
        raise CommandError(f"Cannot watch {pattern}: {ProtectedPath()}.")
    return Source.objects.update_or_create(pattern=pattern, defaults={"enabled": True})[0]
