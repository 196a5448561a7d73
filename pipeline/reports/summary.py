"""What a report says, apart from how it is drawn."""

from dataclasses import dataclass
from typing import NamedTuple

import polars as pl

from pipeline.reports.period import Period

INK, QUIET, LINE, RAISED = "#1c2529", "#5b686f", "#dfe4e6", "#f3f5f6"
BRAND, GOOD, WARN, BAD, GREY = "#0f766e", "#3f9d6b", "#e5a83b", "#d1453b", "#aab4b9"


class Figure(NamedTuple):
    label: str
    value: str
    colour: str = INK


class Chart(NamedTuple):
    title: str
    counts: pl.DataFrame  # `time` of the step, `series` and `count`.
    colours: dict[str, str]  # Of each series, from the bottom of a bar up.
    if_empty: str


class Bar(NamedTuple):
    """A cell that shows a share, from 0 to 1, beside its text."""

    share: float
    colour: str
    text: str


class Column(NamedTuple):
    title: str
    width: float  # In millimetres. Text starts at the left; the rest ends at the right.
    is_text: bool = False


class Table(NamedTuple):
    title: str
    columns: list[Column]
    rows: list[list[str | Bar]]
    if_empty: str
    note: str = ""


@dataclass
class Summary:
    title: str
    period: Period
    scope: str
    figures: list[Figure]
    chart: Chart
    tables: list[Table]
    data: pl.DataFrame  # The report as CSV.

    def as_text(self) -> str:
        figures = (f"{figure.label}: {figure.value}" for figure in self.figures)
        return "\n".join([self.title, str(self.period), self.scope, "", *figures, ""])


def percent(share: float | None) -> str:
    """Nearly none and nearly all never pass for none and all."""
    if share is None:
        return "-"
    if 0 < share < 0.001:
        return "<0.1%"
    return ">99.9%" if 0.999 < share < 1 else f"{share:.1%}"


def first_of(shown: int, total: int) -> str:
    return f"The first {shown:,} of {total:,}" if total > shown else ""
