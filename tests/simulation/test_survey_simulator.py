"""The survey simulator against direct integration of spectra, and against its own stated noise."""

import numpy as np
import polars as pl
import pytest
from astropy.cosmology import Planck18

import hostcast
from hostcast.lightcurves.network_inputs import build_network_inputs
from hostcast.models.default import DefaultModel
from hostcast.models.storage import load_bundled_model
from hostcast.simulation.sources import SIMULATED_CLASSES
from hostcast.surveys.definitions import SURVEYS
from hostcast.training.curve_training import CurveData
from hostcast.transients.rates import LN_REDSHIFT
from hostcast.transients.types import TYPES

MODEL = load_bundled_model("default", DefaultModel)


@pytest.fixture(scope="module")
def data(cache):
    return CurveData.from_cache(cache, hostcast.shipped_labels())


def integrate_hsiao_mag(spectra, phase, filter_curve, redshift):
    """Integrate the redshifted spectrum through the filter: an AB magnitude, up to a constant and the distance."""
    spectrum = spectra.filter(phase=phase).sort("wavelength")
    observed_nm = spectrum["wavelength"].to_numpy() / 10 * (1 + redshift)
    response = np.interp(observed_nm, *filter_curve, left=0, right=0)
    photon_rate = np.trapezoid(spectrum["flux"].to_numpy() / (1 + redshift) * response * observed_nm, observed_nm)
    return -2.5 * np.log10(photon_rate / np.trapezoid(response / observed_nm, observed_nm))


@pytest.mark.parametrize(
    ("filter_name", "redshift"), [("ztf-g", 0.05), ("atlas-o", 0.02), ("sdss-r", 0.3), ("des-i", 0.6), ("lsst-z", 0.9)]
)
def test_flux_matches_direct_integration_of_the_spectrum(cache, data, filter_name, redshift):
    library, spectra = data.library, pl.read_parquet(cache.get_path("tables/templates/hsiao_v3.parquet"))
    rest_r = {phase: integrate_hsiao_mag(spectra, phase, library.filters["sdss-r"], 0) for phase in range(-5, 6)}
    peak_phase, phases = min(rest_r, key=rest_r.get), np.array([-8, 0, 10, 25])
    expected = [integrate_hsiao_mag(spectra, phase, library.filters[filter_name], redshift) for phase in phases]
    expected = np.array(expected) - rest_r[peak_phase] - 19 + Planck18.distmod(redshift).value

    # Template 0 is Hsiao's. Every variation is switched off.
    source = library.draw_sources(np.array([0]), np.array([redshift]), np.array([-19.0]), np.random.default_rng(0))
    source = source.replace(
        **{name: 0 * getattr(source, name) for name in ("template_index", "ebv", "color_terms", "ripples")},
        **dict.fromkeys(("rise_stretch", "decline_stretch", "color_stretch", "decline_power"), np.ones(1)),
    )
    filter_index = np.full(len(phases), list(library.filters).index(filter_name))
    flux = library.compute_flux(source, 0 * phases, (phases - peak_phase) * (1.0 + redshift), filter_index)
    assert 27.5 - 2.5 * np.log10(flux) == pytest.approx(expected, abs=0.04)


@pytest.mark.parametrize("redshift", [0.03, 0.3, 0.6])
def test_bundled_k_correction_of_type_ia_matches_direct_integration(cache, data, redshift):
    spectra = pl.read_parquet(cache.get_path("tables/templates/hsiao_v3.parquet"))
    observed, rest = (
        min(integrate_hsiao_mag(spectra, phase, data.library.filters[name], value) for phase in range(-6, 6))
        for name, value in (("ps1-r", redshift), ("sdss-r", 0))
    )
    actual = np.interp(np.log(redshift), LN_REDSHIFT.nodes, MODEL.rate_model.k_corrections[0])
    # The population is dustier than the template, which matters most in the ultraviolet.
    assert actual == pytest.approx(observed - rest, abs=0.05 + 0.35 * redshift)


@pytest.mark.parametrize("survey_name", ["ztf", "atlas", "yse", "sdss", "des", "ps1-mds", "rubin", "rubin-ddf"])
def test_baseline_is_noise_of_the_stated_size_in_the_surveys_bands(data, survey_name):
    simulator, survey, rng = data.create_simulator(MODEL.rate_model), SURVEYS[survey_name], np.random.default_rng(0)
    truth = simulator.draw_population(np.zeros(400, int), np.full(400, survey.depth), rng)
    points = simulator.observe_population(survey, truth, np.zeros(400), np.full(400, 100.0), rng)
    assert len(np.unique(points.wavelength_nm)) == len(survey.filters)
    assert np.quantile(points.snr[points.mjd < -80], [0.16, 0.5, 0.84]) == pytest.approx([-1.1, 0, 1.1], abs=0.2)
    assert np.quantile(truth.peak_mag, 0.85) == pytest.approx(survey.depth, abs=0.4)


def test_simulation_is_seeded(data):
    simulator, label = data.create_simulator(MODEL.rate_model), np.arange(90) % len(SIMULATED_CLASSES)
    first, same, other = (
        simulator.simulate_curves(SURVEYS["rubin"], label, np.random.default_rng(seed))[1] for seed in (1, 1, 2)
    )
    assert np.array_equal(first.points.flux, same.points.flux)
    assert not np.array_equal(first.point_count, other.point_count)
    assert np.isfinite(build_network_inputs(first.take(np.flatnonzero(first.point_count)))).all()


@pytest.mark.parametrize("type_name", TYPES[1:])
def test_bundled_network_separates_simulated_non_supernovae(data, type_name):
    label = np.repeat([0, 2, SIMULATED_CLASSES.index(type_name)], 300)
    simulator = data.create_simulator(MODEL.rate_model)
    curves = simulator.simulate_curves(SURVEYS["ztf"], label, np.random.default_rng(5))[1]
    rows = np.flatnonzero(curves.point_count >= 15)
    ratios = MODEL.type_term.compute_curve_ratios(build_network_inputs(curves.take(rows)))
    log_odds, is_supernova = np.log(ratios[TYPES.index(type_name)]), label[rows] <= 2
    assert np.mean(log_odds[~is_supernova, None] > log_odds[is_supernova]) > 0.85
