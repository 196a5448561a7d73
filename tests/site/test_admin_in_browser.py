import json
import re
from contextlib import closing

import pytest
from playwright.sync_api import expect

from tests.support.browser import log_in
from tests.support.site import Site

SEED = """
from pipeline.models import CustomFormat, Source
from scheduling.models import Calendar, Job
from tests.support import tasks
from tests.support.waiting import wait_until

Calendar.objects.create(name="holidays", rules="2030-12-25")
Source.objects.create(pattern="/nowhere/" + "deep/" * 30 + "*.log", enabled=False)
CustomFormat.objects.create(name="shop", kind="regex", definition="(?P<message>.*)")
tasks.fail.submit(message="Card 10001 was refused: " + "x" * 200, permanent=True)
wait_until(Job.objects.filter(type="test.fail", status="FAILED").exists)
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with closing(Site(tmp_path_factory.mktemp("site"))) as site:
        site.env["LOGOPS_TASK_MODULES"] = "tests.support.tasks"
        site.up()
        site.run("shell", "-c", SEED)
        yield site


def test_schedule_is_made_from_its_preview_then_run_and_paused(site, page):
    log_in(page, site)
    page.goto(f"{site.url}/admin/scheduling/schedule/add/")
    preview = page.locator("#preview")

    page.get_by_label("Name:").fill("nightly")
    page.get_by_label("Task:").select_option("test.fail")
    page.get_by_label("Payload:").fill('{"mesage": "x"}')
    expect(preview).to_contain_text("'mesage' is unknown")
    page.get_by_label("Payload:").fill('{"permanent": true}')
    page.get_by_label("Every:").fill("PT1D")
    expect(preview).to_contain_text("did you mean P1D?")
    page.get_by_label("Cron:").fill("30 2 * * *")
    page.get_by_label("Time zone:").fill("Europe/Berlin")
    expect(preview.get_by_role("listitem")).to_have_count(5)
    expect(preview.locator(".note").first).to_contain_text("clock")
    expect(page.get_by_label("Every:")).to_be_empty()
    page.get_by_role("button", name="Save", exact=True).click()

    page.get_by_role("button", name="Run now").click()
    expect(page.locator(".facts")).to_contain_text("0 of 1")
    expect(page.locator(".jobs")).to_contain_text("It broke")

    page.get_by_role("button", name="Pause").click()
    page.get_by_label("Reason").fill("until it is mended")
    page.get_by_role("button", name="Pause").click()
    expect(page.locator(".summary")).to_contain_text("Paused by admin: until it is mended")


def test_dead_letter_is_replayed_by_keyboard_and_its_page_follows(site, page):
    log_in(page, site)
    page.goto(f"{site.url}/admin/scheduling/job/")
    page.locator("summary", has_text="Status").press("Enter")
    page.get_by_role("link", name="Failed").press("Escape")
    expect(page.get_by_role("link", name="Failed")).to_be_hidden()
    page.get_by_role("link", name="Dead letters").press("Enter")
    page.get_by_role("link", name="Card … was refused").press("Enter")
    page.get_by_role("link", name="test.fail #").press("Enter")
    expect(page.locator(".output")).to_contain_text("Card 10001")

    page.get_by_role("button", name="Replay").press("Enter")

    expect(page.get_by_role("row", name="Attempt 2")).to_contain_text("Failed")
    page.get_by_role("link", name="All logs of that time").press("Enter")
    expect(page).to_have_url(re.compile(r"/logs/\?.*since=.*until="))


def test_running_jobs_page_follows_its_output_and_keeps_the_readers_place(site, page):
    log_in(page, site)
    page.goto(f"{site.url}/admin/scheduling/job/add/")
    page.get_by_label("Task:").select_option("COMMAND")
    command = "for n in $(seq 600); do seq -f $n.%g 100; sleep 0.3; done"
    page.get_by_label("Payload:").fill(json.dumps({"command": command}))
    page.get_by_role("button", name="Save").click()
    output, stop = page.locator(".output"), page.get_by_role("button", name="Stop")
    expect(output).to_contain_text("1.100")

    stop.focus()
    box = "document.querySelector('.output')"
    page.evaluate(f"{box}.scrollTop = 500 - {box}.scrollHeight + {box}.clientHeight")
    expect(output).not_to_have_text(output.inner_text())

    place = page.evaluate(f"{box}.scrollHeight - {box}.clientHeight + {box}.scrollTop")
    assert place == pytest.approx(500, abs=2)
    page.keyboard.press("Enter")
    expect(page.locator(".summary")).to_contain_text("Cancelled")


def test_browser_gets_the_page_that_it_is_on_in_its_own_zone(site, page):
    log_in(page, site)
    page.goto(f"{site.url}/admin/")
    chromium = page.context.new_cdp_session(page)
    chromium.send("Emulation.setTimezoneOverride", {"timezoneId": "Asia/Tokyo"})

    page.get_by_role("link", name="Calendars Holidays").click()

    expect(page.locator(".site-zone")).to_have_text("Asia/Tokyo")


def test_header_leads_to_each_section_and_logs_out(site, page):
    log_in(page, site)
    navigation = page.get_by_role("navigation", name="Site")
    for label in navigation.get_by_role("link").all_inner_texts():
        navigation.get_by_role("link", name=label).click()
        expect(navigation.locator("[aria-current]")).to_have_text(label)

    page.get_by_role("button", name="Log out").click()

    expect(page.get_by_label("Password")).to_be_visible()


def test_every_admin_and_api_page_fits_a_phone_and_keeps_to_the_policy(site, page):
    """A violation of the policy is an error in the console, for which `page` fails the test."""
    log_in(page, site)
    page.set_viewport_size({"width": 360, "height": 700})

    def visit(url, links="nothing"):
        assert page.goto(url).ok, url
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), url
        return page.eval_on_selector_all(links, "links => links.map(link => link.href)")

    admin_pages = visit(f"{site.url}/admin/", ".sections a[href]")
    for url in admin_pages:
        # The newest job is upkeep, and gone in a second. A dead letter has the same page.
        for row in visit(url, "body:not(.model-job) #result_list tbody tr:first-child th a"):
            visit(row)
    routes = visit(f"{site.url}/api/v1/", ".response-info a")
    for url in [*routes, f"{site.url}/api/v1/schedules/1"]:
        visit(url)
    assert len(admin_pages) > 20 and len(routes) > 5


def test_rule_form_shows_and_sends_only_what_its_condition_reads(site, page):
    log_in(page, site)
    page.goto(f"{site.url}/admin/scheduling/alertrule/add/")
    expect(page.get_by_label("Query:")).to_be_hidden()
    page.get_by_label("Only:").fill("beat")
    page.get_by_label("Condition:").select_option("dead_letters")
    expect(page.get_by_label("Only:")).to_be_hidden()
    page.get_by_label("Name:").fill("Many dead letters")
    page.get_by_label("Threshold:").fill("50")
    page.get_by_role("button", name="Save", exact=True).click()
    expect(page.locator("#result_list")).to_contain_text("Dead letters reach 50 within 1d")
