import subprocess
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest

from pipeline.storage.batches import store
from scheduling import PermanentError
from scheduling.jobs.artifacts import download
from scheduling.models import Job
from tests.jobs.servers import mail_server
from tests.storage.samples import NOON, batch, record
from tests.support.services import find_program

LATER = NOON + timedelta(hours=1)


def text_of(pdf):
    return " ".join(
        subprocess.check_output([find_program("pdftotext"), "-layout", pdf, "-"], text=True).split()
    )


def ended(task, status, seconds, at=NOON, **more):
    started = at - timedelta(seconds=seconds)
    Job.objects.create(type=task, status=status, started_at=started, finished_at=at, **more)


def test_a_log_report_counts_its_slots_period_and_groups_like_errors(run):
    errors = [record(f"Order {n} timed out", level="error") for n in (1, 22, 333)]
    store("shop", batch("fine", *errors, record("too new", second=3600, level="error")))
    store("old", batch(record("too old", second=-86_400)))

    text = text_of(run("REPORT", slot=LATER))

    assert "28 Feb 2026 13:00 to 01 Mar 2026 13:00 (UTC)" in text
    assert "shop 4 0 3 100.0%" in text
    assert "Order 333 timed out shop 3" in text
    assert "too new" not in text


def test_days_are_local_days_across_a_clock_change(run, settings):
    settings.TIME_ZONE = "Europe/Berlin"
    late = (datetime(2026, 3, 29, 21, 59, tzinfo=UTC) - NOON).total_seconds()
    store("app", batch(record("a", second=late), record("b", second=late + 60)))
    rows = pl.read_csv(run("REPORT", format="csv", since="2026-03-01", until="2026-04-01"))
    assert rows.rows() == [
        ("2026-03-29 00:00:00", "app", "info", 1),
        ("2026-03-30 00:00:00", "app", "info", 1),
    ]


def test_any_text_survives_in_a_pdf(run):
    kept = ["Ошибка", "σφάλμα", "接続エラー", "연결", "<b>**x**</b> {nb}"]
    spelled = {"🦄": "[unicorn face U+1F984]", "a\x1b\u202eb": r"a\x1b\u202eb", "அ": "[U+0B85]"}
    store("app", batch(*(record(text, level="error") for text in [*kept, *spelled, "فشل"])))

    text = text_of(run("REPORT", slot=LATER))

    assert [each for each in [*kept, *spelled.values()] if each not in text] == []
    assert set("فشل") <= set(text)


def test_a_job_report_gives_rates_durations_and_causes_but_no_payload(run):
    for seconds in (1, 2, 3):
        ended("backup", "COMPLETED", seconds, payload={"key": "hunter2"})
    ended("backup", "FAILED", 4, cause="=Disk full", payload={"key": "hunter2"})
    ended("backup", "CANCELLED", 900)
    ended("backup", "FAILED", 5, at=LATER)

    rows = pl.read_csv(run("REPORT", slot=LATER, subject="jobs", format="csv")).rows()
    text = text_of(run("REPORT", slot=LATER, subject="jobs"))

    assert rows == [("backup", 5, 3, 1, 1, 0.75, 2.5, 3.85, "'=Disk full")]
    assert "backup 5 1 2.5 s" in text
    assert "backup =Disk full 1" in text
    assert "hunter2" not in text


@pytest.mark.parametrize(("subject", "words"), [("logs", "No records"), ("jobs", "No job ended")])
def test_an_empty_period_says_so(run, subject, words):
    assert f"{words} in this period" in text_of(run("REPORT", subject=subject))


def test_a_mailed_report_carries_its_figures_and_its_file(run, settings):
    store("app", batch("fine"))
    with mail_server() as mailbox:
        settings.LOGOPS_EMAIL_URL = f"smtp://{mailbox.address}"
        path = run("REPORT", slot=LATER, email_to=["ops@example.com"])
    [message] = mailbox.messages
    [attachment] = message.iter_attachments()
    assert "Records: 1" in message.get_body().get_content()
    assert attachment.get_filename() == "logs-report-2026-03-01-1300.pdf"
    assert attachment.get_content() == path.read_bytes()


def test_a_report_that_cannot_be_mailed_can_still_be_downloaded(run, settings):
    settings.LOGOPS_EMAIL_URL = ""
    with pytest.raises(PermanentError, match="LOGOPS_EMAIL_URL"):
        run("REPORT", email_to="ops@example.com")
    with download(Job.objects.get()).file_to_stream as file:
        assert file.read(4) == b"%PDF"
