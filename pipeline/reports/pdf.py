"""Lays a summary out on A4 pages. Lengths are in millimetres."""

import math
from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from itertools import accumulate
from pathlib import Path
from tempfile import TemporaryDirectory

from pipeline.reports.canvas import Canvas
from pipeline.reports.summary import BRAND, GREY, LINE, QUIET, RAISED, Bar, Summary, Table

LEFT, RIGHT, TOP, BOTTOM = 15, 195, 18, 278
WIDTH = RIGHT - LEFT
LINE_HEIGHT, ROW_PADDING, GAP = 4.2, 1.3, 3
CHART_HEIGHT, AXIS_WIDTH, MAX_LABELS = 48, 12, 7


def write_pdf(summary: Summary, path: Path) -> None:
    with TemporaryDirectory() as scratch:
        pdf = Report(summary, Path(scratch))
        pdf.add_page()
        pdf.heading()
        pdf.figures()
        pdf.chart()
        for table in summary.tables:
            pdf.listing(table)
        pdf.output(str(path))


class Report(Canvas):
    def __init__(self, summary: Summary, scratch: Path) -> None:
        super().__init__(scratch)
        self.summary = summary
        self.top: float = TOP  # Where the next thing goes.
        self.set_auto_page_break(False)
        self.set_title(f"{summary.title}, {summary.period}")
        self.set_creator("logops")

    def header(self) -> None:
        self.box(0, 0, self.w, 3, BRAND)
        self.top = TOP

    def footer(self) -> None:
        self.pen(7.5, QUIET)
        self.rule(LEFT, RIGHT, BOTTOM + 5)
        self.put(LEFT, BOTTOM + 9, WIDTH, f"{self.summary.title}, {self.summary.period}")
        self.put(LEFT, BOTTOM + 9, WIDTH, f"Page {self.page_no()}", "R")

    def make_room(self, height: float) -> bool:
        """Start a new page if this much would not fit, and say so."""
        if full := self.top + height > BOTTOM:
            self.add_page()
        return full

    def heading(self) -> None:
        self.pen(22, bold=True)
        self.put(LEFT, self.top, WIDTH, self.summary.title)
        self.pen(12, BRAND, bold=True)
        self.put(LEFT, self.top + 1, WIDTH, "logops", "R")
        self.pen(10)
        self.put(LEFT, self.top + 9, WIDTH, str(self.summary.period))
        self.top += 14.5
        self.pen(8.5, QUIET)
        for line in self.wrap(self.summary.scope, WIDTH):
            self.make_room(LINE_HEIGHT)
            self.put(LEFT, self.top, WIDTH, line)
            self.top += LINE_HEIGHT
        self.top += 2

    def figures(self) -> None:
        self.make_room(19)
        pitch = (WIDTH + GAP) / len(self.summary.figures)
        for number, figure in enumerate(self.summary.figures):
            x = LEFT + number * pitch
            self.box(x, self.top, pitch - GAP, 19, RAISED, radius=1.5)
            self.pen(8, QUIET)
            self.put(x + 3.5, self.top + 5.5, pitch, figure.label)
            self.pen(min(16, 145 / len(figure.value)), figure.colour, bold=True)
            self.put(x + 3.5, self.top + 12.5, pitch, figure.value)
        self.top += 19

    def section(self, title: str, note: str, room: float) -> None:
        self.top += 11
        self.make_room(room)
        self.pen(12, bold=True)
        self.put(LEFT, self.top, WIDTH, title)
        self.pen(8, QUIET)
        self.put(LEFT, self.top + 0.4, WIDTH, note, "R")
        self.top += 5

    def nothing(self, text: str, height: float) -> None:
        self.box(LEFT, self.top, WIDTH, height, RAISED, radius=1.5)
        self.pen(9.5, QUIET)
        self.put(LEFT, self.top + height / 2, WIDTH, text, "C")
        self.top += height

    def chart(self) -> None:
        chart, period = self.summary.chart, self.summary.period
        self.section(f"{chart.title} per {period.step.name}", "", CHART_HEIGHT + 25)
        if chart.counts.is_empty():
            return self.nothing(chart.if_empty, CHART_HEIGHT)
        bars: dict[datetime, Counter[str]] = {time: Counter() for time in period.steps()}
        for time, series, count in chart.counts.select("time", "series", "count").iter_rows():
            bars.setdefault(time, Counter())[series] += count
        self.legend(sum(bars.values(), Counter()))
        self.top += 7 + CHART_HEIGHT
        scale = self.grid(max(bar.total() for bar in bars.values()))
        pitch = (WIDTH - AXIS_WIDTH) / len(bars)
        labelled = next(n for n in (1, 2, 4, 6, 8, 12, 50) if len(bars) / n <= MAX_LABELS)
        for number, (time, bar) in enumerate(sorted(bars.items())):
            x, y = LEFT + AXIS_WIDTH + number * pitch, self.top
            for series, colour in chart.colours.items():
                if bar[series]:
                    height = max(bar[series] * scale, 0.25)  # A single error still shows.
                    y -= height
                    self.box(x + pitch * 0.12, y, pitch * 0.76, height, colour)
            if number % labelled == 0:
                self.box(x + pitch / 2 - 0.08, self.top, 0.16, 1.2, GREY)
                label = f"{time:{period.step.label}}"
                width = self.get_string_width(label)
                self.put(min(x + (pitch - width) / 2, RIGHT - width), self.top + 3.8, width, label)
        self.top += 4

    def legend(self, totals: Counter[str]) -> None:
        self.pen(8, QUIET)
        x: float = LEFT
        for series, colour in self.summary.chart.colours.items():
            if totals[series]:
                text = f"{series} {short(totals[series])}"
                self.box(x, self.top - 0.2, 2.4, 2.4, colour, radius=0.5)
                self.put(x + 3.6, self.top + 1, 30, text)
                x += self.get_string_width(text) + 8.5

    def grid(self, highest: int) -> float:
        """Draw lines at round numbers, and return the height that stands for one."""
        rounds = (digit * 10**power for power in range(20) for digit in (1, 2, 5))
        step = next(each for each in rounds if highest <= 5 * each)
        lines = math.ceil(highest / step)
        self.pen(7.5, QUIET)
        for number in range(lines + 1):
            y = self.top - CHART_HEIGHT * number / lines
            self.rule(LEFT + AXIS_WIDTH, RIGHT, y, LINE if number else GREY)
            self.put(LEFT, y, AXIS_WIDTH - 2, short(number * step), "R")
        return CHART_HEIGHT / (lines * step)

    def listing(self, table: Table) -> None:
        self.section(table.title, table.note if table.rows else "", 30)
        if not table.rows:
            return self.nothing(table.if_empty, 16)
        self.titles(table)
        for row in table.rows:
            self.pen(8.5)
            cells = [
                self.wrap(str(cell), column.width - GAP) if column.is_text else [cell]
                for cell, column in zip(row, table.columns, strict=True)
            ]
            if self.make_room(max(map(len, cells)) * LINE_HEIGHT + 2 * ROW_PADDING):
                self.titles(table)
                self.pen(8.5)
            self.row(table, cells, LINE)

    def titles(self, table: Table) -> None:
        self.pen(7.5, QUIET, bold=True)
        self.row(table, [[column.title] for column in table.columns], GREY)

    def row(self, table: Table, cells: Sequence[Sequence[str | Bar]], underline: str) -> None:
        lefts = accumulate((column.width for column in table.columns), initial=LEFT)
        for x, column, lines in zip(lefts, table.columns, cells, strict=False):
            for number, line in enumerate(lines):
                y = self.top + ROW_PADDING + (number + 0.5) * LINE_HEIGHT
                if isinstance(line, Bar):
                    length = column.width - 20
                    self.box(x + 7, y - 1, length, 2, LINE)
                    self.box(x + 7, y - 1, length * line.share, 2, line.colour)
                text = line.text if isinstance(line, Bar) else line
                self.put(x, y, column.width, text, "L" if column.is_text else "R")
        self.top += max(map(len, cells)) * LINE_HEIGHT + 2 * ROW_PADDING
        self.rule(LEFT, RIGHT, self.top, underline)


def short(count: int) -> str:
    for unit, size in (("B", 10**9), ("M", 10**6), ("k", 10**3)):
        if count >= max(size, 10_000):
            return f"{count / size:.1f}".removesuffix(".0") + unit
    return f"{count:,}"
