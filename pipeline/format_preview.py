"""Shows how a custom format would read some lines. Importing this loads Polars."""

import json
from dataclasses import replace
from typing import Any

from django.utils import timezone

from pipeline.models.formats import MAX_SAMPLE, CustomFormat
from pipeline.parser_options import parser_options
from pipeline.parsing.frame import records_jsonl
from pipeline.parsing.parser import Flush, parse

MAX_RECORDS = 50


def preview(kind: str, definition: str, sample: str = "") -> list[dict[str, Any]]:
    """Return the first records, with the format `custom` or `plain`, or raise ValueError."""
    if len(sample) > MAX_SAMPLE:
        raise ValueError(f"The sample is longer than {MAX_SAMPLE:,} characters.")
    custom = CustomFormat(name="custom", kind=kind, definition=definition)
    options = replace(parser_options(), format=custom.compiled())
    parsed = parse(sample.encode(), options, state={}, written_at=timezone.now(), flush=Flush.ALL)
    lines = records_jsonl(parsed.frame.head(MAX_RECORDS)).split("\n")
    return [json.loads(line) for line in lines if line]
