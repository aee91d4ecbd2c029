"""Read JSON in any of the usual layouts of a table."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl

from hostcast.errors import HostcastError
from hostcast.io.column_aliases import count_known_columns
from hostcast.io.record_formats import RecordFormat, find_record_format
from hostcast.io.text_files import PathFactory, contains_bytes

#: Python writes these numbers, which JSON lacks.
_NON_FINITE = r"([:,\[]\s*)-?(?:NaN|Infinity)\b"
#: JSON lines in a smaller file are parsed as a document, which accepts more layouts.
_MIN_STREAMED_BYTES = 100_000
_MAX_LINE_BYTES = 10_000_000
_OSC_COLUMNS = frozendict(ra="ra", dec="dec", host_ra="hostra", host_dec="hostdec", type="claimedtype")
#: The Open Supernova Catalog marks upper limits, so a magnitude without an error is a detection.
_OSC_DEFAULT_MAG_ERR = "0.1"


def is_json_lines(path: Path) -> bool:
    """Test whether the UTF-8 file ``path`` is large, and starts with a line that is an object and another line."""
    with path.open("rb") as file:
        first, second = (file.readline(_MAX_LINE_BYTES).removeprefix(b"\xef\xbb\xbf").strip() for _ in range(2))
    return path.stat().st_size > _MIN_STREAMED_BYTES and first[:1] + first[-1:] + second[:1] == b"{}{"


def scan_json_lines(path: Path, create_path: PathFactory) -> pl.LazyFrame:
    """Scan the JSON lines in ``path``, through a copy at ``create_path()`` if they have NaN or a byte-order mark."""
    if contains_bytes(path, b"NaN", b"Infinity", b"\xef\xbb\xbf"):
        line = pl.col("line").str.replace_all(_NON_FINITE, "${1}null").str.strip_prefix("\ufeff")
        lines = pl.scan_lines(path, glob=False).select(line)
        lines.sink_csv(path := create_path(), include_header=False, quote_style="never")
    with path.open("rb") as file:
        keys = list(json.loads(file.readline()))  # schema inference over many rows loses the order of the keys
    schema = pl.scan_ndjson(path, infer_schema_length=None).collect_schema()  # otherwise each query infers it again
    return pl.scan_ndjson(path, schema=schema).select(pl.col(keys), pl.exclude(keys))


def read_json(path: Path) -> tuple[pl.DataFrame, str]:
    """Read a JSON document, or several in a row.

    Parameters
    ----------
    path : Path
        UTF-8: a record; records in a list, under one key, or keyed by name; columns; rows under a list of column
        names; or an event of the Open Supernova Catalog.

    Returns
    -------
    table : polars.DataFrame
    file_type : str
        ``osc`` or ``JSON``.

    Raises
    ------
    HostcastError
        If the text is not JSON, or holds no table.
    """
    text = path.read_text("utf-8-sig")
    if len(text) > _MIN_STREAMED_BYTES and re.match(r"\s*\[\s*\{[^\[{]*\}", text) and "NaN" not in text:
        return pl.read_json(text.encode(), infer_schema_length=None), "JSON"
    records = [record for document in _iterate_documents(text) for record in _extract_records(document)]
    is_osc = bool(records) and _is_osc_event(records[0])
    records = [_convert_osc_event(record) if is_osc else _drop_unread_fields(record) for record in records]
    if not records:
        return pl.DataFrame(schema=dict.fromkeys(("name", "ra", "dec"), pl.String)), "JSON"
    table = pl.read_json(json.dumps(records).encode(), infer_schema_length=None)
    keys = list(records[0])
    return table.select(*(table[key] for key in keys), *table.drop(keys)), "osc" if is_osc else "JSON"


def _iterate_documents(text: str) -> Iterator[Any]:
    decoder, offset = json.JSONDecoder(parse_constant=lambda _: None), 0
    while start := re.compile(r"\S").search(text, offset):
        try:
            document, offset = decoder.raw_decode(text, start.start())
        except json.JSONDecodeError as error:
            raise HostcastError(
                f"line {error.lineno}, column {error.colno} is not valid JSON ({error.msg}): correct it, or get a "
                "fresh copy if the file is cut short"
            ) from error
        yield document


def _is_list_of(value: Any, item_type: type) -> bool:
    return isinstance(value, list) and all(isinstance(item, item_type) for item in value)


def _extract_records(document: Any) -> list[dict[str, Any]]:
    """Convert any layout to a list of records."""
    if _is_list_of(document, dict):
        return document
    if _is_list_of(document, list):
        return _zip_rows(document[0], document[1:])
    if not isinstance(document, dict):
        raise HostcastError("the JSON holds neither objects nor rows: give a list of objects, one for each row")
    values = list(document.values())
    if _find_format(document):
        return [document]
    if _is_list_of(document.get("data"), list) and (names := document.get("columns") or document.get("metadata")):
        return _zip_rows([name["name"] if isinstance(name, dict) else name for name in names], document["data"])
    if count_known_columns(document) and not all(isinstance(value, list | dict) for value in values):
        tables = [value for value in values if _is_list_of(value, dict) and value and "ra" in map(str.lower, value[0])]
        is_wrapper = len(tables) == 1 and count_known_columns(document) == 1
        return tables[0] if is_wrapper else [document]
    if values and _is_list_of(values, list) and not any(_is_list_of(value, dict) for value in values):
        return _zip_rows(list(document), _transpose_columns(values))
    if values and _is_list_of(values, dict) and count_known_columns(document):  # pandas keys each column by row
        return [{name: cells.get(row) for name, cells in document.items()} for row in values[0]]
    if values and _is_list_of(values, dict) and count_known_columns(values[0]):
        return [{"name": name} | record for name, record in document.items()]
    nested = [value for value in values if isinstance(value, dict) or _is_list_of(value, dict)]
    tables = [_extract_records(value) for value in nested]
    return max(tables, key=lambda records: count_known_columns(records[0]) if records else 0, default=[document])


def _transpose_columns(columns: list[list[Any]]) -> list[Any]:
    if len(lengths := set(map(len, columns))) > 1:
        raise HostcastError(f"the JSON's columns differ in length: {sorted(lengths)}")
    return list(zip(*columns, strict=True))


def _zip_rows(names: list[Any], rows: list[Any]) -> list[dict[str, Any]]:
    if row := next((row for row in rows if len(row) != len(names)), None):
        raise HostcastError(f"the JSON has {len(names)} column names, and a row of {len(row)} values: {row!r:.80}")
    return [dict(zip(map(str, names), row, strict=False)) for row in rows]


def _find_format(record: dict[str, Any]) -> RecordFormat | None:
    return find_record_format([key for key, value in record.items() if isinstance(value, list | dict)], record)


def _drop_unread_fields(record: dict[str, Any]) -> dict[str, Any]:
    """Keep only the ``top_level_fields`` of a broker's record, since the others may have inconsistent types."""
    if record_format := _find_format(record):
        return {key: record[key] for key in record if key in record_format.top_level_fields and record[key]}
    return record


def _is_osc_event(record: dict[str, Any]) -> bool:
    quantities = [record.get(key) for key in ("ra", "redshift", "alias")]
    return any(value and _is_list_of(value, dict) and "value" in value[0] for value in quantities)


def _convert_osc_event(event: dict[str, Any]) -> dict[str, Any]:
    """Take the preferred value of each quantity, and the observed magnitudes, which exclude model realizations."""
    row = {"name": event.get("name")}
    row |= {column: event[key][0]["value"] for column, key in _OSC_COLUMNS.items() if event.get(key)}
    for entry in reversed(event.get("redshift", [])):
        role = "redshift_phot" if "photometric" in entry.get("kind", "") else "redshift"
        row |= {role: entry["value"], f"{role}_err": entry.get("e_value")}
    points = [
        {
            "mjd": point["time"][0] if isinstance(point["time"], list) else point["time"],
            "band": point.get("band"),
            "mag": point["magnitude"],
            "mag_err": point.get("e_magnitude", point.get("e_upper_magnitude", _OSC_DEFAULT_MAG_ERR)),
            "upper_limit": bool(point.get("upperlimit")),
            "mag_system": point.get("system", "Vega" if point.get("band") in tuple("UBVRI") else "AB"),
        }
        for point in event.get("photometry", [])
        if {"time", "magnitude"} <= point.keys() and not {"model", "realization"} & point.keys()
    ]
    return row | ({"light_curve": points} if points else {})
