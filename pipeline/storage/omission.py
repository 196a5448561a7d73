"""What a fresh segment's file leaves out, to be quick to write, and how reading fills it in."""

import polars as pl

from pipeline.parsing import access

# By column: its one value, or True if it follows from the rest.
Omitted = dict[str, str | bool]

OFTEN_CONSTANT = ("source", "format", "protocol", "host", "app")
MAX_CONSTANT = 256  # Characters. Every search loads the catalogue, and `max_mib` counts only files.


def shorten(records: pl.DataFrame, schema: pl.Schema) -> tuple[pl.DataFrame, Omitted]:
    """The columns that have to be written, and what the catalogue must know of the others."""
    omitted: Omitted = {
        name: value
        for name in OFTEN_CONSTANT
        if (value := sole(records[name])) and len(value) <= MAX_CONSTANT
    }
    ids = records["id"]
    if ids[0] == 1 and ids[-1] == records.height and ids.is_sorted():
        omitted["id"] = True
    columns = [records[name] for name in schema if name not in omitted]
    if "written_time" in records.columns and records["written_time"].count():
        omitted["raw"] = True
        rest = records.select(
            pl.when(pl.col("written_time").is_null()).then("raw"), *access.WORDING
        )
        columns = [*(each for each in columns if each.name != "raw"), *rest]
    return pl.DataFrame([each for each in columns if each.count()]), omitted


def sole(texts: pl.Series) -> str | None:
    """The text that every record has, if there is one."""
    return texts[0] if not texts.has_nulls() and (texts == texts[0]).all() else None


def schema_in_file(schema: pl.Schema, omitted: Omitted) -> pl.Schema:
    return pl.Schema({**schema, **access.WORDING}) if "raw" in omitted else schema


def fill_in(records: pl.LazyFrame, omitted: Omitted) -> pl.LazyFrame:
    if "id" in omitted:
        records = records.with_row_index("row", 1).with_columns(id=pl.col("row").cast(pl.Int64))
    constants = {name: pl.lit(value) for name, value in omitted.items() if value is not True}
    records = records.with_columns(**constants)
    if "raw" in omitted:
        records = records.with_columns(pl.coalesce("raw", access.rebuilt_line()))
    return records
