import re

import pytest

from tests.access.samples import address_of, all_routes, fill_site
from tests.support.api import client_with

HTML = {"Accept": "text/html"}
LINK = re.compile(r'href="(?:http://testserver)?(/api/v1/[^"?]*)"')


@pytest.mark.parametrize("who", ["Viewer", "Editor", "narrow"])
def test_no_page_links_to_a_route_that_refuses_its_reader(client_as, who):
    client = client_with("view_alertrule", "view_job") if who == "narrow" else client_as(who)
    rows = fill_site()
    routes = [address_of(path, rows) for path, _ in all_routes() if path.startswith("/api/v1/")]
    pages = {address: client.get(address, headers=HTML) for address in routes}
    shown = [page for page in pages.values() if page.status_code == 200 and not page.streaming]
    links = {link for page in shown for link in LINK.findall(page.text)}

    assert not {link for link in links if pages[link].status_code in (403, 405)}
    assert "/api/v1/jobs" in links
    assert any(link.endswith("/pause") for link in links) == (who == "Editor")


@pytest.mark.parametrize("address", ["/v1/logs", "/api/v1/jobs/%3F/retry", "/api/v1/jobs/%23"])
def test_odd_address_is_no_server_error(admin_client, client, address):
    assert admin_client.get(address, headers=HTML).status_code < 500
    assert client.get(address, headers=HTML).status_code in (401, 404)


def test_route_for_posts_shows_a_browser_its_form_and_runs_nothing(admin_client):
    schedule = fill_site()["schedule"]
    address = f"/api/v1/schedules/{schedule.pk}/pause"
    page = admin_client.get(address, headers=HTML)

    assert page.status_code == 200 and "post-object-form" in page.text
    assert admin_client.get(address).status_code == 405
    schedule.refresh_from_db()
    assert schedule.enabled
