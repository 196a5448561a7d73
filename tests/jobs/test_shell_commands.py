"""COMMAND jobs, on real workers where it matters."""

from contextlib import closing, suppress

import psutil
import pytest
from django.core.exceptions import ValidationError

from scheduling import TaskError
from scheduling.jobs.submission import prepare
from scheduling.tasks import command
from tests.support.api import Api
from tests.support.processes import is_alive, wait_until_gone
from tests.support.site import Site
from tests.support.waiting import wait_until

# The first sleep has lost its parent, so only its process group ties it to the job.
FAMILY = "(sleep 60 & echo $!); sleep 60 & echo $! $$ $PPID; wait"


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    """A site with one slot, so that each job runs in the process of the one before."""
    folder = tmp_path_factory.mktemp("commands")
    (folder / "data").mkdir()
    (folder / "data" / ".env").write_text("AWS_SECRET_ACCESS_KEY=hunter2\nLOGOPS_WORKERS=1\n")
    with closing(Site(folder, LOGOPS_SECRET_KEY="hunter2", KEPT="yes")) as site:
        site.up()
        yield Api(site)


def run(api, line, **payload):
    job = api.wait_for(api.submit("COMMAND", {"command": line, **payload}))
    return job, api.output(job["id"])


def start(api, line, **options):
    """Start a line that ends in FAMILY. Return the job, its processes and the pool's."""
    job_id = api.submit("COMMAND", {"command": line}, **options)
    wait_until(lambda: len(api.output(job_id).split()) == 4)
    *family, pool = (psutil.Process(int(pid)) for pid in api.output(job_id).split())
    return job_id, family, pool


def test_environment_holds_the_job_and_nothing_of_logops(api):
    job, output = run(api, "env", env={"OWN": "é"})
    variables = dict(line.split("=", 1) for line in output.splitlines() if "=" in line)
    added = variables.keys() - api.site.env.keys() - {"PWD", "OLDPWD", "SHELL", "SHLVL", "_"}

    assert job["result"] == {"exit_code": 0}
    assert added - {"LC_CTYPE", "TZ"} == {"OWN", "JOB_ID", "JOB_ATTEMPT", "JOB_SLOT"}
    assert [variables[name] for name in ("JOB_ID", "KEPT", "OWN")] == [str(job["id"]), "yes", "é"]
    assert "hunter2" not in output and "LOGOPS_" not in output


@pytest.mark.parametrize("name", ["INT", "TERM", "HUP", "PIPE", "USR1", "USR2"])
def test_signals_have_their_default_effect(api, name):
    job, _ = run(api, f"kill -s {name} $$; echo survived")
    assert job["error"].startswith("The command was ended by signal")
    assert (job["status"], job["attempt_count"]) == ("FAILED", 1)


def test_large_input_and_output_do_not_block(api):
    line = "yes | head -c 3000000; wc -c >&2"
    assert run(api, line, stdin="é" * 100_000)[1].split() == ["y"] * 1_500_000 + ["200000"]
    assert run(api, "true", stdin="x" * 200_000)[0]["status"] == "COMPLETED"


def test_background_process_lives_on_and_its_output_goes_to_no_job(api, tmp_path):
    line = "for n in $(seq 600); do echo noise; echo >> beats; sleep 0.05; done & echo $! > pid"
    job, _ = run(api, line, cwd=str(tmp_path))
    background = psutil.Process(int((tmp_path / "pid").read_text()))
    try:
        assert job["status"] == "COMPLETED"
        assert run(api, "sleep 0.3; echo mine")[1] == "mine\n"
        later, _, pool = start(api, FAMILY)
        pool.kill()
        api.wait_for(later)
        beats = (tmp_path / "beats").stat().st_size
        wait_until(lambda: (tmp_path / "beats").stat().st_size > beats + 2)
        assert is_alive(background)
    finally:
        with suppress(psutil.NoSuchProcess):
            background.kill()


def test_stop_lets_the_command_clean_up(api):
    job_id, family, _ = start(api, f"trap 'sleep 0.3; echo tidy; exit' TERM; {FAMILY}")
    api("POST", f"jobs/{job_id}/stop")
    assert api.wait_for(job_id)["status"] == "CANCELLED"
    assert api.output(job_id).endswith("tidy\n")
    wait_until_gone(family)


def test_timeout_kills_a_group_that_ignores_sigterm(api):
    job_id, family, _ = start(api, f"trap '' TERM; {FAMILY}", timeout="1h")
    api.shorten_timeout(job_id, 1)
    assert api.wait_for(job_id)["error"] == "Timed out after 1s."
    wait_until_gone(family)


def test_command_does_not_outlive_a_killed_pool_process(api):
    job_id, family, pool = start(api, FAMILY)
    pool.kill()
    wait_until_gone(family)
    api.wait_for(job_id)
    assert api.outcomes(job_id) == ["LOST"]


@pytest.mark.parametrize("end", ["kill", "terminate"])
def test_command_does_not_outlive_its_worker(site, end):
    site.env["LOGOPS_SHUTDOWN_SECONDS"] = "0"
    worker = site.start("worker", "--queue", "default")
    site.up(command="web")
    _, family, _ = start(Api(site), FAMILY)
    getattr(worker, end)()
    wait_until_gone(family)


def test_command_starts_at_home_in_the_shell_that_env_names(tmp_path, monkeypatch, capfd):
    monkeypatch.setenv("SHELL", "/bin/false")
    (tmp_path / "below").mkdir()
    command("echo $0 $SHELL; pwd", env={"HOME": str(tmp_path)})
    command("echo $0; pwd", "below", {"HOME": str(tmp_path), "SHELL": "bash"})
    expected = ["/bin/sh", "/bin/sh", str(tmp_path), "bash", str(tmp_path / "below")]
    assert capfd.readouterr().out.split() == expected


@pytest.mark.parametrize(
    ("payload", "error"),
    [
        ({"command": "exit 3 # secret"}, "exited with status 3."),
        ({"command": "secret --now"}, "exited with status 127."),
        ({"cwd": "/secret"}, "could not enter its working folder: No such file or directory."),
        ({"cwd": "~secret"}, "could not enter its working folder: No such file or directory."),
        ({"env": {"SHELL": "/secret"}}, "could not start its shell: No such file or directory."),
    ],
)
def test_failure_gives_its_cause_and_none_of_the_payload(payload, error):
    with pytest.raises(TaskError) as failure:
        command(**{"command": "true"} | payload)
    assert str(failure.value) == f"The command {error}"


@pytest.mark.parametrize(
    "payload", [{"command": " "}, {"command": ["ls"]}, {"command": "ls", "env": {"A=B": "c"}}]
)
def test_bad_payload_is_refused_at_submission(payload):
    with pytest.raises(ValidationError):
        prepare("COMMAND", payload)
