import datetime

import django.core.validators
import django.db.models.deletion
import django.db.models.functions.comparison
import django.utils.timezone
from django.db import migrations, models

import pipeline.models.records
import scheduling.models.durations


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="CustomFormat",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "name",
                    models.SlugField(
                        help_text="For a source's format, --format and ?format=.",
                        max_length=100,
                        unique=True,
                    ),
                ),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("pattern", "Pattern with named groups"),
                            ("nginx", "nginx log_format"),
                        ],
                        default="pattern",
                        max_length=10,
                    ),
                ),
                (
                    "definition",
                    models.TextField(
                        help_text="A pattern's groups time, level and message fill those parts of the record, and its other groups are fields. For nginx, paste the string or the whole directive."
                    ),
                ),
                (
                    "sample",
                    models.TextField(
                        blank=True,
                        help_text="Lines to try it on. They are kept with it.",
                        max_length=100000,
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="LogRecord",
            fields=[
                ("id", pipeline.models.records.RowId(primary_key=True, serialize=False)),
                ("time", models.DateTimeField()),
                ("source", models.TextField()),
                (
                    "level",
                    models.CharField(
                        choices=[
                            ("unknown", "unknown"),
                            ("trace", "trace"),
                            ("debug", "debug"),
                            ("info", "info"),
                            ("warning", "warning"),
                            ("error", "error"),
                            ("critical", "critical"),
                        ],
                        max_length=8,
                    ),
                ),
                ("own_message", models.TextField(editable=False, null=True)),
                (
                    "message",
                    pipeline.models.records.Derived(
                        expression=django.db.models.functions.comparison.Coalesce(
                            "own_message", "raw"
                        ),
                        output_field=models.TextField(),
                    ),
                ),
                ("raw", models.TextField()),
                ("format", models.TextField()),
                ("fields", pipeline.models.records.TrustedJSON(default=dict)),
            ],
            options={
                "default_permissions": ("add", "view"),
            },
        ),
        migrations.CreateModel(
            name="Rotation",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("started_at", models.DateTimeField()),
                (
                    "finished_at",
                    models.DateTimeField(help_text="Empty if it runs, or was killed.", null=True),
                ),
                ("files_deleted", models.BigIntegerField(default=0)),
                ("records_deleted", models.BigIntegerField(default=0)),
                ("records_sealed", models.BigIntegerField(default=0)),
                ("rows_trimmed", models.BigIntegerField(default=0)),
                ("segments_compacted", models.BigIntegerField(default=0)),
                (
                    "out_of_time",
                    models.BooleanField(default=False, help_text="It left work to the next one."),
                ),
                ("problems", models.TextField(blank=True)),
            ],
            options={
                "default_permissions": ("view",),
            },
        ),
        migrations.CreateModel(
            name="SavedSearch",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=100, unique=True)),
                ("query", models.TextField(blank=True)),
                ("since", models.CharField(blank=True, max_length=100)),
                ("until", models.CharField(blank=True, max_length=100)),
            ],
            options={
                "verbose_name_plural": "saved searches",
                "ordering": ["name"],
            },
        ),
        migrations.CreateModel(
            name="Segment",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=100, unique=True)),
                (
                    "state",
                    models.CharField(
                        choices=[("DRAFT", "Draft"), ("LIVE", "Live"), ("DISCARDED", "Discarded")],
                        default="DRAFT",
                        max_length=9,
                    ),
                ),
                ("changed_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "deletion",
                    models.BigIntegerField(
                        help_text="Its number among the segments that retention deleted.",
                        null=True,
                        unique=True,
                    ),
                ),
                ("format_version", models.PositiveSmallIntegerField()),
                ("records", models.BigIntegerField()),
                (
                    "contents",
                    models.JSONField(help_text="The number of records for each source and level."),
                ),
                ("min_time", models.DateTimeField(verbose_name="oldest record")),
                ("max_time", models.DateTimeField(verbose_name="newest record")),
                (
                    "arrived_by",
                    models.DateTimeField(help_text="No record in it arrived later than this."),
                ),
                ("min_id", models.BigIntegerField()),
                ("max_id", models.BigIntegerField()),
                (
                    "id_offset",
                    models.BigIntegerField(
                        default=0,
                        help_text="Add this to the file's id column to get the record's id.",
                    ),
                ),
                (
                    "memory_bytes",
                    models.BigIntegerField(help_text="The size of its records once they are read."),
                ),
                ("file_bytes", models.BigIntegerField(default=0)),
                ("checksum", models.BigIntegerField(default=0, help_text="The file's CRC-32.")),
                (
                    "omitted",
                    models.JSONField(
                        default=dict,
                        editable=False,
                        help_text="Columns left out of the file: the one value of each, or true if it is derived.",
                    ),
                ),
                (
                    "layout",
                    models.JSONField(
                        editable=False,
                        help_text="Once indexed: the fields that are only in their column, and those never null.",
                        null=True,
                    ),
                ),
            ],
            options={
                "default_permissions": ("view",),
            },
        ),
        migrations.CreateModel(
            name="Source",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "pattern",
                    models.CharField(
                        help_text="A file, a folder, or a glob such as /var/log/**/*.log. Or syslog://:5514, to receive syslog on that port of 127.0.0.1.",
                        max_length=1000,
                        unique=True,
                    ),
                ),
                (
                    "exclude",
                    models.TextField(
                        blank=True,
                        help_text="Globs for names or whole paths to pass over, one a line.",
                    ),
                ),
                (
                    "host",
                    models.CharField(
                        blank=True,
                        help_text="Collect on this host only. Empty: on every host.",
                        max_length=255,
                    ),
                ),
                ("enabled", models.BooleanField(default=True)),
                (
                    "name",
                    models.CharField(
                        blank=True,
                        help_text="The records' source. Empty: each file's path.",
                        max_length=200,
                    ),
                ),
                (
                    "format",
                    models.CharField(
                        blank=True,
                        help_text="A built-in or custom format. Empty: recognise it.",
                        max_length=100,
                    ),
                ),
                (
                    "timezone",
                    models.CharField(
                        blank=True,
                        help_text="For times that name no zone. Empty: the site's.",
                        max_length=100,
                    ),
                ),
                ("encoding", models.CharField(default="utf-8", max_length=50)),
                (
                    "date_order",
                    models.CharField(
                        blank=True,
                        help_text="Of dates such as 01/02/2024: dmy, mdy or ymd.",
                        max_length=3,
                    ),
                ),
                (
                    "created_at",
                    models.DateTimeField(default=django.utils.timezone.now, editable=False),
                ),
            ],
        ),
        migrations.CreateModel(
            name="SourceStatistics",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("records", models.BigIntegerField(default=0)),
                ("rate", models.FloatField(default=0, help_text="Records a second.")),
                ("measured_records", models.BigIntegerField(default=0)),
                ("measured_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("name", models.TextField(unique=True)),
            ],
            options={
                "verbose_name_plural": "source statistics",
                "default_permissions": ("view",),
            },
        ),
        migrations.CreateModel(
            name="SourceStatus",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("records", models.BigIntegerField(default=0)),
                ("rate", models.FloatField(default=0, help_text="Records a second.")),
                ("measured_records", models.BigIntegerField(default=0)),
                ("measured_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("host", models.CharField(max_length=255)),
                ("files", models.PositiveIntegerField(default=0)),
                (
                    "lag",
                    models.BigIntegerField(default=0, help_text="Bytes that wait to be stored."),
                ),
                (
                    "dropped",
                    models.BigIntegerField(default=0, help_text="Syslog messages that were lost."),
                ),
                ("errors", models.JSONField(default=dict)),
                ("reported_at", models.DateTimeField(default=django.utils.timezone.now)),
            ],
            options={
                "verbose_name_plural": "statuses",
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="SourceTotal",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("source", models.TextField(unique=True)),
                ("records", models.BigIntegerField()),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="UsedKey",
            fields=[
                ("id", models.UUIDField(primary_key=True, serialize=False)),
                ("fingerprint", models.CharField(blank=True, max_length=64)),
                ("used_at", models.DateTimeField(db_index=True, default=django.utils.timezone.now)),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="FilePosition",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("host", models.CharField(max_length=255)),
                ("file_id", models.CharField(max_length=50, null=True)),
                ("path", models.TextField()),
                ("live_name", models.TextField(db_index=True)),
                ("head", models.BinaryField()),
                ("head_checksum", models.BigIntegerField(db_index=True)),
                ("offset", models.BigIntegerField(default=0)),
                ("tail_checksum", models.BigIntegerField(default=0)),
                ("state", models.JSONField(default=dict)),
                ("written_at", models.DateTimeField()),
                ("finished", models.CharField(blank=True, max_length=50)),
            ],
            options={
                "default_permissions": (),
                "constraints": [
                    models.UniqueConstraint(
                        fields=("host", "file_id"), name="one_position_per_file"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Generator",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("running", models.BooleanField(default=False)),
                (
                    "rate",
                    models.FloatField(
                        default=10,
                        help_text="Records a second, from all collectors together.",
                        validators=[
                            django.core.validators.MinValueValidator(0.01),
                            django.core.validators.MaxValueValidator(50000),
                        ],
                    ),
                ),
                (
                    "burst_factor",
                    models.FloatField(
                        default=1,
                        help_text="A burst multiplies the rate by this. 1: no bursts.",
                        validators=[django.core.validators.MinValueValidator(1)],
                    ),
                ),
                (
                    "burst_every",
                    models.PositiveIntegerField(
                        default=60,
                        help_text="Seconds from the start of one burst to the next.",
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(86400),
                        ],
                    ),
                ),
                (
                    "burst_seconds",
                    models.PositiveIntegerField(default=5, help_text="How long a burst lasts."),
                ),
                (
                    "format",
                    models.CharField(
                        choices=[
                            ("mixed", "mixed"),
                            ("access", "access"),
                            ("json", "json"),
                            ("logfmt", "logfmt"),
                            ("syslog", "syslog"),
                            ("plain", "plain"),
                        ],
                        default="mixed",
                        max_length=20,
                    ),
                ),
                (
                    "levels",
                    models.CharField(
                        default="debug=10,info=78,warning=8,error=3.9,critical=0.1",
                        help_text="The share of each level.",
                        max_length=200,
                    ),
                ),
                (
                    "seed",
                    models.BigIntegerField(
                        blank=True,
                        help_text="The same seed gives the same events. Empty: random.",
                        null=True,
                    ),
                ),
                (
                    "source",
                    models.CharField(
                        default="generator",
                        help_text="The name that stored records carry.",
                        max_length=200,
                    ),
                ),
                (
                    "output",
                    models.CharField(
                        blank=True,
                        help_text="Append to this file. Empty: store the records.",
                        max_length=1000,
                    ),
                ),
                ("records", models.BigIntegerField(default=0, editable=False)),
                ("made_until", models.DateTimeField(editable=False, null=True)),
                ("last_batch_at", models.DateTimeField(editable=False, null=True)),
                ("measured_rate", models.FloatField(default=0, editable=False)),
                ("readings", models.JSONField(default=list, editable=False)),
                ("error", models.TextField(blank=True, editable=False)),
            ],
            options={
                "verbose_name_plural": "generator",
                "default_permissions": ("view", "change"),
                "constraints": [
                    models.CheckConstraint(condition=models.Q(("id", 1)), name="one_generator")
                ],
            },
        ),
        migrations.CreateModel(
            name="RecordCounter",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("last_id", models.BigIntegerField(default=0)),
                ("sealed_id", models.BigIntegerField(default=0)),
                ("waiting_records", models.BigIntegerField(default=0)),
                ("waiting_bytes", models.BigIntegerField(default=0)),
                ("waiting_since", models.DateTimeField(null=True)),
                ("deletions", models.BigIntegerField(default=0)),
                ("store_marker", models.CharField(blank=True, max_length=30)),
            ],
            options={
                "default_permissions": (),
                "constraints": [
                    models.CheckConstraint(condition=models.Q(("id", 1)), name="one_record_counter")
                ],
            },
        ),
        migrations.CreateModel(
            name="RotationPolicy",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "seal_after",
                    scheduling.models.durations.DurationField(
                        default=datetime.timedelta(0),
                        help_text="Seal once a row has waited this long. 0s: at every rotation.",
                    ),
                ),
                (
                    "seal_records",
                    models.PositiveIntegerField(
                        default=5000, help_text="Seal sooner if this many rows wait."
                    ),
                ),
                (
                    "table_records",
                    models.PositiveIntegerField(
                        blank=True,
                        help_text="How many of the newest records stay in the table. Empty: LOGOPS_TABLE_RECORDS.",
                        null=True,
                    ),
                ),
                (
                    "compact",
                    models.BooleanField(default=True, help_text="Merge and recompress segments."),
                ),
                (
                    "cold_after",
                    scheduling.models.durations.DurationField(
                        default=datetime.timedelta(days=1),
                        help_text="Segments that arrived longer ago are recompressed.",
                    ),
                ),
                (
                    "keep_for",
                    scheduling.models.durations.DurationField(
                        blank=True,
                        help_text="Delete the records that arrived longer ago, such as 30d. Empty: keep them.",
                        null=True,
                    ),
                ),
                (
                    "max_mib",
                    models.PositiveIntegerField(
                        blank=True,
                        help_text="While the segments take more, delete the first to arrive. Empty: no limit.",
                        null=True,
                        validators=[django.core.validators.MinValueValidator(1)],
                        verbose_name="size limit in MiB",
                    ),
                ),
                (
                    "keep_at_least",
                    scheduling.models.durations.DurationField(
                        blank=True,
                        help_text="Delete nothing younger, even past the size limit.",
                        null=True,
                    ),
                ),
            ],
            options={
                "verbose_name_plural": "rotation policy",
                "default_permissions": ("view", "change"),
                "constraints": [
                    models.CheckConstraint(
                        condition=models.Q(("id", 1)), name="one_rotation_policy"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="SegmentIndex",
            fields=[
                (
                    "segment",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to="pipeline.segment",
                    ),
                ),
                ("block_records", models.IntegerField()),
                ("summary", models.BinaryField(null=True)),
                ("common_words", models.BinaryField(null=True)),
                ("rare_words", models.BinaryField(null=True)),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.AddIndex(
            model_name="segment",
            index=models.Index(fields=["state", "max_time"], name="segments_by_time"),
        ),
        migrations.AddField(
            model_name="source",
            name="custom_format",
            field=models.ForeignKey(
                editable=False,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="sources",
                to="pipeline.customformat",
            ),
        ),
        migrations.AddField(
            model_name="sourcestatus",
            name="source",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="statuses",
                to="pipeline.source",
            ),
        ),
        migrations.AddConstraint(
            model_name="sourcestatus",
            constraint=models.UniqueConstraint(
                fields=("source", "host"), name="one_status_per_host"
            ),
        ),
    ]
