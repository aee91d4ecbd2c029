"""Fuzz tests of the Avro projection reader."""

import os
import subprocess
import sys

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from simulated_alerts import encode_schemaless

from hostcast.brokers.avro_reader import AvroProjectionReader

INNER_SCHEMA = {"type": "record", "name": "inner", "fields": [{"name": "x", "type": ["double", "null"]}]}
#: The Avro type and the Hypothesis strategy of each field.
FIELDS = {
    "fixed": ({"type": "fixed", "name": "three", "size": 3}, st.binary(min_size=3, max_size=3)),
    "enum": ({"type": "enum", "name": "letter", "symbols": ["a", "b"]}, st.sampled_from("ab")),
    "map": ({"type": "map", "values": ["null", "string", "long"]}, st.dictionaries(st.text(), st.none() | st.text())),
    "rows": ({"type": "array", "items": INNER_SCHEMA}, st.lists(st.fixed_dictionaries({"x": st.none() | st.floats()}))),
    "reference": (["null", "inner"], st.none() | st.just({"x": 1.5})),
    "skipped_float": (["null", "float"], st.none() | st.floats(width=32)),
    "skipped_flag": (["boolean", "null"], st.none() | st.booleans()),
    "skipped_double": ("double", st.floats()),
    "flag": ("boolean", st.booleans()),
    "long": (["null", "long"], st.none() | st.integers(-(2**63) + 1, 2**63 - 1)),
    "float": ("float", st.floats(width=32, allow_nan=False)),
    "text": (["string", "null"], st.none() | st.text(max_size=50)),
    "skipped_last": (["double", "null"], st.none() | st.floats()),
}
SCHEMA = {
    "type": "record",
    "name": "all",
    "fields": [{"name": name, "type": avro_type} for name, (avro_type, _) in FIELDS.items()],
}
SELECTED_FIELDS = ["flag", "long", "float", "text"]
RECORDS = st.fixed_dictionaries({name: strategy for name, (_, strategy) in FIELDS.items()})
READER = AvroProjectionReader(SCHEMA, SELECTED_FIELDS, ["rows"], {"x": 0})


@given(RECORDS, st.sampled_from([0, 3000]))
def test_reader_matches_fastavro(record, extra_row_count):
    record["rows"] += [{"x": 1.0}] * extra_row_count  # 3000 exceeds the initial capacity.
    data = encode_schemaless(record, SCHEMA)
    values, rows, end = READER(data, 0)
    assert values == {name: record[name] for name in SELECTED_FIELDS if record[name] is not None}
    np.testing.assert_array_equal(rows[:, 0], np.array([row["x"] for row in record["rows"]], float))
    assert end == len(data)


def find_record_end(data):
    """Return the end offset, or None if the reader rejects ``data``. An IndexError propagates."""
    try:
        return READER(data, 0)[2]
    except ValueError:
        return None


@given(RECORDS)
def test_reader_rejects_every_truncation(record):
    data = encode_schemaless(record, SCHEMA)
    assert {find_record_end(data[:length]) for length in range(len(data))} == {None}


@given(RECORDS)
def test_reader_stays_within_corrupt_data(record):
    data = encode_schemaless(record, SCHEMA)
    for offset in range(len(data)):
        for replacement in (b"\x00", b"\x01", b"\x02", b"\x7e", b"\x7f", b"\xff", b"\xff" * 9 + b"\x01"):
            corrupt = data[:offset] + replacement + data[offset + 1 :]
            assert 0 <= (find_record_end(corrupt) or 0) <= len(corrupt)


def test_fuzz_tests_pass_with_bounds_checking(tmp_path):
    """Numba's cache key omits the bounds-checking option, so the subprocess needs an empty cache."""
    environment = os.environ | {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(tmp_path)}
    arguments = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", __file__, "-k", "test_reader_"]
    completed = subprocess.run(arguments, env=environment, capture_output=True, text=True)
    assert completed.returncode == 0, completed.stdout + completed.stderr
