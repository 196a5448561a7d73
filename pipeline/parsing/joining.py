"""Records that span lines. Each step takes and gives rows with `raw`, `start` and `end`."""

import json
from bisect import bisect_left
from typing import Any

import polars as pl

from pipeline.parsing.lines import RECORD_LIMIT

DOCKER_FRAGMENT = 16 * 1024  # Docker cuts a longer line into parts of this size.

_EXCEPTION = (
    r"Caused by|Traceback \(most|During handling of|The above exception"
    r"|(?:[0-9A-Za-z_.$]*(?:Error|Exception)|(?:[0-9a-z_]+\.)+[A-Z][0-9A-Za-z_.$]*)(?::|$)"
)
_TRACE = rf"^(?:\s|{_EXCEPTION})"
# Some programs pad a level with one space, or indent the time of every line.
_FRAME = r"^(?:\t|  )\s*[^\s0-9]"
_DECODER = json.JSONDecoder(parse_int=str)


def join_json(lines: pl.DataFrame, *, wait: bool) -> pl.DataFrame:
    """Make one row of each JSON object that spans lines.

    If `wait`, stop ahead of an object that more lines may complete.
    """
    if not (opening := lines["initial"] == "{").any():
        return lines
    firsts = (opening & ~lines["raw"].str.ends_with("}")).arg_true().to_list()
    if not firsts:
        return lines
    texts, starts, ends = (lines[name].to_list() for name in ("raw", "start", "end"))
    kept, index = [True] * len(texts), 0
    while index < len(firsts):
        first = firsts[index]
        sound, after = _scan_object(texts, ends, first, starts[first] + RECORD_LIMIT)
        if sound is None and wait:
            kept[first:] = [False] * (len(texts) - first)
            break
        if sound:
            texts[first], ends[first] = "\n".join(texts[first:after]), ends[after - 1]
            kept[first + 1 : after] = [False] * (after - first - 1)
        # An object that was cut short may have swallowed a sound one, which gets its own try.
        index = max(index + 1, bisect_left(firsts, after) - (not sound))
    return lines.with_columns(raw=pl.Series(texts), end=pl.Series(ends)).filter(pl.Series(kept))


def _scan_object(
    texts: list[str], ends: list[int], first: int, limit: int
) -> tuple[bool | None, int]:
    """Whether a sound object starts here (None if the lines run out), and where it stops."""
    count = 8
    while True:
        stop = min(first + count, len(texts))
        text = "\n".join(texts[first:stop]) + "\n"
        try:
            end = _DECODER.raw_decode(text)[1]
        except RecursionError:
            return False, stop
        except json.JSONDecodeError as error:
            if error.pos < len(text) or ends[stop - 1] > limit:
                return False, first + error.lineno - 1
            if stop == len(texts):
                return None, stop
            count *= 4
        else:
            stop = first + text.count("\n", 0, end) + 1
            return not text[end : text.index("\n", end)].strip() and ends[stop - 1] <= limit, stop


def join_fragments(
    lines: pl.DataFrame, taken: dict[str, int], *, wait: bool
) -> tuple[pl.DataFrame, int | None]:
    """Join the parts of container lines, stream by stream, into the row of the first part.

    That row's `reach` is where its last part ends. `taken` gives the same for records already
    emitted, whose later parts are passed over. If `wait`, stop ahead of an unfinished line,
    and say where that starts.
    """
    if (docker := lines["format"] == "docker").any():
        text = pl.col("message")
        cut = ~text.str.ends_with("\n") & (text.str.len_bytes() >= DOCKER_FRAGMENT)
        lines = lines.with_columns(
            fragment=pl.when(docker).then(cut).otherwise("fragment"),
            message=pl.when(docker).then(text.str.strip_chars_end("\r\n")).otherwise(text),
        )
    if not taken and not lines["fragment"].any():
        return lines, None
    rows = lines.select("stream", "fragment", "start", "end").rows()
    heads: list[int | None] = []
    unfinished: dict[str, int] = {}
    for number, (stream, fragment, _, end) in enumerate(rows):
        unfinished = {key: n for key, n in unfinished.items() if end - rows[n][2] <= RECORD_LIMIT}
        if fragment is None:
            heads.append(number)
        elif end <= taken.get(stream, 0):
            heads.append(None)
        else:
            heads.append(head := unfinished.pop(stream, number))
            if fragment:
                unfinished[stream] = head
    stop = min(unfinished.values()) if wait and unfinished else len(rows)
    parts = pl.col("message")
    joined = (
        lines.with_columns(head=pl.Series(heads, dtype=pl.Int64))
        .filter(pl.col("head") < stop)
        .group_by("head", maintain_order=True)
        .agg(
            pl.exclude("raw", "message").first(),
            pl.col("raw").str.join("\n"),
            pl.when(parts.count() > 0).then(parts.str.join("")),
            reach=pl.col("end").last(),
        )
        .drop("head")
    )
    return joined, rows[stop][2] if stop < len(rows) else None


def join_container_traces(lines: pl.DataFrame) -> pl.DataFrame:
    """Join the lines of a stack trace, each in its own envelope, to the line before in the stream.

    Only that line decides, so no state is needed. A frame that it cannot take is `continued`.
    """
    if not lines["stream"].count():
        return lines
    contained = lines["format"].is_in(["docker", "cri"])
    if not contained.any():
        return lines
    lines = lines.with_columns(multiline=pl.when(contained).then(True).otherwise("multiline"))
    text, opens = pl.col("message"), pl.col("inner_opens")
    loose = pl.when(pl.lit(contained) & ~opens).then(text)
    traces = lines.select(loose.str.contains(f"{_FRAME}|^(?:$|{_EXCEPTION})")).to_series()
    if not traces.any():
        return lines
    taker = pl.when(pl.lit(contained) & (~opens | pl.col("inner_multiline"))).then("stream")
    joins = (pl.lit(traces) & (taker.shift() == pl.col("stream"))).fill_null(False)
    lines = _within_limit(
        lines.with_columns(
            head=~joins, continued=pl.col("continued") | loose.str.contains(_FRAME).fill_null(False)
        )
    )
    # Only the rows of traces are grouped, as that costs much for each row.
    head = pl.col("head")
    lines = lines.with_columns(number=head.cum_sum())
    joined = (
        lines.filter(~head | ~head.shift(-1, fill_value=True))
        .group_by("number")
        .agg(
            pl.exclude("raw", "message", "end", "reach").first(),
            pl.col("raw", "message").str.join("\n"),
            pl.col("^(end|reach)$").last(),
        )
    )
    alone = lines.filter(head & head.shift(-1, fill_value=True))
    return pl.concat([alone, joined], how="diagonal").sort("number").drop("number", "head")


def join_continuations(lines: pl.DataFrame, state: dict[str, Any]) -> pl.DataFrame:
    """Give the records, with stack traces and the like joined to them, and no blank lines.

    A record's `takes` says which lines may yet join it: "any", "trace" or null. `timed` is
    whether the file has stated a time so far. `state` has both for the record before the first.
    """
    timed = (lines["time"].is_not_null().cum_max() | state.get("timed", False)).alias("timed")
    if (lines["opens"] & (lines["initial"] > " ")).all(ignore_nulls=False):
        return lines.with_columns(timed, takes=pl.when("multiline").then(pl.lit("any")))

    raw, opens, takes = pl.col("raw"), pl.col("opens").fill_null(False), pl.col("takes")
    lines = lines.with_row_index("row").with_columns(timed)
    in_record = pl.when(opens).then(pl.col("multiline").fill_null(False)).forward_fill()
    # After a record that cannot go on, such as JSON, a stack trace is a record of its own.
    stray = pl.col("timed") & (pl.col("format") == "plain")
    before = takes.shift(fill_value=pl.lit(state.get("takes"), pl.String))
    traces = pl.when(before == "trace", stray).then(raw).str.contains(_TRACE)
    filled = (
        lines.filter(raw.str.strip_chars_start() != "")
        .with_columns(
            takes=pl.when(in_record.fill_null(state.get("takes") == "any"))
            .then(pl.lit("any"))
            .when(stray)
            .then(pl.lit("trace"))
        )
        .with_columns(joins=(~opens & ((before == "any") | traces)).fill_null(False))
    )
    if not filled["joins"].any():
        return filled

    joins = pl.col("joins")
    filled = filled.with_columns(head=~joins | pl.col("continued") | (pl.int_range(pl.len()) == 0))
    filled = _within_limit(filled).with_columns(continued=pl.col("continued") | joins)
    # Blank lines stay where they are inside a record.
    owner = filled.select("row", "head", owner=pl.when("head").then("row").forward_fill())
    tails = (
        lines.select("row", "raw", "level")
        .join(owner, on="row", how="left", maintain_order="left")
        .with_columns(pl.col("head", "owner").backward_fill())
        .filter(~pl.col("head"))
        .group_by(row="owner")
        .agg(tail=raw.str.join("\n"), next_level=pl.col("level").first())
    )
    tail = ("\n" + pl.col("tail")).fill_null("")
    return (
        filled.filter("head")
        .join(tails, on="row", how="left", maintain_order="left")
        .with_columns(
            raw + tail,
            pl.col("message") + tail,
            pl.coalesce("level", "next_level"),  # java.util.logging has it on the second line.
        )
    )


def _within_limit(lines: pl.DataFrame) -> pl.DataFrame:
    """Make a `head` of each line that would take its record past the limit."""
    size = pl.col("end") - pl.when("head").then("start").forward_fill()
    while True:
        over = lines.select((size > RECORD_LIMIT) & ~pl.col("head")).to_series()
        if not over.any():
            return lines
        lines = lines.with_columns(head=pl.col("head") | (over & ~over.shift(fill_value=False)))
