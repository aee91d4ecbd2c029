"""Simulate incomplete, noisy host measurements from well-measured hosts."""

import numpy as np

from hostcast.galaxies.hosts import BANDS, OPTICAL_BANDS, OPTIONAL_FIELDS, Hosts, estimate_mag_error
from hostcast.numerics.arrays import Array

_OPTICAL_BAND_COUNT = len(OPTICAL_BANDS)
_B_INDEX, _MASS_MAG_INDEX = _OPTICAL_BAND_COUNT, _OPTICAL_BAND_COUNT + 1
#: The probability that each set of bands is observed. The empty string denotes a random subset.
_BAND_SET_PROBABILITIES = frozendict({"grizy": 0.33, "gri": 0.25, "griz": 0.14, "grz": 0.08, "": 0.2})
_CATALOG_B_ERRS = (0.3, 0.3, 0.3, 0.3, 0.3, 0.3, 0.9)


def observe_hosts(mags: Array, rng: np.random.Generator, *, catalog_fraction: float | Array) -> Hosts:
    """Simulate the photometry of a survey with random depth, calibration and bands.

    Parameters
    ----------
    mags : ndarray, shape (len(BANDS), host_count)
        True apparent magnitudes. B and the mass magnitude may be NaN.
    rng : numpy.random.Generator
    catalog_fraction : float or ndarray, shape (host_count,)
        The probability that a host with a B magnitude gets the measurements of the embedded catalog.

    Returns
    -------
    Hosts
        With only ``mags`` and ``mag_errs`` set.
    """
    host_count = mags.shape[1]
    observed_mags, errs = _add_photometric_noise(mags, rng)
    is_observed = _draw_band_mask(host_count, rng)
    cataloged_rows = np.flatnonzero(~np.isnan(mags[_B_INDEX]) & (rng.random(host_count) < catalog_fraction))
    is_observed[:_OPTICAL_BAND_COUNT, cataloged_rows] &= rng.random(len(cataloged_rows)) < 0.1
    is_observed[_B_INDEX, cataloged_rows] = True
    is_observed[_MASS_MAG_INDEX, cataloged_rows] = rng.random(len(cataloged_rows)) < 0.75
    b_err = rng.choice(_CATALOG_B_ERRS, host_count)
    observed_mags[_B_INDEX] = mags[_B_INDEX] + rng.normal(0, np.sqrt(b_err**2 - min(_CATALOG_B_ERRS) ** 2))
    observed_mags[_MASS_MAG_INDEX] = mags[_MASS_MAG_INDEX]
    errs[_B_INDEX], errs[_MASS_MAG_INDEX] = b_err, np.nan
    return Hosts.create_unknown(host_count).replace(
        mags=np.where(is_observed, observed_mags, np.nan).astype(np.float32), mag_errs=errs.astype(np.float32)
    )


def _add_photometric_noise(mags: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """Draw noisy magnitudes and their reported errors, which are NaN for 30% of hosts."""
    host_count = mags.shape[1]
    depth = np.maximum(rng.uniform(21.5, 26, host_count), mags[1] + rng.uniform(-0.5, 2, host_count))
    errs = np.hypot(0.015, 0.1 * 10 ** (0.4 * (mags - depth)))
    has_random_errs = rng.random(host_count) < 0.2
    errs = np.where(has_random_errs, 10 ** rng.uniform(-1.7, 0, host_count) * rng.lognormal(0, 0.3, mags.shape), errs)
    errs = np.minimum(errs, 1.5)
    noisy_mags = mags + rng.normal(0, 1, mags.shape) * np.hypot(errs, 0.025)
    # Pipelines shred large galaxies, which leaves one band far too faint or the others too bright.
    is_shredded = rng.random(mags.shape) < 0.012
    noisy_mags += is_shredded * rng.choice([-1, 1], mags.shape, p=[0.25, 0.75]) * rng.exponential(1.5, mags.shape)
    return noisy_mags, np.where(rng.random(host_count) < 0.3, np.nan, errs)


def _draw_band_mask(host_count: int, rng: np.random.Generator) -> Array:
    """Draw a mask of shape (len(BANDS), host_count), with at least one optical band for each host."""
    set_index = rng.choice(len(_BAND_SET_PROBABILITIES), host_count, p=list(_BAND_SET_PROBABILITIES.values()))
    mask = np.array([[band in band_set for band_set in _BAND_SET_PROBABILITIES] for band in BANDS])[:, set_index]
    random_subset = rng.random((_OPTICAL_BAND_COUNT, host_count)) < 0.4
    random_subset[rng.integers(_OPTICAL_BAND_COUNT, size=host_count), np.arange(host_count)] = True
    mask[:_OPTICAL_BAND_COUNT] |= random_subset & ~mask.any(axis=0)
    return mask


def degrade_hosts(hosts: Hosts, rng: np.random.Generator) -> Hosts:
    """Add noise to real measurements, and randomly mask bands, radii, offsets, morphologies and structure.

    Parameters
    ----------
    hosts : Hosts
    rng : numpy.random.Generator

    Returns
    -------
    Hosts
        With the added per-band noise included in ``mag_errs``.
    """
    host_count = len(hosts)
    errs = np.where(np.isnan(hosts.mag_errs), estimate_mag_error(hosts.mags), hosts.mag_errs)
    added_err = np.where(rng.random(host_count) < 0.1, 10 ** rng.uniform(-1.3, -0.2, host_count), 0.015)
    mags = hosts.mags + rng.normal(0, 1, errs.shape) * added_err + rng.normal(0, 0.08, host_count)
    is_masked = (rng.random(errs.shape) < 0.45) & (rng.random(host_count) < 0.25) | (rng.random(host_count) < 0.03)
    mags[is_masked] = np.nan

    def degrade_angle(arcsec: Array, masked_fraction: float) -> Array:
        return np.where(rng.random(host_count) < masked_fraction, np.nan, arcsec * rng.lognormal(0, 0.1, host_count))

    # Concentration and color gradient are measured together, and only with photometry.
    has_structure = (rng.random(host_count) < 0.8) & ~is_masked.all(axis=0)
    return hosts.replace(
        morphology=np.where(rng.random(host_count) < 0.6, hosts.morphology, np.nan),
        concentration=np.where(has_structure, hosts.concentration + rng.normal(0, 0.1, host_count), np.nan),
        color_gradient=np.where(has_structure, hosts.color_gradient + rng.normal(0, 0.03, host_count), np.nan),
        mags=mags,
        mag_errs=np.hypot(errs, added_err),
        radius_arcsec=degrade_angle(hosts.radius_arcsec, 0.25),
        offset_arcsec=degrade_angle(hosts.offset_arcsec, 0.12),
    )


def draw_undetected_mags(limit_mag: Array, rng: np.random.Generator) -> Array:
    """Draw the magnitudes of undetected hosts.

    The distribution is exponential: dwarf galaxies host about half as many supernovae with each fainter magnitude.

    Parameters
    ----------
    limit_mag : ndarray, shape (host_count,)
        Detection limit in r.
    rng : numpy.random.Generator

    Returns
    -------
    ndarray, shape (host_count,)
        Apparent r, fainter than ``limit_mag``.
    """
    return limit_mag + rng.exponential(1.5, len(limit_mag))


def mask_faint_hosts(hosts: Hosts, r_mag: Array, limit_mag: Array) -> Hosts:
    """Replace the measurements of hosts below a detection limit with that limit.

    Parameters
    ----------
    hosts : Hosts
    r_mag, limit_mag : ndarray, shape (host_count,)
        Each host's apparent r and detection limit.

    Returns
    -------
    Hosts
        Without any measurement where ``r_mag > limit_mag``.
    """
    is_undetected = r_mag > limit_mag
    measured_fields = ("mags", "radius_arcsec", "offset_arcsec", *OPTIONAL_FIELDS)
    return hosts.replace(
        **{name: np.where(is_undetected, np.nan, getattr(hosts, name)) for name in measured_fields},
        limit_mag=np.where(is_undetected, limit_mag, hosts.limit_mag),
    )
