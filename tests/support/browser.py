"""The Chromium that is installed, driven by Playwright."""

from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from tests.support.services import find_program

expect.set_options(timeout=30_000)  # As for actions. A busy machine can take the default 5 s.


@contextmanager
def open_page(**options):
    chromium = find_program("chromium")
    errors = []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page(**options)
        page.on("console", lambda entry: entry.type == "error" and errors.append(entry.text))
        page.on("pageerror", lambda error: errors.append(str(error)))
        yield page
        page.close()
    assert not errors, errors


def log_in(page, site, password=None):
    """Sign in to a running site as its first admin, which leads to the dashboard."""
    page.goto(site.url)
    page.get_by_label("Username").fill("admin")
    page.get_by_label("Password").fill(password or site.admin_password)
    page.get_by_role("button", name="Log in").click()
    page.wait_for_url(f"{site.url}/")
