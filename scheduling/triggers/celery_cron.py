"""To and from django-celery-beat's crontab rows, which need both day fields to match."""

from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, partial

from celery.schedules import ParseException, crontab

from scheduling.triggers.cron import Cron, CronError, parse_cron
from scheduling.triggers.cron_days import read_days
from scheduling.triggers.cron_fields import (
    DAY,
    HOUR,
    MINUTE,
    MONTH,
    SPRING,
    UNIX,
    Field,
    read_field,
    spell,
)

NARROWEST_COLUMN = 64

Reader = Callable[[str], tuple[int, ...]]


def from_celery(
    minute: str, hour: str, day_of_month: str, month_of_year: str, day_of_week: str
) -> str:
    """An expression that has the row's meaning and needs no dialect.

    Raise CronError if Celery cannot read the row.
    """
    dates = _celery_values("day_of_month", day_of_month)
    weekdays = _celery_values("day_of_week", day_of_week)
    texts = [
        _for_cron(minute, _celery_values("minute", minute), MINUTE),
        _for_cron(hour, _celery_values("hour", hour), HOUR),
        "*" if len(dates) == 31 else _for_cron(day_of_month, dates, DAY),
        _for_cron(month_of_year, _celery_values("month_of_year", month_of_year), MONTH),
    ]
    weekday = (
        "*" if len(weekdays) == 7 else _keep_or_spell(day_of_week, weekdays, _weekday_reader(UNIX))
    )
    if "*" in (texts[2][0], weekday[0]):
        return " ".join([*texts, weekday])
    # Unix would take either day field. Spring needs both, and Quartz refuses this form.
    return " ".join(["0", *texts, _keep_or_spell(day_of_week, weekdays, _weekday_reader(SPRING))])


def to_celery(cron: Cron) -> dict[str, str] | None:
    """The fields of a row that fires exactly as `cron` does, or None if there is no such row."""
    written, days = cron.written, cron.days
    if days.weekday_nearest or days.nth_weekdays or days.dates[0] < 0:
        return None
    fields = {
        "minute": (written.minute, cron.minutes),
        "hour": (written.hour, cron.hours),
        "day_of_month": ("*" if days.any_date else written.day, days.dates),
        "month_of_year": (written.month, cron.months),
        "day_of_week": ("*" if days.any_weekday else written.weekday, days.weekdays),
    }
    row = {
        name: _keep_or_spell(text, values, partial(_celery_values, name))
        for name, (text, values) in fields.items()
    }
    with suppress(CronError):  # Such as the 30th of February or Mondays, which Celery would AND.
        if parse_cron(from_celery(**row)) == cron:
            return row
    return None


@lru_cache(maxsize=1024)
def _celery_values(name: str, text: str) -> tuple[int, ...]:
    try:
        return tuple(sorted(getattr(crontab(**{name: text}), name)))
    except (ValueError, ParseException) as error:
        raise CronError(f"Celery cannot read '{text}' as the {name}: {error}") from error


def _for_cron(text: str, values: tuple[int, ...], field: Field) -> str:
    return _keep_or_spell(text, values, lambda text: read_field(text.upper(), field, UNIX))


def _weekday_reader(dialect: str) -> Reader:
    return lambda text: read_days("*", text.upper(), dialect).weekdays


def _keep_or_spell(text: str, values: tuple[int, ...], read: Reader) -> str:
    """Keep the author's text if the other side reads the same values in it; else list them."""
    text = "".join(str(text).split())
    with suppress(CronError):
        if 0 < len(text) <= NARROWEST_COLUMN and read(text) == values:
            return text
    return spell(values)
