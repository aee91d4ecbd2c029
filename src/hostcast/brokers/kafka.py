"""Classify a Kafka stream, with at-least-once delivery: offsets are committed only after results are saved."""

import logging
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import partial
from threading import Event
from typing import Any

import polars as pl
from confluent_kafka import KafkaException

from hostcast.brokers.adapters.base import Alert
from hostcast.brokers.alert_table import build_alert_table
from hostcast.brokers.consumer import AlertConsumer, Offsets
from hostcast.brokers.decoding import AlertDecodeError, decode_message
from hostcast.brokers.sinks import Rejected, Sink
from hostcast.classifier import Classifier
from hostcast.errors import HostcastError
from hostcast.numerics.threads import map_in_threads

#: The batch size in messages: the default, and the size when hosts are looked up in online catalogs.
BATCH_MESSAGE_COUNT, ONLINE_BATCH_MESSAGE_COUNT = 500, 32
_MAX_PENDING_ROW_COUNT = 20_000
#: A rejected message is held in full, so it counts as this many result rows.
_ROWS_PER_REJECTED_MESSAGE = 20
_LOG_INTERVAL_SECONDS = 10.0
_logger = logging.getLogger("hostcast.stream")


@dataclass
class _PendingBatch:
    """Results that are not yet saved. ``offsets`` maps each (topic, partition) to the offset that follows them."""

    results: list[pl.DataFrame] = field(default_factory=list)
    rejected: list[Rejected] = field(default_factory=list)
    offsets: Offsets = field(default_factory=dict)

    @property
    def is_full(self) -> bool:
        row_count = sum(map(len, self.results)) + _ROWS_PER_REJECTED_MESSAGE * len(self.rejected)
        return row_count > _MAX_PENDING_ROW_COUNT

    def add_batch(self, other: _PendingBatch) -> None:
        self.results += other.results
        self.rejected += other.rejected
        self.offsets |= other.offsets


@contextmanager
def wrap_kafka_errors() -> Iterator[None]:
    """Convert a ``KafkaException`` to a ``HostcastError`` of one line."""
    try:
        yield
    except KafkaException as error:
        raise HostcastError(f"Kafka: {error.args[0].str()}. Check the broker's address and the settings") from None


def run_stream(
    classifier: Classifier,
    config: Mapping[str, Any],
    topics: Sequence[str],
    sink: Sink,
    stop: Event,
    *,
    on_poll: Callable[[int], None] = lambda _: None,
    batch_message_count: int = BATCH_MESSAGE_COUNT,
) -> None:
    """Consume, classify and save alerts until stopped.

    Parameters
    ----------
    classifier : Classifier
        Shared between threads.
    config : mapping
        librdkafka consumer settings. Automatic commits are always disabled.
    topics : sequence of str
        Topic names, or patterns that start with ``^``.
    sink : Sink
        Receives the results and the undecodable messages.
    stop : threading.Event
        Once it is set, the pending results are saved and the function returns.
    on_poll : callable
        Called with the message count of each poll.
    batch_message_count : int
        The maximum number of messages in one batch.

    Raises
    ------
    KafkaException
        If the broker is unreachable, or the consumer reports a fatal error.
    HostcastError
        If the broker refuses the consumer group, a schema is unavailable, or ``sink`` fails.
    """

    def poll_batches() -> Iterator[list[Any]]:
        # An empty batch is yielded too, so that pending results are saved on time.
        while not stop.is_set():
            yield (messages := consumer.poll_messages(batch_message_count))
            on_poll(len(messages))

    with closing(AlertConsumer(config, topics)) as consumer:
        pending, saved_at, statistics = _PendingBatch(), time.monotonic(), _StreamStatistics(consumer)
        for batch in map_in_threads(partial(_classify_messages, classifier, consumer), poll_batches()):
            pending.add_batch(batch)
            if pending.is_full or time.monotonic() - saved_at >= sink.wait_seconds:
                _save_and_commit(pending, sink, consumer, statistics)
                pending, saved_at = _PendingBatch(), time.monotonic()
        _save_and_commit(pending, sink, consumer, statistics)
        statistics.log_progress()


def _classify_messages(classifier: Classifier, consumer: AlertConsumer, messages: list[Any]) -> _PendingBatch:
    batch = _PendingBatch()
    alerts: list[Alert] = []
    for message in messages:
        topic, partition, offset = message.topic(), message.partition(), message.offset()
        batch.offsets[topic, partition] = offset + 1
        try:
            alerts += _decode_kafka_message(message, consumer)
        except AlertDecodeError as error:
            batch.rejected.append(Rejected(f"{topic}/{partition}/{offset}", str(error), message.key(), message.value()))
    if alerts:
        batch.results.append(classifier.classify(build_alert_table(alerts)).drop("light_curve"))
    return batch


def _decode_kafka_message(message: Any, consumer: AlertConsumer) -> list[Alert]:
    """Decode a message. In Fink's data transfers the key is the topic's name, and the schema has its own topic."""
    topic, key, value = message.topic(), message.key(), message.value() or b""
    is_transfer = key == topic.encode()
    if is_transfer and (schema := consumer.fetch_transfer_schema(topic)):
        return decode_message(value, schema)
    try:
        return decode_message(value, key)
    except AlertDecodeError:
        if is_transfer:
            raise HostcastError(
                f"{topic} is a Fink data transfer, and the topic {topic}_schema has no schema yet: start again later"
            ) from None
        raise


def _save_and_commit(batch: _PendingBatch, sink: Sink, consumer: AlertConsumer, statistics: _StreamStatistics) -> None:
    if batch.offsets:
        results = pl.concat(batch.results) if batch.results else pl.DataFrame(schema={"name": pl.String})
        sink.save(results, batch.rejected)
        consumer.commit_offsets(batch.offsets)
        statistics.saved_count += len(results)
        statistics.rejected_count += len(batch.rejected)
    if time.monotonic() - statistics.logged_at > _LOG_INTERVAL_SECONDS:
        statistics.log_progress()


class _StreamStatistics:
    def __init__(self, consumer: AlertConsumer) -> None:
        self._consumer, self.logged_at = consumer, time.monotonic()
        self.saved_count = self.rejected_count = self._logged_count = 0

    def log_progress(self) -> None:
        """Log the totals, the throughput since the last call, and the consumer lag."""
        lag = self._consumer.compute_lag()
        rate = (self.saved_count - self._logged_count) / (time.monotonic() - self.logged_at)
        _logger.info(
            "%d alerts saved, %d rejected; %.0f a second; lag %d", self.saved_count, self.rejected_count, rate, lag
        )
        self._logged_count, self.logged_at = self.saved_count, time.monotonic()
