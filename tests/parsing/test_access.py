"""Access lines in bulk: the same records as the pattern gives, and the same text rebuilt."""

from random import Random

import polars as pl
import pytest

from pipeline.parsing import access
from pipeline.parsing.parser import Flush, Options, parse
from tests.parsing.reading import WRITTEN, read

PARTS = [
    ["10.0.0.1", "::1", "host.example", "-", "é", "a=b", ""],
    [" - ", " x ", "  - ", "\xa0-\xa0"],
    ["-", "ann", "[", "a b", "é", ""],
    [f" [{day}/2025:10:20:30 +0100] " for day in ("14/Mar", "4/Mar", "99/Xyz")],
    ['"GET ', '"get ', '"', '"GET  ', '"\x1b[1mGET '],
    ["/a?b=c", "-", "/é😀", "/a b", '/a\\"b', '/a"b', "/a\\x22", ""],
    [' HTTP/1.1" ', '" ', ' FTP/1" ', ' HTTP/1.1 x" ', ' HTTP/2.0"'],
    ["200 ", "503 ", "000 ", "099 ", "20 ", "2000 "],
    ["512", "0", "-", "007", "9" * 18, "9" * 19, "+5", ""],
    [' "-"', ' "https://a.example/é"', ' ""', ' "a b"', ' "a\\"b"', '"x"', ""],
    [' "curl/8.5"', ' "-"', ' ""', ' "a \\x22b\\x22"', ' "open', '  "far"', 'x"near"', ' "\t"', ""],
    ["", ' "-"', ' "10.0.0.2"', ' "-" rt=0.1', " ", " -", '"', "\r"],
]  # fmt: skip


def lines(seed):
    """Mostly usual lines, each of whose parts is now and then an odd one."""
    random = Random(seed)
    return "".join(
        "".join(random.choice(each) if random.random() < 0.08 else each[0] for each in PARTS) + "\n"
        for _ in range(3000)
    )


@pytest.fixture
def in_bulk(monkeypatch):
    monkeypatch.setattr("pipeline.parsing.recognition.mostly_combined", lambda _: True)


@pytest.mark.parametrize("seed", range(3))
def test_lines_read_in_bulk_give_what_the_pattern_gives(seed, monkeypatch, request):
    monkeypatch.setattr(access, "MIN_LINES", 10**9)
    by_pattern = read(lines(seed))
    request.getfixturevalue("in_bulk")
    assert read(lines(seed)) == by_pattern


@pytest.mark.parametrize("seed", range(3))
def test_a_line_that_is_given_a_wording_is_rebuilt_exactly(seed, in_bulk):
    options = Options(with_wording=True)
    parsed = parse(lines(seed).encode(), options, state={}, written_at=WRITTEN, flush=Flush.ALL)
    worded = parsed.frame.filter(pl.col("written_time").is_not_null())

    assert 1000 < worded.height < parsed.frame.height
    assert worded.select(access.rebuilt_line()).to_series().to_list() == worded["raw"].to_list()
