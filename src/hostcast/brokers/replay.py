"""Replay alerts through librdkafka's mock cluster, a Kafka broker on the loopback interface."""

from collections import deque
from collections.abc import Iterable
from threading import Event

from confluent_kafka import Producer

from hostcast.brokers.adapters.base import Alert
from hostcast.brokers.alert_table import InvalidAlert

TOPIC = "alerts"
#: The mock cluster retains only the last 5 MB of a partition.
_MAX_BACKLOG_BYTES = 4_000_000
_MAX_BACKLOG_MESSAGES = 1000


def start_local_broker() -> tuple[Producer, str]:
    """Start a mock Kafka broker.

    Returns
    -------
    producer : confluent_kafka.Producer
        Owns the broker, which stops when ``producer`` is garbage-collected.
    address : str
        The broker's ``host:port``.
    """
    producer = Producer({"test.mock.num.brokers": 1, "message.max.bytes": _MAX_BACKLOG_BYTES, "log_level": 3})
    (broker,) = producer.list_topics(timeout=10).brokers.values()
    return producer, f"{broker.host}:{broker.port}"


class Replay:
    """A producer that sends alerts to ``TOPIC`` on a mock broker, with a bounded backlog.

    Parameters
    ----------
    alerts : iterable of Alert or InvalidAlert
        The alerts to send. An invalid one is sent as its name and error, which the stream rejects.
    stop_event : threading.Event
        Set when every alert has been consumed.

    Attributes
    ----------
    address : str
        The broker's ``host:port``.
    """

    def __init__(self, alerts: Iterable[Alert | InvalidAlert], stop_event: Event) -> None:
        self._producer, self.address = start_local_broker()
        self._alerts, self._stop_event = iter(alerts), stop_event
        self._backlog_sizes: deque[int] = deque()
        self(0)

    def __call__(self, consumed_count: int) -> None:
        """Refill the backlog.

        Parameters
        ----------
        consumed_count : int
            The number of messages consumed since the previous call.
        """
        for _ in range(min(consumed_count, len(self._backlog_sizes))):
            self._backlog_sizes.popleft()
        backlog_bytes = sum(self._backlog_sizes)
        while (
            backlog_bytes < _MAX_BACKLOG_BYTES
            and len(self._backlog_sizes) < _MAX_BACKLOG_MESSAGES
            and (alert := next(self._alerts, None))
        ):
            key, value = (
                (alert.key, bytes(alert.message))
                if isinstance(alert, Alert)
                else (None, f"invalid alert in {alert.name}: {alert.error}".encode(errors="replace"))
            )
            self._producer.produce(TOPIC, value, key, partition=0)
            self._backlog_sizes.append(len(value) + len(key or b""))
            backlog_bytes += self._backlog_sizes[-1]
        self._producer.flush()
        if not self._backlog_sizes:
            self._stop_event.set()
