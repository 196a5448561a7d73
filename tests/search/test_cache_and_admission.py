import socket
import threading
from contextlib import ExitStack
from datetime import timedelta
from unittest.mock import Mock

import pytest
import time_machine

from pipeline.inputs.push import limits
from pipeline.models import LogRecord, RecordCounter, Segment
from pipeline.search import admission, counts
from pipeline.storage import files
from pipeline.storage.batches import store
from tests.storage.samples import NOON, batch, record

pytestmark = pytest.mark.django_db
COUNT = "/api/v1/logs/count"


@pytest.fixture
def count(admin_client):
    return lambda **parameters: admin_client.get(COUNT, parameters).json()["count"]


@pytest.fixture
def engine(monkeypatch):
    monkeypatch.setattr(counts, "count", watched := Mock(wraps=counts.count))
    return watched


def use_redis(settings, url, timeout=30):
    backend = "django.core.cache.backends.redis.RedisCache"
    options = {"socket_timeout": timeout}
    settings.CACHES = {"default": {"BACKEND": backend, "LOCATION": url, "OPTIONS": options}}


def test_an_answer_is_reused_until_records_in_its_range_come_or_go(count, engine, settings, redis):
    use_redis(settings, redis.url)
    until = "2026-03-02"
    store("app", batch("a"), backlog=True)
    assert count(until=until) == 1
    store("app", batch(record("later", second=10**6)))
    assert (count(until=until), engine.call_count) == (1, 1)

    store("app", batch("b"))
    assert count(until=until) == 2
    Segment.objects.discard()
    assert count(until=until) == 1


@pytest.mark.parametrize("backlog", [False, True])
def test_another_database_with_the_same_ids_and_sizes_gets_its_own_answer(count, backlog):
    for text, expected in (("cat", 1), ("dog", 0)):
        store("app", batch(text), backlog=backlog)
        assert count(q="cat") == expected
        for model in (LogRecord, Segment, RecordCounter):
            model.objects.all().delete()


@pytest.mark.parametrize("parameters", [{"since": "1m"}, {"q": "-(x OR time<1m)"}])
def test_an_age_moves_on_with_the_clock(count, parameters):
    store("app", batch("a"))
    with time_machine.travel(NOON) as clock:
        assert count(**parameters) == 1
        clock.shift(timedelta(minutes=2))
        assert count(**parameters) == 0


def test_an_answer_is_not_kept_if_records_arrived_while_it_was_made(count, engine):
    store("app", batch("a"), backlog=True)

    def arrive_first(search):
        store("late", batch("b"), backlog=True)
        engine.side_effect = None
        return engine(search)

    engine.side_effect = arrive_first
    assert count() == 2
    Segment.objects.filter(min_id=2).discard()
    assert count() == 1


def test_patterns_notice_a_change_in_the_period_before(admin_client):
    route = "/api/v1/logs/patterns?since=2026-03-01T12:00Z&until=2026-03-02"
    store("app", batch("job 1"))
    assert admin_client.get(route).json()["patterns"][0]["new"]
    store("app", batch(record("job 2", second=-1)))
    assert not admin_client.get(route).json()["patterns"][0]["new"]


def test_a_remembered_answer_does_not_hide_a_lost_segment(count, admin_client):
    store("app", batch("a"), backlog=True)
    assert count(q="a") == 1
    files.delete(Segment.objects.get())

    assert admin_client.get(COUNT, {"q": "a"}).status_code == 503


@pytest.mark.parametrize("listening", [False, True])
def test_a_cache_that_refuses_or_never_answers_is_passed_over(count, settings, listening):
    store("app", batch("a"))
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        if listening:
            server.listen()
        use_redis(settings, f"redis://127.0.0.1:{server.getsockname()[1]}", timeout=0.05)
        assert count() == 1


def test_a_setting_turns_the_cache_off(count, engine, settings):
    settings.LOGOPS_SEARCH_CACHE = False

    assert (count(), count(), engine.call_count) == (0, 0, 2)


@pytest.fixture
def running():
    with ExitStack() as searches:
        for _ in range(admission.PLACES):
            searches.enter_context(admission.admitted())
        yield searches


def test_behind_slow_searches_another_is_told_to_retry(admin_client, running, monkeypatch):
    monkeypatch.setattr(admission, "SLOW_SECONDS", 0)

    refused = admin_client.get(COUNT)
    assert (refused.status_code, refused["Retry-After"]) == (429, "1")
    assert admin_client.get("/api/v1/sources").status_code == 200
    running.close()
    assert admin_client.get(COUNT).status_code == 200


def test_behind_quick_searches_another_waits_its_turn(count, running, monkeypatch):
    monkeypatch.setattr(admission, "SLOW_SECONDS", 60)
    threading.Timer(0.1, running.close).start()

    assert count() == 0


def test_searches_and_pushes_together_leave_a_thread_free(admin_client, monkeypatch):
    def statuses():
        pushed = admin_client.post("/api/v1/logs", "a", content_type="text/plain")
        return pushed.status_code, admin_client.get(COUNT).status_code

    monkeypatch.setattr(admission, "SLOW_SECONDS", 0)
    with ExitStack() as busy:
        for _ in range(4):
            busy.enter_context(admission.admitted())
        for _ in range(3):
            busy.enter_context(limits.holding(admission.SHARED_PLACES, patience=0))
        assert statuses() == (429, 429)
    assert statuses() == (200, 200)
