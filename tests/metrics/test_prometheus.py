"""The files in deploy/, with a real Prometheus that knows only this test's own site."""

import json
import math
import subprocess
import urllib.parse
import urllib.request
from datetime import UTC, datetime, timedelta

import yaml

from tests.metrics.reading import parsed
from tests.support.api import Api
from tests.support.services import Server, find_program
from tests.support.site import ROOT
from tests.support.waiting import free_port, wait_until

SECRET = "shared with the scraper"
DASHBOARD = json.loads((ROOT / "deploy/grafana/dashboards/logops.json").read_text())
PANELS = {panel["title"]: panel for panel in DASHBOARD["panels"] if panel["type"] != "row"}
VARIABLES = {"$__rate_interval": "2m", "$__range": "1h", "$whose": "team"}


def promtool(*arguments, **options):
    command = [find_program("promtool"), *arguments]
    finished = subprocess.run(command, capture_output=True, text=True, **options)
    assert finished.returncode == 0, finished.stdout + finished.stderr


class Prometheus(Server):
    def __init__(self, ports):
        self.targets = [f"127.0.0.1:{port}" for port in ports]
        self.moment = ""  # What queries ask about. By default, the present.

    def prepare(self):
        config = yaml.safe_load((ROOT / "deploy/prometheus/prometheus.yml").read_text())
        [job] = config["scrape_configs"]
        config["rule_files"] = [str(ROOT / "deploy/prometheus" / config["rule_files"][0])]
        job["authorization"]["credentials_file"] = str(self.folder / "token")
        (self.folder / "token").write_text(f"{SECRET}\n")
        promtool("check", "config", self.write(config))

        del job["dns_sd_configs"]
        job["static_configs"] = [{"targets": self.targets}]
        config["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
        self.write(config)

    def write(self, config):
        (path := self.folder / "prometheus.yml").write_text(yaml.safe_dump(config))
        return path

    def command(self):
        places = ["--config.file=prometheus.yml", "--storage.tsdb.path=data"]
        return [find_program("prometheus"), *places, f"--web.listen-address=127.0.0.1:{self.port}"]

    def get(self, path):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(f"http://127.0.0.1:{self.port}/api/v1/{path}", None, 30) as answer:
            return json.load(answer)["data"]

    def numbers(self, query):
        for name, value in VARIABLES.items():
            query = query.replace(name, value)
        found = self.get(f"query?{urllib.parse.urlencode({'query': query, 'time': self.moment})}")[
            "result"
        ]
        return [number for each in found if math.isfinite(number := float(each["value"][1]))]

    def stay_at_last_scrape(self):
        """Return whether all targets answered it. One that times out later changes no answer."""
        self.moment = ""
        [self.moment] = self.numbers("min(timestamp(up))")
        return self.numbers("sum(up)") == [len(self.targets)]

    def shown(self, title):
        return self.numbers(PANELS[title]["targets"][0]["expr"])


def test_the_alert_rules_fire_as_their_cases_say():
    promtool("test", "rules", ROOT / "tests/metrics/rule_cases.yml")


def test_the_success_rate_is_red_under_80_and_orange_under_95_per_cent():
    steps = PANELS["Success rate"]["fieldConfig"]["defaults"]["thresholds"]["steps"]
    colours = [(step["value"], step["color"]) for step in steps]
    assert colours == [(None, "red"), (0.8, "orange"), (0.95, "green")]


def test_prometheus_scrapes_two_replicas_and_every_panel_shows_the_site_once(cluster_site):
    site, ports = cluster_site, [free_port(), free_port()]
    site.env |= {
        "LOGOPS_METRICS_TOKEN": SECRET,
        "LOGOPS_TASK_MODULES": "tests.support.tasks",
        "LOGOPS_WORKERS": "1",
    }
    (log := site.folder / "app.log").touch()
    with Prometheus(ports) as prometheus:
        site.up("--port", ports[0], "--watch", log)
        first = site.url
        api = Api(site)
        replica = site.up("--port", ports[1], command="web")
        wait_until(lambda: prometheus.numbers("sum(up)") == [2], interval=0.2)

        log.write_text("one\ntwo\n")
        api.submit("test.add")
        api.submit("test.add")
        api.submit("test.fail", {"permanent": True})
        soon = datetime.now(UTC) + timedelta(seconds=4)
        api("POST", "schedules", {"name": "soon", "type": "test.add", "at": soon.isoformat()})
        for url in (first, site.url):
            site.url = url
            for number in range(10):
                assert site.get(f"/nowhere/{number}")[0] == 404

        def without_data():
            targets = [(title, each) for title in PANELS for each in PANELS[title]["targets"]]
            return [title for title, each in targets if not prometheus.numbers(each["expr"])]

        strays = 'logops_http_requests_total{area="other", status="4xx"}'

        def has_seen_it_all():
            return (
                prometheus.stay_at_last_scrape()
                and prometheus.numbers(strays) == [20, 20]
                and prometheus.shown("Success rate") == [0.75]
            )

        wait_until(has_seen_it_all, timeout=60, interval=0.2)
        assert without_data() == []
        totals = ["Submitted", "Completed", "Failed", "All jobs submitted", "Dead letters"]
        assert [prometheus.shown(title) for title in totals] == [[4], [3], [1], [4], [1]]
        assert prometheus.numbers('logops_processes{role="web"}') == [2, 2]
        assert all(size > 1e6 for size in prometheus.shown("Process memory"))
        [group] = prometheus.get("rules")["groups"]
        assert {rule["health"] for rule in group["rules"]} == {"ok"}

    # A replica that is stopped writes what it has not yet.
    site.get("/nowhere")
    replica.terminate()
    replica.wait(60)
    site.url = first
    text = site.get("/metrics", SECRET)[1]
    assert parsed(text)["http_requests_total", "other", "4xx"] == 21
    promtool("check", "metrics", input=text)

    names = {line.split()[2] for line in text.splitlines() if line.startswith("# TYPE")}
    manual = (ROOT / "docs/monitoring.md").read_text()
    assert [name for name in names if f"`{name.removeprefix('logops_')}`" not in manual] == []
