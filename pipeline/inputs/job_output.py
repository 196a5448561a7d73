"""Stores what jobs print as log records, each line once.

One call of the parser reads the output of many attempts, since a call costs as much as a
thousand lines. A marker line goes between them, which no record can continue across.
"""

import re
import secrets
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from itertools import accumulate, groupby

import polars as pl
from django.db.models import OuterRef, Subquery, Value
from django.db.models.functions import Coalesce, Length
from django.utils import timezone

from pipeline.parsing import frame
from pipeline.parsing.parser import Flush, Options, parse
from pipeline.storage.batches import MAX_TABLE_BATCH, store
from scheduling.models import Job, OutputChunk

POLL_INTERVAL = 0.25  # Seconds. Workers save output as often.
BATCH_CHUNKS = 2_000
BATCH_BYTES = 2 << 20
SAME_BREATH = timedelta(seconds=0.5)  # A record may go on in a chunk that is saved this soon.

TRACEBACK = "Traceback (most recent call last):"
# Unless an error was logged just before it, or it is chained to another, it is a record itself.
LONE_TRACEBACK = re.compile(
    rb"(?m)^((?!.*(?:ERROR|CRITICAL|WARN)).+\n)(?=%s)" % re.escape(TRACEBACK).encode()
)
# W3C directives and the parts of container lines would reach past a marker.
FAR_REACHING = re.compile(rb'#Fields:| std(?:out|err) P |\{"log":')
OUR_FIELDS = ("job_id", "attempt", "task")


class AlreadyLogged(Exception):
    """Another collector was quicker."""


@dataclass
class Passage:
    """Output that one attempt wrote in one go."""

    job_id: int
    attempt: int
    written_at: datetime
    start: int
    data: bytes

    def goes_on_with(self, other: "Passage") -> bool:
        end = (self.job_id, self.attempt, self.start + len(self.data))
        return end == (other.job_id, other.attempt, other.start) and (
            other.written_at - self.written_at < SAME_BREATH or not self.data.endswith(b"\n")
        )


def log_job_output(now: float = 0) -> float:
    """Store one batch of the output that is waiting, and return how long to wait."""
    waiting = OutputChunk.objects.filter(logged=False)
    sizes = dict(waiting.order_by("id").values_list("id", Length("data"))[:BATCH_CHUNKS])
    if not sizes:
        return POLL_INTERVAL
    bytes_before = accumulate(sizes.values(), initial=0)
    ids = [pk for pk, before in zip(sizes, bytes_before, strict=False) if before < BATCH_BYTES]
    # Not a join, which would leave the output of a pruned job waiting for ever.
    task = Subquery(Job.objects.filter(pk=OuterRef("job_id")).values("type"))
    chunks = (
        waiting.filter(id__in=ids)
        .annotate(task=Coalesce(task, Value("unknown")))
        .order_by("task", "job_id", "attempt", "start")
        .values_list("task", "id", "job_id", "attempt", "written_at", "start", "data")
    )
    for name, group in groupby(chunks, key=lambda row: row[0]):
        rows = list(group)
        passages = joined([Passage(*row[2:6], bytes(row[6])) for row in rows])
        records = pl.concat(as_records(name, each) for each in read_together(passages))
        advance = partial(mark_logged, [row[1] for row in rows])
        with suppress(AlreadyLogged):
            store(f"job:{name}", records, advance=advance, backlog=len(records) > MAX_TABLE_BATCH)
    return POLL_INTERVAL if len(ids) == len(sizes) < BATCH_CHUNKS else 0


def mark_logged(ids: list[int]) -> None:
    if OutputChunk.objects.filter(id__in=ids, logged=False).update(logged=True) != len(ids):
        raise AlreadyLogged


def joined(pieces: list[Passage]) -> list[Passage]:
    passages = pieces[:1]
    for piece in pieces[1:]:
        if passages[-1].goes_on_with(piece):
            passages[-1].data += piece.data
        else:
            passages.append(piece)
    return passages


def read_together(passages: list[Passage]) -> list[list[Passage]]:
    groups: list[list[Passage]] = [[]]
    for passage in passages:
        groups[-1].append(passage)
        if FAR_REACHING.search(passage.data):
            groups.append([])
    return [group for group in groups if group]


def as_records(task: str, passages: list[Passage]) -> pl.DataFrame:
    # No job can guess the marker. Its time makes the parser join stack traces, as in any log.
    marker = f"time=2000-01-01T00:00:00Z level=info msg={secrets.token_hex(8)}"
    line = marker.encode() + b"\n"
    parts = [(each, text) for each in passages for text in split_at_tracebacks(each.data)]
    data = b"".join(line + text.removesuffix(b"\n") + b"\n" for _, text in parts)
    now = timezone.now()
    options = Options(zone=timezone.get_default_timezone(), inherit_times=False)
    records = parse(data, options, state={}, written_at=now, flush=Flush.ALL).frame

    is_marker = records["raw"] == marker
    origins = pl.DataFrame(
        [(each.job_id, each.attempt, each.written_at) for each, _ in parts],
        schema={"job_id": pl.Int64, "attempt": pl.Int64, "written_at": frame.SCHEMA["time"]},
        orient="row",
    )
    # A job that prints a field with one of our names must not pass for another job.
    clash = rf'([{{,] ?)"({"|".join(OUR_FIELDS)})"( ?:)'
    is_traceback = pl.col("raw").str.starts_with(TRACEBACK)
    return (
        records.hstack(origins[is_marker.cum_sum() - 1])
        .filter(~is_marker)
        .with_columns(
            pl.col("extra").str.replace_all(clash, '${1}"printed_${2}"${3}'),
            task=pl.lit(task),
            time=pl.when(pl.col("time") == now).then("written_at").otherwise("time"),
            level=pl.when(is_traceback).then(pl.lit("error")).otherwise("level"),
        )
        .with_columns(frame.add_fields(*(frame.member(name, pl.col(name)) for name in OUR_FIELDS)))
        .select(pl.col(name).cast(dtype) for name, dtype in frame.SCHEMA.items())
    )


def split_at_tracebacks(data: bytes) -> list[bytes]:
    cuts = [0, *(found.end() for found in LONE_TRACEBACK.finditer(data))]
    return [data[start:end] for start, end in zip(cuts, [*cuts[1:], len(data)], strict=True)]
