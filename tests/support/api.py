"""Clients of the API: of a real site, and of Django's test client with some permissions."""

import json
import urllib.error
import urllib.request

from django.test import Client

from tests.support.waiting import wait_until

FINAL = {"COMPLETED", "FAILED", "CANCELLED"}


def client_with(*codenames):
    from django.contrib.auth.models import Permission, User  # The benchmarks load no models.

    user = User.objects.create_user(f"user{User.objects.count()}", is_staff=True)
    user.user_permissions.set(Permission.objects.filter(codename__in=codenames))
    client = Client()
    client.force_login(user)
    return client


class Api:
    def __init__(self, site):
        self.site, self.token = site, site.new_token()

    def __call__(self, method, path, body=None):
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"}
        data = None if body is None else json.dumps(body).encode()
        url = path if path.startswith("http") else f"{self.site.url}/api/v1/{path}"
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with opener.open(
                urllib.request.Request(url, data, headers, method=method), None, 60
            ) as answer:
                return json.load(answer)
        except urllib.error.HTTPError as refusal:
            raise AssertionError(f"{refusal.code}: {refusal.read().decode()}") from None

    def all(self, path):
        page = self("GET", f"{path}{'&' if '?' in path else '?'}page_size=1000")
        rows = page["results"]
        while page["next"]:
            page = self("GET", page["next"])
            rows += page["results"]
        return rows

    def submit(self, task, payload=None, **options):
        return self("POST", "jobs", {"type": task, "payload": payload or {}, **options})["id"]

    def job(self, job_id):
        return self("GET", f"jobs/{job_id}")

    def attempts(self, job_id):
        return self.all(f"jobs/{job_id}/attempts")

    def outcomes(self, job_id):
        return [attempt["outcome"] for attempt in self.attempts(job_id)]

    def output(self, job_id):
        return self("GET", f"jobs/{job_id}/output")["output"]

    def shorten_timeout(self, job_id, seconds):
        """Let a job time out once it is ready to. On a busy machine, no fixed time ensures that."""
        change = f"Job.objects.filter(pk={job_id}).update(timeout=timedelta(seconds={seconds}))"
        self.site.run("shell", "-c", f"from datetime import timedelta; {change}")

    def wait_for(self, job_id, *statuses, timeout=30):
        """Return the job once it has one of these statuses, or by default a final one."""

        def arrived():
            job = self.job(job_id)
            return job["status"] in (statuses or FINAL) and job

        return wait_until(arrived, timeout)
