"""A DATA_EXPORT job: every match of a search, written a page at a time."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import polars as pl
from django.utils import timezone

from pipeline.models import RecordCounter
from pipeline.parsing import frame
from pipeline.reports.running import counted_from, progress, searching, slot
from pipeline.search import counts, output, records
from pipeline.search.criteria import Search
from pipeline.search.matching import value_of
from scheduling.jobs.artifacts import writing_artifact

MAX_FIELDS = 100
ALL_COLUMNS = ("id", "time", "source", "level", "message", "raw", "format", "fields")


def check_export(values: dict[str, Any]) -> None:
    Search.parse(*(values.get(name, "") for name in ("query", "since", "until")))
    names = values.get("fields") or []
    if len(names) > MAX_FIELDS:
        raise ValueError(f"'fields' may name {MAX_FIELDS} columns, not {len(names)}.")
    for name, times in Counter(names).items():
        counts.check_field_name(name)
        if times > 1:
            raise ValueError(f"'fields' names {name!r} more than once.")
        if re.fullmatch(r"\*|\^.*\$", name):
            raise ValueError(f"'fields' takes names, not {name!r}. Leave it out to get all.")


def export(query: str, since: str, until: str, fields: list[str], form: str) -> dict[str, Any]:
    now = counted_from()
    name = f"logs-{timezone.localtime(now):%Y-%m-%d-%H%M%S}.{form}"
    written = 0

    def pages(search: Search) -> Iterator[pl.DataFrame]:
        nonlocal written
        total = counts.count(search)
        for page in records.pages(search):
            yield page.records
            written += page.records.height
            progress(written, total, "records")

    with searching(), writing_artifact(name) as path:
        search = Search.parse(query, since, until or ("now" if slot() else ""), now)
        chunks = pages(search.at_most("id", RecordCounter.read().last_id))
        if form == "parquet":
            write_parquet((each.select(columns(fields or ALL_COLUMNS)) for each in chunks), path)
        else:
            with path.open("w", encoding="utf-8", newline="") as file:
                file.writelines(as_text(chunks, fields, form))
    return {"file": name, "bytes": path.stat().st_size, "records": written}


def columns(names: Iterable[str]) -> list[pl.Expr]:
    typed = {"id": pl.col("id"), "time": pl.col("time"), "fields": frame.fields_json()}
    return [(typed[name] if name in typed else value_of(name)).alias(name) for name in names]


def as_text(chunks: Iterable[pl.DataFrame], fields: list[str], form: str) -> Iterator[str]:
    if not fields:
        yield from output.render_records(chunks, form, colour=False)
        return
    chosen = [
        output.ISO_TIME if name == "time" else column
        for name, column in zip(fields, columns(fields), strict=True)
    ]
    for number, chunk in enumerate(chunks):
        if form == "csv":
            yield output.as_csv(chunk.select(chosen), header=number == 0)
        else:
            line = frame.json_object(*map(json_member, fields, chosen))
            yield output.as_lines(chunk.with_columns(frame.fields_json()), line)


def json_member(name: str, value: pl.Expr) -> pl.Expr:
    """A field's value is text by now. In JSON it gets back the type that it had."""
    key = json.dumps(name, ensure_ascii=False)
    if name in ALL_COLUMNS:
        is_string = pl.lit(name not in ("id", "fields"))
    else:
        is_string = pl.col("fields").str.contains(rf'[{{,] ?{pl.escape_regex(key)} ?: ?"')
    literal = f"{key}:" + value.cast(pl.String).fill_null("null")
    return (
        pl.when(is_string & value.is_not_null()).then(frame.member(name, value)).otherwise(literal)
    )


def write_parquet(chunks: Iterable[pl.DataFrame], path: Path) -> None:
    """Polars cannot append to a Parquet file, but it can stream many files into one."""
    with TemporaryDirectory(dir=path.parent) as folder:
        parts = []
        for number, chunk in enumerate(chunks):
            parts.append(Path(folder, f"{number}.parquet"))
            chunk.write_parquet(parts[-1], compression="lz4")
        pl.scan_parquet(parts, glob=False).sink_parquet(path, row_group_size=records.CHUNK_RECORDS)
