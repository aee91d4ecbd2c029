"""Properties of the bundled default model that do not depend on its exact weights."""

import numpy as np
import polars as pl
import pytest
from factories import HOST, classify_one, get_probabilities
from hypothesis import assume, given
from hypothesis import strategies as st

import hostcast
from hostcast.models.storage import load_model
from hostcast.sky.dust import lookup_ebv

GRIZY = {"host_g": 17.6, "host_r": 17.0, "host_i": 16.7, "host_z": 16.55, "host_y": 16.45, "redshift": 0.05}


def make_optional_floats(low, high):
    return st.one_of(st.none(), st.floats(low, high))


@given(
    st.fixed_dictionaries(
        {f"host_{band}": make_optional_floats(4, 34) for band in "grizy"}
        | {
            "host_g_err": make_optional_floats(0, 50),
            "redshift": make_optional_floats(0, 10),
            "redshift_err": make_optional_floats(0, 5),
        }
        | {"offset_arcsec": make_optional_floats(0, 9e4), "host_radius_arcsec": make_optional_floats(0, 9e4)}
        | {"discovery_mag": make_optional_floats(4, 34), "depth": make_optional_floats(14, 28)}
    )
)
def test_any_subset_of_inputs_gives_normalized_probabilities(classifier, row):
    table = pl.DataFrame([row], schema=dict.fromkeys(row, pl.Float64))
    for result in (classifier.classify(table), hostcast.classify(table)):
        assume("look like fluxes" not in result["message"][0])
        assert result["status"][0] == "ok"
        assert get_probabilities(result).sum() == pytest.approx(1, abs=1e-5)
        assert result["p_cc"][0] == pytest.approx(1 - result["p_ia"][0], abs=1e-5)


def test_class_at_high_redshift_depends_on_survey_depth():
    distant = {"host_g": 22.0, "host_r": 21.0, "host_i": 20.6, "redshift": 0.35}
    assert classify_one(distant, survey="ztf-bts")["p_ia"] < 0.1
    assert classify_one(distant, survey="des")["p_ia"] > 0.5
    assert classify_one(distant)["p_ia"] > 0.5
    assert classify_one(distant | {"survey": "DES"})["p_ia"] == classify_one(distant, depth=23.7)["p_ia"]
    assert classify_one(distant | {"survey": "des"}, survey="ztf-bts")["depth_used"] == 18.6
    assert classify_one(distant | {"survey": "mine"})["depth_used"] is None


def test_bright_discovery_at_high_redshift_favors_slsn():
    bright, faint = (classify_one({"redshift": 0.35, "discovery_mag": mag}, survey="des") for mag in (19.5, 23.5))
    assert bright["p_slsn"] > 20 * faint["p_slsn"]
    assert bright["p_ia"] < faint["p_ia"]


def test_posterior_equals_prior_without_evidence():
    row = classify_one({"redshift": None}, prior="Ia=0.5,II=0.3")
    assert (row["best_class"], row["evidence"], row["host_status"]) == (None, "none", "no_position")
    assert (row["p_ia"], row["p_ii"]) == pytest.approx((0.5, 0.3), abs=0.002)
    assert get_probabilities(classify_one({"redshift": None}, prior="balanced"))[0] == pytest.approx(
        [0.2] * 5, abs=0.002
    )


def test_posterior_odds_scale_with_prior_odds():
    odds = [classify_one(HOST, survey="ztf", prior={"Ia": fraction})["p_ia"] for fraction in (0.5, 0.8)]
    assert (odds[1] / (1 - odds[1])) / (odds[0] / (1 - odds[0])) == pytest.approx(4, rel=1e-3)


@pytest.mark.parametrize("prior", ["Ia=1.5", "Ix=0.5", "Ia", "Ia=0.2,ia=0.3", "Ia=-0.1"])
def test_invalid_prior_is_rejected(prior):
    with pytest.raises(hostcast.HostcastError, match="prior"):
        hostcast.Classifier(prior=prior)


def test_log_mass_err_grows_with_input_uncertainty():
    errors = {f"host_{band}_err": 0.03 for band in "grizy"}
    baseline = classify_one(GRIZY | errors)
    assert baseline["log_mass_err"] < 0.2
    assert (baseline["redshift_used"], baseline["redshift_used_err"]) == pytest.approx((0.05, 0.001))
    for degraded in (dict.fromkeys(errors, 0.4), {"redshift_err": 0.02}, {"redshift": None}):
        assert classify_one(GRIZY | errors | degraded)["log_mass_err"] > 1.3 * baseline["log_mass_err"]
    assert classify_one({"host_r": 17.0, "redshift": 0.05})["log_mass_err"] > 1.3 * baseline["log_mass_err"]


def test_log_mass_matches_color_relation_of_taylor_et_al():
    # log M = 1.15 + 0.70 (g − i) − 0.4 M_i (Taylor et al. 2011), with a distance modulus of 36.8.
    assert classify_one(GRIZY)["log_mass"] == pytest.approx(1.15 + 0.7 * 0.9 - 0.4 * (16.7 - 36.8), abs=0.2)


def test_probabilities_are_marginalized_over_redshift_err():
    """Compare with a dense sum of results at exact redshifts, weighted by the survey's redshift density."""
    redshifts = np.linspace(0.02, 0.1, 200)
    exact_probabilities = get_probabilities(
        hostcast.classify(HOST | {"redshift": redshifts, "redshift_err": 1e-4}, depth=18.6)
    )
    model = load_model("default").model
    priors = model.build_priors(np.full(5, np.nan)).build_for_depth(18.6, len(redshifts))
    per_class = priors.compute_class_density(np.log(redshifts))
    weight = np.exp(-0.5 * ((redshifts - 0.06) / 0.012) ** 2) * per_class.sum(axis=0) / redshifts
    marginalized = classify_one(HOST | {"redshift": 0.06, "redshift_err": 0.012}, depth=18.6)
    assert get_probabilities(marginalized)[0] == pytest.approx(weight @ exact_probabilities / weight.sum(), abs=0.015)


@pytest.mark.parametrize(
    "host",
    [
        pytest.param({}, id="unknown_host"),
        pytest.param(
            HOST,
            id="measured_host",
            marks=pytest.mark.xfail(
                raises=AssertionError,
                strict=True,
                reason="build_grid_nodes discards the photometric-redshift likelihood for any redshift_err",
            ),
        ),
    ],
)
def test_large_redshift_err_equals_missing_redshift(host):
    uninformative = classify_one(host | {"redshift": 0.05, "redshift_err": 5.0}, survey="ztf-bts")
    expected = classify_one(host | {"redshift": None}, survey="ztf-bts")
    assert get_probabilities(uninformative) == pytest.approx(get_probabilities(expected), abs=1e-3)


def test_large_redshift_err_makes_result_independent_of_redshift():
    low, high = (
        classify_one(HOST | {"redshift": value, "redshift_err": 5.0}, survey="ztf-bts") for value in (0.02, 0.4)
    )
    assert get_probabilities(low) == pytest.approx(get_probabilities(high), abs=1e-3)
    assert low["log_mass"] == pytest.approx(high["log_mass"], abs=0.01)


def test_magnitudes_are_dereddened_from_the_position():
    dusty = {"ra": 308.68, "dec": 60.19}
    ebv = lookup_ebv(np.array([308.68]), np.array([60.19]))[0]
    observed = {"host_g": 17.6 + 3.172 * ebv, "host_r": 17.0 + 2.271 * ebv, "redshift": 0.05}
    expected = classify_one(dusty | {"host_g": 17.6, "host_r": 17.0, "redshift": 0.05}, dereddened=True)
    assert classify_one(dusty | observed)["log_mass"] == pytest.approx(expected["log_mass"], abs=1e-3)
