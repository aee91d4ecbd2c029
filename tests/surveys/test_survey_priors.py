"""``SurveyPriors`` against a dense integral over absolute magnitude, with Astropy's cosmology."""

import numpy as np
import pytest
from astropy.cosmology import Planck18
from scipy import interpolate, special, stats

from hostcast.surveys.priors import DEFAULT_DEPTH_PRIOR, SurveyPriors
from hostcast.surveys.selection import DISCOVERY_MAG, compute_discovery_likelihood
from hostcast.transients.rates import LN_REDSHIFT, PEAK_MAG, RateModel

REDSHIFT = np.exp(LN_REDSHIFT.nodes)
RATE_MODEL = RateModel(
    templates=("Ia", "II"),
    rates=np.array([[1.0, 0.3], [4.0, 1.0]]),
    abs_mags=np.array([[-19.2, -18.0], [-16.5, -18.0]]),
    abs_mag_widths=np.array([[0.3, 0.6], [0.9, 0.5]]),
    selection_width_mag=0.3,
    discovery_parameters=np.array([0.4, 0.4, 0.5, 1.2, 0.3]),
    k_corrections=np.outer([1.5, -0.5], REDSHIFT),
)
ABS_MAG = np.linspace(-24, -11, 651)[:, None]
DISTANCE_MODULUS = Planck18.distmod(REDSHIFT).value
VOLUME_PER_LN_REDSHIFT = Planck18.differential_comoving_volume(REDSHIFT).value * REDSHIFT


def integrate_counts(depth, compute_likelihood=np.ones_like):
    """Integrate the selected counts, times a likelihood of the peak magnitude: (class, ln z)."""
    stretch = 1 + REDSHIFT
    evolution = {"Ia": np.minimum(stretch, 2) ** 1.5, "II": stretch**2.7 / (1 + (stretch / 2.9) ** 5.6)}
    counts = []
    for index, template in enumerate(RATE_MODEL.templates):
        gaussians = stats.norm.pdf(ABS_MAG, RATE_MODEL.abs_mags[index], RATE_MODEL.abs_mag_widths[index])
        peak_mag = ABS_MAG + DISTANCE_MODULUS + RATE_MODEL.k_corrections[index]
        weight = special.expit((depth - peak_mag) / RATE_MODEL.selection_width_mag) * compute_likelihood(peak_mag)
        volume = VOLUME_PER_LN_REDSHIFT * evolution[template] / stretch
        counts.append(gaussians @ RATE_MODEL.rates[index] @ weight * volume)
    return np.array(counts)


def make_discovery_likelihood(discovery_mag, depth):
    table = compute_discovery_likelihood(RATE_MODEL.discovery_parameters, depth)
    spline = interpolate.CubicSpline(PEAK_MAG.nodes, table[DISCOVERY_MAG.find_nearest(discovery_mag)])
    return lambda peak_mag: spline(peak_mag.clip(PEAK_MAG.nodes[0], PEAK_MAG.nodes[-1]))


def assert_density_matches(priors, row, expected_counts):
    actual = priors.take(np.full(LN_REDSHIFT.size, row)).compute_class_density(LN_REDSHIFT.nodes)
    expected = expected_counts / (expected_counts.sum() * LN_REDSHIFT.step)
    assert actual == pytest.approx(expected, rel=0.02, abs=1e-4)


@pytest.mark.parametrize("depth", [16.0, 18.6, 23.3])
def test_prior_matches_brute_force(depth):
    priors, counts = SurveyPriors(RATE_MODEL).build_for_depth(depth), integrate_counts(depth)
    assert_density_matches(priors, 0, counts)
    assert priors.compute_fractions()[:, 0] == pytest.approx(counts.sum(axis=1) / counts.sum(), rel=0.005)


def test_given_fractions_rescale_each_class():
    priors, counts = SurveyPriors(RATE_MODEL, np.array([0.3, np.nan])).build_for_depth(20.0), integrate_counts(20.0)
    assert_density_matches(priors, 0, counts / counts.sum(axis=1, keepdims=True) * [[0.3], [0.7]])


def test_each_row_gets_the_prior_of_its_depth_and_magnitude():
    priors = SurveyPriors(RATE_MODEL).build_for_rows(
        depth=np.array([23.0, 19.0, 23.0, 19.0]),
        discovery_mag=np.array([np.nan, 18.5, 21.0, 17.0]),
    )
    assert_density_matches(priors, 0, integrate_counts(23.0))
    assert_density_matches(priors, 1, integrate_counts(19.0, make_discovery_likelihood(18.5, 19.0)))
    assert_density_matches(priors, 2, integrate_counts(23.0, make_discovery_likelihood(21.0, 23.0)))
    assert_density_matches(priors, 3, integrate_counts(19.0, make_discovery_likelihood(17.0, 19.0)))


def test_curve_prior_sums_to_the_prior_without_a_curve():
    priors = SurveyPriors(RATE_MODEL)
    ln_mag_prior, redshift_prior = priors.build_for_curves(np.array([21.0]))
    density, expected = (np.exp(ln_mag_prior) @ redshift_prior)[:, 0], integrate_counts(21.0)
    assert density / density.sum() == pytest.approx(expected / expected.sum(), rel=0.03, abs=1e-5)


def test_unknown_depth_is_marginalized_over_the_default_depth_prior():
    priors = SurveyPriors(RATE_MODEL).build_for_rows(np.array([np.nan, 20.0, np.nan]), np.array([np.nan, np.nan, 22.0]))
    without_mag, with_mag = 0, 0
    for depth, probability in DEFAULT_DEPTH_PRIOR.items():
        counts = integrate_counts(depth)
        without_mag += probability * counts / counts.sum()
        with_mag += probability * integrate_counts(depth, make_discovery_likelihood(22.0, depth)) / counts.sum()
    assert_density_matches(priors, 0, without_mag)
    assert_density_matches(priors, 1, integrate_counts(20.0))
    assert_density_matches(priors, 2, with_mag)
