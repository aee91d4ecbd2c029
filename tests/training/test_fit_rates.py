"""Parameter recovery by ``fit_rate_model``."""

import numpy as np
import pytest

from hostcast.training.fit_rates import fit_rate_model
from hostcast.transients.rates import LN_REDSHIFT, PEAK_MAG, RateModel

#: The means differ from the prior means of the fit by up to 0.4 mag.
TRUE_MODEL = RateModel(
    templates=("Ia", "Ibc", "II"),
    rates=np.array([[0.3, 0.5, 0.5], [1.0, 1.0, 0.1], [4.0, 4.0, 0.8]]),
    abs_mags=np.array([[-17.3, -18.9, -19.4], [-16.2, -17.6, -18.4], [-15.8, -16.6, -17.6]]),
    abs_mag_widths=np.array([[0.6, 0.4, 0.3], [0.6, 0.5, 0.5], [0.7, 0.6, 0.6]]),
    selection_width_mag=0.2,
    discovery_parameters=np.full(5, np.nan),
    k_corrections=np.outer([-1.0, 1.0, -0.5], np.exp(LN_REDSHIFT.nodes)),
)


def compute_detected_counts(model, depth):
    return model.counts * model.compute_selection(depth)[:, None]


def compute_class_fractions(model, depth, max_redshift=np.inf):
    counts = compute_detected_counts(model, depth)[..., np.exp(LN_REDSHIFT.nodes) < max_redshift].sum(axis=(1, 2))
    return counts / counts.sum()


def simulate_survey(model, depth, row_count, rng):
    counts = compute_detected_counts(model, depth)
    cells = rng.choice(counts.size, row_count, p=counts.ravel() / counts.sum())
    label, peak_index, redshift_index = np.unravel_index(cells, counts.shape)
    return label, np.exp(LN_REDSHIFT.nodes[redshift_index]), PEAK_MAG.nodes[peak_index]


@pytest.mark.parametrize("true_depth", [18.5, 21.0])
def test_fit_rate_model_recovers_the_depth_and_class_fractions(true_depth):
    label, redshift, peak_mag = simulate_survey(TRUE_MODEL, true_depth, 5000, np.random.default_rng(0))
    model, depth = fit_rate_model(TRUE_MODEL.templates, TRUE_MODEL.k_corrections, label, redshift, peak_mag)
    assert depth == pytest.approx(true_depth, abs=0.1)
    assert model.selection_width_mag == pytest.approx(TRUE_MODEL.selection_width_mag, abs=0.03)
    expected = compute_class_fractions(TRUE_MODEL, true_depth)
    assert compute_class_fractions(model, depth) == pytest.approx(expected, abs=0.02)
    # The fractions at low redshift depend on the luminosity functions, not only on the counts of each class.
    max_redshift = np.quantile(redshift, 0.25)
    expected = compute_class_fractions(TRUE_MODEL, true_depth, max_redshift)
    assert compute_class_fractions(model, depth, max_redshift) == pytest.approx(expected, abs=0.04)
