"""The Python interface: table types, explanations, aliases and imports."""

import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from astropy import units
from astropy.coordinates import SkyCoord
from astropy.table import QTable, Table
from factories import HOST, classify_one, get_probabilities, make_mixed_rows
from polars.testing import assert_frame_equal

import hostcast
from hostcast.io.result_schema import COLUMN_TYPES

CONVERTERS = {
    "pandas": lambda table: table.to_pandas(),
    "nullable pandas": lambda table: table.to_pandas().convert_dtypes(),
    "Arrow pandas": lambda table: table.to_pandas(use_pyarrow_extension_array=True),
    "Arrow": lambda table: table.to_arrow(),
    "Arrow batch": lambda table: table.to_arrow().combine_chunks().to_batches()[0],
    "Astropy": lambda table: Table.from_pandas(table.to_pandas()),
    "arrays": lambda table: {column.name: column.to_numpy() for column in table},
    "lists": lambda table: table.to_dict(as_series=False),
}


@pytest.mark.parametrize("table_type", CONVERTERS)
@pytest.mark.parametrize("row_count", [1, 60])
def test_output_has_the_table_type_of_the_input(classifier, table_type, row_count):
    table = make_mixed_rows(row_count)
    converted, expected = CONVERTERS[table_type](table), classifier.classify(table)
    result = classifier.classify(converted)
    assert type(result) is type(converted)
    assert get_probabilities(result) == pytest.approx(get_probabilities(expected))
    assert [str(status) for status in result["host_status"]] == expected["host_status"].to_list()
    assert type(classifier.associate(converted)) is type(converted)


def test_pandas_keeps_its_index_and_columns(classifier):
    table = pd.DataFrame([HOST, HOST], index=pd.Index(["b", "a"], name="key"))
    table["status"], table[7] = pd.Categorical(["new", "old"]), [{"any": "object"}, None]
    table["seen"] = pd.to_datetime(["2027-01-01", "2027-01-02"], utc=True)
    table["month"], table["naive"] = pd.period_range("2027-01", periods=2, freq="M"), table["seen"].dt.tz_convert(None)
    before, result = table.copy(), classifier.classify(table)
    assert result.index.equals(table.index)
    assert result["status"].tolist() == ["ok", "ok"]
    for output_name, input_name in (
        ("status_input", "status"),
        (7, 7),
        *((name, name) for name in ("seen", "month", "naive")),
    ):
        pd.testing.assert_series_equal(result[output_name], table[input_name], check_names=False)
    result.loc["b", ["host_g", "p_ia", "status"]] = [0.0, 0.0, "edited"]
    pd.testing.assert_frame_equal(table, before)
    assert classifier.classify(table.head(1))["status"].tolist() == ["ok"]


def test_astropy_units_and_coordinates_are_converted(classifier):
    expected = classifier.classify({"ra": 210.9, "dec": 54.3, "host_r": 17.0, "host_radius_arcsec": 6.0})
    host = {"host_r": [17.0] * units.mag, "host_radius": [0.1] * units.arcmin}
    for position in (
        {"ra": [14.06] * units.hourangle, "dec": np.radians([54.3]) * units.rad},
        {"coord": SkyCoord([210.9], [54.3], unit="deg").galactic},
    ):
        result = classifier.classify(QTable(position | host))
        assert result["ra"][0].value == pytest.approx(210.9)
        assert get_probabilities(result) == pytest.approx(get_probabilities(expected), abs=1e-5)
    with pytest.raises(hostcast.HostcastError, match="host_r is in mJy"):
        classifier.classify(QTable({"host_r": [17.0] * units.mJy}))


def test_every_output_starts_with_the_schema(classifier):
    assert classifier.schema == pl.Schema(COLUMN_TYPES)
    for table in (make_mixed_rows(50), pl.DataFrame([HOST]), pl.DataFrame({"ra": ["x"], "dec": ["y"]})):
        assert classifier.classify(table).select(list(COLUMN_TYPES)).schema == classifier.schema


def test_classify_is_idempotent():
    first = hostcast.classify(make_mixed_rows(500).with_columns(status=pl.lit("mine")), survey="ztf")
    assert first["status_input"][0] == "mine"
    assert_frame_equal(hostcast.classify(first), first)


def test_classify_is_independent_of_threads_and_batch_size(classifier):
    table = make_mixed_rows(70_000)
    with ThreadPoolExecutor(4) as pool:
        parts = list(pool.map(hostcast.Classifier(survey="ztf-bts").classify, table.iter_slices(9000)))
    assert_frame_equal(classifier.classify(table), pl.concat(parts), rel_tol=1e-4, abs_tol=1e-5)


def test_explanation_steps_match_classification_with_partial_evidence(classifier):
    evidence_steps = {
        "prior": {"redshift": np.nan},
        "discovery_mag": {"discovery_mag": 14.5},
        "redshift": {"redshift": HOST["redshift"]},
        "host": HOST,
    }
    explanation = classifier.explain(HOST | evidence_steps["discovery_mag"])
    assert list(explanation.log_odds) == list(evidence_steps)
    row, total_log_odds = {}, 0
    for name, columns in evidence_steps.items():
        row |= columns
        (expected,) = get_probabilities(classifier.classify(row))
        # Without a redshift, classify integrates over a coarser redshift grid than the prior's table has.
        tolerance = 3e-3 if np.isnan(row["redshift"]) else 1e-5
        total_log_odds += explanation.log_odds[name]
        assert list(explanation.probabilities[name].values()) == pytest.approx(expected, abs=tolerance)
        assert 1 / (1 + np.exp(-total_log_odds)) == pytest.approx(expected[0], abs=tolerance)
    assert f"Ia {expected[0]:.0%}" in str(explanation)


def test_explain_accepts_one_row_of_any_table_type(classifier):
    expected = classifier.explain(HOST).text
    for row in (pd.DataFrame([HOST]).iloc[0], pl.DataFrame([HOST]), Table([HOST])[0], pa.Table.from_pylist([HOST])):
        assert classifier.explain(row).text == expected
    with pytest.raises(hostcast.HostcastError, match="got 2 rows"):
        classifier.explain(pl.DataFrame([HOST, HOST]))


@pytest.mark.parametrize("table", [[HOST], pd.Series(HOST), "in.csv"])
def test_unsupported_table_type_is_rejected(classifier, table):
    with pytest.raises(hostcast.HostcastError, match=f"cannot read a {type(table).__name__} as a table"):
        classifier.classify(table)


def test_unpickled_classifier_keeps_its_options(classifier):
    table = make_mixed_rows(20)
    assert_frame_equal(pickle.loads(pickle.dumps(classifier)).classify(table), classifier.classify(table))


@pytest.mark.parametrize(
    ("values", "expected_messages"),
    [
        (["no", "False", " N ", "0", "", None], [""] * 6),
        (["yes", "no", "a variable star", "not real"], ["yes", "", "a variable star", "not real"]),
        ([True, False], ["true", ""]),
        ([1.0, 0.0, None], ["1.0", "", ""]),
    ],
)
def test_not_supernova_vetoes_unless_blank_or_false(classifier, values, expected_messages):
    result = classifier.classify(pl.DataFrame({"not_supernova": values, "redshift": 0.05}))
    assert result["message"].to_list() == expected_messages
    assert result["status"].to_list() == ["not_supernova" if message else "ok" for message in expected_messages]


@pytest.mark.parametrize(
    ("row", "standard_row"),
    [
        ({"gKronMag": 17.72, "rKronMag": 17.12, "Z": 0.05}, {"host_g": 17.6, "host_r": 17.0, "redshift": 0.05}),
        (
            {"g": 17.6, "r": 17.0, "i": 16.7, "z": 16.5},
            {"host_g": 17.6, "host_r": 17.0, "host_i": 16.7, "host_z": 16.5},
        ),
        ({"RAJ2000": "14 03 38.56", "Declination": "+54d18m42s"}, {"ra": 210.910667, "dec": 54.311667}),
    ],
)
def test_column_aliases_match_standard_names(row, standard_row):
    assert get_probabilities(classify_one(row)) == pytest.approx(
        get_probabilities(classify_one(standard_row)), abs=1e-5
    )


def test_ambiguous_z_column_is_rejected():
    with pytest.raises(hostcast.HostcastError, match="redshift or a magnitude"):
        hostcast.classify({"g": 17.6, "r": 17.0, "z": 0.05})


def test_predicting_imports_no_training_library_and_opens_no_socket():
    script = """
import sys
sys.addaudithook(lambda event, _: event.startswith("socket.") and sys.exit(event))
import hostcast
hostcast.classify({"ra": 210.9, "dec": 54.3})
sys.exit(", ".join({"jax", "scipy", "sklearn", "astropy", "pandas"} & set(sys.modules)) or 0)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
