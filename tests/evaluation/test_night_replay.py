"""The replay of nights, on a part of the real ZTF sample with the bundled model."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

import hostcast
from hostcast.datasets.real_light_curves import LabeledCurves, load_ztf_curves
from hostcast.evaluation.night_replay import replay_nights
from hostcast.followup.brightness import COEFFICIENTS
from hostcast.models.default import DefaultModel
from hostcast.models.storage import load_bundled_model


@pytest.fixture(scope="module")
def curves(cache):
    return load_ztf_curves(cache, hostcast.shipped_labels())


def replay_dates(curves, dates):
    return replay_nights(curves, [load_bundled_model("default", DefaultModel)], dates)


def test_later_photometry_does_not_change_the_targets(curves):
    dates, points = [date(2019, 10, 1)], curves.points
    is_later = points.mjd > 58757.9
    changed = LabeledCurves(curves.table, points.scale_flux(np.where(is_later, 10, 1)))
    original, brightened = replay_dates(curves, dates), replay_dates(changed, dates)
    assert pl.DataFrame(original["night_targets"]).equals(pl.DataFrame(brightened["night_targets"]))
    assert original["night_magnitudes"][0]["latest_mag_rmse"] < 1 < brightened["night_magnitudes"][0]["latest_mag_rmse"]


def test_replay_beats_its_baselines_and_reproduces_the_late_decline_rates(curves):
    result = replay_dates(curves, [date(2019, 7, 1) + timedelta(14 * index) for index in range(12)])
    targets, magnitudes = result["night_targets"][0], result["night_magnitudes"][0]
    assert 1.5 * targets["random_share"] < targets["young_cc_share"] <= targets["best_possible_share"]
    assert magnitudes["rmse"] < min(0.25, 0.75 * magnitudes["latest_mag_rmse"])
    assert result["forecast_coefficients"][12:16] == pytest.approx(COEFFICIENTS[12:16], abs=0.02)
