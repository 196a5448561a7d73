"""The whole product, started as a user starts it."""

from playwright.sync_api import expect

from tests.support.api import Api
from tests.support.browser import log_in
from tests.support.waiting import wait_until


def test_up_runs_its_tasks_collects_a_file_and_follows_an_edited_interval(any_site, page, tmp_path):
    log = tmp_path / "app.log"
    log.write_text("2030-01-07 12:00:00 ERROR the first line\n")
    any_site.up("--watch", log)
    api = Api(any_site)

    def successes(task):
        return api("GET", f"scheduler/tasks/{task}")["total_success"]

    wait_until(lambda: api("GET", "logs/count?q=level:error+first")["count"] == 1)
    wait_until(lambda: successes("generator.update_metrics") >= 3)
    assert len(api.all("jobs?type=generator.update_metrics&status=COMPLETED")) == 1

    log_in(page, any_site)
    page.get_by_role("link", name="Logs", exact=True).click()
    expect(page.locator("#results").get_by_text("the first line").first).to_be_visible()
    page.get_by_role("link", name="Schedules", exact=True).click()
    page.get_by_role("link", name="storage.rotate_cold_files").first.click()
    page.get_by_role("link", name="Edit", exact=True).click()
    page.wait_for_load_state()  # The preview follows only what is typed after that.
    page.get_by_label("Every:").fill("500ms")
    expect(page.locator("#preview")).to_contain_text("Every 500ms")
    page.get_by_role("button", name="Save", exact=True).click()
    wait_until(lambda: successes("storage.rotate_cold_files") >= 2)

    page.goto(f"{any_site.url}/admin/django_celery_beat/intervalschedule/")
    page.get_by_role("link", name="every minute").click()
    page.get_by_label("Interval Period").select_option("seconds")
    page.get_by_role("button", name="Save", exact=True).click()
    wait_until(lambda: successes("collector.log_statistics") >= 2)
    assert "Traceback" not in any_site.output()
