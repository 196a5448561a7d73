"""Ways to call the parser that give records as users see them."""

import json
from datetime import UTC, datetime
from itertools import pairwise

from pipeline.parsing.frame import records_jsonl
from pipeline.parsing.parser import Flush, Options, parse

WRITTEN = datetime(2025, 6, 15, 12, tzinfo=UTC)


class Feed:
    """A caller of the parser, which keeps the state as JSON and the bytes not yet consumed."""

    def __init__(self, written_at=WRITTEN, max_records=None, **options):
        self.options = Options(**options)
        self.arguments = {"written_at": written_at, "max_records": max_records}
        self.pending = b""
        self.state = "{}"

    def __call__(self, data=b"", flush=Flush.NONE):
        self.pending += data.encode() if isinstance(data, str) else data
        records = []
        while True:
            frame, consumed, state = parse(
                self.pending,
                self.options,
                state=json.loads(self.state),
                flush=flush,
                **self.arguments,
            )
            assert frame.height <= (self.arguments["max_records"] or frame.height)
            self.pending, self.state = self.pending[consumed:], json.dumps(state)
            records += map(json.loads, records_jsonl(frame).split("\n")[:-1])
            if frame.height != self.arguments["max_records"]:
                return records


def read(data, cuts=(), **options):
    feed = Feed(**options)
    places = [0, *sorted(cuts), len(data)] if cuts else []
    records = [record for start, end in pairwise(places) for record in feed(data[start:end])]
    records += feed(b"" if cuts else data, Flush.ALL)
    assert not feed.pending
    return records


def read_one(data, **options):
    [record] = read(data, **options)
    return record


def column(name, data, **options):
    return [record[name] for record in read(data, **options)]


def clock(record):
    """The record's time in UTC, written shortly."""
    return record["time"].removesuffix("+00:00").removesuffix(".000000").replace("T", " ")
