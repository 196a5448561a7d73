import pytest

from scheduling.jobs import context
from scheduling.jobs.artifacts import folder_of
from scheduling.jobs.registry import find_task
from scheduling.jobs.submission import submit
from tests.support.work import Worker, reload


@pytest.fixture
def run(db, settings, tmp_path, monkeypatch):
    """Run a job in this process, and return the path of its artifact."""
    settings.LOGOPS_ARTIFACT_DIR = tmp_path / "artifacts"
    settings.TIME_ZONE = "UTC"

    def run(task, slot=None, **payload):
        job = submit(task, payload)
        running = Worker().claim()
        running.slot = slot
        monkeypatch.setattr(context, "running", running)
        find_task(task).run(running.payload)
        return folder_of(job.pk) / reload(job).artifact

    return run
