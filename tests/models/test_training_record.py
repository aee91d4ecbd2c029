"""The record of a model's training rows."""

import shutil

import numpy as np
import polars as pl
import pytest

import hostcast
from hostcast.models.storage import get_bundled_path, load_model
from hostcast.models.training_record import hash_rows, match_rows, read_training_record, write_training_record

IDENTIFIERS = {"position": ("ra", "dec"), "name": ("name",), "measurements": ("redshift", "offset_arcsec")}


@pytest.mark.parametrize("kept_columns", IDENTIFIERS.values(), ids=IDENTIFIERS)
def test_any_identifier_finds_the_training_rows_and_few_others(kept_columns):
    fleet = hostcast.shipped_labels().filter(pl.col("offset_arcsec") > 0, pl.col("name").str.contains(r"^20\d\d[a-z]"))
    shift_deg = np.random.default_rng(0).uniform(-1, 1, (2, len(fleet))) / 3600
    table = fleet.select(
        name="SN " + pl.col("name"),
        ra=pl.col("ra") + shift_deg[0],
        dec=pl.col("dec") + shift_deg[1],
        redshift=pl.col("redshift").cast(pl.Float32),
        offset_arcsec="offset_arcsec",
    )
    table = table.with_columns(column.clear(len(table)) for column in table if column.name not in kept_columns)
    is_match, is_trained = match_rows(table, hash_rows(fleet.filter(fold=0))), (fleet["fold"] == 0).to_numpy()
    assert is_trained.sum() > 500
    assert is_match[is_trained].all()
    assert is_match[~is_trained].mean() < 0.005


def test_a_record_leaves_the_model_unchanged(tmp_path):
    path, table = tmp_path / "model", hostcast.shipped_labels().head(20)
    shutil.copyfile(get_bundled_path("whxe"), path)
    write_training_record(path, table)
    assert read_training_record(path).tolist() == hash_rows(table).tolist()
    assert load_model(path).version == load_model("whxe").version
