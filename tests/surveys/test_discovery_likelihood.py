"""The normalization and the limiting cases of p(discovery magnitude | peak magnitude)."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hostcast.surveys.selection import DISCOVERY_MAG, compute_discovery_likelihood
from hostcast.transients.rates import PEAK_MAG

OUTLIER_FRACTION = 0.002


def compute_column(parameters, depth, peak_mag):
    return compute_discovery_likelihood(np.array(parameters), depth)[:, PEAK_MAG.find_nearest(peak_mag)]


def compute_column_without_outliers(parameters, depth, peak_mag):
    """Subtract the outliers, which are all that a transient far brighter than the grid leaves of the near-peak part."""
    outliers = compute_column([1, 0.01, *parameters[2:]], depth, peak_mag=4)
    return (compute_column(parameters, depth, peak_mag) - outliers)[10:]


@given(
    st.tuples(st.floats(0, 1), st.floats(0.05, 3), st.floats(0, 2), st.floats(0, 3), st.floats(0.1, 1)),
    st.floats(14, 28),
)
def test_likelihood_is_normalized_for_every_peak_mag(parameters, depth):
    likelihood = compute_discovery_likelihood(np.array(parameters), depth)
    assert likelihood.shape == (DISCOVERY_MAG.size, PEAK_MAG.size)
    assert likelihood.sum(axis=0) == pytest.approx(1)
    assert likelihood.min() > 0


def test_only_outliers_are_brighter_than_peak_or_far_beyond_limit():
    column = compute_column([0.4, 0.3, 0.5, 1.0, 0.2], depth=19, peak_mag=17)
    is_impossible = (DISCOVERY_MAG.nodes < 15.5) | (DISCOVERY_MAG.nodes > 25)
    assert 0 < column[is_impossible].sum() < OUTLIER_FRACTION
    bright, fainter = column[DISCOVERY_MAG.find_nearest(np.array([12, 14]))]
    assert fainter / bright == pytest.approx(10, rel=1e-3)  # outliers follow the counts of transients


def test_near_peak_component_is_exponential_and_independent_of_depth():
    shallow, deep = (compute_column_without_outliers([1, 0.5, 0.5, 1.0, 0.2], depth, peak_mag=17) for depth in (18, 25))
    assert shallow == pytest.approx(deep, abs=1e-9)
    nearer, farther = shallow[DISCOVERY_MAG.find_nearest(np.array([18, 19])) - 10]
    assert farther / nearer == pytest.approx(np.exp(-1 / 0.5), rel=1e-4)


@pytest.mark.parametrize("depth", [19, 23])
@pytest.mark.parametrize("slope", [0, 0.8])
def test_rising_component_with_sharp_limit_is_truncated_exponential(depth, slope):
    column = compute_column_without_outliers([0, 0.5, slope, 1.0, 0.07], depth, peak_mag=17)
    mags = np.linspace(17, depth + 1, 10_000)
    expected_mean = np.average(mags, weights=np.exp(slope * mags))
    assert np.average(DISCOVERY_MAG.nodes[10:], weights=column) == pytest.approx(expected_mean, abs=0.02)
