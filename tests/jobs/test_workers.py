"""The job queue's promises, on real Celery workers."""

import pickle
import signal
import sqlite3
import sys
from contextlib import closing
from itertools import accumulate

import psutil

from logops.celery import app
from tests.support.api import Api
from tests.support.processes import descendants, wait_until_gone
from tests.support.site import ROOT
from tests.support.waiting import wait_until


def start(site, slots=4, **settings):
    """Start the site and one worker, which it returns beside the API."""
    site.env |= {"LOGOPS_TASK_MODULES": "tests.support.tasks", "LOGOPS_WORKERS": str(slots)}
    site.env |= settings
    worker = site.start("worker", "--queue", "default")
    site.up(command="web")
    return Api(site), worker


def pid_in(file):
    wait_until(lambda: file.exists() and file.read_text())
    return psutil.Process(int(file.read_text().split()[-1]))


def test_jobs_run_and_report_results_errors_output_and_progress(any_site, tmp_path):
    api, _ = start(any_site)
    done = tmp_path / "done"
    waiting = api.submit("test.wait", {"file": str(done)})
    wait_until(lambda: api.output(waiting) == "waiting\n")
    wait_until(
        lambda: api.job(waiting)["progress"] == {"done": 1, "total": 2, "message": "half way"}
    )
    done.touch()

    assert api.wait_for(waiting)["result"] == 1
    assert api.wait_for(api.submit("test.plain", {"numbers": [1, 2]}))["result"] == 3
    assert api.wait_for(api.submit("test.slot"))["status"] == "COMPLETED"

    talk = api.wait_for(api.submit("test.talk"))["id"]
    lines = api.output(talk).split("\n")
    assert lines.pop(2).endswith("INFO app: to the log")
    assert lines == ["to stdout", "to stderr", "from a subprocess", "no line end"]

    failed = api.wait_for(api.submit("test.fail"))
    assert (failed["status"], failed["error"]) == ("FAILED", "ValueError: It broke")
    assert api.outcomes(failed["id"]) == ["FAILED"] * 3
    assert api.output(failed["id"]).split("\n")[1].endswith("in fail")  # The task's own frame.
    assert api.wait_for(api.submit("test.fail", {"permanent": True}))["attempt_count"] == 1
    task = api("GET", "scheduler/tasks/test.fail")
    assert (task["total_failures"], task["last_error_message"]) == (4, "It broke")


def test_what_a_task_does_to_its_process_harms_no_job(site):
    api, _ = start(site, slots=1)
    for how, status, result in [
        ("close", "COMPLETED", None),
        ("replace", "COMPLETED", None),
        ("fork", "COMPLETED", 3),
        ("terminate", "COMPLETED", -signal.SIGTERM),
        ("multiprocessing", "COMPLETED", None),
        ("detach", "COMPLETED", None),
        ("transaction", "FAILED", None),
    ]:
        job = api.wait_for(api.submit("test.unruly", {"how": how}))
        assert (job["status"], job["result"]) == (status, result), how
        assert api.output(api.wait_for(api.submit("test.talk"))["id"]).startswith("to stdout"), how

    assert job["error"] == "The task left a transaction open, which was rolled back."
    assert not api.all("jobs?type=test.add")

    patient = api.wait_for(api.submit("test.patient", retry_delay=0))
    assert (patient["result"], patient["attempt_count"]) == (str(patient["id"]), 5)


def test_what_a_stopped_job_prints_last_is_kept_and_no_crash_is_logged(site):
    api, _ = start(site, slots=1)
    job = api.submit("COMMAND", {"command": "trap 'echo bye; exit' TERM; echo hi; sleep 60 & wait"})
    wait_until(lambda: api.output(job))
    waiting = api.submit("test.add")
    api("POST", f"jobs/{job}/stop")

    assert api.wait_for(job)["status"] == "CANCELLED"
    assert api.output(job) == "hi\nbye\n"
    assert api.wait_for(waiting)["attempt_count"] == 1
    assert "exited with" not in site.output()


def test_job_page_does_not_claim_to_be_out_of_date(site, page):
    api, _ = start(site, slots=1)
    job = api.submit("test.add")
    page.goto(f"{site.url}/admin/scheduling/job/{job}/change/")
    page.fill("[name=username]", "admin")
    page.fill("[name=password]", site.admin_password)
    page.keyboard.press("Enter")
    page.wait_for_selector(".badge-completed")

    assert not page.get_by_text("does not answer").is_visible()


def test_pool_process_that_is_spawned_gets_the_app_with_its_broker():
    assert pickle.loads(pickle.dumps(app)) is app


def test_queue_that_nobody_reads_puts_nothing_in_the_broker(site):
    site.run("jobs", "submit", "COMMAND", "--payload", '{"command": "true"}', "--queue", "nobody")

    assert not (site.folder / "data" / "broker" / "messages.sqlite3").exists()


def test_worker_listens_again_when_its_bell_has_been_deleted(site):
    site.start("worker", "--queue", "default")
    bell = site.folder / "data" / "broker" / "default.bell"
    wait_until(bell.exists)
    bell.unlink()
    wait_until(bell.exists)


def test_long_output_keeps_its_head_and_its_tail(site):
    api, _ = start(site)
    output = api.output(api.wait_for(api.submit("test.talk", {"megabytes": 30}))["id"])

    assert output.startswith("to stdout") and output.endswith("no line end")
    assert 9.5 < len(output) / 2**20 < 10.1
    assert output.count("bytes of output left out]") == 1


def test_urgent_job_overtakes_and_a_limit_holds_across_workers(any_site, tmp_path):
    api, _ = start(any_site, slots=1)
    gate, notes = tmp_path / "gate", tmp_path / "notes"
    api.wait_for(api.submit("test.wait", {"file": str(gate)}), "RUNNING")
    slow = [api.submit("test.span", {"file": str(notes)}) for _ in range(5)]
    urgent = api.submit("test.span", {"file": str(notes)}, priority="CRITICAL")
    gate.touch()
    api.wait_for(slow[-1])
    assert [int(line.split()[1]) for line in notes.read_text().splitlines()[::2]] == [urgent, *slow]

    notes.write_text("")
    gate.unlink()
    any_site.env["LOGOPS_WORKERS"] = "4"
    any_site.start("worker", "--queue", "default")
    wait_until(lambda: api.all("queues")[0]["slots"] == 5)
    payload = {"file": str(notes), "seconds": 0.1, "gate": str(gate)}
    jobs = api("POST", "jobs", [{"type": "test.limited", "payload": payload}] * 20)
    wait_until(lambda: notes.read_text().count("start") >= 2)  # So the new worker takes part.
    gate.touch()
    for job in jobs:
        api.wait_for(job["id"])
    steps = [1 if line.startswith("start") else -1 for line in notes.read_text().splitlines()]
    assert max(accumulate(steps)) == 2


def test_timeout_and_stop_end_the_work_and_all_that_it_started(any_site, tmp_path):
    api, _ = start(any_site, LOGOPS_TASK_MODULES="tests.support.tasks,tests.jobs.hurry")
    deaf = api.submit("test.hog", timeout="500ms", max_attempts=1)
    timed, stopped = (
        api.submit("test.wait", {"file": str(tmp_path / name), "child": True}, **options)
        for name, options in (("timed", {"timeout": "1h", "max_attempts": 1}), ("stopped", {}))
    )
    children = [pid_in(tmp_path / f"{name}.pid") for name in ("timed", "stopped")]
    wait_until(lambda: api.output(timed))
    api("POST", f"jobs/{stopped}/stop")
    api.shorten_timeout(timed, 2)

    assert api.wait_for(stopped)["status"] == "CANCELLED"
    assert api.wait_for(timed)["error"] == "Timed out after 2s."
    assert api.wait_for(deaf)["status"] == "FAILED"
    assert [api.outcomes(job) for job in (stopped, timed, deaf)] == [
        ["STOPPED"],
        ["TIMEOUT"],
        ["TIMEOUT"],
    ]
    assert api.output(timed) == "waiting\n"
    wait_until_gone(children)
    assert "Traceback" not in any_site.output()


def test_job_that_kills_its_process_ends_failed_and_spares_its_group(site):
    api, _ = start(site, slots=1)
    payloads = [{"number": number, "crash": number == 150} for number in range(300)]
    jobs = api("POST", "jobs", [{"type": "test.quick", "payload": each} for each in payloads])
    wait_until(lambda: not api.all("jobs?status=PENDING&status=RUNNING"), timeout=60)

    (failed,) = api.all("jobs?status=FAILED")
    assert failed["id"] == jobs[150]["id"]
    assert api.outcomes(failed["id"]) == ["LOST"] * 4  # Once in its group, then three times alone.
    results = [job["result"] for job in api.all("jobs?status=COMPLETED")]
    assert sorted(results) == [number for number in range(300) if number != 150]


def test_slow_member_does_not_hold_its_group_up(site, tmp_path):
    api, _ = start(site, slots=2)
    payloads = [{"wait_for": str(tmp_path / "never") * (number == 150)} for number in range(300)]
    api("POST", "jobs", [{"type": "test.quick", "payload": each} for each in payloads])

    wait_until(lambda: len(api.all("jobs?status=COMPLETED")) == 299)


def test_sigterm_lets_running_jobs_finish_for_a_time_and_starts_no_more(site, tmp_path):
    api, patient = start(site, slots=1, LOGOPS_SHUTDOWN_SECONDS="120")
    brief = api.wait_for(api.submit("test.wait", {"file": str(tmp_path / "a")}), "RUNNING")["id"]
    site.env["LOGOPS_SHUTDOWN_SECONDS"] = "1"
    hasty = site.start("worker", "--queue", "default")
    endless = api.wait_for(api.submit("test.wait", {"file": str(tmp_path / "b")}), "RUNNING")["id"]
    unstarted = api.submit("test.add")
    family = descendants(patient) + descendants(hasty)

    patient.terminate()
    with closing(sqlite3.connect(site.folder / "data" / "logops.sqlite3")) as database:
        states = "SELECT state FROM scheduling_process WHERE role = 'worker'"
        wait_until(lambda: database.execute(states).fetchall().count(("STOPPING",)) == 1)
    hasty.terminate()
    assert hasty.wait(20) == 0
    (tmp_path / "a").touch()

    assert patient.wait(20) == 0
    assert [api.outcomes(job) for job in (brief, endless, unstarted)] == [["SUCCESS"], ["LOST"], []]
    assert api.job(endless)["status"] == "PENDING"
    wait_until_gone(family)


def test_jobs_of_a_killed_and_of_a_frozen_worker_are_rescued(site, tmp_path):
    api, killed = start(site, slots=1)
    done = tmp_path / "done"
    first = api.wait_for(api.submit("test.wait", {"file": str(done)}), "RUNNING")["id"]
    frozen = site.start("worker", "--queue", "default")
    second = api.submit("test.wait", {"file": str(done), "child": True})
    child = pid_in(tmp_path / "done.pid")
    wait_until(lambda: api.job(second)["progress"])
    site.env["LOGOPS_WORKERS"] = "2"
    site.start("worker", "--queue", "default")

    site.kill(killed)
    sleepers = freeze(descendants(frozen), site)
    try:
        wait_until(lambda: api.outcomes(first) == api.outcomes(second) == ["LOST", "RUNNING"], 40)
        done.touch()
        assert api.wait_for(first)["result"] == api.wait_for(second)["result"] == 2
    finally:
        for process in sleepers:
            process.resume()

    wait_until_gone([child])
    assert api.job(second)["result"] == 2
    wait_until(lambda: api.all("queues")[0]["workers"] == 2)


def freeze(processes, site):
    """Suspend processes at a moment when none of them holds SQLite's write lock."""
    with closing(sqlite3.connect(site.folder / "data" / "logops.sqlite3", timeout=30)) as database:
        database.execute("BEGIN IMMEDIATE")
        for process in processes:
            process.suspend()
    return processes


def test_celerys_own_commands_run_schedules_too(site):
    site.up(command="web")
    api = Api(site)
    site.program = [sys.executable, "-m", "celery", "--workdir", str(ROOT), "-A", "logops"]
    site.start("worker", "--concurrency", 1)
    site.start("beat")
    refused = site.run("beat", "-S", "django_celery_beat.schedulers:DatabaseScheduler", check=False)

    wait_until(lambda: api("GET", "scheduler/tasks/generator.update_metrics")["total_success"] > 1)
    assert refused.returncode == 1
    assert "would fire slots twice" in refused.stderr
