"""One demo and one browser, in an environment that names a real installation."""

import select
import socket
import sqlite3
from contextlib import closing

import pytest
from playwright.sync_api import expect

from tests.support.browser import log_in, open_page
from tests.support.site import Site
from tests.support.waiting import wait_until

PASSWORD = "a password for the demo"
PATIENCE = {"timeout": 40_000}


@pytest.fixture(scope="module")
def real_server():
    """Stands for the real database, broker and mail server."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield server


@pytest.fixture(scope="module")
def demo(tmp_path_factory, real_server):
    folder, address = tmp_path_factory.mktemp("demo"), f"127.0.0.1:{real_server.getsockname()[1]}"
    environment = {
        "LOGOPS_DATABASE_URL": f"postgresql://{address}/real",
        "LOGOPS_BROKER_URL": f"redis://{address}",
        "CELERY_BROKER_URL": f"redis://{address}",
        "LOGOPS_EMAIL_URL": f"smtp://{address}",
        "LOGOPS_ADMIN_PASSWORD": PASSWORD,
        "TMPDIR": str(folder),
    }
    with closing(Site(folder, **environment)) as site:
        site.up("--demo")
        yield site


@pytest.fixture(scope="module")
def browser_page(demo):
    with open_page() as page:
        log_in(page, demo, PASSWORD)
        yield page


def test_operator_gets_from_the_alert_to_the_output_and_the_logs_of_that_minute(demo, browser_page):
    page = browser_page
    page.locator("#attention").get_by_role("link", name="502 Bad Gateway").click(**PATIENCE)

    expect(page.locator(".output")).to_contain_text("Charging")
    expect(page.locator(".output")).to_contain_text("Traceback")
    collected = f"{demo.url}/api/v1/logs/count?q=certificate"
    wait_until(lambda: page.request.get(collected).json()["count"])  # The next page is not live.
    page.get_by_role("link", name="All logs of that time").click()

    page.locator("#fields [value='level:error']").click(**PATIENCE)
    expect(page.get_by_text("certificate has expired").first).to_be_visible(**PATIENCE)


def test_refresh_keeps_the_focus_and_a_selection(demo, browser_page):
    page = browser_page
    page.goto(demo.url)
    updated, failed = page.locator("#updated"), page.locator(".figures a", has_text="Failed")
    failed.focus()
    expect(updated).not_to_have_text(updated.inner_text(), **PATIENCE)
    expect(failed).to_be_focused()

    page.locator("#jobs-title small").select_text()
    page.evaluate("htmx.ajax('GET', '/', {source: '#live', target: '#live'})")
    assert page.evaluate("String(getSelection())") == "in the last hour"


def test_alert_reaches_the_outbox(demo, browser_page):
    [path] = demo.folder.glob("logops-demo-*/data/logops.sqlite3")
    with closing(sqlite3.connect(path, timeout=30)) as database, database:
        # Spares the wait for more news to gather.
        database.execute("UPDATE scheduling_alert SET opened_at = datetime('now', '-1 minute')")
    browser_page.goto(demo.url)
    browser_page.get_by_role("link", name="outbox").click()

    mail = browser_page.locator("article", has_text="Failing jobs: billing.charge_cards")
    expect(mail).to_contain_text(f"{demo.url}/admin/scheduling/job/", **PATIENCE)


def test_demo_touches_nothing_real_and_leaves_nothing_behind(demo, browser_page, real_server):
    browser_page.goto("about:blank")
    demo.processes[0].terminate()
    assert demo.processes[0].wait(40) == 0

    assert not select.select([real_server], [], [], 0)[0]
    assert not (demo.folder / "data").exists()
    assert not list(demo.folder.glob("logops-demo-*"))


def test_abbreviated_option_does_not_run_the_demo_on_real_data(empty_site):
    assert "spelled out" in empty_site.run("up", "--dem", check=False).stderr
    assert not (empty_site.folder / "data" / "logops.sqlite3").exists()
