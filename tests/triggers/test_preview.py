import pytest

from scheduling.triggers.cron import parse_cron
from scheduling.triggers.description import describe
from scheduling.triggers.preview import preview

URL = "/api/v1/cron/preview"


@pytest.mark.parametrize(
    ("expression", "description"),
    [
        ("* * * * * *", "Every second"),
        ("*/20 * * * *", "Every 20 minutes"),
        ("0 */3 * * *", "Every 3 hours"),
        ("25 * * * *", "At minute 25 of every hour"),
        ("*/9 * * * *", "At every 9th minute (0 to 54) of every hour"),
        ("30 * * * * *", "At second 30 of every minute"),
        ("10 8-18 * * *", "Every hour from 08:10 to 18:10"),
        ("*/10 8,9,14 * * *", "Every 10 minutes from 08:00 to 09:50 and from 14:00 to 14:50"),
        ("@daily", "At 00:00 every day"),
        ("30 6,18 * * 1-5", "At 06:30 and 18:30 on Monday to Friday"),
        ("0 6 * * 0-4", "At 06:00 on Sunday to Thursday"),
        ("0 6 * 6-8 0,6", "At 06:00 on Saturday and Sunday in June to August"),
        ("0 6 * 12 *", "At 06:00 every day in December"),
        ("0 6 2,12,22 * *", "At 06:00 on the 2nd, 12th and 22nd of the month"),
        ("0 6 13 * FRI", "At 06:00 on the 13th of the month, or on Friday"),
        ("0 0 6 13 * FRI", "At 06:00 on the 13th of the month, and only if it is Friday"),
        ("0 6 LW 3,9 *", "At 06:00 on the last weekday of March and September"),
        ("0 6 L-2 * *", "At 06:00 on the 3rd-to-last day of the month"),
        ("5 0 6 ? 5 SUN#2 2030", "At 06:00:05 on the second Sunday of May in 2030"),
    ],
)
def test_an_expression_is_described_in_english(expression, description):
    assert describe(parse_cron(expression)) == description


def warnings_for(expression):
    return preview(expression, zone="America/New_York", after="2028-01-01").warnings


@pytest.mark.parametrize(
    ("expression", "warning"),
    [
        ("*/7 * * * *", "does not mean every 7 minutes"),
        ("*/90 * * * *", "does not mean every 90 minutes"),
        ("0 6 */2 * *", "starts again each month"),
        ("0 0 6 1 MAR/2 ? *", "Quartz ignores a step that follows a name"),
        ("0 6 1-7 * MON", "either the day of month ('1-7') or the day of week ('MON')"),
        ("0 6 1-7 * */7", "must match, because one of them starts with *"),
        ("0 6 15,31 * *", "Day 31 skips February, April, June, September and November."),
        ("0 6 29 * *", "Day 29 skips February (except in leap years)."),
        ("0 6 * * MON#5", "use L, not #5"),
        ("0 0 6 1 7 ? 2029", "It never fires after 2029-07-01T06:00:00-04:00."),
        ("30 2 * * *", "forward from 02:00 to 03:00, so the 02:30 run happens at 03:00."),
        ("0,30 2 * * *", "a single run for that period happens at 03:00."),
        ("*/30 2 * * *", "each run in that period does not happen."),
        ("30 1 * * *", "On 2028-11-05 clocks in America/New_York go back from 02:00 to 01:00"),
        ("*/30 1 * * *", "each run in that period happens twice."),
    ],
)
def test_a_surprise_gets_one_warning(expression, warning):
    [given] = warnings_for(expression)
    assert warning in given


@pytest.mark.parametrize(
    "expression",
    ["*/5 * * * *", "5/15 9 * * *", "30 2 * * MON", "0 6 28-31 * *", "0 6 31 1 *", "0 6 LW */3 *"],
)
def test_an_expression_that_does_what_it_says_gets_no_warning(expression):
    assert warnings_for(expression) == []


def post(client, **body):
    return client.post(URL, body, content_type="application/json")


def test_the_route_gives_times_in_the_zone_and_reads_a_bare_time_there(admin_client):
    start = {"timezone": "asia/tokyo", "after": "2028-01-03 05:59"}
    response = post(admin_client, cron="0 0 6 ? * 2", dialect="quartz", count=2, **start)
    assert response.json() == {
        "next": ["2028-01-03T06:00:00+09:00", "2028-01-10T06:00:00+09:00"],
        "description": "At 06:00 on Monday",
        "dialect": "quartz",
        "warnings": [],
    }


def test_the_route_defaults_to_five_times_from_now_in_the_sites_zone(
    admin_client, settings, time_machine
):
    settings.TIME_ZONE = "Asia/Kolkata"
    time_machine.move_to("2020-01-01T00:00Z")
    times = post(admin_client, cron="@daily", dialect=None, timezone="").json()["next"]
    assert times == [f"2020-01-0{day}T00:00:00+05:30" for day in range(2, 7)]


@pytest.mark.parametrize(
    ("field", "value", "message"),
    [
        ("cron", "61 * * * *", "'61' in the minute field"),
        ("cron", None, "null"),
        ("dialect", "vixie", "vixie"),
        ("timezone", "Tokyo", "did you mean Asia/Tokyo?"),
        ("timezone", "AEST", "use a name such as"),
        ("timezone", "GMT+2", "use a name such as"),
        ("tz", "Asia/Tokyo", "Unknown field"),
        ("timezone", "Europe", "is not a time zone"),
        ("after", "01/02/2028", "is not a time"),
        ("after", "9999-12-31T23:59", "1970 and 9000"),
        ("count", 0, "from 1 to 1,000"),
        ("count", 1001, "from 1 to 1,000"),
    ],
)
def test_the_route_refuses_bad_input_under_its_field(admin_client, field, value, message):
    response = post(admin_client, **{"cron": "@daily", field: value})
    assert response.status_code == 400
    assert list(response.json()) == [field]
    assert message in response.json()[field][0]


def test_the_route_needs_the_permission_to_view_schedules(client, django_user_model):
    client.force_login(django_user_model.objects.create_user("visitor"))
    response = post(client, cron="@daily")
    assert response.status_code == 403
    assert "scheduling.view_schedule" in response.json()["detail"]


def test_the_command_prints_only_times_on_standard_output_and_needs_no_database(empty_site):
    empty_site.env["LOGOPS_DATABASE_URL"] = f"sqlite:///{empty_site.folder}/missing/logops.sqlite3"
    finished = empty_site.run(
        "cron", "30 2 * * *", "--timezone=America/New_York", "--after=2028-03-11", "--count=2"
    )
    assert finished.stdout == "2028-03-11T02:30:00-05:00\n2028-03-12T03:00:00-04:00\n"
    assert finished.stderr.startswith("At 02:30 every day (unix, America/New_York)\nWarning: ")


def test_the_command_fails_with_the_cause_and_no_traceback(empty_site):
    finished = empty_site.run("cron", "0 25 * * *", check=False)
    assert (finished.returncode, finished.stdout) == (1, "")
    assert finished.stderr.endswith("'25' in the hour field is not allowed: use 0 to 23.\n")
    assert "Traceback" not in finished.stderr
