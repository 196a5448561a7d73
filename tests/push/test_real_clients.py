"""Real processes, the OpenTelemetry SDK, and librdkafka with its mock broker on loopback."""

import json
import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection

import confluent_kafka
import pytest
from django.core.management import call_command
from django.db import OperationalError
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.log_exporter import OTLPLogExporter
from opentelemetry.logs import SeverityNumber
from opentelemetry.sdk.logs import LoggerProvider
from opentelemetry.sdk.logs.export import BatchLogRecordProcessor
from opentelemetry.sdk.resources import Resource

from pipeline.inputs import kafka
from pipeline.inputs.generator import SharedGenerator
from pipeline.inputs.kafka_consumer import KafkaConsumer
from pipeline.models import Generator, LogRecord, RecordCounter
from tests.support.waiting import free_port, wait_until

URL = "/api/v1/logs?source=shop"


@pytest.fixture
def broker(settings):
    owner = confluent_kafka.Producer({"test.mock.num.brokers": 1})
    [address] = owner.list_topics(settings.LOGOPS_KAFKA_TOPIC, timeout=10).brokers.values()
    settings.LOGOPS_KAFKA_SERVERS = f"{address.host}:{address.port}"
    yield owner
    kafka.producer.cache_clear()


def push(site, token, body, **headers):
    with closing(HTTPConnection(site.url.removeprefix("http://"), timeout=60)) as connection:
        connection.request("POST", URL, body, {"Authorization": f"Bearer {token}", **headers})
        return json.load(connection.getresponse())


def count(site, token, query):
    return site.get(f"/api/v1/logs/count?q={query}", token)[1]["count"]


def test_the_sdk_chunked_bodies_and_racing_retries_each_deliver_once(any_site):
    any_site.up()
    token = any_site.new_token()
    provider = LoggerProvider(Resource({"service.name": "checkout"}))
    headers = {"Authorization": f"Bearer {token}"}
    exporter = OTLPLogExporter(
        f"{any_site.url}/v1/logs", headers=headers, compression=Compression.Gzip, timeout=30
    )
    provider.add_log_record_processor(BatchLogRecordProcessor(exporter))
    provider.get_logger("orders").emit(
        body="Card refused", severity_number=SeverityNumber.WARN, attributes={"order": 7}
    )
    provider.shutdown()
    [record] = any_site.get("/api/v1/logs?q=source:checkout", token)[1]["results"]
    assert (record["message"], record["level"]) == ("Card refused", "warning")
    assert record["fields"] == {"service.name": "checkout", "scope.name": "orders", "order": 7}

    assert push(any_site, token, iter([b"a\n", b"b\n"])) == {"stored": 2}

    assert "32 MiB" in push(any_site, token, b"a" * (40 << 20))["detail"]

    def retry(_):
        return push(any_site, token, b"raced\n" * 12_000, **{"Idempotency-Key": "k"})

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(retry, range(4))) == [{"stored": 12_000}] * 4
    assert count(any_site, token, "raced") == 12_000


def test_the_collector_stores_what_went_through_kafka_and_skips_bad_messages(
    site, broker, settings
):
    for partition in range(4):
        broker.produce("logops", b"junk", partition=partition)
        broker.produce("logops", b"junk", "key", partition=partition, headers={"source": "a"})
    broker.flush(10)
    site.env["LOGOPS_KAFKA_SERVERS"] = settings.LOGOPS_KAFKA_SERVERS
    site.up()
    token = site.new_token()
    assert push(site, token, b"pushed\n" * 12_000) == {"stored": 12_000}
    site.run("generate", "--count=30")
    wait_until(lambda: count(site, token, "pushed+OR+source:generator") == 12_030, timeout=60)
    # Some partitions hold nothing else, so those may be read last.
    wait_until(lambda: site.output().count("Skipped the message") >= 8)
    assert site.output().count("Skipped the message") == 8


@pytest.mark.django_db
def test_replays_and_an_outage_leave_each_batch_stored_once(broker, post, monkeypatch):
    for _ in range(2):
        assert post(URL, "a\nb\n", idempotency_key="k").json() == {"stored": 2}
    assert not LogRecord.objects.exists()

    def fail():
        raise OperationalError("the database has gone")

    with closing(KafkaConsumer()) as consumer:
        with monkeypatch.context() as outage, pytest.raises(OperationalError):
            outage.setattr(RecordCounter, "lock", fail)
            wait_until(lambda: consumer.step(0), timeout=30)
        assert not LogRecord.objects.exists()

        def has_read_both():
            consumer.step(0)
            positions = consumer.consumer.position(consumer.consumer.assignment())
            return max(position.offset for position in positions) == 2

        wait_until(has_read_both, timeout=30)
    assert LogRecord.objects.count() == 2


@pytest.mark.django_db
def test_a_batch_too_large_for_kafka_is_stored_directly(broker, post):
    noise = random.Random(1).randbytes(1_500_000).hex("\n", 50_000)
    for _ in range(2):
        assert post(URL, noise, idempotency_key="k").json() == {"stored": 30}
    assert LogRecord.objects.count() == 21  # The first part. The second fits in a message.


@pytest.mark.django_db
def test_nothing_is_acknowledged_or_counted_while_kafka_is_down(broker, post, settings):
    settings.LOGOPS_KAFKA_SERVERS = f"127.0.0.1:{free_port()}"
    settings.LOGOPS_KAFKA_OPTIONS = ["message.timeout.ms=100"]
    assert post(URL, "a").status_code == 503
    call_command("generate", "--start")
    SharedGenerator().step(0)
    assert (Generator.load().records, "Kafka" in Generator.load().error) == (0, True)
