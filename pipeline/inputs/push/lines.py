"""logops's own push: text lines, JSON Lines or a JSON array."""

import json
import re

import msgspec
import polars as pl
from django.utils import timezone

from pipeline.inputs.push.entries import Entry, records_of
from pipeline.inputs.push.limits import check_count, check_marks
from pipeline.parsing.parser import Flush, Options, parse

# Many text logs open with a bracket too, but hardly with one of these after it.
ARRAY = re.compile(rb'(?:\xef\xbb\xbf)?\s*(?=\[\s*[]{"])')


def read(body: bytes, options: Options, *, is_json: bool) -> pl.DataFrame:
    if lead := ARRAY.match(body):
        check_marks(body, is_json=True)
        try:
            items = msgspec.json.decode(body[lead.end() :], type=list[msgspec.Raw])
        except (msgspec.DecodeError, RecursionError) as error:
            if is_json:
                raise ValueError(f"The body is not a JSON array: {error}.") from None
        else:
            check_count(len(items))
            return records_of(map(entry_of, items), options).drop("source")
    check_count(max(body.count(b"\n"), body.count(b"\r")))
    return parse(body, options, state={}, written_at=timezone.now(), flush=Flush.ALL).frame


def entry_of(item: msgspec.Raw) -> Entry:
    if (data := bytes(item)).startswith(b'"'):
        return Entry(json.loads(data.decode(errors="replace")))
    return Entry(data.decode(errors="backslashreplace"))
