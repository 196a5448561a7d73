"""Seeded log files of a busy site: a few popular values in each field, and a long tail."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path
from random import Random
from typing import NamedTuple

from pipeline.samples import EVENTS, clock

START = 1_735_689_600
FOLDERS = ("products", "blog/posts", "api/v2/orders", "static/img", "search", "account", "docs")
ENDINGS = ("", "", "/reviews", ".png", ".html", "?page=2", "?utm_source=newsletter&lang=en")
BROWSERS = (
    "Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 Chrome/{}.0.{}.0 Safari/537.36",
    "Mozilla/5.0 (X11; Linux x86_64; rv:{0}.0) Gecko/20100101 Firefox/{0}.{1}",
    "Mozilla/5.0 (iPhone; CPU iPhone OS 18_1 like Mac OS X) Version/{}.{} Mobile/15E148",
    "Mozilla/5.0 (compatible; ExampleBot/{}.{}; +https://example.org/bot)",
    "okhttp/{}.{}",
)
LEVEL_MIX = {"debug": 3, "info": 26, "warning": 2, "error": 1}
KINDS = [(level, *kind) for level, share in LEVEL_MIX.items() for kind in EVENTS[level] * share]
TRACE = "\njava.net.SocketTimeoutException: Read timed out" + "".join(
    f"\n\tat com.example.shop.Gateway.step{depth}(Gateway.java:{40 + depth})" for depth in range(12)
)


class Request(NamedTuple):
    time: float
    level: str
    service: str
    message: str
    status: int
    client: str
    agent: str
    path: str
    referrer: str
    size: int

    def clock(self, layout: str) -> str:
        return clock(int(self.time), layout)

    @property
    def iso_time(self) -> str:
        return f"{self.clock('%Y-%m-%dT%H:%M:%S')}.{int(self.time % 1 * 1000):03}Z"


def requests(count: int) -> Iterator[Request]:
    random = Random(1)
    draw, pick = random.random, random.choice
    agents = [pick(BROWSERS).format(100 + n % 35, n) for n in range(2_000)]
    visitors = [(".".join(map(str, random.randbytes(4))), pick(agents)) for _ in range(50_000)]
    pages = [f"/{pick(FOLDERS)}/{random.getrandbits(32):x}{pick(ENDINGS)}" for _ in range(100_000)]
    time = float(START)
    for _ in range(count):
        time += draw() / 25
        level, service, message, status = pick(KINDS)
        page = int(draw() ** 4 * len(pages))
        referrer = f"https://example.com{pages[int(draw() ** 6 * 5_000)]}" if draw() < 0.7 else "-"
        yield Request(
            *(time, level, service, message.format(page), status),
            *visitors[int(draw() ** 3 * len(visitors))],
            *(pages[page], referrer, 200 + page * 37 % 90_000),
        )


def access(each: Request) -> str:
    return (
        f"{each.client} - - [{each.clock('%d/%b/%Y:%H:%M:%S +0000')}] "
        f'"{"POST" if each.status == 201 else "GET"} {each.path} HTTP/1.1" '
        f'{each.status} {each.size} "{each.referrer}" "{each.agent}"'
    )


def json_line(each: Request) -> str:
    fields = each._asdict() | {"time": each.iso_time}
    del fields["agent"], fields["referrer"]
    return json.dumps(fields, separators=(",", ":"))


def logfmt(each: Request) -> str:
    return (
        f'time={each.iso_time} level={each.level} service={each.service} msg="{each.message}" '
        f'client={each.client} path="{each.path}" status={each.status} size={each.size}'
    )


def syslog(each: Request) -> str:
    return (
        f"{each.clock('%b %e %H:%M:%S')} web-{each.size % 8} {each.service}"
        f"[{1000 + each.size % 40}]: {each.message} for {each.client} at {each.path}"
    )


def java(each: Request) -> str:
    return (
        f"{each.iso_time} {each.level.upper().removesuffix('ING'):>5} 4711 --- "
        f"[nio-8080-exec-{each.size % 10}] com.example.shop.{each.service.title():<23} : "
        f"{each.message} at {each.path}{TRACE if each.status == 504 else ''}"
    )


LAYOUTS = {"JSON": json_line, "logfmt": logfmt, "syslog": syslog, "Java": java}


def write(path: Path, layout: Callable[[Request], str], records: int) -> Path:
    with path.open("w") as file:
        file.writelines(f"{layout(each)}\n" for each in requests(records))
    return path
