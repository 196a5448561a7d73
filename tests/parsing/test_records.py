"""Where records start and end."""

import json
import struct

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.parsing.parser import RECORD_LIMIT, Flush, NotText
from tests.parsing.reading import Feed, column, read, read_one
from tests.parsing.samples import ACCESS, SAMPLES

JAVA = "2025-03-14 10:20:30,000 [main] ERROR c.s.Cart - late"
TRACE = "java.io.IOException: closed\n\tat c.s.Cart.pay(Cart.java:7)\n\n\t... 2 more"


def cri(stream, tag, text):
    return f"2025-03-14T10:20:30Z {stream} {tag} {text}\n"


def docker(stream, _, text):
    return json.dumps({"log": f"{text}\n", "stream": stream, "time": "2025-03-14T10:20:30Z"}) + "\n"


def test_a_stack_trace_joins_its_record_and_blank_lines_between_records_go():
    first, second = read(f"\n{JAVA}\n{TRACE}\n\n \n{JAVA}\n\n")
    assert (first["raw"], first["message"]) == (f"{JAVA}\n{TRACE}", f"late\n{TRACE}")
    assert second["raw"] == JAVA


def test_in_a_file_with_no_times_each_line_is_a_record():
    assert column("raw", "one\n  two\nthree") == ["one", "  two", "three"]


def test_a_stack_trace_among_lines_that_cannot_go_on_is_one_record():
    data = f"{ACCESS}\nstray\n{TRACE}\nother\n{ACCESS}"
    assert column("raw", data) == [ACCESS, f"stray\n{TRACE}", "other", ACCESS]


def test_printed_data_joins_its_record_but_a_json_record_does_not():
    data = f'{JAVA}\n{{"id": 1}}\n{{\n  "id": 2\n}}\n{{"msg": "next", "level": "info"}}\n'
    assert column("format", data) == ["java", "json"]


def test_a_json_object_may_span_lines_and_a_cut_one_harms_no_other():
    pretty = json.dumps({"msg": "a", "items": [{"msg": "b"}] * 9}, indent=2)
    data = f'{{"cut": 1,\n{pretty}\n{pretty}\n'
    assert column("raw", data) == ['{"cut": 1,', pretty, pretty]


@pytest.mark.parametrize("max_records", [None, 1])
def test_container_fragments_join_by_stream(max_records):
    data = cri("stdout", "P", "a") + cri("stderr", "F", "x") + cri("stdout", "F", "b")
    data += cri("stdout", "F", "c") + cri("stdout", "P", "never closed")
    assert column("message", data, max_records=max_records) == ["ab", "x", "c", "never closed"]


PYTHON_TRACE = """Traceback (most recent call last):
  File "cart.py", line 7, in pay
KeyError: 7

During handling of the above exception, another exception occurred:

Traceback (most recent call last):
  File "cart.py", line 9, in pay
shop.models.Cart.DoesNotExist: no cart"""


@pytest.mark.parametrize("envelope", [cri, docker])
@pytest.mark.parametrize("trace", [TRACE, PYTHON_TRACE], ids=["java", "python"])
def test_a_stack_trace_in_a_container_joins_its_record(envelope, trace):
    lines = [envelope("stderr", "F", line) for line in f"{JAVA}\n{trace}\nnext".split("\n")]
    data = "".join(lines)
    first, second = read(data, cuts=range(0, len(data), 150))
    assert (first["level"], first["message"]) == ("error", f"late\n{trace}")
    assert (first["raw"] + "\n", second["message"]) == ("".join(lines[:-1]), "next")


def test_a_containers_trace_joins_no_request_and_no_other_stream():
    lines = [("stdout", ACCESS), ("stdout", "Error: a"), ("stdout", "  at b"), ("stderr", "  at c")]
    records = read("".join(cri(stream, "F", text) for stream, text in lines))
    assert [each["message"] for each in records] == [ACCESS, "Error: a\n  at b", "  at c"]
    assert ["continued" in each["fields"] for each in records] == [False, False, True]


def test_an_overlong_trace_in_a_container_is_split_and_marked():
    data = cri("stderr", "F", JAVA) + cri("stderr", "F", f"\tat {'x' * 995}") * 1500
    records = read(data)
    assert [each["fields"].get("continued") for each in records] == [None, True]
    assert read(data, range(0, len(data), 700_000)) == records


@pytest.mark.parametrize("line", [JAVA, ACCESS, "Mar  4 10:20:30 web1 shop[7]: late"])
def test_no_break_spaces_from_a_web_page_are_read_as_spaces(line):
    for pasted in (line.replace(" ", "\xa0"), line.replace("  ", " \xa0")):
        record, clean = read_one(pasted), read_one(line)
        assert record["raw"] == pasted
        assert all(record[name] == clean[name] for name in ("time", "level", "format", "fields"))


def test_a_no_break_space_in_a_value_stays():
    data = '{"msg":"1\xa0000"}\nlevel=info msg=1\xa0000\n'
    assert column("message", data) == ["1\xa0000"] * 2


def test_a_line_that_docker_cut_is_whole_again():
    line = json.dumps({"level": "error", "msg": "x" * 20000}) + "\n"
    parts = [
        json.dumps({"log": part, "stream": "stdout", "time": "2025-03-14T10:20:30Z"})
        for part in (line[:16384], line[16384:])
    ]
    record = read_one("\n".join(parts))
    assert (record["level"], record["message"]) == ("error", "x" * 20000)


def test_only_a_record_that_may_go_on_is_held_back():
    feed = Feed()
    assert len(feed(f"plain\n{ACCESS}\n")) == 2
    assert feed(f"{JAVA}\n{TRACE}\n") == []
    assert [each["raw"] for each in feed(flush=Flush.LINES)] == [f"{JAVA}\n{TRACE}"]


def test_a_pause_within_a_line_leaves_it_one_record():
    feed = Feed()
    assert feed('{"a":', Flush.LINES) == []
    assert [each["fields"] for each in feed("1}\n")] == [{"a": 1}]


@pytest.mark.parametrize(("first", "flush"), [("cut sho", Flush.ALL), (f"{JAVA}\n", Flush.LINES)])
def test_a_late_remainder_is_a_new_record_marked_as_continued(first, flush):
    feed = Feed()
    assert len(feed(first, flush)) == 1
    late, following = feed(f"rt\n{ACCESS}\n")
    assert (late["raw"], late["fields"]) == ("rt", {"continued": True})
    assert "continued" not in following["fields"]


def test_an_overlong_line_is_split_between_characters_and_marked():
    line = "a" + "é" * RECORD_LIMIT
    records = read(line + "\nnext\n")
    assert [each["fields"] for each in records] == [{}, *[{"continued": True}] * 2, {}]
    assert "".join(each["raw"] for each in records[:3]) == line


def test_an_overlong_trace_is_split_between_lines_and_marked():
    data = (JAVA + f"\n\tat {'x' * 995}" * 2500).encode()
    records = read(data)
    assert [each["fields"].get("continued") for each in records] == [None, True, True]
    assert "\n".join(each["raw"] for each in records).encode() == data
    assert read(data, range(0, len(data), 700_000)) == records


@pytest.mark.parametrize(
    ("start", "filler"),
    [
        ("", "\0"),
        ("", "x"),
        (JAVA, "\n"),
        ('{"a": [\n', "1" * 99 + ",\n"),
        (cri("stdout", "P", "a"), "x" * 99 + "\n"),
    ],
)
def test_two_megabytes_of_anything_make_progress(start, filler):
    feed = Feed()
    feed((start + filler * (2 * RECORD_LIMIT // len(filler) + 1))[: 2 * RECORD_LIMIT])
    assert len(feed.pending) < 2 * RECORD_LIMIT


def test_megabytes_of_nuls_ahead_of_a_line_are_passed_over():
    assert column("raw", b"\0" * 5_000_000 + b"hello\n") == ["hello"]


@pytest.mark.parametrize("line", ["x^2", "plain", "é€"])
@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_a_long_run_of_lines_may_be_cut_anywhere(line, end):
    data = (line + end).encode() * 20_000
    assert column("raw", data, cuts=range(40_001, len(data), 40_001)) == [line] * 20_000


def test_bad_bytes_and_nuls_are_shown_escaped():
    assert column("raw", b"caf\xe9 ok\na\0b\n" * 9000) == [r"caf\xe9 ok", r"a\x00b"] * 9000


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-32", "cp1252"])
def test_text_is_read_in_the_sources_encoding(encoding):
    data = "café\r\nthé\r\n".encode(encoding)
    assert column("raw", data, cuts=range(len(data)), encoding=encoding) == ["café", "thé"]


def test_a_bare_cr_ends_lines_only_in_a_file_whose_first_line_ends_so():
    assert column("raw", "one\rtwo\rthree\r", cuts=[4, 9]) == ["one", "two", "three"]
    assert column("raw", "one\n10%\r20%\n", cuts=[4]) == ["one", "10%\r20%"]


def test_utf16_keeps_its_byte_order_and_alignment():
    data = "\ufeff\u0100\u0a05\nb\n".encode("utf-16-be")
    assert column("raw", data, cuts=[9], encoding="utf-16") == ["\u0100\u0a05", "b"]


WTMP = struct.pack("<hxxi32s4s32s256s4xiii36x", 7, 900, b"pts/0", b"ts/0", b"ann", b"pc", 0, 17, 3)


@pytest.mark.parametrize("data", [WTMP * 3, "hello there\n".encode("utf-16")])
def test_a_file_that_is_not_text_is_refused_with_the_cause(data):
    with pytest.raises(NotText, match=r"not utf-8 text.*NUL"):
        read(data)


PIECES = [
    *(f"{sample[0]}\n" for sample in SAMPLES[::3]),
    *(
        f"{line}\n"
        for line in (JAVA, TRACE, "", "{", "}", '"a": 1', '{"a":', "#Fields: date time a")
    ),
    *(
        cri(name, tag, text)
        for name in ("stdout", "stderr")
        for tag in "PF"
        for text in ("a", "\tb")
    ),
    *("2025-03-14 10:20:30 5\n", "13/02/2025 10:00:00 a\n", "01/02/2025 10:00:00 a\n"),
    *("\0", "\r", "\n", "é", "\ufeff"),
]


@settings(max_examples=60)
@given(
    pieces=st.lists(st.sampled_from(PIECES).map(str.encode) | st.binary(max_size=9), max_size=25),
    cuts=st.lists(st.floats(0, 1), min_size=1, max_size=6),
    max_records=st.sampled_from([None, 1, 3]),
)
def test_any_bytes_split_at_any_points_give_the_same_records(pieces, cuts, max_records):
    def outcome(**how):
        try:
            return read(data, **how)
        except NotText:
            return "not text"

    data = b"".join(pieces)
    assert (
        outcome(cuts=[int(cut * len(data)) for cut in cuts], max_records=max_records) == outcome()
    )
