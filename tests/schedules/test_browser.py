from playwright.sync_api import expect

from tests.support.browser import log_in


def test_schedule_is_made_from_its_preview_then_run_replayed_and_paused(site, page):
    site.env["LOGOPS_TASK_MODULES"] = "tests.support.tasks"
    site.up()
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
    page.get_by_role("button", name="Save and continue editing").click()

    page.get_by_role("button", name="Run now").click()
    page.locator(".jobs a").click()
    expect(page.locator(".output")).to_contain_text("It broke", timeout=20_000)
    page.get_by_role("button", name="Replay").click()
    expect(page.get_by_role("link", name="Attempt 2")).to_be_visible(timeout=20_000)

    page.get_by_role("link", name="nightly").click()
    page.get_by_role("button", name="Pause").click()
    page.get_by_label("Reason").fill("until it is mended")
    page.get_by_role("button", name="Pause").click()
    expect(page.locator(".summary")).to_contain_text("Paused by admin: until it is mended")
