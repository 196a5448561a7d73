"""Times as logs write them, turned into instants.

Polars splits the seconds off each time. Python then reads each distinct minute once, which
leaves it free to be careful about zones, missing years and the order of day and month.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import cache
from typing import Any
from zoneinfo import ZoneInfo, available_timezones

import polars as pl

from pipeline.parsing.frame import distinct
from pipeline.parsing.threads import in_parallel

DATE_ORDERS = ("dmy", "mdy", "ymd")
# In a repeated hour, a smaller step back is lines out of order, and not the clock.
DISORDER_MICROSECONDS = 120_000_000

_ABBREVIATIONS = {
    -10: "HST", -9: "AKST HDT", -8: "PST AKDT", -7: "MST PDT", -6: "CST MDT", -5: "EST CDT COT",
    -4: "EDT AST CLT", -3.5: "NST", -3: "ADT BRT ART CLST", -2.5: "NDT", -2: "BRST",
    0: "UTC GMT WET", 1: "CET MET MEZ BST WEST WAT", 2: "CEST MEST MESZ EET SAST CAT",
    3: "EEST MSK EAT IDT TRT", 4: "MSD", 5: "PKT", 5.5: "IST", 7: "WIB ICT",
    8: "HKT SGT AWST PHT MYT WITA", 9: "JST KST WIT", 9.5: "ACST", 10: "AEST", 10.5: "ACDT",
    11: "AEDT", 12: "NZST", 13: "NZDT",
}  # fmt: skip
_HOURS = {name: hours for hours, names in _ABBREVIATIONS.items() for name in names.split()}
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")

# The building blocks of formats' patterns.
MONTH = "(?:" + "|".join(f"{name.title()}|{name.upper()}|{name}" for name in _MONTHS) + ")"
CLOCK = r"[0-9]{1,2}:[0-9]{2}:[0-9]{2}(?:[.,][0-9]+|:[0-9]{3})?"
ZONE = rf"(?:Z| ?[+-][0-9]{{2}}:?[0-9]{{2}}|[+-][0-9]{{2}}| (?:{'|'.join(_HOURS)})(?-u:\b))"
SPACED_ZONE = rf" (?:[+-][0-9]{{2}}(?::?[0-9]{{2}})?|(?:{'|'.join(_HOURS)})(?-u:\b))"
ISO_TIME = rf"[0-9]{{4}}-[0-9]{{2}}-[0-9]{{2}}[T _]{CLOCK}{ZONE}?"
# As JavaScript and PHP write them.
_AREAS = (
    "Africa|America|Antarctica|Arctic|Asia|Atlantic|Australia|Canada|Etc|Europe|Indian|Pacific|US"
)
_LONG_ZONE = f" (?:GMT|UTC)[+-][0-9]{{1,2}}(?::?[0-9]{{2}})?| (?:{_AREAS})/[A-Z][0-9A-Za-z_/+-]+"
_WEEKDAY = "(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*,? "
_NAMED_DATE = rf"[0-9]{{1,2}}[-/ ]{MONTH}[a-z]*(?:[-/ ][0-9]{{2,4}})?|{MONTH}[a-z]* +[0-9]{{1,2}}"
_DATE = (
    rf"[0-9]{{1,4}}[-/.][0-9]{{1,2}}[-/.][0-9]{{1,4}}|[0-9]{{8}}|(?:{_WEEKDAY})?(?:{_NAMED_DATE})"
)
ANY_TIME = (
    rf"(?:{_WEEKDAY}{MONTH} +[0-9]{{1,2}} {CLOCK}{ZONE}? [0-9]{{4}}"
    rf"|(?:{_DATE})(?:,? [0-9]{{4}})?(?:[T_:-]|,? +| - |\t){CLOCK}(?: ?[AP]M(?-u:\b))?"
    rf"(?:{_LONG_ZONE}|{ZONE})?)"
)
# Further into a line, these could be the end of a longer date, or part of a file's name.
OPENING_TIME = (
    rf"(?:{ANY_TIME}|[0-3][0-9][-/.][0-3][0-9] {CLOCK}|[0-9]{{8}}T[0-9]{{6}}(?:\.[0-9]+)?{ZONE}?)"
)

_DATES = (
    r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)",
    r"(?P<year>\d{4})(?P<month>\d\d)(?P<day>\d\d)",
    r"(?P<day>\d\d?)[-/ ](?P<month>[a-z]{3})[a-z]*(?:[-/ ](?P<year>\d{4}|\d\d))?",
    r"(?P<month>[a-z]{3})[a-z]* +(?P<day>\d\d?)(?:,? (?P<year>\d{4}))?",
    r"(?P<day>\d\d?)\.(?P<month>\d\d?)\.(?P<year>\d{4})",
    r"(?P<numbers>\d\d?[-/.]\d\d?(?:[-/.](?:\d{4}|\d\d))?)",
    r"(?P<year>\d\d)(?P<month>\d\d)(?P<day>\d\d)",
    r"(?P<month>\d\d)(?P<day>\d\d)",
)
_CLOCK = (
    r"(?=\d\d?:|\d{6})(?P<hour>\d\d?):?(?P<minute>\d\d)"
    r"(?::?(?P<second>\d\d)(?:[.,:](?P<fraction>\d+))?)?"
    r"(?: ?(?P<half>[ap])m\b)? ?(?:(?P<region>[a-z]+/[\w/+-]+)|(?P<zone>[a-z]{1,5}))?"
    r"(?:(?P<sign>[+-])(?P<hours>\d\d?):?(?P<minutes>\d\d)?(?: [a-z]+|\[[\w/]+\])?)?"
    r"(?: (?P<late_year>\d{4}))?"
)
_LAYOUTS = [
    re.compile(layout, re.IGNORECASE | re.ASCII)
    for layout in (*(rf"(?:{_WEEKDAY})?{date}[-T_:,\s]+{_CLOCK}" for date in _DATES), _CLOCK)
]

# For each order of day and month that fits ("" if there is no doubt), the instant in
# microseconds at the clock's first and last pass. These differ in a repeated hour.
Readings = dict[str, tuple[int, int]]


@dataclass(frozen=True)
class Calendar:
    """What is known about a source's times beyond their text."""

    zone: ZoneInfo
    date_order: str | None
    written_at: datetime

    def instants(self, texts: pl.Series, state: dict[str, Any]) -> pl.Series:
        """Microseconds since 1970, or null where unreadable or ambiguous. Updates `state`."""
        if not texts.count():
            return texts.cast(pl.Int64)
        # Neighbours often state the same time, which is then split only once.
        changes = texts.ne_missing(texts.shift()).scatter(0, True)
        runs = changes.cum_sum() - 1
        parts = in_parallel(_split_seconds, texts.filter(changes))
        minutes = {text: self._read(text) for text in distinct(parts["minute"])}
        certain = {
            text: found[""][0] if found else None
            for text, found in minutes.items()
            if not found or ("" in found and found[""][0] == found[""][1])
        }
        if len(certain) == len(minutes):
            minute = pl.col("minute").replace_strict(certain, default=None, return_dtype=pl.Int64)
            instants = parts.select(pl.coalesce("epoch", minute + pl.col("offset"))).to_series()
        else:
            instants = pl.Series(list(_by_file_order(parts, minutes, state)), dtype=pl.Int64)
        if instants.count():
            state["time"] = instants.drop_nulls()[-1]
        return instants.gather(runs)

    def ambiguous(self, unread: pl.Series) -> list[str]:
        """Those of the times that could not be read because they fit several dates."""
        return [text for text in distinct(unread) if len(self._read(text)) > 1]

    def _read(self, text: str) -> Readings:
        found = next(filter(None, (layout.fullmatch(text.strip()) for layout in _LAYOUTS)), None)
        if not found:
            return {}
        parts = {name: value for name, value in found.groupdict().items() if value}
        dates: dict[str, dict[str, str]] = {"": {}}
        if "numbers" in parts:
            numbers = re.split(r"\D", parts["numbers"])
            names = {"d": "day", "m": "month"} | ({"y": "year"} if numbers[2:] else {})
            orders = DATE_ORDERS[: len(numbers)]  # With no year, "ymd" would repeat "mdy".
            dates = {
                order: dict(zip(filter(None, map(names.get, order)), numbers, strict=True))
                for order in ([self.date_order] if self.date_order else orders)
            }
        readings = {}
        for order, date in dates.items():
            with suppress(ValueError, KeyError, StopIteration):
                readings[order] = self._passes(next(self._wall_times(parts | date)), parts)
        return readings

    def _wall_times(self, parts: dict[str, str]) -> Iterator[datetime]:
        """The moments that the parts may stand for, the likeliest first."""
        hour = int(parts["hour"])
        if "half" in parts:
            hour = hour % 12 + 12 * (parts["half"].lower() == "p")
        clock = datetime(
            *(2000, 1, 1, hour, int(parts["minute"]), int(parts.get("second", 0))),
            microsecond=int(parts.get("fraction", "")[:6].ljust(6, "0")),
            tzinfo=self._zone(parts),
        )
        if "day" not in parts:
            latest = (self.written_at + timedelta(hours=1)).astimezone(clock.tzinfo)
            today = datetime.combine(latest, clock.timetz())
            yield today if today <= latest else today - timedelta(days=1)
            return
        name = parts["month"].lower()
        month, day = int(name) if name.isdigit() else _MONTHS.index(name) + 1, int(parts["day"])
        if year := parts.get("year") or parts.get("late_year"):
            number = int(year) + 2000 * (len(year) == 2)
            if 1900 <= number < 2200:
                yield clock.replace(number, month, day)
            return
        latest = self.written_at + timedelta(days=1)
        for number in range(latest.year + 1, latest.year - 9, -1):  # Far enough for 29 February.
            with suppress(ValueError):
                if (moment := clock.replace(number, month, day)) <= latest:
                    yield moment

    def _zone(self, parts: dict[str, str]) -> tzinfo:
        if "sign" in parts:
            offset = timedelta(hours=int(parts["hours"]), minutes=int(parts.get("minutes", 0)))
            return timezone(-offset if parts["sign"] == "-" else offset)
        if "region" in parts and parts["region"] in _regions():
            return ZoneInfo(parts["region"])
        return UTC if parts.get("zone") in ("Z", "z") else self.zone

    def _passes(self, moment: datetime, parts: dict[str, str]) -> tuple[int, int]:
        passes = [moment, moment.replace(fold=1)]
        if moment.tzinfo is self.zone and (name := parts.get("zone", "").upper()):
            # Several zones share names such as CST, so the source's own meaning comes first.
            passes = [each for each in passes if each.tzname() == name] or [
                moment.replace(tzinfo=timezone(timedelta(hours=_HOURS[name])))
            ]
        first, last = (round(each.timestamp() * 1e6) for each in (passes[0], passes[-1]))
        return first, max(first, last)  # In a skipped hour the first is later: it moves forward.


_regions = cache(available_timezones)

_SECONDS = (
    r"^(?P<clock>[^:]*:[0-9]{2}(?::[0-9]{2})+)"
    r"(?:[.,](?P<fraction>[0-9]+))?(?P<zone>(?:[^:.,0-9].*)?)$"
)


def _split_seconds(texts: pl.Series) -> pl.DataFrame:
    """Each time as its `minute` and an `offset` from that, or as an `epoch` if it is a number."""
    parts = texts.str.extract_groups(_SECONDS).struct.unnest().hstack([texts.alias("text")])
    clock = pl.col("clock")
    seconds = clock.str.tail(2).cast(pl.Int64)
    micros = pl.col("fraction").str.head(6).str.pad_end(6, "0").cast(pl.Int64)
    minute = clock.str.head(-3) + pl.col("zone")
    offset = pl.when(seconds <= 60).then(seconds * 1_000_000 + micros.fill_null(0))
    if parts["clock"].count() == texts.count():
        return parts.select(minute=minute, offset=offset, epoch=pl.lit(None, pl.Int64))
    # A number's size tells whether it counts seconds, milli-, micro- or nanoseconds.
    number = pl.col("number")
    scaled = (number * 1e6, number * 1e3, number, number / 1e3)
    epoch = pl.coalesce(pl.when(each.is_between(1e14, 7e15)).then(each) for each in scaled)
    return parts.hstack([texts.cast(pl.Float64, strict=False).alias("number")]).select(
        minute=pl.when(number.is_null()).then(pl.coalesce(minute, "text")),
        offset=pl.when(clock.is_null()).then(0).otherwise(offset),
        epoch=epoch.round().cast(pl.Int64),
    )


def _by_file_order(
    parts: pl.DataFrame, minutes: dict[str, Readings], state: dict[str, Any]
) -> Iterator[int | None]:
    """Settle repeated hours by the time before, and dates by the last one that left no doubt."""
    for minute, offset, instant in parts.iter_rows():
        readings = minutes.get(minute, {})
        if len(readings) == 1 and "" not in readings:
            state["date_order"] = next(iter(readings))
        choices = set(readings.values())
        passes = choices.pop() if len(choices) == 1 else readings.get(state.get("date_order", ""))
        if passes and offset is not None:
            first, last = passes[0] + offset, passes[1] + offset
            instant = last if first < state.get("time", first) - DISORDER_MICROSECONDS else first
        if instant is not None:
            state["time"] = instant
        yield instant
