"""Records by their order of arrival: one, those around it, and those that follow."""

import polars as pl

from pipeline.models import RecordCounter
from pipeline.search import records
from pipeline.search.criteria import Search
from pipeline.search.errors import InvalidSearch, NoSuchRecord
from pipeline.search.extremes import extremes

# On each side.
USUAL_CONTEXT = 10
MAX_CONTEXT = 100


def record(record_id: int) -> pl.DataFrame:
    if 0 < record_id <= RecordCounter.read().last_id:
        found = between(Search(), record_id, record_id)
        if found.height:
            return found
    raise NoSuchRecord(f"No stored record has the id {record_id}.")


def context(record_id: int, before: int | None, after: int | None) -> pl.DataFrame:
    """A record among its source's others. Ids follow the lines of a file, where times need not."""
    before, after = (USUAL_CONTEXT if each is None else each for each in (before, after))
    for parameter, count in (("before", before), ("after", after)):
        if not 0 <= count <= MAX_CONTEXT:
            raise InvalidSearch(parameter, f"Ask for 0 to {MAX_CONTEXT} records on each side.")
    source = Search().where(pl.col("source") == record(record_id)["source"].item())
    ids = [
        record_id,
        *extremes(source.at_most("id", record_id), "id", before + 1, highest=True),
        *extremes(source.at_least("id", record_id), "id", after + 1, highest=False),
    ]
    return between(source, min(ids), max(ids))


def between(search: Search, first_id: int, last_id: int) -> pl.DataFrame:
    pages = records.pages(search.at_least("id", first_id).at_most("id", last_id))
    return pl.concat(page.records for page in pages).sort("id")


def tail(search: Search, size: int, after_id: int | None) -> tuple[pl.DataFrame, int, bool]:
    """The next matches, the id to go on from, and whether records already wait beyond it.

    Without `after_id` it starts with the newest matches, oldest first.
    """
    last_id = RecordCounter.read().last_id
    if after_id is None:
        return records.page(search.at_most("id", last_id), size).records.reverse(), last_id, False
    if not 0 <= after_id <= last_id:
        problem = f"Ids go from 0 to {last_id} here. Leave this out to start from the newest."
        raise InvalidSearch("after", problem)
    found, through_id = records.arrivals(search, after_id)
    if found.height > size:
        found, through_id = found.head(size), found["id"][size - 1]
    return found, through_id, through_id < last_id
