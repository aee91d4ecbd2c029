"""Destinations for the results of a stream. A sink returns only after the results are durable."""

import logging
import os
import secrets
import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Protocol

import polars as pl
from confluent_kafka import Producer

from hostcast.brokers.annotations import Annotator, send_annotations
from hostcast.errors import HostcastError
from hostcast.io.table_writer import TableMetadata, write_table

#: Kafka refuses a message of over 1 MB by default, which would stop the stream at every restart.
_MAX_REJECTED_BYTES = 900_000
_DELIVERY_TIMEOUT_SECONDS = 120
_logger = logging.getLogger("hostcast.stream")


@dataclass(frozen=True)
class Rejected:
    """A message that could not be decoded, kept complete so that it can be replayed.

    Attributes
    ----------
    source : str
        ``topic/partition/offset``.
    cause : str
        The decoding error.
    key, value : bytes or None
        The message as received.
    """

    source: str
    cause: str
    key: bytes | None
    value: bytes | None


class Sink(Protocol):
    """A durable destination for results.

    Attributes
    ----------
    wait_seconds : float
        How long the caller may buffer results in order to save them together.
    """

    wait_seconds: float

    def save(self, results: pl.DataFrame, rejected: Sequence[Rejected]) -> None:
        """Store a batch, and return once it is durable.

        Parameters
        ----------
        results : polars.DataFrame
            One row per alert. May be empty.
        rejected : sequence of Rejected
            The messages that could not be decoded.

        Raises
        ------
        HostcastError
            If the batch could not be stored.
        """


class ParquetSink:
    """A sink that writes one Parquet file per batch.

    Parameters
    ----------
    output_directory : Path
        Created if it does not exist.
    settings : mapping
        Stored in the metadata of each file.
    """

    wait_seconds = 5.0

    def __init__(self, output_directory: Path, settings: Mapping[str, Any]) -> None:
        output_directory.mkdir(parents=True, exist_ok=True)
        self._output_directory, self._table_metadata = output_directory, TableMetadata(settings)

    def save(self, results: pl.DataFrame, rejected: Sequence[Rejected]) -> None:
        """Write ``results`` to a new file, and ``rejected`` to a new file in the subdirectory ``_rejected``.

        Parameters
        ----------
        results : polars.DataFrame
            One row per alert. May be empty.
        rejected : sequence of Rejected
            The messages that could not be decoded.
        """
        name = f"{time.strftime('%Y%m%dT%H%M%S', time.gmtime())}-{secrets.token_hex(6)}.parquet"
        if len(results):
            self._write_durably(results, self._output_directory / name)
        if rejected:
            schema = {"source": pl.String, "cause": pl.String, "key": pl.Binary, "value": pl.Binary}
            rejected_directory = self._output_directory / "_rejected"
            rejected_directory.mkdir(exist_ok=True)
            self._write_durably(
                pl.DataFrame([asdict(message) for message in rejected], schema), rejected_directory / name
            )

    def _write_durably(self, table: pl.DataFrame, path: Path) -> None:
        write_table([table], path, self._table_metadata)
        # Sync the directory, so that the rename survives a power failure, as the committed Kafka offsets do.
        if os.name == "posix":
            directory_descriptor = os.open(path.parent, os.O_RDONLY)
            os.fsync(directory_descriptor)
            os.close(directory_descriptor)


class TopicSink:
    """A sink that produces each result to Kafka as JSON, keyed by the object's name.

    Parameters
    ----------
    config : mapping
        The librdkafka producer configuration.
    topic : str
        The topic for results.
    """

    wait_seconds = 0.0

    def __init__(self, config: Mapping[str, Any], topic: str) -> None:
        self._producer, self._topic = Producer({"enable.idempotence": True, **config}), topic

    def save(self, results: pl.DataFrame, rejected: Sequence[Rejected]) -> None:
        """Produce ``results`` to the topic and ``rejected`` to ``<topic>.rejected``, and wait for delivery.

        Parameters
        ----------
        results : polars.DataFrame
            One row per alert. May be empty.
        rejected : sequence of Rejected
            The messages that could not be decoded.

        Raises
        ------
        HostcastError
            If a delivery fails or times out.
        """
        errors: list[Any] = []

        def record_delivery(error: Any, _: object) -> None:
            if error:
                errors.append(error.str())

        for name, line in zip(results["name"], results.write_ndjson().split("\n"), strict=False):
            self._producer.produce(self._topic, line, name, on_delivery=record_delivery)
        for message in rejected:
            headers: Any = {"source": message.source, "cause": message.cause}
            value = message.value and message.value[:_MAX_REJECTED_BYTES]
            self._producer.produce(
                f"{self._topic}.rejected", value, message.key, headers=headers, on_delivery=record_delivery
            )
        if self._producer.flush(_DELIVERY_TIMEOUT_SECONDS) or errors:
            cause = errors[0] if errors else f"delivery timed out after {_DELIVERY_TIMEOUT_SECONDS} s"
            raise HostcastError(f"cannot write to {self._topic}: {cause}. Those alerts will be read again next time")


class AnnotatingSink:
    """A sink that saves to another sink, and then sends the results as annotations.

    Parameters
    ----------
    sink : Sink
    annotators : sequence of Annotator
    """

    wait_seconds = 5.0

    def __init__(self, sink: Sink, annotators: Sequence[Annotator]) -> None:
        self._sink, self._annotators = sink, annotators

    def save(self, results: pl.DataFrame, rejected: Sequence[Rejected]) -> None:
        """Save a batch, and return once every service has accepted its annotations.

        Parameters
        ----------
        results : polars.DataFrame
            One row per alert. May be empty.
        rejected : sequence of Rejected
            The messages that could not be decoded.

        Raises
        ------
        HostcastError
            If saving or a request fails.
        """
        self._sink.save(results, rejected)
        if len(results):
            for summary in send_annotations(results, self._annotators):
                _logger.info(summary)
