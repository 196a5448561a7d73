"""Where a valid cron expression may not do what its author expects."""

import calendar
import re
from collections.abc import Iterator
from datetime import datetime
from zoneinfo import ZoneInfo

from scheduling.triggers.clock_changes import ONE_SECOND, changes_in_year_after
from scheduling.triggers.cron import Cron
from scheduling.triggers.cron_days import LAST
from scheduling.triggers.cron_fields import MONTH_NAMES, QUARTZ, UNIX, runs_of
from scheduling.triggers.description import join


def surprises(cron: Cron, zone: ZoneInfo, after: datetime) -> list[str]:
    return [
        *_uneven_steps(cron),
        *_day_fields(cron),
        *_short_months(cron),
        *_clock_changes(cron, zone, after),
    ]


def _uneven_steps(cron: Cron) -> Iterator[str]:
    written = cron.written
    for text, values, unit, cycle, length in [
        (written.second, cron.seconds, "second", "minute", 60),
        (written.minute, cron.minutes, "minute", "hour", 60),
        (written.hour, cron.hours, "hour", "day", 24),
        (written.day, cron.days.dates, "day", "month", None),
        (written.month, cron.months, "month", "year", 12),
        (written.weekday, cron.days.weekdays, "day", "week", 7),
    ]:
        if cron.dialect == QUARTZ and re.search(r"[A-Z]/", text):
            yield f"Quartz ignores a step that follows a name, as in '{text}'. Write numbers."
        elif (match := re.fullmatch(r"[*\w]*/([0-9]+)", text)) and (step := int(match[1])) > 1:
            if length and len(values) * step == length:
                continue
            yield (
                f"'{text}' starts again each {cycle}, so it does not mean every {step} {unit}s. "
                "For even gaps, use a fixed rate."
            )


def _day_fields(cron: Cron) -> Iterator[str]:
    day, weekday = cron.written.day, cron.written.weekday
    if cron.dialect != UNIX or {day, weekday} & {"*", "?"}:
        return
    of_month, of_week = f"the day of month ('{day}')", f"the day of week ('{weekday}')"
    if "*" not in (day[0], weekday[0]):
        yield (
            f"Unix cron fires when either {of_month} or {of_week} matches. "
            "To need both, use the spring dialect, which has a seconds field in front."
        )
    elif not (cron.days.any_date or cron.days.any_weekday):
        yield f"Both {of_month} and {of_week} must match, because one of them starts with *."


def _short_months(cron: Cron) -> Iterator[str]:
    days = cron.days
    if any(nth == 5 for nth, _ in days.nth_weekdays):
        yield "Most months have no fifth one of a given weekday. For the last one, use L, not #5."
    if LAST in days.dates or "/" in cron.written.day:
        return
    # 28-31 is written to catch short months, so only the first date of a run counts.
    date = max([first for first, _ in runs_of(days.dates, shortest=2)] + [*days.weekday_nearest])
    skipped = [
        "February (except in leap years)" if date == 29 else MONTH_NAMES[month - 1]
        for month in cron.months
        if date > calendar.monthrange(2001, month)[1]
    ]
    if skipped:
        yield f"Day {date} skips {join(skipped)}. For the last day of the month, use L."


def _clock_changes(cron: Cron, zone: ZoneInfo, after: datetime) -> Iterator[str]:
    if cron.follows_real_time and len(cron.hours) == 24:
        return  # Its rhythm is the same on those nights as on any other.
    for change in changes_in_year_after(after, zone):
        due = cron.next_on_wall(change.start - ONE_SECOND)
        if not due or due >= change.end:
            continue
        start, end = f"{change.start:%H:%M}", f"{change.end:%H:%M}"
        if change.skips:
            movement = f"forward from {start} to {end}"
            effect = "does not happen" if cron.follows_real_time else f"happens at {end}"
        else:
            movement = f"back from {end} to {start}"
            effect = "happens twice" if cron.follows_real_time else "happens once, the first time"
        following = cron.next_on_wall(due)
        if following and following < change.end:
            merged = change.skips and not cron.follows_real_time
            run = "a single run for that period" if merged else "each run in that period"
        else:
            run = f"the {due:%H:%M} run"
        yield f"On {due:%Y-%m-%d} clocks in {zone} go {movement}, so {run} {effect}."
