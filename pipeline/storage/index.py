"""What compaction learns about a segment, so that a search can leave most of its file unread."""

import io

import polars as pl

from pipeline.models import SegmentIndex
from pipeline.parsing import frame
from pipeline.storage import files

# No character inside this class equals one outside it, whatever their case. So wherever a text
# is found, each of its words is found within a single word of the record.
WORD = r"[0-9A-Za-z.\x80-\U0010ffff]+"
MAX_WORD_BYTES = 12 << 20  # Past this, reading the words would save little over reading the file.
MASK_BITS = 63  # A set of blocks is a mask, in which block n has the bit n % MASK_BITS.
EVERY_BLOCK = -1
SUMMARY_COLUMNS = ("source", "level", "status")
MAX_SUMMARY_ROWS = 20_000


def build(records: pl.DataFrame, size: int) -> SegmentIndex:
    """The index of records that are in their file's order, in row groups of this size."""
    index = SegmentIndex(block_records=size, summary=summarise(records))
    if (words := blocks_by_word(records.select("raw"), size)) is not None:
        is_common = pl.col("blocks").bitwise_count_ones() * size > records.height // 2
        index.common_words = packed(words.filter(is_common).with_columns(blocks=EVERY_BLOCK))
        index.rare_words = packed(words.filter(~is_common))
    return index


def layout_of(records: pl.DataFrame) -> frame.Layout:
    def is_typed(name: str) -> bool:
        rest = records["extra"].filter(records[name].is_null())
        return not rest.str.contains(f'"{name}"', literal=True).any()

    typed = tuple(filter(is_typed, frame.COMMON_FIELDS))
    return frame.Layout(typed, tuple(name for name in typed if not records[name].has_nulls()))


def summarise(records: pl.DataFrame) -> bytes | None:
    counts = records.group_by(pl.col("time").dt.truncate("1m"), *SUMMARY_COLUMNS).len("count")
    if counts.height > MAX_SUMMARY_ROWS:
        return None
    return counts.sort("time").write_ipc_stream(None, compression="lz4").getvalue()


def blocks_by_word(lines: pl.DataFrame, size: int) -> pl.DataFrame | None:
    # Splitting is far cheaper than the pattern, and leaves it a small part of the text.
    pieces = pl.col("raw").str.split(" ").explode().unique()
    words = pieces.str.extract_all(WORD).explode().drop_nulls().unique()
    found, room = [], MAX_WORD_BYTES
    for number, block in enumerate(lines.iter_slices(size)):
        found.append(block.select(words, blocks=pl.lit(1 << number % MASK_BITS, pl.Int64)))
        if (room := room - int(found[-1]["raw"].str.len_bytes().sum())) < 0:
            return None
    return pl.concat(found).group_by("raw").agg(pl.col("blocks").bitwise_or())


def packed(words: pl.DataFrame) -> bytes:
    """A few long texts are much quicker to search than many short ones."""
    content = io.BytesIO()
    joined = words.sort("raw").group_by("blocks").agg(pl.col("raw").str.join(" "))
    joined.write_parquet(content, compression_level=files.THOROUGH_ZSTD, statistics=False)
    return content.getvalue()
