"""The report on logs: how much came, from where, and which errors."""

import polars as pl

from pipeline.reports.period import Period
from pipeline.reports.summary import (
    BAD,
    BRAND,
    GREY,
    INK,
    WARN,
    Bar,
    Chart,
    Column,
    Figure,
    Summary,
    Table,
    first_of,
    percent,
)
from pipeline.search.counts import tally
from pipeline.search.criteria import Search
from pipeline.search.patterns import grouped

TOP = 10
LEVEL_COLOURS = {
    "critical": "#7d1a14",
    "error": BAD,
    "warning": WARN,
    "info": "#5aa9a0",
    "debug": "#8fb4dd",
    "trace": "#c5d8ee",
    "unknown": GREY,
}
IS_ERROR = pl.col("level").is_in(["error", "critical"])
COUNT = pl.col("count")


def summarise_logs(search: Search, query: str, period: Period) -> Summary:
    keys = period.step_of(pl.col("time")), pl.col("source"), pl.col("level").cast(pl.String)
    counts = tally(search, *keys).sort("time", "source", "level")
    sources = (
        counts.group_by("source")
        .agg(
            COUNT.sum(),
            warnings=COUNT.filter(pl.col("level") == "warning").sum(),
            errors=COUNT.filter(IS_ERROR).sum(),
        )
        .sort("count", "source", descending=[True, False])
    )
    total, warnings, errors = sources.drop("source").sum().row(0)
    return Summary(
        title="Log report",
        period=period,
        scope=f"Records that match: {query}" if query.strip() else "All records",
        figures=[
            Figure("Records", f"{total:,}"),
            Figure("Errors", f"{errors:,}", BAD if errors else INK),
            Figure("Warnings", f"{warnings:,}"),
            Figure("Error rate", percent(errors / total if total else None)),
            Figure("Sources", f"{sources.height:,}"),
        ],
        chart=Chart(
            "Records",
            counts.rename({"level": "series"}),
            LEVEL_COLOURS,
            "No records in this period",
        ),
        tables=[top_sources(sources, total), top_errors(search)] if total else [],
        data=counts.select(pl.col("time").dt.to_string("%F %T"), "source", "level", records=COUNT),
    )


def top_sources(sources: pl.DataFrame, total: int) -> Table:
    columns = [
        Column("Source", 76, is_text=True),
        Column("Records", 22),
        Column("Warnings", 20),
        Column("Errors", 20),
        Column("Share", 42),
    ]
    rows: list[list[str | Bar]] = [
        [
            source,
            *(f"{count:,}" for count in counts),
            Bar(counts[0] / total, BRAND, percent(counts[0] / total)),
        ]
        for source, *counts in sources.head(TOP).iter_rows()
    ]
    return Table("Top sources", columns, rows, "", first_of(TOP, sources.height))


def top_errors(search: Search) -> Table:
    ranked = grouped(search.where(IS_ERROR), "source")
    columns = [
        Column("Message", 116, is_text=True),
        Column("Source", 42, is_text=True),
        Column("Records", 22),
    ]
    rows: list[list[str | Bar]] = [
        [example, source, f"{count:,}"]
        for _, source, count, example in ranked.head(TOP).iter_rows()
    ]
    note = "One message stands for all that differ only in values, such as numbers and ids"
    return Table("Top errors", columns, rows, "No errors in this period", note)
