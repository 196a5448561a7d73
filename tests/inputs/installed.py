"""Asks a real installation what it has collected."""

import json


def watch(site, pattern):
    site.run("shell", "-c", f"from pipeline.inputs.sources import watch; watch({str(pattern)!r})")


def count(site):
    return int(site.run("search", "--count").stdout)


def records(site):
    found = site.run("search", "--limit=0", "--output=jsonl").stdout
    return map(json.loads, found.splitlines())


def lines(site):
    return sorted(record["raw"] for record in records(site))
