import time
from contextlib import closing

import pytest

from pipeline.inputs.collector import Collector
from pipeline.inputs.sources import watch
from pipeline.models import LogRecord


class Driven:
    """A collector whose clock the test moves."""

    def __init__(self):
        self.collector = Collector()
        self.now = time.monotonic()

    def run(self, seconds=3, step=0.25):
        until = self.now + seconds
        while self.now < until:
            while self.collector.step(self.now) <= 0:
                pass
            self.now += step

    def restart(self):
        self.collector.close()
        self.collector = Collector()

    def close(self):
        self.collector.close()


def append(path, text):
    with path.open("ab") as file:
        file.write(text if isinstance(text, bytes) else text.encode())


def numbered(start, stop):
    return [f"line {number:07} of the test" for number in range(start, stop)]


def text(lines):
    return "".join(f"{line}\n" for line in lines)


def stored(**filters):
    return list(LogRecord.objects.filter(**filters).order_by("id").values_list("raw", flat=True))


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "logs").mkdir()
    return tmp_path / "logs"


@pytest.fixture
def log(folder):
    return folder / "a.log"


@pytest.fixture
def collector(db):
    with closing(Driven()) as driven:
        yield driven


@pytest.fixture(params=["*.log", "a.log*"], ids=["glob misses copies", "glob fits copies"])
def any_glob(request, db, folder):
    return watch(f"{folder}/{request.param}")


@pytest.fixture
def source(db, folder):
    return watch(f"{folder}/*.log")
