"""The file that a job makes, such as a report. It is kept for as long as the job is."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from django.conf import settings
from django.http import FileResponse, Http404
from django.utils.text import get_valid_filename

from scheduling.jobs.context import TaskError, current_job
from scheduling.models import Job


def folder_of(job_id: int) -> Path:
    return Path(settings.LOGOPS_ARTIFACT_DIR) / str(job_id)


@contextmanager
def writing_artifact(name: str) -> Iterator[Path]:
    """Give the running job a path to write to. If the block ends well, that is its artifact."""
    job = current_job()
    if job is None:
        raise TaskError("Only a running job can have an artifact.")
    # Each attempt has its own file, so one that was taken for dead cannot spoil another's.
    artifact = f"{job.attempt}-{get_valid_filename(name)[-200:]}"
    path = folder_of(job.id) / artifact
    Path(settings.LOGOPS_ARTIFACT_DIR).mkdir(mode=0o700, parents=True, exist_ok=True)
    path.parent.mkdir(exist_ok=True)
    try:
        yield path
        with path.open("rb") as file:
            os.fsync(file.fileno())
    except BaseException:
        path.unlink(missing_ok=True)
        raise
    Job.objects.running().filter(pk=job.id, attempt_count=job.attempt).update(artifact=artifact)


def download(job: Job) -> FileResponse:
    if not job.artifact:
        raise Http404(f"Job {job.pk} has no artifact.")
    try:
        file = (folder_of(job.pk) / job.artifact).open("rb")
    except FileNotFoundError:
        raise Http404(
            f"The artifact of job {job.pk} is not on this host. All hosts must share the folder "
            "LOGOPS_ARTIFACT_DIR."
        ) from None
    return FileResponse(file, as_attachment=True, filename=job.artifact_name)
