"""A Kafka consumer that stays in its group however long its caller takes between polls."""

import getpass
import hashlib
import logging
import socket
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import closing
from typing import Any

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, KafkaException, TopicPartition

from hostcast.errors import HostcastError

#: The next offset to read, by topic and partition.
type Offsets = dict[tuple[str, int], int]

_DEFAULT_CONFIG = frozendict(
    {"auto.offset.reset": "earliest", "fetch.queue.backoff.ms": 10, "max.poll.interval.ms": 300_000}
)
_POLL_TIMEOUT_SECONDS, _CONNECT_TIMEOUT_SECONDS = 0.2, 15.0
#: Pausing discards the prefetched messages, so partitions are not paused for a shorter gap between polls.
_MAX_POLL_GAP_SECONDS = 5.0
_logger = logging.getLogger("hostcast.stream")


def build_default_group(config: Mapping[str, Any]) -> str:
    """Name a consumer group that no other user of a public broker shares.

    Parameters
    ----------
    config : mapping
        librdkafka settings.

    Returns
    -------
    str
        Prefixed with ``sasl.username``, as Rubin requires. Without one, it has a digest of the login and host names.
    """
    if user_name := config.get("sasl.username"):
        return f"{user_name}-hostcast"
    try:
        login_name = getpass.getuser()
    except OSError:  # A container's user may have no name.
        login_name = ""
    return f"hostcast-{hashlib.sha256(f'{login_name}@{socket.gethostname()}'.encode()).hexdigest()[:12]}"


class AlertConsumer:
    """A subscribed consumer, with manual commits. An instance is thread-safe.

    While its caller is busy, a background thread pauses the partitions and keeps polling, so that
    ``max.poll.interval.ms`` never expires.

    Parameters
    ----------
    config : mapping
        librdkafka consumer settings. Automatic commits are always disabled.
    topics : sequence of str
        Topic names, or patterns that start with ``^``.

    Raises
    ------
    KafkaException
        If a setting is invalid, or the broker is unreachable.
    """

    def __init__(self, config: Mapping[str, Any], topics: Sequence[str]) -> None:
        self._config: dict[str, Any] = {**_DEFAULT_CONFIG, **config, "enable.auto.commit": False, "logger": _logger}
        self._group = self._config.setdefault("group.id", build_default_group(config))
        self._consumer = Consumer(self._config)
        self._consumer.list_topics(timeout=_CONNECT_TIMEOUT_SECONDS)
        self._consumer.subscribe(list(topics))
        _logger.info("Reading as the consumer group %s", self._group)
        self._lock, self._schema_lock, self._closed = threading.Lock(), threading.Lock(), threading.Event()
        self._polled_at = time.monotonic()
        self._paused_partitions: set[tuple[str, int]] = set()
        self._buffered_messages: list[Any] = []
        self._schemas: dict[str, bytes | None] = {}
        self._keep_alive_thread = threading.Thread(target=self._keep_alive, daemon=True)
        self._keep_alive_thread.start()

    def close(self) -> None:
        """Stop the background thread, and leave the group."""
        self._closed.set()
        self._keep_alive_thread.join()
        self._consumer.close()

    def poll_messages(self, message_count: int) -> list[Any]:
        """Poll for messages, with a timeout of ``_POLL_TIMEOUT_SECONDS``.

        Parameters
        ----------
        message_count : int
            The maximum number of messages to request.

        Returns
        -------
        list of confluent_kafka.Message
            May be empty.

        Raises
        ------
        KafkaException, HostcastError
            If the consumer reports a fatal error, or the broker refuses the group.
        """
        with self._lock:
            if self._paused_partitions:
                # A partition that was revoked while paused would still be paused when it is assigned again.
                self._consumer.resume([TopicPartition(*partition) for partition in self._paused_partitions])
                self._paused_partitions.clear()
            messages = self._buffered_messages or self._consumer.consume(message_count, _POLL_TIMEOUT_SECONDS)
            self._buffered_messages, self._polled_at = [], time.monotonic()
        for error in filter(None, (message.error() for message in messages)):
            self._handle_error(error)
        return [message for message in messages if message.error() is None]

    def commit_offsets(self, offsets: Offsets) -> None:
        """Commit ``offsets`` synchronously. A failure is only logged, since those messages are then read again."""
        partitions = [TopicPartition(topic, partition, offset) for (topic, partition), offset in offsets.items()]
        try:
            with self._lock:
                self._consumer.commit(offsets=partitions, asynchronous=False)
        except KafkaException as error:  # The group is rebalancing.
            _logger.warning("Some alerts will be repeated: %s", error.args[0].str())

    def compute_lag(self) -> int:
        """Count the unread messages of the assigned partitions, from cached watermarks."""
        with self._lock:
            return sum(
                max(self._consumer.get_watermark_offsets(position, cached=True)[1] - position.offset, 0)
                for position in self._consumer.position(self._consumer.assignment())
                if position.offset >= 0
            )

    def fetch_transfer_schema(self, topic: str) -> bytes | None:
        """Fetch, once, the Avro schema of Fink's data transfer ``topic``, or return None if there is none."""
        with self._schema_lock:
            if topic not in self._schemas:
                self._schemas[topic] = self._fetch_first_key(f"{topic}_schema")
            return self._schemas[topic]

    def _fetch_first_key(self, topic: str) -> bytes | None:
        # Fink authorizes this group name for schemas.
        with closing(Consumer(self._config | {"group.id": f"{self._group}_schema"})) as consumer:
            if (metadata := consumer.list_topics(timeout=_CONNECT_TIMEOUT_SECONDS).topics.get(topic)) is None:
                return None
            consumer.assign([TopicPartition(topic, partition, OFFSET_BEGINNING) for partition in metadata.partitions])
            message = consumer.poll(_CONNECT_TIMEOUT_SECONDS)
            return None if message is None or message.error() else message.key()

    def _handle_error(self, error: KafkaError) -> None:
        if error.code() == KafkaError.GROUP_AUTHORIZATION_FAILED:
            raise HostcastError(
                f"the broker refused the consumer group {self._group}: set --group to the one that Fink registered, "
                "or for Rubin to one that starts with your user name"
            )
        if error.fatal():
            raise KafkaException(error)
        _logger.warning(error.str())  # For example, a nightly topic that does not exist yet.

    def _keep_alive(self) -> None:
        max_gap_seconds = min(int(self._config["max.poll.interval.ms"]) / 4000, _MAX_POLL_GAP_SECONDS)
        while not self._closed.wait(max_gap_seconds / 4):
            with self._lock:
                if time.monotonic() - self._polled_at > max_gap_seconds:
                    assignment = self._consumer.assignment()
                    self._consumer.pause(assignment)
                    self._paused_partitions.update((item.topic, item.partition) for item in assignment)
                    # Only an error, or a message of a newly assigned partition, can arrive.
                    self._buffered_messages += self._consumer.consume(1, 0)
