"""Access lines, taken apart at their quotes, which is far quicker than a pattern.

A line in the combined layout says nothing that its fields and the two `WORDING` columns do not.
Storing those without the line takes half the work.
"""

import polars as pl

# The usual line. Each part is in a form that the regex engine matches without ever going back.
_CLIENT, _USER, _IN_TIME = "[0-9A-Za-z:][0-9A-Za-z.:-]*", "[!-~]+", "[ -Z_a-z]"
_METHOD, _PROTOCOL = "[A-Z]+", "HTTP/[0-9.]+"
USUAL_START = (
    rf"(?P<client>{_CLIENT}) - (?P<user>{_USER}) \[(?P<time>[0-9]{_IN_TIME}+)\] "
    rf'"(?P<method>{_METHOD}) (?P<path>[^ "]+) (?P<protocol>{_PROTOCOL})"'
)

WORDING = dict.fromkeys(("written_time", "line_ending"), pl.String())
_TIME_LENGTH = len("01/Jan/2025:00:00:00 +0000")
MIN_LINES = 500  # Fewer are read sooner by the pattern.
_SAMPLES = 9


def read_tail(groups: pl.DataFrame) -> pl.DataFrame:
    """Split `"referrer" "user agent" anything else`."""
    tail, quoted = pl.col("tail"), pl.col("before") == " "
    texts = {name: pl.when(quoted).then(name) for name in ("referrer", "user_agent")}
    fields = {**texts, "trailer": _trailer(pl.when(quoted).then("trailer").otherwise(tail))}
    if (escaped := groups["tail"].str.contains("\\", literal=True)).any():
        # No line holds a NUL, so one can stand in for an escaped quote.
        masks = {r"\\": "\\", r"\"": "\0", r"\x22": "\0"}
        tail = pl.coalesce(pl.when(escaped).then(tail).str.replace_many(masks), tail)
        fields = {
            name: pl.coalesce(pl.when(escaped).then(text).str.replace_many({"\0": '"'}), text)
            for name, text in fields.items()
        }
    names = ("before", "referrer", "between", "user_agent", "trailer")
    parts = groups.hstack(_split(groups.select(tail).to_series(), '"', *names))
    return parts.with_columns(_size(pl.col("bytes")), **fields).drop("tail", "before", "between")


def mostly_combined(lines: pl.Series) -> bool:
    if len(lines) < MIN_LINES:
        return False
    sample = lines.gather_every(len(lines) // _SAMPLES + 1)
    return 2 * sample.str.contains(rf'^{_CLIENT} - [^"]*"[^"]*" [^"]* "').sum() > len(sample)


def read_combined(lines: pl.Series) -> tuple[pl.DataFrame, pl.Series]:
    """The groups that the usual pattern and `read_tail` give, and for which lines they hold."""
    names = ("start", "request", "response", "referrer", "between", "user_agent", "ending")
    parts = _split(lines, '"', *names)
    start, visit, ending = pl.col("start"), pl.col("visit"), pl.col("ending")
    space = parts["start"].str.find(" ", literal=True)
    parts = parts.hstack(_split(parts["request"], " ", "method", "path", "protocol")).with_columns(
        client=start.str.head(pl.lit(space)),
        visit=start.str.slice(pl.lit(space)),  # ` - user [time] `
        size=pl.col("response").str.slice(len(" 200 ")).str.head(-1),
        own_ending=pl.when(ending != "").then(ending),
    )
    fits = pl.all_horizontal(
        pl.col("client").str.contains(f"^{_CLIENT}$"),
        _repeating_fit(parts["visit"], rf" - {_USER} \[[0-9]{_IN_TIME}{{{_TIME_LENGTH - 1}}}\] "),
        _repeating_fit(parts["method"], _METHOD),
        pl.col("path") != "",
        _repeating_fit(parts["protocol"], _PROTOCOL),
        # Only numbers that would be written the same again.
        pl.col("response").str.contains("^ [1-9][0-9]{2} (?:[0-]|[1-9][0-9]{0,17}) $"),
        pl.col("between") == " ",
        ending.is_not_null(),
        ~lines.str.contains_any(["\\", "\x1b"]),  # An escape, or a colour.
    )
    is_lossless = pl.all_horizontal(pl.col("referrer", "user_agent") != "", pl.col("size") != "-")
    named = pl.when(~visit.str.starts_with(" - - ")).then(visit)
    groups = parts.select(
        *("client", "method", "path", "protocol", "referrer", "user_agent"),
        user=named.str.slice(len(" - ")).str.head(-_TIME_LENGTH - len(" [] ")),
        time=visit.str.slice(-_TIME_LENGTH - len("] "), _TIME_LENGTH),
        status=pl.col("response").str.slice(1, 3),
        bytes=_size(pl.col("size")),
        trailer=_trailer(pl.col("own_ending")),
        _line_ending="own_ending",
        _line_bytes=pl.when(is_lossless).then(lines.str.len_bytes()),
        fits=fits.fill_null(False),
    )
    return groups.drop("fits"), groups["fits"]


def wording(records: pl.DataFrame) -> pl.DataFrame:
    """The `WORDING` of the records whose `raw` can be rebuilt, and nulls. If none can, nothing."""
    if "line_bytes" not in records.columns:
        return pl.DataFrame()
    # Pasted text has its no-break spaces replaced before it is read.
    unchanged = pl.col("line_bytes") == pl.col("raw").str.len_bytes()
    return records.select("line_ending", written_time=pl.when(unchanged).then("time"))


def rebuilt_line() -> pl.Expr:
    """Stored segments depend on this, so it is part of their format."""
    names = ("user", "path", "referrer", "user_agent")
    user, path, referrer, user_agent = (pl.col(name).fill_null("-") for name in names)
    return pl.format(
        '{} - {} [{}] "{} {} {}" {} {} "{}" "{}"{}',
        *("client", user, "written_time", "method", path, "protocol", "status", "bytes"),
        *(referrer, user_agent),
        pl.col("line_ending").fill_null(""),
    )


def _split(texts: pl.Series, separator: str, *names: str) -> pl.DataFrame:
    parts = texts.str.splitn(separator, len(names)).struct.unnest()
    parts.columns = list(names)
    return parts


def _repeating_fit(texts: pl.Series, pattern: str) -> pl.Series | bool:
    """Whether each text fits, for texts that are so few that it pays to try each just once."""
    whole = f"^{pattern}$"
    return texts.unique().str.contains(whole).all(ignore_nulls=False) or texts.str.contains(whole)


def _size(text: pl.Expr) -> pl.Expr:
    return pl.when(text != "-").then(text).when(text == "-").then(pl.lit("0"))


def _trailer(text: pl.Expr) -> pl.Expr:
    """Without the empty X-Forwarded-For that ends nginx's stock layout."""
    return text.str.strip_prefix(' "-"').str.strip_prefix(" ")
