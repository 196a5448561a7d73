"""A REPORT job: sum up, write the file, and mail it."""

import shutil
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from django.utils import timezone

from pipeline.reports.jobs import summarise_jobs
from pipeline.reports.logs import summarise_logs
from pipeline.reports.period import Period
from pipeline.reports.running import counted_from, progress, searching
from pipeline.search.criteria import Search
from pipeline.search.output import as_csv
from scheduling.jobs.artifacts import writing_artifact
from scheduling.jobs.types.mail import check_recipients, send_mail


def check_report(values: dict[str, Any]) -> None:
    query = values.get("query", "")
    if values.get("subject") == "jobs" and query.strip():
        raise ValueError("'query' searches logs, so a report on jobs takes none.")
    read_request(query, values.get("since", ""), values.get("until", ""), timezone.now())
    if values.get("email_to"):
        check_recipients(values["email_to"])


def read_request(query: str, since: str, until: str, now: datetime) -> tuple[Search, Period]:
    period = Period.parse(since, until, now)
    return Search.parse(query, period.start.isoformat(), period.end.isoformat(), now), period


def make_report(
    subject: str, form: str, query: str, since: str, until: str, email_to: str | list[str]
) -> dict[str, Any]:
    progress(0, 2, "Counting")
    with searching():
        search, period = read_request(query, since, until, counted_from())
        is_of_logs = subject == "logs"
        summary = summarise_logs(search, query, period) if is_of_logs else summarise_jobs(period)
    progress(1, 2, "Writing")
    name = f"{subject}-report-{timezone.localtime(period.end):%Y-%m-%d-%H%M}.{form}"
    with writing_artifact(name) as path:
        if form == "pdf":
            from pipeline.reports.pdf import write_pdf

            write_pdf(summary, path)
        else:
            path.write_text(as_csv(summary.data, header=True), encoding="utf-8")
    # The file is the job's artifact by now, so it can be downloaded even if the mail fails.
    if email_to:
        with TemporaryDirectory() as folder:
            named = shutil.copyfile(path, Path(folder, name))
            send_mail(email_to, f"{summary.title}, {period}", summary.as_text(), [named])
    progress(2, 2, "Done")
    return {"file": name, "bytes": path.stat().st_size, "since": period.start, "until": period.end}
