import gzip
import json
from base64 import b64encode

import cramjam
import pytest
from google.rpc.status_pb2 import Status

from pipeline.inputs.push import entries, limits
from pipeline.models import LogRecord
from tests.push.conftest import stored

pytestmark = pytest.mark.django_db

LOKI, OTLP, PROTOBUF = "/loki/api/v1/push", "/v1/logs", "application/x-protobuf"
NOON, NOON_TEXT = 1_740_830_400_000_001_000, "2025-03-01T12:00:00.000001+00:00"
LINE = 'time=2020-01-01T00:00:00Z level=debug msg="paid" host=inner order=7'


def field(number, *parts):
    """A short length-delimited protobuf field, written without the product's schema."""
    content = b"".join(parts)
    size = [len(content)] if len(content) < 128 else [len(content) & 127 | 128, len(content) >> 7]
    return bytes([number << 3 | 2, *size]) + content


def loki_protobuf(labels, line):
    time = field(1, b"\x08\xc0\xed\x8b\xbe\x06\x10\xe8\x07")
    entry = field(2, time, field(2, line), field(3, field(1, b"trace_id"), field(2, b"abc")))
    return bytes(cramjam.snappy.compress_raw(field(1, field(1, labels), entry)))


def loki_json(labels, *lines):
    values = [[str(NOON), line, {"trace_id": "abc"}] for line in lines]
    return {"streams": [{"stream": labels, "values": values}]}


def otlp_json(*records):
    resource = {"attributes": [{"key": "service.name", "value": {"stringValue": "shop"}}]}
    return {"resourceLogs": [{"resource": resource, "scopeLogs": [{"logRecords": records}]}]}


@pytest.mark.parametrize("form", ["json", "protobuf", "snappy named", "gzip"])
def test_loki_labels_and_metadata_become_fields_and_win_over_the_line(post, form):
    labels = {"app": "shop", "level": "WARN", "host": 'é "1"'}
    body = loki_protobuf(r'{app="shop", level="WARN", host="é \"1\""}'.encode(), LINE.encode())
    response = {
        "json": lambda: post(LOKI, loki_json(labels, LINE)),
        "protobuf": lambda: post(LOKI, body, PROTOBUF),
        "snappy named": lambda: post(LOKI, body, PROTOBUF, content_encoding="snappy"),
        "gzip": lambda: post(LOKI, gzip.compress(body), PROTOBUF, content_encoding="gzip"),
    }[form]()
    assert response.status_code == 204
    [record] = stored()
    assert (record["source"], record["time"], record["level"]) == ("shop", NOON_TEXT, "warning")
    assert (record["message"], record["raw"]) == ("paid", LINE)
    assert record["fields"] == labels | {"trace_id": "abc", "order": "7"}


def test_a_label_replaces_a_field_of_another_type(post):
    post(LOKI, loki_json({"status": "live", "n": "1"}, '{"status": 200, "n": 2, "path": "/"}'))
    assert stored()[0]["fields"] == {"status": "live", "n": "1", "path": "/", "trace_id": "abc"}
    assert LogRecord.objects.get().fields["status"] == "live"


def test_each_entry_is_one_record_whatever_its_text(post):
    lines = ["2025-01-01 10:00:00 ERROR failed\n  at main", "  indented", "", "a\0\ud800"]
    post(LOKI, loki_json({"odd\0": "\0"}, *lines))
    post(LOKI, loki_protobuf(b"{}", b"\xff"), PROTOBUF)
    records = stored()
    assert [record["raw"] for record in records] == [*lines[:3], r"a\x00\ud800", r"\xff"]
    assert (records[0]["level"], records[0]["message"]) == ("error", "failed\n  at main")


def test_an_overlong_entry_is_split_and_marked(post):
    post(LOKI, loki_json({}, "a" * (1024 * 1024 + 5)))
    pieces = [(len(record["raw"]), "continued" in record["fields"]) for record in stored()]
    assert pieces == [(1024 * 1024, False), (5, True)]


def test_streams_go_to_their_own_sources_unless_one_is_named(post):
    body = {"streams": [loki_json(labels, "a")["streams"][0] for labels in ({"job": "j"}, {})]}
    post(LOKI, body)
    post(LOKI + "?source=edge", body)
    assert [record["source"] for record in stored()] == ["j", "loki", "edge", "edge"]


def test_a_token_serves_as_a_basic_password(client, token):
    for password, status in [(token, 204), ("wrong", 401)]:
        headers = {"Authorization": "Basic " + b64encode(f"any:{password}".encode()).decode()}
        response = client.post(LOKI, loki_json({}, "a"), "application/json", headers=headers)
        assert response.status_code == status


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (b"\x05abc", 400, "snappy"),
        (b"\xff\xff\xff\x7f\0", 413, "32 MiB"),
        (loki_protobuf(b"app=shop", b"a"), 400, "labels"),
        ({"streams": [{"values": [["soon", "a"]]}]}, 400, "values[0][0]"),
        ({"streams": [{"values": [["9" * 20, "a"]]}]}, 400, "nanoseconds"),
        ({"stream": {}}, 400, "streams"),
    ],
)
def test_a_bad_loki_push_is_refused_in_plain_text(post, body, status, cause):
    response = post(LOKI, body)
    assert (response.status_code, cause in response.text) == (status, True)
    assert response["Content-Type"].startswith("text/plain")


@pytest.mark.parametrize(("limit", "value"), [("MAX_FIELD_BYTES", 10_000), ("MAX_FIELD_COUNT", 30)])
def test_labels_that_multiply_past_the_limit_are_refused(post, monkeypatch, limit, value):
    monkeypatch.setattr(entries, limit, value)
    assert post(LOKI, loki_json({"a": "b" * 1000}, *"x" * 20)).status_code == 413


def test_labels_past_the_limit_of_fields_stay_in_raw(post):
    labels = {f"label{number}": "a" for number in range(1200)}
    post(LOKI, loki_json(labels, "hello"))
    [record] = stored()
    line, rest = record["raw"].split("\n")
    assert (record["message"], line, len(record["fields"])) == ("hello", "hello", 1000)
    assert record["fields"] | json.loads(rest) == labels | {"trace_id": "abc"}


def test_a_value_that_is_nested_too_deeply_is_kept_as_text(post):
    deep = "[" * 40 + "]" * 40
    post(LOKI, loki_json({"deep": json.loads(deep)}, "hello"))
    assert stored()[0]["fields"]["deep"] == deep


def test_millions_of_empty_entries_are_refused_before_they_are_decoded(post):
    undecodable = b"\x12\0" * (limits.MAX_MARKS + 1) + b"\xff"
    assert post(OTLP, undecodable, PROTOBUF).status_code == 413
    assert post(LOKI, bytes(cramjam.snappy.compress_raw(undecodable)), PROTOBUF).status_code == 413
    assert post(OTLP, "{}," * limits.MAX_MARKS, "application/json").status_code == 413


def test_ready_needs_no_token(client):
    assert client.get("/ready").text == "ready\n"


def test_otlp_json_is_read_with_hex_ids_and_numbers_as_text(post):
    nested = {"kvlistValue": {"values": [{"key": "ok", "value": {"boolValue": False}}]}}
    attributes = {
        "status": {"intValue": "502"},
        "share": {"doubleValue": 0.5},
        "tags": {"arrayValue": {"values": [{"intValue": 1}]}},
        "check": nested,
    }
    full = {
        "timeUnixNano": str(NOON),
        "severityNumber": 17,
        "traceId": "AB" * 16,
        "spanId": None,
        "body": {"stringValue": LINE},
        "attributes": [{"key": key, "value": value} for key, value in attributes.items()],
        "addedLater": 1,
    }
    sparse = {"observedTimeUnixNano": NOON, "severityText": "Fatal", "body": nested}
    response = post(OTLP, otlp_json(full, sparse))
    assert (response.status_code, response.json()) == (200, {})
    first, second = stored()
    assert (first["source"], first["time"], first["level"]) == ("shop", NOON_TEXT, "error")
    assert first["fields"] == {
        **{"service.name": "shop", "trace_id": "ab" * 16, "host": "inner", "order": "7"},
        **{"status": 502, "share": 0.5, "tags": [1], "check.ok": False},
    }
    assert (second["time"], second["level"]) == (NOON_TEXT, "critical")
    assert second["fields"]["ok"] is False


def test_otlp_answers_in_the_content_type_of_the_request(post):
    empty = post(OTLP, b"", PROTOBUF, accept=PROTOBUF)
    assert (empty.status_code, empty["Content-Type"], empty.content) == (200, PROTOBUF, b"")
    refused = post(OTLP, b"\xff", PROTOBUF)
    assert (refused.status_code, refused["Content-Type"]) == (400, PROTOBUF)
    assert "not an OTLP" in Status.FromString(refused.content).message
    assert "resourceLogs" in post(OTLP, {"resourceLogs": 1}).json()["message"]
