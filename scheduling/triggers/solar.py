"""Sunrise, sunset and twilight, as Celery reckons them."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from celery.schedules import solar


@dataclass(frozen=True)
class Solar:
    event: Any  # One of Celery's names.
    latitude: float
    longitude: float

    def __str__(self) -> str:
        return f"{self.event} {self.latitude} {self.longitude}"

    def __call__(self, moment: datetime) -> datetime:
        # Whole minutes, because the estimate varies a little with where its search starts.
        start = moment.astimezone(UTC).replace(second=0, microsecond=0) + timedelta(minutes=2)
        sun = solar(self.event, self.latitude, self.longitude, nowfun=lambda: start)
        return (start + sun.remaining_estimate(start)).replace(second=0, microsecond=0)


def parse_solar(text: str) -> Solar:
    try:
        event, latitude, longitude = text.lower().replace(",", " ").split()
        place = round(float(latitude), 6), round(float(longitude), 6)
    except ValueError:
        raise ValueError(
            f"'{text}' is not an event, a latitude and a longitude, such as 'sunset 52.52 13.4'."
        ) from None
    if not (abs(place[0]) <= 90 and abs(place[1]) <= 180):
        raise ValueError("Latitude runs from -90 to 90, and longitude from -180 to 180.")
    sun = Solar(event, *place)
    solar(sun.event, *place)  # Refuses an unknown event, and names the known ones.
    return sun
