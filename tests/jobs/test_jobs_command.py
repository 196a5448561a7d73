import io
import json

import pytest
from django.core.management import CommandError, call_command

from scheduling.jobs.submission import submit
from scheduling.management.terminal import actor, table
from scheduling.models import AuditEntry, Job, OutputChunk
from tests.support.waiting import wait_until


class Terminal(io.StringIO):
    def isatty(self):
        return True


def jobs(*arguments, stream=io.StringIO):
    call_command("jobs", *map(str, arguments), stdout=(printed := stream()), stderr=io.StringIO())
    return printed.getvalue()


def shell(line):
    return ["COMMAND", "--payload", json.dumps({"command": line})]


def test_wait_explains_the_delay_follows_each_attempt_and_tells_how_it_ended(site):
    waiting = site.start("jobs", "submit", *shell("echo hello"), "--wait")
    wait_until(lambda: "No worker reads the queue default." in site.output())
    site.start("worker", "--queue", "default")
    assert waiting.wait(30) == 0
    assert "hello\n" in site.output()

    line = shell("printf try$JOB_ATTEMPT; test $JOB_ATTEMPT = 3")
    options = ["--max-attempts", 2, "--retry-delay", "10ms", "--wait"]
    failed = site.run("jobs", "submit", *line, *options, check=False)
    assert (failed.returncode, failed.stdout) == (1, "2\n")
    assert failed.stderr.index("try1") < failed.stderr.index("try2")
    assert failed.stderr.endswith("Job 2 ended FAILED. The command exited with status 1.\n")

    replayed = site.run("jobs", "retry", 2, "--wait", "--output", "jsonl")
    assert json.loads(replayed.stdout)["result"] == {"exit_code": 0}
    assert replayed.stderr.endswith("try3\n") and "try2" not in replayed.stderr


def test_submitted_job_has_its_options_and_the_shape_of_the_api(admin_client):
    options = ["--priority", "high", "--timeout", "90s", "--run-at", "2099-01-31T09:00"]
    job_id = int(jobs("submit", *shell("true"), *options, "--queue", "night"))
    shown = json.loads(jobs("show", job_id, "--output", "jsonl"))

    assert shown == admin_client.get(f"/api/v1/jobs/{job_id}").json()
    assert (shown["priority"], shown["timeout"], shown["queue"]) == ("HIGH", "1m30s", "night")
    assert shown["submitted_by"] == actor()
    assert "Its start is set for 2099-01-31T09:00" in jobs("show", job_id)


def test_list_filters_and_actions_are_audited(db):
    first, second = (submit("COMMAND", {"command": "true"}, queue=name).pk for name in "ab")
    jobs("cancel", first)

    def listed(*filters):
        return [int(line.split()[0]) for line in jobs("list", *filters).splitlines()[1:]]

    assert listed() == listed("--type", "COMMAND", "--limit", 0) == [second, first]
    assert listed("--status", "cancelled") == listed("--queue", "a") == [first]
    assert listed("--limit", 1) == [second]
    assert AuditEntry.objects.get().actor == actor()
    with pytest.raises(CommandError, match="only a running job can be stopped"):
        jobs("stop", second)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["submit", "comand"], "Did you mean COMMAND"),
        (["submit", "COMMAND", "--payload", "{"], "--payload is not JSON"),
        (["submit", "COMMAND"], "'command' is required"),
        (["submit", *shell("true"), "--timeout", "soon"], "timeout"),
        (["show", 10**30], "There is no job"),
        (["list", "--schedule", "nightly"], "There is no schedule"),
    ],
)
def test_mistake_is_named(db, arguments, message):
    with pytest.raises(CommandError, match=message):
        jobs(*arguments)


def test_control_characters_do_not_reach_a_terminal(db):
    job = Job.objects.create(type="COMMAND", error="\x1b[2J\nfake", attempt_count=1)
    OutputChunk.objects.create(job=job, attempt=1, start=0, data=b"\x1b[31mred\r\n")
    shown = jobs("show", job.pk, stream=Terminal) + jobs("list", stream=Terminal)

    assert "\x1b" not in shown and "\nfake" not in shown
    assert "\\x1b[31mred\n" in shown
    assert "\x1b[31mred" in jobs("show", job.pk)


def test_table_aligns_wide_characters():
    assert table([["日本", 1], ["a", None]]) == "日本  1\na     -"
