"""Stores the batches that were published to Kafka. It runs inside the collector."""

import logging
from contextlib import suppress

from django.conf import settings
from django.db import DataError, IntegrityError

from pipeline.inputs.dispatch import store_once
from pipeline.inputs.kafka import batch_in, configuration

# isort: split
from confluent_kafka import Consumer, KafkaException, Message

logger = logging.getLogger(__name__)

POLL_SECONDS = 0.5


class KafkaConsumer:
    """An offset moves only after its batch is stored, and the batch's key absorbs a replay."""

    def __init__(self) -> None:
        defaults = {
            "group.id": settings.LOGOPS_KAFKA_TOPIC,
            "auto.offset.reset": "earliest",
            "enable.auto.offset.store": False,
            "allow.auto.create.topics": True,
            "session.timeout.ms": 10_000,  # How long a dead collector keeps its partitions.
            "topic.metadata.refresh.interval.ms": 10_000,  # How soon a new topic is noticed.
        }
        self.consumer = Consumer(configuration(defaults), logger=logger)
        self.consumer.subscribe([settings.LOGOPS_KAFKA_TOPIC])
        self.held: Message | None = None  # Kept through a storage outage.

    def step(self, _: float) -> float:
        message = self.held if self.held is not None else self.consumer.poll(POLL_SECONDS)
        if message is None:
            return 0
        if message.error():
            raise KafkaException(message.error())
        self.held = message
        try:
            store_once(*batch_in(message))
        except (ValueError, DataError, IntegrityError) as error:
            place = (message.topic(), message.partition(), message.offset())
            logger.error("Skipped the message in %s, partition %s, offset %s: %s", *place, error)
        self.held = None
        with suppress(KafkaException):  # The partition has gone to another collector.
            self.consumer.store_offsets(message)
        return 0

    def close(self) -> None:
        self.consumer.close()
