"""Made-up log lines of a small web shop. Addresses are from the ranges kept for documentation."""

import json
from bisect import bisect
from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from functools import lru_cache
from itertools import accumulate
from random import Random
from typing import NamedTuple

MIXED = "mixed"
DEFAULT_LEVELS = "debug=10,info=78,warning=8,error=3.9,critical=0.1"

# Level -> (service, message, status of the request that caused it). A number goes into the braces.
EVENTS = {
    "debug": [
        ("catalog", "Cache hit for product {}", 304),
        ("catalog", "Query plan chosen for category {}", 200),
        ("accounts", "Session {} refreshed", 200),
    ],
    "info": [
        ("catalog", "Product {} viewed", 200),
        ("catalog", "Search returned {} results", 200),
        ("checkout", "Item {} added to the basket", 200),
        ("checkout", "Order {} placed", 201),
        ("payments", "Payment {} captured", 200),
        ("accounts", "Customer {} signed in", 302),
    ],
    "warning": [
        ("catalog", "Product {} not found", 404),
        ("accounts", "Wrong password for customer {}", 401),
        ("checkout", "Rate limit reached for basket {}", 429),
    ],
    "error": [
        ("payments", "Gateway timeout for payment {}", 504),
        ("payments", "Connection reset while refunding order {}", 502),
        ("checkout", "Could not reserve stock for order {}", 500),
    ],
    "critical": [("checkout", "Connection pool exhausted with {} requests waiting", 503)],
}
ROUTES = {
    "catalog": ("GET", "/products"),
    "accounts": ("POST", "/account/sessions"),
    "checkout": ("POST", "/api/orders"),
    "payments": ("POST", "/api/payments"),
}
AGENTS = (
    "Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 Chrome/131.0.0.0 Safari/537.36",
    "Mozilla/5.0 (iPhone; CPU iPhone OS 18_1 like Mac OS X) AppleWebKit/605.1.15 Mobile/15E148",
    "Mozilla/5.0 (X11; Linux x86_64; rv:133.0) Gecko/20100101 Firefox/133.0",
    "curl/8.11.0",
)
CLIENTS = [f"{net}.{n}" for n in range(1, 255) for net in ("192.0.2", "198.51.100", "203.0.113")]
SYSLOG_PRIORITIES = {"debug": 135, "info": 134, "warning": 132, "error": 131, "critical": 130}


class Event(NamedTuple):
    time: float
    level: str
    service: str
    message: str
    status: int
    number: int
    client: str
    duration_ms: int
    request_id: str

    @property
    def iso_time(self) -> str:
        second, milliseconds = divmod(round(self.time * 1000), 1000)
        return f"{clock(second, '%Y-%m-%dT%H:%M:%S')}.{milliseconds:03}Z"


@lru_cache(maxsize=4)
def clock(second: int, layout: str) -> str:
    return datetime.fromtimestamp(second, UTC).strftime(layout)


def access_line(event: Event) -> str:
    method, route = ROUTES[event.service]
    size = 0 if event.status == 304 else 200 + event.number * 37 % 20_000
    return (
        f"{event.client} - - [{clock(int(event.time), '%d/%b/%Y:%H:%M:%S +0000')}] "
        f'"{method} {route}/{event.number} HTTP/1.1" {event.status} {size} '
        f'"https://shop.example.com/" "{AGENTS[len(event.client) % len(AGENTS)]}"'
    )


def json_line(event: Event) -> str:
    fields = event._asdict() | {"time": event.iso_time}
    del fields["number"]
    return json.dumps(fields)


def logfmt_line(event: Event) -> str:
    return (
        f'time={event.iso_time} level={event.level} service={event.service} msg="{event.message}" '
        f"status={event.status} duration_ms={event.duration_ms} request_id={event.request_id}"
    )


def syslog_line(event: Event) -> str:
    return (
        f"<{SYSLOG_PRIORITIES[event.level]}>1 {event.iso_time} web-{event.number % 3 + 1} "
        f"{event.service} - - - {event.message}"
    )


def plain_line(event: Event) -> str:
    return f"{event.iso_time} {event.level.upper()} [{event.service}] {event.message}"


FORMATS: dict[str, Callable[[Event], str]] = {
    "access": access_line,
    "json": json_line,
    "logfmt": logfmt_line,
    "syslog": syslog_line,
    "plain": plain_line,
}
MIXED_FORMATS = (access_line, json_line, plain_line)


def level_weights(levels: str) -> dict[str, float]:
    """Read a level mix such as `info=90,error=10`."""
    try:
        pairs = (part.split("=") for part in levels.lower().split(","))
        weights = {level.strip(): float(share) for level, share in pairs}
    except ValueError:
        weights = {}
    shares = weights.values()
    if not (weights.keys() <= EVENTS.keys() and 0 < sum(shares) < 1e12 and min(shares) >= 0):
        raise ValueError(
            f"{levels!r} is not a level mix. Write shares such as info=90,error=10, "
            f"for any of {', '.join(EVENTS)}."
        )
    return weights


class Pace(NamedTuple):
    """When records come due. A burst opens each period, by the clock, so all collectors agree."""

    rate: float
    factor: float
    period: float
    length: float

    def due(self, start: float, end: float) -> float:
        """How many records come due between the two times."""
        phase = start % self.period
        return (self.stretched(phase + (end - start)) - self.stretched(phase)) * self.rate

    def times(self, start: float, count: int) -> list[float]:
        """When each of the next records comes due."""
        phase = start % self.period
        origin, done = start - phase, self.stretched(phase)
        return [origin + self.real(done + n / self.rate) for n in range(1, count + 1)]

    def stretched(self, seconds: float) -> float:
        """How long the steady rate would take to make what these seconds do."""
        periods, rest = divmod(seconds, self.period)
        return seconds + (self.factor - 1) * (periods * self.length + min(rest, self.length))

    def real(self, stretched: float) -> float:
        gain = (self.factor - 1) * self.length
        periods, rest = divmod(stretched, self.period + gain)
        return periods * self.period + max(rest / self.factor, rest - gain)


class Samples:
    """An endless run of lines. A seed fixes the events, however they are cut into batches."""

    def __init__(self, format: str, levels: str, seed: int | None) -> None:
        self.layouts = MIXED_FORMATS if format == MIXED else (FORMATS[format],)
        self.random = Random(seed)
        weights = level_weights(levels)
        self.kinds = [(level, *kind) for level in weights for kind in EVENTS[level]]
        self.bounds = list(
            accumulate(weights[kind[0]] / len(EVENTS[kind[0]]) for kind in self.kinds)
        )

    def lines(self, count: int, *, start: float, step: float) -> bytes:
        """Return `count` lines, the last of them dated `start + count * step`."""
        return self.lines_at(start + n * step for n in range(1, count + 1))

    def lines_at(self, times: Iterable[float]) -> bytes:
        return "".join(map(self.line, times)).encode()

    def line(self, time: float) -> str:
        draw = self.random.random
        level, service, message, status = self.kinds[bisect(self.bounds, draw() * self.bounds[-1])]
        # Powers of an even draw give a few popular values and a long tail, as real traffic has.
        number = 1 + int(draw() ** 4 * 50_000)
        client = CLIENTS[int(draw() ** 3 * len(CLIENTS))]
        duration = 2 + int(draw() ** 3 * (5000 if status >= 500 else 250))
        request_id = f"{self.random.getrandbits(64):016x}"
        text = message.format(number)
        event = Event(time, level, service, text, status, number, client, duration, request_id)
        return self.layouts[int(draw() * len(self.layouts))](event) + "\n"
