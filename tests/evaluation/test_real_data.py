"""Loose regression bounds on real data, which catch an error in reading it or in the bundled files."""

import polars as pl
import pytest

import hostcast
from hostcast.datasets.held_out import load_delight, load_des_supernovae, load_ptf_hosts
from hostcast.evaluation.held_out import score_association, score_deep_survey


def test_default_model_transfers_to_des_and_splash_does_not(cache):
    scores = score_deep_survey(load_des_supernovae(cache))
    assert scores["default, des-spec"]["auc"] > 0.8 > 0.5 > scores["splash"]["auc"]


def test_mass_rmse_on_ptf_hosts(cache):
    results = hostcast.classify(load_ptf_hosts(cache))
    assert ((results["log_mass"] - results["true_log_mass"]) ** 2).mean() ** 0.5 < 0.2


def test_association_makes_fewer_errors_than_the_nearest_galaxy_rule_on_held_out_rows(cache):
    delight = load_delight(cache, odd_rows=True)  # The priors were fitted to the even rows.
    positions = delight.select("ra", "dec")
    nearest = hostcast.associate(positions).sort("row", "offset_dlr").unique("row", keep="first", maintain_order=True)
    nearest_ids = nearest.select(pl.when(pl.col("offset_dlr") < 4).then("host_id")).to_series()
    error_rate = score_association(delight, hostcast.classify(positions)["host_id"])["errors_per_1000"]
    # The absolute bound catches an error in the candidate search, which the two rules share.
    assert error_rate < score_association(delight, nearest_ids)["errors_per_1000"] < 20


def test_real_snana_files_agree_with_the_long_table(shared, command):
    from_files = pl.read_csv(command("classify", shared / "formats" / "snana", "--survey", "ps1-mds")[1].encode())
    assert from_files["evidence"].str.starts_with("curve").sum() == 5
    from_table = hostcast.classify(
        from_files.select("name", "ra", "dec", "redshift", "redshift_err"),
        survey="ps1-mds",
        light_curves=shared / "light_curves" / "ps1_mds_photometry.parquet",
    )
    has_curve = from_table["evidence"].str.starts_with("curve")
    assert has_curve.any()
    expected = from_files.filter(has_curve)["p_ia"].to_list()
    assert from_table.filter(has_curve)["p_ia"].to_list() == pytest.approx(expected, abs=0.05)
