"""What the matches' fields hold: their names, their common values, and sums of numbers."""

import json
import math
from collections import Counter, defaultdict
from difflib import get_close_matches
from heapq import nsmallest
from typing import Any

import polars as pl

from pipeline.parsing.frame import COMMON_FIELDS
from pipeline.search import counts, records
from pipeline.search.criteria import Search
from pipeline.search.errors import InvalidSearch
from pipeline.search.matching import ATTRIBUTES, value_of
from pipeline.search.snapshot import in_groups, take_snapshot

SAMPLE = 5_000
TOP_VALUES = 5
PERCENTILES = (50, 75, 90, 95, 99)
# Numbers share a bin if their sign, exponent and first 10 binary places agree. So those in a bin
# are within 0.1% of each other, and a factor of two takes 1,024 bins however many records come.
BIN_WIDTH = 1 << 42
NOT_FIELDS = {
    "time": "Every record has a time, but not as a field. To count by it, ask for a histogram.",
    "id": "Every record has an id of its own, but not as a field. Name a field, such as source.",
}


def overview(search: Search, limit: int | None = None) -> dict[str, Any]:
    """The fields of the newest matches, the most common first."""
    sample, more = records.page(search, SAMPLE)
    seen: dict[str, Counter[str]] = defaultdict(Counter)
    for column in sample["source", "level", "format", *COMMON_FIELDS]:
        if column.count():
            seen[column.name].update(column.drop_nulls().cast(pl.String).to_list())
    for extra in sample["extra"].drop_nulls():
        for name, value in json.loads(extra).items():
            if value is not None and name not in ATTRIBUTES:
                seen[name][as_text(value)] += 1
    names = sorted(seen, key=lambda name: (-seen[name].total(), name))
    return {
        "records": sample.height,
        "sampled": bool(more),
        "distinct": len(names),
        "fields": [described(name, seen[name]) for name in names[:limit]],
    }


def as_text(value: Any) -> str:
    if type(value) in (str, int):
        return str(value)
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def described(name: str, values: Counter[str]) -> dict[str, Any]:
    top = nsmallest(TOP_VALUES, values.items(), key=lambda each: (-each[1], each[0]))
    return {
        "name": name,
        "count": values.total(),
        "distinct": len(values),
        "values": [{"value": counts.typed(name, text), "count": count} for text, count in top],
    }


def similar_names(search: Search, name: str) -> list[str]:
    known = [field["name"] for field in overview(search)["fields"]]
    by_lower_case = {each.lower(): each for each in known if each != name}
    return [by_lower_case[each] for each in get_close_matches(name.lower(), by_lower_case)]


def count_by(search: Search, name: str) -> counts.Groups:
    """Refuses `time` and `id`, unless the log has fields of its own by those names."""
    groups = counts.count_by(search, name)
    if name in NOT_FIELDS and groups.counts.is_empty() and groups.missing:
        raise InvalidSearch("by", NOT_FIELDS[name])
    return groups


def stats(search: Search, name: str) -> dict[str, Any]:
    """A summary of all the field's numbers. `exact` is about the percentiles."""
    try:
        counts.check_field_name(name)
    except InvalidSearch:
        raise InvalidSearch("field", "Name a field that holds numbers, such as bytes.") from None
    bins = binned(search, value_of(name).cast(pl.Float64, strict=False))
    missing = int(bins.filter(pl.col("bin").is_null())["count"].sum())
    bins = bins.drop_nulls("bin").sort("min")
    count, total = int(bins["count"].sum()), float(bins["sum"].sum())
    if name in NOT_FIELDS and missing and not count:
        raise InvalidSearch("field", NOT_FIELDS[name])
    measures: dict[str, Any] = dict.fromkeys(["sum", "mean", "min", "max"])
    percentiles = dict.fromkeys((f"p{each}" for each in PERCENTILES), (None, True))
    if count:
        measures |= {"min": bins["min"][0], "max": bins["max"][-1]}
        if math.isfinite(total):
            measures |= {"sum": total, "mean": total / count}
        percentiles = {f"p{each}": at_rank(bins, -(-each * count // 100)) for each in PERCENTILES}
    measures |= {label: value for label, (value, _) in percentiles.items()}
    return {
        "field": name,
        "count": count,
        "missing": missing,
        **{label: whole_if_possible(value) for label, value in measures.items()},
        "exact": all(is_exact for _, is_exact in percentiles.values()),
    }


def binned(search: Search, value: pl.Expr) -> pl.DataFrame:
    """The `count`, `sum`, `min` and `max` of each bin. The null bin counts what is no number."""
    number = pl.col("number")

    def in_bins(matches: pl.LazyFrame) -> pl.LazyFrame:
        numbers = matches.select(number=value).select(pl.when(number.is_finite()).then(number))
        return numbers.group_by(bin=number.reinterpret(dtype=pl.Int64) // BIN_WIDTH).agg(
            counts.COUNT, sum=number.sum(), min=number.min(), max=number.max()
        )

    with take_snapshot() as snapshot:
        bins = in_bins(snapshot.waiting(search, value)).collect()
        for group in in_groups(snapshot.segments(search), search, "all"):
            more = snapshot.gather(search, group, in_bins)
            both = bins.vstack(more).group_by("bin")
            bins = both.agg(pl.sum("count", "sum"), pl.min("min"), pl.max("max"))
    return bins


def at_rank(bins: pl.DataFrame, rank: int) -> tuple[Any, bool]:
    """The number with this rank, counted from 1, or else one near it; and whether it is the one."""
    ranked = bins.with_columns(last=pl.col("count").cum_sum()).filter(pl.col("last") >= rank)
    count, low, high, last = ranked.select("count", "min", "max", "last").row(0)
    if rank == last - count + 1:
        return low, True
    return high, low == high or rank == last


def whole_if_possible(number: float | None) -> float | None:
    return (
        int(number)
        if number is not None and number.is_integer() and abs(number) < 2**53
        else number
    )
