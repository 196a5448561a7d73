"""Log formats that an operator describes."""

from typing import TYPE_CHECKING

from django.core.exceptions import ValidationError
from django.db import models

if TYPE_CHECKING:
    from pipeline.parsing.formats import Format

MAX_SAMPLE = 100_000  # Characters.


class CustomFormat(models.Model):
    class Kind(models.TextChoices):
        PATTERN = "pattern", "Pattern with named groups"
        NGINX = "nginx", "nginx log_format"

    name = models.SlugField(
        max_length=100, unique=True, help_text="For a source's format, --format and ?format=."
    )
    kind = models.CharField(max_length=10, choices=Kind, default=Kind.PATTERN)
    definition = models.TextField(
        help_text="A pattern's groups time, level and message fill those parts of the record, "
        "and its other groups are fields. For nginx, paste the string or the whole directive."
    )
    sample = models.TextField(
        blank=True, max_length=MAX_SAMPLE, help_text="Lines to try it on. They are kept with it."
    )

    def __str__(self) -> str:
        return self.name

    def clean(self) -> None:
        from pipeline.parsing.formats import FORMAT_NAMES

        errors = {}
        if self.name in FORMAT_NAMES:
            errors["name"] = f"{self.name} is a built-in format. Choose another name."
        elif self.pk and (source := self.sources.exclude(format=self.name).first()):
            errors["name"] = f"The source {source} uses this format, so it keeps its name."
        try:
            if self.definition:
                self.compiled()
        except ValueError as error:
            errors["definition"] = str(error)
        if errors:
            raise ValidationError(errors)

    def compiled(self) -> "Format":
        """Raise ValueError if the definition is not sound. Loads Polars."""
        from pipeline.parsing.custom import from_nginx, from_pattern

        build = from_nginx if self.kind == self.Kind.NGINX else from_pattern
        return build(self.name, self.definition)
