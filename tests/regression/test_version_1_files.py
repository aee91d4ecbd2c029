"""Files that release 0.1.0 (commit e9ed984) wrote from simulated rows open whole.

``version_1/`` holds those files, and the outputs that 0.1.0 computed from them. Never write them again.
"""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import polars as pl
import pytest
from golden_cases import assert_matches_recorded, classify_each_evidence
from polars.testing import assert_frame_equal

import hostcast

VERSION_1_DIRECTORY = Path(__file__).with_name("version_1")


def assert_matches_version_1(actual, file_name):
    """Compare with 0.1.0's output, except for what comes from the bundled type term or the embedded catalog."""
    expected = pl.read_parquet(VERSION_1_DIRECTORY / file_name).drop("p_sn", "model_version")
    if "case" in expected.columns:
        actual, expected = (table.filter(~pl.col("case").str.contains("position")) for table in (actual, expected))
    assert_matches_recorded(actual, expected)


def read_archive_tables(path):
    with closing(sqlite3.connect(path)) as database:
        names = ("objects", "first_predictions", "state")
        return {name: pl.read_database(f"SELECT * FROM {name}", database) for name in names}


@pytest.mark.parametrize("name", ["default", "two_classes", "splash", "whxe"])
def test_model_file_gives_recorded_output(name):
    options = {"model": VERSION_1_DIRECTORY / f"{name}.safetensors", "survey": "unknown"}
    actual = classify_each_evidence(options, with_light_curves=False)
    assert_matches_version_1(actual, f"{name}_output.parquet")


def test_hats_catalog_gives_recorded_output():
    targets = pl.read_parquet(VERSION_1_DIRECTORY / "catalog_targets.parquet")
    options = {"catalog": VERSION_1_DIRECTORY / "catalog", "model": VERSION_1_DIRECTORY / "default.safetensors"}
    assert_matches_version_1(hostcast.classify(targets, survey="unknown", **options), "catalog_output.parquet")


def test_archive_keeps_its_rows_and_accepts_new_ones(command, tmp_path):
    shutil.copy(VERSION_1_DIRECTORY / "archive.sqlite", tmp_path)
    before = read_archive_tables(tmp_path / "archive.sqlite")
    dump_path = VERSION_1_DIRECTORY / "later_dump.csv"
    assert command("tns", "-o", "site", "--archive", "archive.sqlite", "--from", dump_path)[0] == 0
    after = read_archive_tables(tmp_path / "archive.sqlite")
    for name in ("objects", "first_predictions"):
        assert len(after[name]) == len(before[name]) + 2
        kept = after[name].join(before[name], on="objid", how="semi").select(before[name].columns)
        assert_frame_equal(kept, before[name], check_row_order=False)
    assert_frame_equal(after["state"], before["state"])


def test_online_cache_answers_without_a_request(tmp_path, monkeypatch):
    def fail_request(*_, **__):
        raise AssertionError("the cache was missed")

    monkeypatch.setattr("httpx.Client.send", fail_request)
    services = hostcast.Services(
        legacy_url="http://legacy.invalid/tap/sync",
        panstarrs_url="http://panstarrs.invalid/dr2",
        cache=shutil.copytree(VERSION_1_DIRECTORY / "online_cache", tmp_path / "cache"),
    )
    targets = pl.DataFrame({"name": ["SIM"], "ra": [150.0], "dec": [20.0]})
    actual = hostcast.classify(targets, online=services, model=VERSION_1_DIRECTORY / "default.safetensors")
    assert_matches_version_1(actual, "online_output.parquet")
