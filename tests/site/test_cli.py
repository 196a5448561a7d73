import os
import re
import signal
import stat
import subprocess
import sys

import pytest
from django.core.management import CommandError, call_command, get_commands

from logops import __version__
from logops.cli import HELP
from tests.support.site import ROOT
from tests.support.waiting import free_port, is_listening, wait_until


def test_help_and_version_answer_whatever_the_settings_are(empty_site):
    empty_site.env["LOGOPS_TIME_ZONE"] = "Mars/Olympus"
    assert empty_site.run("--help").stdout == empty_site.run().stdout == HELP
    assert empty_site.run("--version").stdout == f"logops {__version__}\n"
    assert not (empty_site.folder / "data").exists()


def test_help_lists_exactly_our_commands():
    apps = {"logops", "pipeline", "scheduling"}
    ours = {name for name, app in get_commands().items() if app in apps} - {"runserver"}
    djangos = {"changepassword", "createsuperuser"}  # Ours only add to the audit trail.
    assert set(re.findall(r"^  (\S+)", HELP, re.MULTILINE)) == ours - djangos


def test_unknown_command_gets_a_suggestion(empty_site):
    finished = empty_site.run("tokn", check=False)
    assert finished.returncode == 1
    assert "Did you mean token?" in finished.stderr


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("LOGOPS_TIME_ZONE", "Mars/Olympus", "LOGOPS_TIME_ZONE=Mars/Olympus is not a known"),
        ("LOGOPS_ALLOWED_HOSTS", "localhost,logs.example.com:8000", "no scheme or port"),
        ("LOGOPS_TASK_MODULES", "./chores.py", "not files"),
        ("LOGOPS_WORKERS", "many", "LOGOPS_WORKERS must be a whole number, not 'many'"),
        ("LOGOPS_WORKERS", "0", "LOGOPS_WORKERS must be 1 or more"),
        ("LOGOPS_SEARCH_CACHE", "ture", "must be true or false, not 'ture'"),
        ("LOGOPS_DATABASE_URI", "postgresql://a:hunter2@127.0.0.1/b", "mean LOGOPS_DATABASE_URL?"),
        ("LOGOPS_DATA_DIR", __file__, "as the data folder"),
        ("LOGOPS_BROKER_URL", "localhost", "LOGOPS_BROKER_URL must start with"),
        ("LOGOPS_DATABASE_URL", "mysql://a:hunter2@127.0.0.1/b", "must start with"),
        ("LOGOPS_DATABASE_URL", "postgresql://a:hunter2@127.0.0.1:{port}/b", "Connection refused"),
    ],
)
def test_bad_setting_gives_one_line_that_names_the_cause(empty_site, name, value, cause):
    empty_site.env[name] = value.format(port=free_port())
    finished = empty_site.run("token", "list", check=False)

    [line] = finished.stderr.splitlines()
    assert finished.returncode == 1
    assert cause in line and "hunter2" not in line


def test_failing_command_speaks_as_logops_and_keeps_its_lines_and_status(empty_site):
    code = "from django.core.management import *; raise CommandError('a\\nb', returncode=7)"
    plain = empty_site.run("shell", "-c", code, check=False)
    traced = empty_site.run("jobs", "show", 1, "--traceback", check=False)
    misused = empty_site.run("cron", check=False)

    assert (plain.returncode, plain.stderr) == (7, "logops: a\nb\n")
    assert traced.stderr.startswith("Traceback")
    assert (misused.returncode, misused.stderr[:18]) == (2, "usage: logops cron")


def test_variables_of_others_pass_and_slips_at_the_prompt_get_a_plain_answer(empty_site):
    empty_site.env |= {"LOGOPS_PORT": "8000", "LOGOPS_SERVICE_HOST": "a", "LOGOPS_TOKEN": "b"}

    unquoted = empty_site.run("cron", 0, 2, 1, 1, 1, check=False)
    mistyped = empty_site.run("restore", "--chek", "x.zip", check=False)

    assert "Put the expression in quotes" in unquoted.stderr
    assert "--check" in mistyped.stderr and "--pythonpath" not in mistyped.stderr


def test_parse_knows_no_custom_format_on_an_unmigrated_database(empty_site, tmp_path):
    (database := tmp_path / "empty.sqlite3").touch()
    empty_site.env["LOGOPS_DATABASE_URL"] = f"sqlite:///{database}"

    finished = empty_site.run("parse", __file__, "--format", "mine", check=False)

    assert "Unknown format 'mine'" in finished.stderr


def test_worker_refuses_a_queue_that_no_job_could_name():
    with pytest.raises(CommandError, match="repeat --queue"):
        call_command("worker", "--queue", "mail,reports")


def test_env_file_is_read_as_people_save_it_into_a_folder_made_private(empty_site):
    data = empty_site.folder / "data"
    data.mkdir(mode=0o755)
    lines = ["\ufeffLOGOPS_WORKERS = 7  # Big machine", "", "export LOGOPS_ADMIN_PASSWORD=$ecret "]
    (data / ".env").write_text("\r\n".join([*lines, "LOGOPS_SHUTDOWN_SECONDS="]))

    shown = empty_site.run("diffsettings").stdout

    for setting in ["WORKERS = 7 ", "ADMIN_PASSWORD = '$ecret'", "SHUTDOWN_SECONDS = 30 "]:
        assert f"LOGOPS_{setting}" in shown
    assert stat.S_IMODE(data.stat().st_mode) == 0o700

    (data / ".env").write_text("A=1\n\nLOGOPS_DATABASE_URL: postgresql://a:hunter2@127.0.0.1/b\n")
    refusal = empty_site.run("diffsettings", check=False).stderr
    assert refusal == f"logops: Line 3 of {data / '.env'} is not NAME=VALUE.\n"


def test_segments_go_to_one_folder_wherever_a_command_runs(empty_site):
    empty_site.env["LOGOPS_SEGMENT_URL"] = "s3://bucket/logs"
    assert "need LOGOPS_S3_ACCESS_KEY" in empty_site.run("rotate", check=False).stderr

    empty_site.env["LOGOPS_SEGMENT_URL"] = "cold"
    empty_site.run("ingest", "-", input="a line\n")
    empty_site.run("rotate", cwd=empty_site.folder)
    assert any((empty_site.folder / "data" / "cold").glob("*.parquet"))


def test_closed_output_ends_a_command_quietly(empty_site):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer) as output:
        finished = subprocess.run(
            empty_site.program, stdout=output, stderr=subprocess.PIPE, text=True
        )
    assert finished.returncode == 141
    assert finished.stderr == ""


def test_ctrl_c_gives_one_line(empty_site):
    wait = "import time; print('waiting', flush=True); time.sleep(60)"
    process = empty_site.start("shell", "--no-imports", "--command", wait)
    wait_until(lambda: "waiting" in empty_site.output())

    process.send_signal(signal.SIGINT)

    assert process.wait(20) == 130
    assert empty_site.output() == "waiting\nlogops: Interrupted.\n"


def test_start_up_loads_nothing_heavy(empty_site):
    code = (
        "import sys, logops.cli; logops.cli.load_django(); "
        "import logops.management.commands.up; print(*sys.modules)"
    )
    loaded = subprocess.check_output(
        [sys.executable, "-c", code], cwd=ROOT, env=empty_site.env, text=True
    )
    assert not {"polars", "lark", "rest_framework.views", "drf_spectacular", "axes.helpers"} & set(
        loaded.split()
    )


def test_runserver_serves_styled_pages(empty_site):
    port = free_port()
    empty_site.url = f"http://127.0.0.1:{port}"
    empty_site.start("runserver", "--noreload", port)
    wait_until(lambda: is_listening(port), timeout=60)

    assert "/static/logops/theme.css" in empty_site.get("/")[1]
    assert empty_site.get("/static/logops/theme.css")[0] == 200
    assert empty_site.admin_password


def test_text_that_the_terminal_cannot_show_is_escaped(empty_site):
    empty_site.env["PYTHONIOENCODING"] = "ascii"
    file = empty_site.folder / "schedules.yaml"
    file.write_text("schedules: [{name: Zo\xeb, type: jobs.prune_history, every: 1h}]", "utf-8")

    assert "Zo\\xeb" in empty_site.run("schedules", "apply", file).stdout
