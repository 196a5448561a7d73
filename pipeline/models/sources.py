"""What is collected, how far each file has been read, and how that is going."""

import re
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any

from django.conf import settings
from django.core.exceptions import ValidationError
from django.db import models
from django.utils.timezone import now

from pipeline.models.formats import CustomFormat
from pipeline.parser_options import OPTION_NAMES, parser_options
from pipeline.paths import is_protected

if TYPE_CHECKING:
    from pipeline.parsing.parser import Options

REPORT_INTERVAL = timedelta(seconds=30)  # A collector reports this often when nothing changes.
SYSLOG = "syslog://"
SYSLOG_ADDRESS = re.compile(rf"{SYSLOG}([A-Za-z0-9.-]{{0,63}}|\[[0-9A-Fa-f:.]+\]):([0-9]{{1,5}})")


class Source(models.Model):
    # These decide which paths are read and which ports opened, so only a superuser sets them.
    SUPERUSER_FIELDS = ("pattern", "exclude", "host", "enabled")

    pattern = models.CharField(
        max_length=1000,
        unique=True,
        help_text="A file, a folder, or a glob such as /var/log/**/*.log. "
        "Or syslog://:5514, to receive syslog on that port of 127.0.0.1.",
    )
    exclude = models.TextField(
        blank=True, help_text="Globs for names or whole paths to pass over, one a line."
    )
    host = models.CharField(
        max_length=255, blank=True, help_text="Collect on this host only. Empty: on every host."
    )
    enabled = models.BooleanField(default=True)
    name = models.CharField(
        max_length=200, blank=True, help_text="The records' source. Empty: each file's path."
    )
    format = models.CharField(
        max_length=100, blank=True, help_text="A built-in or custom format. Empty: recognise it."
    )
    # Follows `format`, so that the database keeps a format that is in use.
    custom_format = models.ForeignKey(
        CustomFormat, models.PROTECT, null=True, editable=False, related_name="sources"
    )
    timezone = models.CharField(
        max_length=100, blank=True, help_text="For times that name no zone. Empty: the site's."
    )
    encoding = models.CharField(max_length=50, default="utf-8")
    date_order = models.CharField(
        max_length=3, blank=True, help_text="Of dates such as 01/02/2024: dmy, mdy or ymd."
    )
    created_at = models.DateTimeField(default=now, editable=False)

    def __str__(self) -> str:
        return self.name or self.pattern

    def save(self, **options: Any) -> None:
        self.custom_format = CustomFormat.objects.filter(name=self.format).first()
        super().save(**options)

    def clean(self) -> None:
        errors = {}
        if self.is_syslog:
            if not 0 < self.address[1] < 65536:
                errors["pattern"] = "Give a port, as in syslog://:5514 or syslog://0.0.0.0:5514."
            if self.format:
                errors["format"] = "Leave it empty: the format in a syslog message is recognised."
        elif self.pattern and not self.pattern.startswith("/"):
            errors["pattern"] = f"{self.pattern} is not a full path. Start it with a slash."
        elif self.pattern and is_protected(self.pattern):
            errors["pattern"] = f"{self.pattern} is part of logops's own data or secrets."
        for field in OPTION_NAMES:
            try:
                if value := getattr(self, field):
                    parser_options(**{field: value})
            except ValueError as error:
                errors[field] = str(error)
        if errors:
            raise ValidationError(errors)

    @property
    def is_syslog(self) -> bool:
        return self.pattern.startswith(SYSLOG)

    @property
    def address(self) -> tuple[str, int]:
        """Where to receive syslog. The port is 0 if the pattern names none."""
        found = SYSLOG_ADDRESS.fullmatch(self.pattern)
        host, port = found.groups() if found else ("", 0)
        return host.strip("[]") or "127.0.0.1", int(port)

    @property
    def state(self) -> str:
        if not self.enabled:
            return "disabled"
        if not self.current_statuses():
            return "no collector"
        if any(status.errors for status in self.current_statuses()):
            return "errors"
        return "collecting" if self.is_syslog or self.total("files") else "no files"

    def status_here(self) -> "models.QuerySet[SourceStatus]":
        return SourceStatus.objects.filter(source=self, host=settings.LOGOPS_HOST_NAME)

    def current_statuses(self) -> list["SourceStatus"]:
        since = now() - 3 * REPORT_INTERVAL
        return [each for each in self.statuses.all() if self.enabled and each.reported_at > since]

    def total(self, figure: str) -> float:
        """Add up `files`, `lag` or `rate` over the collectors that are at work."""
        return sum(getattr(status, figure) for status in self.current_statuses())

    def options(self) -> "Options":
        return parser_options(self.format, self.timezone, self.encoding, self.date_order)


class Metered(models.Model):
    """A count of records, and how fast it grew between its last two measurements."""

    records = models.BigIntegerField(default=0)
    rate = models.FloatField(default=0, help_text="Records a second.")
    measured_records = models.BigIntegerField(default=0)
    measured_at = models.DateTimeField(default=now)

    class Meta:
        abstract = True

    def measure(self, at: datetime) -> int:
        """Work out the rate, and return how many records are new. The caller saves."""
        added = max(0, self.records - self.measured_records)
        self.rate = round(added / max(1, (at - self.measured_at).total_seconds()), 2)
        self.measured_records, self.measured_at = self.records, at
        return added


class SourceStatus(Metered):
    """What one host's collector reports about a source."""

    source = models.ForeignKey(Source, models.CASCADE, related_name="statuses")
    host = models.CharField(max_length=255)
    files = models.PositiveIntegerField(default=0)
    lag = models.BigIntegerField(default=0, help_text="Bytes that wait to be stored.")
    dropped = models.BigIntegerField(default=0, help_text="Syslog messages that were lost.")
    errors = models.JSONField(default=dict)  # Path -> cause.
    reported_at = models.DateTimeField(default=now)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["source", "host"], name="one_status_per_host")
        ]
        default_permissions = ()
        verbose_name_plural = "statuses"

    def __str__(self) -> str:
        return self.host


class SourceStatistics(Metered):
    """The stored records that carry one source name, whichever input they came by."""

    name = models.TextField(unique=True)

    class Meta:
        default_permissions = ("view",)
        verbose_name_plural = "source statistics"

    def __str__(self) -> str:
        return self.name


class FilePosition(models.Model):
    """How far one file's content has been stored. It follows that content into copies."""

    host = models.CharField(max_length=255)
    # "device:inode" of the file that holds the content. Null once that file holds something else.
    file_id = models.CharField(max_length=50, null=True)  # noqa: DJ001
    path = models.TextField()  # Where the content was first seen; rotation does not change it.
    live_name = models.TextField(db_index=True)
    head = models.BinaryField()  # The content's first bytes.
    head_checksum = models.BigIntegerField(db_index=True)
    offset = models.BigIntegerField(default=0)  # Counts decompressed bytes.
    tail_checksum = models.BigIntegerField(default=0)  # Of the last bytes before the offset.
    state = models.JSONField(default=dict)  # The parser's, at the offset.
    written_at = models.DateTimeField()  # The file's modification time when it was last read.
    # Size and time of a compressed file that was read to its end, to spare decompressing it again.
    finished = models.CharField(max_length=50, blank=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["host", "file_id"], name="one_position_per_file")
        ]
        default_permissions = ()

    def __str__(self) -> str:
        return f"{self.path} at byte {self.offset}"
