"""Matches over time, by level."""

import math
from bisect import bisect_right
from datetime import UTC, datetime, timedelta
from typing import Any

from django.utils import timezone

from pipeline.parsing.levels import LEVELS
from pipeline.search.counts import count_over_time
from pipeline.search.criteria import Search
from pipeline.search.cursor import MICROSECOND
from pipeline.search.errors import InvalidSearch
from pipeline.search.extremes import extremes
from pipeline.search.steps import STEPS, Step

USUAL_BUCKETS = 120
MAX_BUCKETS = 2000
YEARS = range(100, 9900)  # Leaves room to round a time to a step in any zone.


def span_of(search: Search) -> tuple[datetime, datetime] | None:
    """The first and last moment covered. An open end is that of the matches, if there are any."""
    first = [search.since] if search.since else extremes(search, "time", highest=False)
    if not first or (search.until and search.until <= first[0]):
        return None
    if search.until:
        last = [search.until - MICROSECOND]
    else:
        last = extremes(search, "time", highest=True)
        if search.since and search.is_relative:
            last.append(search.asked_at)
    return (first[0], max(last)) if last and first[0] <= max(last) else None


def histogram(search: Search, every: str = "") -> dict[str, Any]:
    """Every bucket of the span, oldest first. Without `every`, a round step is chosen."""
    step = Step.parse(every) if every else None
    if not (span := span_of(search)):
        return {"count": 0, "step": (step or STEPS[0]).every, "buckets": []}
    first, last = span
    for parameter, moment in (("since", first), ("until", last)):
        if moment.year not in YEARS:
            problem = f"A histogram covers the years {YEARS[0]} to {YEARS[-1]}. Set {parameter}."
            raise InvalidSearch(parameter, problem)
    step = step or Step.fitting(last - first, USUAL_BUCKETS)
    if (last - first).total_seconds() / step.seconds >= MAX_BUCKETS:
        problem = f"Steps of {step.every} make more than {MAX_BUCKETS:,} buckets."
        raise InvalidSearch("step", f"{problem} Take a longer step, or a shorter time range.")

    starts = step.starts(first.astimezone(UTC), last.astimezone(UTC))
    levels = [dict.fromkeys(LEVELS, 0) for _ in starts]
    # Local days and months differ in length, so they are summed from a step that divides them all.
    unit = timedelta(seconds=math.gcd(step.seconds, *(int(each.timestamp()) for each in starts)))
    # What arrives meanwhile may lie outside the span.
    within = search.at_least("time", first).at_most("time", last)
    counts = count_over_time(within, unit, by_level=True)
    for time, level, count in counts.select("time", "level", "count").iter_rows():
        levels[bisect_right(starts, time) - 1][level] += count
    buckets = [
        {"time": timezone.localtime(start).isoformat(), "count": sum(by.values()), "levels": by}
        for start, by in zip(starts, levels, strict=True)
    ]
    return {"count": int(counts["count"].sum()), "step": step.every, "buckets": buckets}
