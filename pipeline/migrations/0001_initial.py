import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="LogRecord",
            fields=[
                ("id", models.BigIntegerField(primary_key=True, serialize=False)),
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
                ("message", models.TextField()),
                ("raw", models.TextField()),
                ("format", models.TextField()),
                ("fields", models.JSONField(default=dict)),
            ],
            options={
                "default_permissions": ("view",),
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
            ],
            options={
                "default_permissions": (),
                "constraints": [
                    models.CheckConstraint(condition=models.Q(("id", 1)), name="one_record_counter")
                ],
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
                    "modified_ns",
                    models.BigIntegerField(default=0, help_text="The file's time when written."),
                ),
            ],
            options={
                "default_permissions": ("view",),
                "indexes": [models.Index(fields=["state", "max_time"], name="segments_by_time")],
            },
        ),
    ]
