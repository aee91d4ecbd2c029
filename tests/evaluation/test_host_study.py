"""The study of the host term and of the embedded catalog's properties."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import hostcast
from hostcast.datasets.host_supernovae import load_host_training_table
from hostcast.evaluation.host_study import score_catalog_properties, score_host_term
from hostcast.models.default import DefaultModel
from hostcast.models.storage import load_bundled_model


def test_each_fold_is_scored_by_its_own_model(cache):
    table = load_host_training_table(cache, hostcast.shipped_labels()).gather_every(8)
    bundled = load_bundled_model("default", DefaultModel)
    # Dividing by a tiny training fraction makes a model call every host's supernova Ia.
    always_ia = replace(bundled, host_term=replace(bundled.host_term, fractions=np.array([1e-9, 1, 1, 1, 1])))
    table = table.with_columns(fold=(pl.col("true_class") == "Ia").cast(pl.Int64))
    scores = score_host_term(cache, table, [bundled, always_ia])
    assert scores["FLEET with Pan-STARRS columns, without redshift"]["auc"] > 0.97
    assert scores["FLEET, with redshift"]["auc"] > 0.97
    assert (
        scores["E hosts, position alone"]["share_ia"] > 0.8 > 0.6 > scores["spiral hosts, position alone"]["share_ia"]
    )


def test_sfr_errors_by_position_cover_passive_galaxies_and_masses_are_unbiased(cache, classifier):
    scores = score_catalog_properties(cache, classifier)
    assert scores["LCS, held-out third, passive, SFR"]["within_1_sigma"] > 0.35
    assert scores["LCS, held-out third, SFR"]["within_1_sigma"] == pytest.approx(0.68, abs=0.08)
    assert scores["50MGC, giants, mass"]["median_offset"] == pytest.approx(0, abs=0.15)
