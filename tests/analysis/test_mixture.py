"""The estimators of class fractions, on simulated likelihoods."""

from dataclasses import replace

import numpy as np
import pytest

from hostcast.analysis import mixture
from hostcast.analysis.mixture import MixtureData, fit_mixture, measure_misfit
from hostcast.analysis.purity import correct_with_purity
from hostcast.surveys.depth_likelihood import TRIAL_DEPTH

CLASS_INDEX = np.arange(3)[:, None, None]
WIDTH_MAG = 0.3


def simulate_data(depth, named_depth, rng, row_count=400):
    """Simulate a Gaussian distance that shifts with depth and class, and a Gaussian host feature."""
    labels = rng.choice(3, row_count, p=[0.5, 0.3, 0.2])
    row_depth = depth + 0.6 * np.log(10) * WIDTH_MAG**2 + rng.normal(0, WIDTH_MAG, row_count)
    offsets = rng.normal(0, 0.1, 3)
    distance, host = rng.normal(row_depth + offsets[labels] - labels), rng.normal(1.5 * labels)
    by_distance = np.exp(-0.5 * (distance[:, None] - TRIAL_DEPTH.nodes + CLASS_INDEX) ** 2)
    data = MixtureData(
        likelihood=by_distance * np.exp(-0.5 * (host[:, None] - 1.5 * CLASS_INDEX) ** 2),
        selection_likelihood=by_distance,
        bin_probabilities=np.ones((3, 1, TRIAL_DEPTH.size)),
        window_probabilities=np.ones((3, 1, TRIAL_DEPTH.size)),
        survey_index=np.zeros(row_count, int),
        bin_index=np.zeros(row_count, int),
        named_depths=np.array([named_depth]),
        is_ia=np.array([True, False, False]),
        training_counts=np.full((1, 3), 1e9),
        training_depth=depth,
        training_width_mag=WIDTH_MAG,
        has_magnitudes=True,
    )
    return data, labels


def test_pulls_are_standard_normal_with_a_named_depth_up_to_1_mag_off():
    rng, pulls = np.random.default_rng(0), []
    for _ in range(150):
        data, labels = simulate_data(20.0, 20 + rng.uniform(-1, 1), rng)
        fit = fit_mixture(data)
        assert fit.converged
        assert fit.depths[0] == pytest.approx(20, abs=0.35)
        pulls.append((fit.fractions[0, 0] - np.mean(labels == 0)) / fit.covariance[0, 0, 0, 0] ** 0.5)
    assert np.mean(pulls) == pytest.approx(0, abs=0.3)
    assert np.std(pulls) == pytest.approx(1, abs=0.2)
    small_training_set = fit_mixture(replace(data, training_counts=np.full((1, 3), 50)))
    assert small_training_set.covariance[0, 0, 0, 0] > 1.5 * fit.covariance[0, 0, 0, 0]


def test_two_surveys_misfit_unless_each_has_its_own_depth():
    rng = np.random.default_rng(0)
    parts = [simulate_data(depth, np.nan, rng, 200)[0] for depth in (18.0, 24.0)]
    fields = ("likelihood", "selection_likelihood")
    joined = {name: np.concatenate([getattr(part, name) for part in parts], axis=1) for name in fields}
    data = replace(parts[0], **joined, survey_index=np.zeros(400, int), bin_index=np.zeros(400, int))
    assert measure_misfit(data, fit_mixture(data)) > 1
    data = replace(data, survey_index=np.repeat([0, 1], 200), named_depths=np.array([18.0, 24.0]))
    assert measure_misfit(data, fit_mixture(data)) < 1


def test_a_fit_that_stops_early_says_so(monkeypatch):
    monkeypatch.setattr(mixture, "_MAX_ITERATION_COUNT", 1)
    assert not fit_mixture(simulate_data(20.0, 20.0, np.random.default_rng(0))[0]).converged


def test_purity_correction_matches_a_hand_calculation():
    fractions, _ = correct_with_purity(np.array([3, 1]), np.array([[80, 10], [20, 30]]))
    assert fractions[0] == pytest.approx((3 * 0.8 + 0.25) / 4)
