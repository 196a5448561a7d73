"""Groups the matches' messages into templates. Each record counts under exactly one."""

import re
from collections import defaultdict
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any

import polars as pl

from pipeline.parsing import frame
from pipeline.search import query
from pipeline.search.counts import tally
from pipeline.search.criteria import Search
from pipeline.search.cursor import MICROSECOND
from pipeline.search.extremes import extremes
from pipeline.search.histogram import span_of
from pipeline.search.shapes import ANY_WORD, TELLING, WORD, fits, headline, shape

SAMPLE = 50_000
MAX_SHAPES = 3_000  # Only the most common shapes suggest templates, though any may fit one.
VARIANTS = 4  # So many different words in one place show that it holds a value.
EARLIEST = datetime.min.replace(tzinfo=UTC)


def patterns(search: Search, limit: int | None = None) -> dict[str, Any]:
    """The most common first. `new` is None if the search has no start to look before."""
    sample, is_sampled = latest(search)
    found = grouped(sample)
    templates = found["template"][:limit].to_list()
    new = absent_before(search, templates) if search.since and templates else None
    return {
        "records": int(found["count"].sum()),
        "sampled": is_sampled,
        "distinct": found.height,
        "patterns": [
            {
                "pattern": template,
                "count": count,
                "new": None if new is None else template in new,
                "example": example,
                "query": query.narrowed(search.query, f"like:{query.quote(template)}"),
            }
            for template, count, example in found[:limit].iter_rows()
        ],
    }


def latest(search: Search) -> tuple[Search, bool]:
    """Only the last matches to arrive, and whether that leaves any out."""
    ids = extremes(search, "id", SAMPLE + 1, highest=True)
    return (search.at_least("id", ids[-2]), True) if len(ids) > SAMPLE else (search, False)


def grouped(search: Search, *columns: str) -> pl.DataFrame:
    """`template`, the columns, `count` and `example`, largest first."""
    shapes = tally(search, shape().alias("shape"), *map(pl.col, columns), example=headline())
    ranked = shapes.sort("count", "shape", descending=[True, False])
    templates = templates_of(ranked["shape"].unique(maintain_order=True))
    return (
        shapes.group_by(pl.col("shape").replace(templates).alias("template"), *columns)
        .agg(pl.sum("count"), pl.max("example"))
        .sort(-pl.col("count"), "template", *columns)
    )


def templates_of(shapes: pl.Series) -> dict[str, str]:
    """The template of each shape that shares one. No shape fits two, so their queries are exact."""
    chosen: dict[str, str] = {}
    for template in suggested(shapes[:MAX_SHAPES]):
        members = fitting(shapes, template)
        if chosen.keys().isdisjoint(members):
            chosen |= dict.fromkeys(members, template)
    return chosen


def fitting(shapes: pl.Series, template: str) -> list[str]:
    return shapes.to_frame("shape").filter(fits(pl.col("shape"), template))["shape"].to_list()


def suggested(shapes: Iterable[str]) -> list[str]:
    """Templates for shapes that differ in a word, the most general first."""
    by_punctuation = defaultdict(set)
    for text in shapes:
        by_punctuation[tuple(re.split(WORD, text))].add(tuple(re.findall(WORD, text)))
    templates = [
        "".join(mark + word for mark, word in zip(marks, (*words, ""), strict=True))
        for marks, sentences in by_punctuation.items()
        for words in generalised(sentences, len(marks) - 1)
        if ANY_WORD in words
    ]
    return sorted(templates, key=lambda template: (-template.count(ANY_WORD), template))


def generalised(sentences: set[tuple[str, ...]], length: int) -> set[tuple[str, ...]]:
    count = 0
    while len(sentences) != count and len(sentences) > 1:
        count = len(sentences)
        for place in reversed(range(length)):
            alike = defaultdict(set)
            for words in sentences:
                if not re.search(TELLING, value := words[place], re.ASCII):
                    alike[tuple(ANY_WORD if word == value else word for word in words)].add(words)
            for general, variants in alike.items():
                if (len(variants) >= VARIANTS or general in variants) and says_enough(general):
                    sentences = sentences - variants | {general}
    return sentences


def says_enough(words: tuple[str, ...]) -> bool:
    """Keeps "Server started" apart from "Server stopped", and a request with its status."""
    fixed = sum("<" not in word for word in words)
    return fixed > max(1, words.count(ANY_WORD)) and words[0] != ANY_WORD


def absent_before(search: Search, templates: list[str]) -> set[str]:
    """Those that no match fits in the period of the same length that ends where this one starts."""
    if not (span := span_of(search)):
        return set()
    first, last = span
    start = first - min(last - first + MICROSECOND, first - EARLIEST)
    before = Search.parse(search.query, start.isoformat(), first.isoformat(), search.asked_at)
    sample, is_sampled = latest(before)
    absent = absent_from(sample, templates)
    if is_sampled and absent:
        # A shape costs far more than a look for one of its words.
        clues = [max(re.findall("[A-Za-z]*", template), key=len) for template in absent]
        text = pl.concat_str(frame.message(), "method", "path", ignore_nulls=True)
        absent = absent_from(before.where(text.str.contains("|".join(clues))), absent)
    return set(absent)


def absent_from(search: Search, templates: list[str]) -> list[str]:
    shapes = tally(search, shape().alias("shape"))["shape"]
    present = shapes.to_frame().select(
        fits(pl.col("shape"), each).any().alias(str(number))
        for number, each in enumerate(templates)
    )
    return [each for each, found in zip(templates, present.row(0), strict=True) if not found]
