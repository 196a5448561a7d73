import re
from datetime import UTC, datetime, timedelta
from typing import NamedTuple, Self

from pipeline.search.errors import InvalidSearch

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MICROSECOND = timedelta(microseconds=1)


class Cursor(NamedTuple):
    """The last record shown, and how things stood when the first page was made."""

    time: datetime
    record_id: int
    last_id: int
    asked_at: datetime
    deletions: int

    def __str__(self) -> str:
        time, asked_at = ((each - EPOCH) // MICROSECOND for each in (self.time, self.asked_at))
        return f"{time}_{self.record_id}_{self.last_id}_{asked_at}_{self.deletions}"

    @classmethod
    def parse(cls, text: str) -> Self:
        if not re.fullmatch(r"-?\d{1,18}(_\d{1,18}){4}", text):
            raise InvalidSearch("cursor", "This is not a cursor. Use the link to the next page.")
        time, record_id, last_id, asked_at, deletions = map(int, text.split("_"))
        try:
            return cls(
                EPOCH + time * MICROSECOND,
                record_id,
                last_id,
                EPOCH + asked_at * MICROSECOND,
                deletions,
            )
        except OverflowError:
            raise InvalidSearch("cursor", "This cursor's time is out of range.") from None
