"""What the light-curve term adds: a class, a redshift, a choice of host, and the age that an alert reports."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from factories import get_probabilities, make_galaxy, make_position
from scipy import special, stats
from simulated_curves import FLUXES, IA, ROW, append_point, make_baseline

import hostcast
from hostcast.models import light_curve_term
from hostcast.surveys.priors import CURVE_PEAK_MAG
from hostcast.transients.rates import LN_REDSHIFT, TYPICAL_ABS_MAGS

VERSION_1_DIRECTORY = Path(__file__).parents[1] / "regression" / "version_1"


def test_combine_with_prior_matches_a_direct_sum():
    rng = np.random.default_rng(0)
    outputs, brightest_mag = rng.uniform(-1, 1, (3, light_curve_term.OUTPUT_COUNT)), np.array([16.0, 19.5, 23.0])
    mag_prior, redshift_prior = rng.random((5, 3, CURVE_PEAK_MAG.size)), rng.random((5, 68, LN_REDSHIFT.size))
    actual, _ = light_curve_term.combine_with_prior(outputs, brightest_mag, np.log(mag_prior), redshift_prior)
    for row in range(3):
        expected = []
        for index, values in enumerate(outputs[row, :150].reshape(5, 30)):
            *coefficients, shift, spread, center, sharpness, abs_mag_shift, precision = values
            peak_mag, redshift = brightest_mag[row] + shift / 2, np.exp(LN_REDSHIFT.nodes)
            by_mag = stats.norm.pdf(CURVE_PEAK_MAG.nodes, peak_mag, 0.2 + 0.4 * special.softplus(spread))
            residual = peak_mag - light_curve_term._SPLINE_MODULI - TYPICAL_ABS_MAGS[index] - abs_mag_shift
            coefficients -= 0.2 * np.exp(2 * precision) * residual**2
            distance = 2 * np.exp(sharpness) * (np.log1p(redshift) - 0.2 - 0.2 * center)
            by_redshift = np.exp(coefficients @ light_curve_term._REDSHIFT_SPLINES) / (1 + distance**2) ** 4
            expected.append(by_redshift * ((by_mag * mag_prior[index, row]) @ redshift_prior[index]))
        assert actual[:, row] / actual[:, row].sum() == pytest.approx(expected / np.sum(expected), rel=1e-3, abs=1e-7)


def test_curve_selects_the_host_whose_redshift_it_fits(classifier):
    galaxies = pl.DataFrame(
        [
            make_galaxy("near", 4, 0, 17.5, 3.0, redshift=0.05),
            make_galaxy("far", -3, 0, 17.5, 3.0, redshift=0.11),
        ]
    )
    row = {"name": "SN 2027a", **make_position()}
    # A type Ia is 1.8 mag fainter at z = 0.11 than at 0.05.
    hosts = [
        hostcast.classify(row, catalog=galaxies, light_curves=IA.with_columns(pl.col("mag") + fainter_mag), depth=21)
        for fainter_mag in (0, 1.8)
    ]
    assert [result["host_id"][0] for result in hosts] == ["near", "far"]
    assert min(result["p_host"][0] for result in hosts) > 0.85


def test_nova_keeps_its_nearby_host():
    days = np.array([-6.0, -3, 0, 1, 3, 5, 8, 11, 14, 18]).repeat(2)
    points = {
        "mjd": 60_000 + days,
        "band": ["g", "r"] * 10,
        "mag": np.where(days < 0, 20.5, 17 + 1.2 * np.log1p(np.abs(days) / 3)),
        "mag_err": np.where(days < 0, np.nan, 0.05),
    }
    position = {"ra": 148.9, "dec": 69.08}
    plain, with_curve = (hostcast.classify(position, light_curves=curve, survey="ztf") for curve in (None, points))
    assert with_curve["host_id"][0] == plain["host_id"][0] == "M81"
    assert with_curve["p_sn"][0] < 0.3


def test_upper_limit_before_the_first_detection_is_evidence(classifier):
    # A faint source seen 10 days before a 2 mag brighter one is a usual rise. A limit there the night before is not.
    early = IA.filter(pl.col("mjd").is_between(59_995, 59_997))
    plain, limited = (
        classifier.classify(ROW, light_curves=curve)["p_ia"][0]
        for curve in (
            early,
            append_point(append_point(early, mjd=59_992.3, mag=21.0), mjd=59_992.4, band="g", mag=21.0),
        )
    )
    assert limited < plain - 0.01


def test_baseline_does_not_change_the_class_of_a_complete_curve(classifier):
    result = classifier.classify(ROW, light_curves=pl.concat([make_baseline(59_500, 59_980), FLUXES]))
    assert result["p_ia"][0] > 0.9


def test_reported_first_detection_is_evidence(classifier):
    window = IA.filter(pl.col("mjd") > 60_020)
    unreported, reported = (
        get_probabilities(classifier.classify(ROW | columns, light_curves=window))[0]
        for columns in ({}, {"first_detection_mjd": 59_986.0})
    )
    assert reported[0] > max(unreported[0], 0.8)


def test_version_1_model_takes_the_bundled_light_curve_term():
    result = hostcast.classify({"name": "SN 2027a"}, light_curves=IA, model=VERSION_1_DIRECTORY / "default.safetensors")
    assert get_probabilities(result)[0, 0] > 0.9
    assert result["redshift_used"][0] == pytest.approx(0.05, rel=0.2)
