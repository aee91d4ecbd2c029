"""The association posterior against dense sums over redshift and magnitude, with Astropy and SciPy."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import polars as pl
import pytest
from astropy.coordinates import SkyCoord
from astropy.cosmology import Planck18
from factories import make_galaxy, make_position
from scipy import special, stats

import hostcast
from hostcast.models.storage import load_model

REDSHIFT = np.geomspace(0.001, 2.7, 3000)
REDSHIFT_STEP = np.gradient(REDSHIFT)
ABS_MAG, ABS_MAG_STEP = np.linspace(-25, -10, 301, retstep=True)
DISTANCE_MODULUS = Planck18.distmod(REDSHIFT).value
VOLUME_PER_ARCSEC2 = Planck18.differential_comoving_volume(REDSHIFT).to_value("Mpc3 / arcsec2")
HOSTLESS_FRACTION, WRONG_REDSHIFT_FRACTION = 0.015, 0.02
#: The error of a redshift that is given without one, and the scatter from a host's rotation.
REDSHIFT_ERR, ROTATION_REDSHIFT = 0.001, 0.002
LIMIT_MAG = 19.0


@dataclass(frozen=True)
class ReferencePriors:
    offset_distribution: Any
    luminosity_power: float
    bright_stretch: float
    redshift_density: np.ndarray
    companion_rate: float = 0.0


@cache
def build_reference_priors(name):
    if name == "splash":
        return ReferencePriors(stats.gamma(0.75), 1.0, 0.0, stats.halfnorm(1e-4, 0.5).pdf(REDSHIFT))
    model = load_model("default").model
    scale, inner, outer, power, stretch, companion_rate = model.association_parameters.tolist()
    survey_priors = model.build_priors(np.full(5, np.nan)).build_for_depth(18.6, len(REDSHIFT))
    redshift_density = survey_priors.compute_density(np.log(REDSHIFT)) / REDSHIFT
    return ReferencePriors(
        stats.burr12(inner, outer / inner, scale=scale), power, stretch, redshift_density, companion_rate
    )


def make_random_galaxies(rng, galaxy_count=20):
    """Make galaxies near the transient. Every fourth has no redshift."""
    return [
        make_galaxy(
            f"G{index}",
            *rng.uniform(-40, 40, 2),
            r_mag := rng.uniform(15, 18.4),
            10 ** (0.6 - 0.05 * (r_mag - 16)),
            axis_ratio=rng.uniform(0.3, 1),
            position_angle_deg=rng.uniform(0, 180),
            redshift=rng.uniform(0.05, 0.07) if index % 4 else None,
        )
        for index in range(galaxy_count)
    ]


def make_field_galaxies():
    """Make enough distant galaxies for the catalog's measured limit to be ``LIMIT_MAG``."""
    return [
        make_galaxy(f"F{index}", 40 * (index % 32), 600 + 40 * (index // 32), LIMIT_MAG - 0.25, 1.0)
        for index in range(1024)
    ]


def compute_luminosity_function(abs_mag):
    luminosity = 10 ** (-0.4 * (abs_mag + 21.3))
    return 0.0042 * luminosity**-0.2 * np.exp(-luminosity)


def compute_host_rate(priors, abs_mag):
    """Compute one galaxy's rate, in units in which the total rate per Mpc³ is 1."""
    total = 10 ** (-0.4 * priors.luminosity_power * ABS_MAG) @ compute_luminosity_function(ABS_MAG) * ABS_MAG_STEP
    return (1 - HOSTLESS_FRACTION) * (abs_mag <= -10) * 10 ** (-0.4 * priors.luminosity_power * abs_mag) / total


def compute_offset_densities(priors, galaxy, transient):
    """Compute the density per arcsec² of a galaxy's transients, and of its companions', at ``transient``."""
    center, position = (SkyCoord(row["ra"], row["dec"], unit="deg") for row in (galaxy, transient))
    angle = center.position_angle(position).rad - np.radians(galaxy["position_angle_deg"])
    major, minor = np.hypot(galaxy["radius_arcsec"] * np.array([1, galaxy["axis_ratio"]]), 1)
    offset_dlr = center.separation(position).arcsec * np.hypot(np.cos(angle) / major, np.sin(angle) / minor)
    stretch = 1 + priors.bright_stretch * special.expit((14.5 - galaxy["r"]) / 0.7)
    radial_density = priors.offset_distribution.pdf(offset_dlr / stretch) / priors.offset_distribution.cdf(10)
    densities = radial_density / (2 * offset_dlr * stretch), priors.companion_rate * max(offset_dlr, 1) ** -0.8
    return (offset_dlr <= 10) * np.array(densities) / (np.pi * major * minor)


def compute_redshift_likelihood(redshift, redshift_err=REDSHIFT_ERR):
    return np.ones_like(REDSHIFT) if redshift is None else stats.norm.pdf(redshift, REDSHIFT, redshift_err)


def integrate_galaxy_rate(priors, galaxy, transient_redshift):
    abs_mag, likelihood = galaxy["r"] - DISTANCE_MODULUS, compute_redshift_likelihood(transient_redshift)
    rate = compute_host_rate(priors, abs_mag) * priors.redshift_density / VOLUME_PER_ARCSEC2
    photometric_weights = compute_luminosity_function(abs_mag) * VOLUME_PER_ARCSEC2 * REDSHIFT_STEP
    rate_without_redshift = np.average(rate * likelihood, weights=photometric_weights)
    if galaxy["redshift"] is None:
        return rate_without_redshift
    likelihood = compute_redshift_likelihood(transient_redshift, np.hypot(REDSHIFT_ERR, ROTATION_REDSHIFT))
    spectroscopic_weights = compute_redshift_likelihood(galaxy["redshift"]) * likelihood * REDSHIFT_STEP
    rate_with_redshift = np.average(rate, weights=spectroscopic_weights)
    if transient_redshift is not None:
        scale = np.sqrt(2 * REDSHIFT_ERR**2 + ROTATION_REDSHIFT**2)
        rate_with_redshift *= stats.t.pdf(transient_redshift, 3, galaxy["redshift"], scale)
    return (1 - WRONG_REDSHIFT_FRACTION) * rate_with_redshift + WRONG_REDSHIFT_FRACTION * rate_without_redshift


def compute_reference_posterior(priors, galaxies, transient, limit_mag):
    """Compute the posterior of each galaxy, and of ``p_unlisted`` and ``p_hostless``."""
    rates = {}
    redshift_weights = priors.redshift_density * compute_redshift_likelihood(transient["redshift"]) * REDSHIFT_STEP
    host_density = compute_host_rate(priors, ABS_MAG) * compute_luminosity_function(ABS_MAG) * ABS_MAG_STEP
    p_missed = special.expit((ABS_MAG[:, None] + DISTANCE_MODULUS - limit_mag) / 0.6)
    rates["p_unlisted"] = host_density @ p_missed @ redshift_weights
    for galaxy in galaxies:
        rate = integrate_galaxy_rate(priors, galaxy, transient["redshift"])
        own_density, companion_density = compute_offset_densities(priors, galaxy, transient)
        if own_density:
            rates[galaxy["id"]] = rate * own_density
        if galaxy["redshift"] and np.isfinite(limit_mag):
            missed_fraction = np.interp(galaxy["redshift"], REDSHIFT, host_density @ p_missed)
            rates["p_unlisted"] += rate * companion_density * missed_fraction
    rates["p_hostless"] = HOSTLESS_FRACTION * redshift_weights.sum()
    return {key: rate / sum(rates.values()) for key, rate in rates.items()}


@pytest.mark.parametrize("priors_name", ["default", "splash"])
@pytest.mark.parametrize("transient_redshift", [None, 0.06])
@pytest.mark.parametrize(("seed", "has_limit"), [(0, False), (1, True), (2, True)])
def test_posterior_matches_brute_force(priors_name, transient_redshift, seed, has_limit):
    rng = np.random.default_rng(seed)
    galaxies = make_random_galaxies(rng)
    transient = make_position(*rng.uniform(-20, 20, 2)) | {"redshift": transient_redshift}
    result = hostcast.associate(
        pl.DataFrame([transient]),
        catalog=pl.DataFrame(galaxies + (make_field_galaxies() if has_limit else [])),
        dereddened=True,
        survey="ztf-bts",
        **({"association": "splash"} if priors_name == "splash" else {}),
    )
    actual = dict(result.select("host_id", "p_host").rows())
    actual |= result.select("p_unlisted", "p_hostless").row(0, named=True)
    limit_mag = LIMIT_MAG if has_limit else -np.inf
    expected = compute_reference_posterior(build_reference_priors(priors_name), galaxies, transient, limit_mag)
    assert actual == pytest.approx(expected, rel=0.02)
    assert result["p_host"].is_sorted(descending=True)
    assert result["rank"].to_list() == list(range(1, len(result) + 1))


def test_broad_redshift_that_agrees_never_makes_a_galaxy_less_likely():
    catalog = pl.DataFrame([make_galaxy("G", 18, 0, 16.0, 4.0, redshift=0.05), *make_field_galaxies()])
    errs = [0.02, 0.05, 0.1, 0.3, 1.0, 5.0]
    rows = [make_position() | {"redshift": 0.05 if err else None, "redshift_err": err} for err in [None, *errs]]
    without_redshift, *p_host = hostcast.associate(pl.DataFrame(rows), catalog=catalog, survey="ztf-bts")["p_host"]
    assert 0.05 < without_redshift < 0.95
    assert p_host == sorted(p_host, reverse=True)
    assert p_host[-1] == pytest.approx(without_redshift, rel=1e-3)
