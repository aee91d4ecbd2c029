"""Decode the fields that hostcast reads from each wire format of alerts."""

import io
import json
import math
import os
import zlib
from codecs import BOM_UTF8
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib.metadata import distribution
from pathlib import Path
from typing import IO, Any

import fastavro
import numpy as np
from fastavro.read import BLOCK_READERS, HEADER_SCHEMA
from fastavro.schema import load_schema

from hostcast.brokers.adapters import BROKER_ADAPTERS, SURVEY_ADAPTERS, select_survey
from hostcast.brokers.adapters.base import Alert, SurveyAdapter, Values, encode_point_value
from hostcast.brokers.avro_reader import AvroProjectionReader
from hostcast.errors import HostcastError
lazy from hostcast.io.http import HttpClient, ServiceError, read_timeout_seconds

_CONTAINER_MAGIC = b"Obj\x01"
#: For each survey, whether each field that an adapter declares is text.
_IS_TEXT_BY_PATH = frozendict(
    {
        survey: {
            path: path in adapter.text_fields
            for adapter in (survey, *BROKER_ADAPTERS)
            for path in (*adapter.number_fields, *adapter.text_fields)
        }
        for survey in SURVEY_ADAPTERS
    }
)
_CONTAINER_HEADER_SCHEMA = fastavro.parse_schema(HEADER_SCHEMA)
_DECODE_ERRORS = (
    ValueError,
    EOFError,
    KeyError,
    IndexError,
    TypeError,
    AttributeError,
    OverflowError,
    MemoryError,
    RecursionError,
    zlib.error,
    fastavro.schema.SchemaParseException,
)


class AlertDecodeError(HostcastError):
    """A message that cannot be decoded as an alert."""


@dataclass(frozen=True)
class _CompiledSchema:
    """An Avro schema's survey, and the reader of the fields that the adapters declare."""

    survey: SurveyAdapter
    read_record: AvroProjectionReader


def decode_file(file: IO[bytes]) -> Iterator[Alert]:
    """Decode the alerts in a file.

    Parameters
    ----------
    file : binary file
        Seekable. An Avro container is read one block at a time, and anything else as one message.

    Yields
    ------
    Alert
        Each alert, in order.

    Raises
    ------
    AlertDecodeError, HostcastError
        As for ``decode_message``.
    """
    is_container = file.read(len(_CONTAINER_MAGIC)) == _CONTAINER_MAGIC
    file.seek(0)
    with _wrap_decode_errors():
        yield from map(_validate_alert, _decode_container(file) if is_container else _decode_bytes(file.read(), None))


def decode_message(data: bytes, key: bytes | None = None) -> list[Alert]:
    """Decode the alerts in a Kafka message.

    Parameters
    ----------
    data : bytes
        An Avro container (ZTF), schemaless Avro after a schema id (Rubin), schemaless Avro whose schema is ``key``
        (Fink), or JSON.
    key : bytes, optional
        The key of the message.

    Returns
    -------
    list of Alert

    Raises
    ------
    AlertDecodeError
        If the data is invalid, or is not a ZTF or Rubin alert.
    HostcastError
        If a request to the schema registry fails.
    """
    with _wrap_decode_errors():
        return list(map(_validate_alert, _decode_bytes(data, key)))


@contextmanager
def _wrap_decode_errors() -> Iterator[None]:
    try:
        yield
    except HostcastError:
        raise
    except _DECODE_ERRORS as error:
        raise AlertDecodeError(
            str(error) if type(error) is ValueError else f"the message is damaged ({error!r:.100})"
        ) from error


def _decode_bytes(data: bytes, key: bytes | None) -> Iterator[Alert]:
    """Identify the wire format from ``key`` and the first bytes of ``data``, and decode it."""
    if data.startswith(_CONTAINER_MAGIC):
        return _decode_container(io.BytesIO(data))
    if key and key.startswith(b"{") and b'"fields"' in key:
        return _decode_records(_compile_schema(key), data, 0, 1, key)
    if data.startswith(b"\0"):
        return _decode_records(_compile_rubin_schema(int.from_bytes(data[1:5], "big")), data, 5, 1, None)
    if data.removeprefix(BOM_UTF8).lstrip().startswith((b"{", b"[")):
        parsed = json.loads(data)
        return map(_decode_json_alert, parsed if isinstance(parsed, list) else [parsed])
    raise ValueError(f"the message is neither Avro nor JSON: its first bytes are {data[:4]!r}")


def _validate_alert(alert: Alert) -> Alert:
    if not alert.values.keys() & set(alert.survey.id_fields):
        raise ValueError("the record is not a ZTF or Rubin alert: found no objectId, diaObjectId or diaSourceId")
    is_text_by_path = _IS_TEXT_BY_PATH[alert.survey]
    for path, value in alert.values.items():
        if isinstance(value, str) and not is_text_by_path[path]:
            raise ValueError(f"the field {path} must be a number, got {value!r:.100}")
    return alert


def _decode_container(file: IO[bytes]) -> Iterator[Alert]:
    """Decode an Avro container. ``fastavro.reader`` would parse the schema again for each one-alert ZTF file."""
    header: Any = fastavro.schemaless_reader(file, _CONTAINER_HEADER_SCHEMA)
    schema = header["meta"]["avro.schema"]
    read_block = BLOCK_READERS[header["meta"].get("avro.codec", b"null").decode()]
    while file.read(1):
        file.seek(-1, io.SEEK_CUR)
        record_count: Any = fastavro.schemaless_reader(file, "long")
        data = read_block(file).getvalue()
        if file.read(len(header["sync"])) != header["sync"] or not bool(data) <= record_count <= len(data):
            raise ValueError(f"the Avro container is truncated or damaged before byte {file.tell():,}")
        yield from _decode_records(_compile_schema(schema), data, 0, record_count, schema)


def _decode_records(
    schema: _CompiledSchema, data: bytes, start: int, record_count: int, key: bytes | None
) -> Iterator[Alert]:
    """Decode ``record_count`` consecutive records, which must span ``data[start:]`` exactly."""
    for remaining_count in reversed(range(record_count)):
        values, points, end = schema.read_record(data, start)
        if not remaining_count and end != len(data):
            raise ValueError(
                f"the Avro data does not match its schema: {len(data) - end:,} bytes follow the last record"
            )
        yield Alert(schema.survey, values, points, key, memoryview(data)[start if key else 0 : end])
        start = end


@lru_cache(maxsize=32)
def _compile_schema(schema: bytes) -> _CompiledSchema:
    parsed: Any = fastavro.parse_schema(json.loads(schema))
    survey = select_survey({field["name"] for field in parsed["fields"]})
    reader = AvroProjectionReader(parsed, _IS_TEXT_BY_PATH[survey], survey.point_paths, survey.column_index_by_field)
    return _CompiledSchema(survey, reader)


@lru_cache(maxsize=256)
def load_rubin_schema(schema_id: int) -> bytes | None:
    """Load a Rubin alert schema from lsst-alert-packet, or else from ``HOSTCAST_SCHEMA_REGISTRY``.

    Parameters
    ----------
    schema_id : int
        ``100 * major + minor`` of the schema version.

    Returns
    -------
    bytes or None
        The schema as JSON, or None if ``schema_id`` is unknown.

    Raises
    ------
    HostcastError
        If the request to the registry fails.
    """
    major, minor = divmod(schema_id, 100)
    path = f"lsst/alert/packet/schema/{major}/{minor}/lsst.v{major}_{minor}.alert.avsc"
    if (file := Path(str(distribution("lsst-alert-packet").locate_file(path)))).exists():
        schema: Any = load_schema(str(file))
        return json.dumps({name: value for name, value in schema.items() if not name.startswith("__")}).encode()
    if not (registry := os.environ.get("HOSTCAST_SCHEMA_REGISTRY")):
        return None
    try:
        return (
            HttpClient(read_timeout_seconds(30))
            .send_request(json.loads, "GET", f"{registry}/schemas/ids/{schema_id}")["schema"]
            .encode()
        )
    except ServiceError as error:
        if error.status == 404:
            return None
        raise HostcastError(f"cannot fetch schema {schema_id} from HOSTCAST_SCHEMA_REGISTRY: {error}") from None


def _compile_rubin_schema(schema_id: int) -> _CompiledSchema:
    if schema := load_rubin_schema(schema_id):
        return _compile_schema(schema)
    raise ValueError(f"Rubin schema {schema_id} is unknown: upgrade lsst-alert-packet, or set HOSTCAST_SCHEMA_REGISTRY")


def _decode_json_alert(message: Values) -> Alert:
    record = message
    for adapter in BROKER_ADAPTERS:
        record = adapter.convert_json(record)
    survey = select_survey(record)
    members = map(record.get, survey.point_paths)
    rows = [row for member in members for row in (member if isinstance(member, list) else [member]) if row]
    points = np.full((len(rows), len(survey.point_fields)), np.nan)
    column_indices = survey.column_index_by_field
    for point, row in zip(points, rows, strict=True):
        for name in column_indices.keys() & row.keys():
            if row[name] is not None:
                point[column_indices[name]] = encode_point_value(row[name])
    return Alert(survey, extract_values(survey, record), points, None, json.dumps(message).encode())


def extract_values(survey: SurveyAdapter, record: Values) -> Values:
    """Extract the fields that the adapters declare from nested dictionaries.

    Parameters
    ----------
    survey : SurveyAdapter
    record : dict
        An alert in the layout of ``survey``.

    Returns
    -------
    dict
        As ``Alert.values``.
    """
    values, is_text_by_path = {}, _IS_TEXT_BY_PATH[survey]
    for record_name, path_by_name in _group_paths_by_record(survey).items():
        fields = (record.get(record_name) or {}) if record_name else record
        for name in path_by_name.keys() & fields.keys():
            path, value = path_by_name[name], fields[name]
            if value is None:
                continue
            if not is_text_by_path[path]:
                value = float(value)
            elif not isinstance(value, int | float):
                value = value.encode().decode()  # Raises for a lone surrogate, which JSON allows and Polars does not.
            if not (isinstance(value, float) and math.isnan(value)):
                values[path] = value
    return values


@cache
def _group_paths_by_record(survey: SurveyAdapter) -> dict[str, dict[str, str]]:
    """Index the declared paths by record name, which is empty at the top level, and by field name."""
    paths: dict[str, dict[str, str]] = {}
    for path in _IS_TEXT_BY_PATH[survey]:
        record_name, _, name = path.rpartition(".")
        paths.setdefault(record_name, {})[name] = path
    return paths
