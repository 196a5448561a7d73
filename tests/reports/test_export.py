import csv
import json
from datetime import timedelta

import polars as pl
import pytest
from django.core.exceptions import ValidationError

from pipeline.search import records, snapshot
from pipeline.storage.batches import store
from scheduling.jobs import context
from scheduling.jobs.submission import submit
from tests.storage.samples import NOON, batch, found, numbered, record
from tests.support.api import client_with

READERS = {"csv": pl.read_csv, "jsonl": pl.read_ndjson, "parquet": pl.read_parquet}


@pytest.mark.parametrize("form", READERS)
@pytest.mark.parametrize("fields", [None, ["raw", "time", "id"]])
def test_an_export_holds_every_match_however_long_it_takes(run, monkeypatch, form, fields):
    store("app", numbered(0, 60), backlog=True)
    store("app", numbered(60, 90))
    expected = [each["id"] for each in found("-7")]
    monkeypatch.setattr(records, "CHUNK_RECORDS", 25)
    monkeypatch.setattr(snapshot, "TIME_LIMIT", timedelta(0))

    rows = READERS[form](run("DATA_EXPORT", query="-7", format=form, fields=fields))

    assert rows["id"].to_list() == expected
    assert rows.columns[:3] == (fields or ["id", "time", "source"])
    assert context.running.progress == {"done": 72, "total": 72, "message": "records"}


@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_an_empty_export_still_names_its_columns(run, form):
    rows = READERS[form](run("DATA_EXPORT", format=form, fields=["level", "user"]))
    assert (rows.columns, rows.height) == (["level", "user"], 0)


def test_chosen_fields_keep_their_types_in_json(run):
    fields = {"status": 500, "zip": "01234", "n": "7", "ok": False, "tags": ["a"], "a.b": 'é"'}
    store("app", batch(record("x", fields=fields)))
    path = run("DATA_EXPORT", format="jsonl", fields=[*fields, "absent", "level", "fields"])
    more = {"absent": None, "level": "info", "fields": fields}
    assert json.loads(path.read_text()) == fields | more


def test_no_cell_or_heading_can_be_a_formula(run):
    store("app", batch(record("=1+1", fields={"@by": "+cmd", "delta": -5})))
    text = run("DATA_EXPORT", fields=["message", "@by", "delta"]).read_text()
    rows = [["message", "'@by", "delta"], ["'=1+1", "'+cmd", "-5"]]
    assert list(csv.reader(text.splitlines())) == rows


def test_a_scheduled_export_covers_the_period_before_its_slot(run):
    store("app", batch(*(record(f"at {n}", second=n) for n in (-61, -60, -1, 0))))
    rows = pl.read_csv(run("DATA_EXPORT", slot=NOON, since="1m"))
    assert rows["raw"].to_list() == ["at -1", "at -60"]


@pytest.mark.parametrize(
    ("task", "payload", "problem"),
    [
        ("DATA_EXPORT", {"query": "level:loud"}, "not a level"),
        ("DATA_EXPORT", {"since": "lately"}, "neither a time"),
        ("DATA_EXPORT", {"format": "xlsx"}, "format"),
        ("DATA_EXPORT", {"fields": ["a", "a"]}, "more than once"),
        ("DATA_EXPORT", {"fields": [""]}, "name of a field"),
        ("DATA_EXPORT", {"fields": ["*"]}, "takes names"),
        ("REPORT", {"query": "level:loud"}, "not a level"),
        ("REPORT", {"since": "1h", "until": "2h"}, "not before"),
        ("REPORT", {"since": "0001-01-02"}, "years"),
        ("REPORT", {"subject": "jobs", "query": "a"}, "takes none"),
        ("REPORT", {"email_to": "nobody"}, "not an address"),
    ],
)
def test_a_bad_request_is_refused_at_submission(db, task, payload, problem):
    with pytest.raises(ValidationError, match=problem):
        submit(task, payload)


@pytest.mark.parametrize("task", ["DATA_EXPORT", "REPORT"])
def test_only_who_may_read_logs_may_ask_for_the_file_or_download_it(run, task):
    url = f"/api/v1/jobs/{run(task, format='csv').parent.name}/artifact"
    for more, statuses in ([], (403, 403)), (["view_logrecord"], (201, 200)):
        client = client_with("add_job", "view_job", *more)
        asked = client.post("/api/v1/jobs", {"type": task}, content_type="application/json")
        download = client.get(url)
        download.getvalue()
        assert (asked.status_code, download.status_code) == statuses


def test_who_may_not_see_jobs_cannot_have_a_report_of_them_mailed(db):
    job = {"type": "REPORT", "payload": {"subject": "jobs", "email_to": "ann@example.com"}}
    client = client_with("add_job", "view_logrecord")
    refused = client.post("/api/v1/jobs", job, content_type="application/json")

    assert refused.status_code == 403
    assert "scheduling.view_job" in refused.text
