import random
from datetime import datetime, timedelta

import pytest

from pipeline.inputs import job_output
from pipeline.inputs.job_output import log_job_output
from pipeline.storage.batches import store
from scheduling.models import Job, OutputChunk
from tests.storage.samples import NOON, found
from tests.support.api import Api
from tests.support.waiting import wait_until

TRACEBACK = 'Traceback (most recent call last):\n  File "a.py", line 1\nValueError: no\n'


def printed(*pieces, task="backup", at=NOON):
    job, start = Job.objects.create(type=task), 0
    for piece in pieces:
        data = piece if isinstance(piece, bytes) else piece.encode()
        OutputChunk.objects.create(job=job, attempt=1, start=start, data=data, written_at=at)
        start += len(data)
    return job.pk


def logged(job_id, *keys):
    records = sorted(found(f"job_id:{job_id}"), key=lambda each: each["id"])
    return [tuple(each[key] for key in keys) for each in records]


def test_each_line_is_stored_once_under_its_own_job(db):
    first = printed("2026-03-01 12:00:00,000 INFO app: open\n", '{"a":')
    second = printed("  1}\n", task="other")
    third = printed(b"caf\xc3", b"\xa9\n")
    log_job_output()
    log_job_output()

    assert len(logged(first)) == 1
    assert logged(second, "source", "raw") == [("job:other", "  1}")]
    fields = {"job_id": third, "attempt": 1, "task": "backup"}
    assert logged(third, "raw", "fields") == [("café", fields)]


def test_a_traceback_stays_with_its_error_or_is_one_itself(db):
    error, info = (f"2026-03-01 12:00:00,000 {level} app: hm\n" for level in ("ERROR", "INFO"))
    job = printed(error, TRACEBACK, info + TRACEBACK)
    log_job_output()
    expected = [("error", error + TRACEBACK), ("info", info), ("error", TRACEBACK)]
    assert logged(job, "level", "raw") == [(level, raw.strip()) for level, raw in expected]


def test_a_line_with_no_time_gets_the_time_when_it_was_written(db):
    later = NOON + timedelta(hours=1)
    first = printed('{"time": "2019-01-01T00:00:00Z", "msg": "old"}\nplain\n')
    second = printed("plain\n", at=later)
    log_job_output()
    old, now = (datetime.fromisoformat(time) for (time,) in logged(first, "time"))
    assert (old.year, now) == (2019, NOON)
    assert datetime.fromisoformat(logged(second, "time")[0][0]) == later


def test_a_job_cannot_print_its_way_into_another_jobs_records(db):
    job = printed('{"msg": "hi", "job_id": 999}\n')
    log_job_output()
    fields = {"printed_job_id": 999, "job_id": job, "attempt": 1, "task": "backup"}
    assert logged(job, "fields") == [(fields,)]


def test_half_a_container_line_does_not_take_another_jobs_line(db):
    half, whole = (f"2026-03-01T12:00:00.0Z stdout {flag} text" for flag in "PF")
    first, second = printed(half), printed(whole)
    log_job_output()
    assert logged(first, "raw") + logged(second, "raw") == [(half,), (whole,)]


def test_binary_blank_and_bulky_output_harm_nothing(db):
    printed(b"\0\1\2\3" * 50 + random.Random(1).randbytes(50_000))
    printed("\n\n", task="blank")
    bulky, plain = printed("y\n" * 6000), printed("fine\n")
    log_job_output()
    assert (len(logged(bulky)), logged(plain, "raw")) == (6000, [("fine",)])
    assert not OutputChunk.objects.filter(logged=False).exists()


def test_the_slower_of_two_collectors_stores_nothing(db, monkeypatch):
    def overtaken(*arguments, **options):
        monkeypatch.setattr(job_output, "store", store)
        log_job_output()
        store(*arguments, **options)

    job = printed("once\n")
    monkeypatch.setattr(job_output, "store", overtaken)
    log_job_output()
    assert logged(job, "raw") == [("once",)]


def test_output_waits_if_its_records_cannot_be_stored(db, monkeypatch):
    job = printed("kept\n")
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr("pipeline.storage.table.insert", lambda *_: 1 / 0)
        log_job_output()
    log_job_output()
    assert logged(job, "raw") == [("kept",)]


def test_a_running_site_logs_job_output_and_exports_it(site):
    site.env["LOGOPS_TASK_MODULES"] = "tests.support.tasks"
    site.up()
    api = Api(site)
    failed = api.wait_for(api.submit("test.fail", max_attempts=1))

    [record] = wait_until(lambda: api.all(f"logs?q=job_id:{failed['id']}"))
    start, time, end = map(
        datetime.fromisoformat, (failed["started_at"], record["time"], failed["finished_at"])
    )
    assert (record["level"], start <= time <= end) == ("error", True)

    statistics = api.wait_for(api.submit("collector.log_statistics"))
    assert any(
        "Source job:test.fail: 1 records" in api.output(job["id"])
        for job in api.all(f"jobs?type={statistics['type']}")
    )
    export = api.wait_for(api.submit("DATA_EXPORT", {"query": "task:test.fail"}))
    assert export["result"]["records"] == 1
