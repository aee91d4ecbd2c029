"""Distances in the Planck18 cosmology, accurate to 0.003 mag up to z = 10."""

import numpy as np

from hostcast.numerics.arrays import Array
from hostcast.sky.geometry import ARCSEC_PER_RADIAN

SPEED_OF_LIGHT_KM_S = 299_792.458
HUBBLE_DISTANCE_MPC = SPEED_OF_LIGHT_KM_S / 67.66
#: A peculiar velocity of 300 km/s: the lowest error of a redshift that is used as a distance.
PECULIAR_REDSHIFT = 0.001
_OMEGA_MATTER = 0.3111  # with the massive neutrino


def _compute_expansion_rate(redshift: Array) -> Array:
    """Compute E(z) = H(z) / H0."""
    return np.sqrt(_OMEGA_MATTER * (1 + redshift) ** 3 + 1 - _OMEGA_MATTER)


def _fit_comoving_distance() -> list[float]:
    """Fit D_C / (D_H ln(1 + z)) with a polynomial in ln(1 + z), which is faster to evaluate than a table."""
    step = np.log(11) / 1000
    midpoints = np.expm1(step * (np.arange(1000) + 0.5))
    log_scale = step * np.arange(1, 1001)
    distance = np.cumsum((1 + midpoints) / _compute_expansion_rate(midpoints)) * step
    return np.polyfit(log_scale, distance / log_scale, 5).tolist()


_COEFFICIENTS = _fit_comoving_distance()


def compute_comoving_distance_mpc(redshift: Array) -> Array:
    """Compute the line-of-sight comoving distance.

    Parameters
    ----------
    redshift : ndarray

    Returns
    -------
    ndarray
        In Mpc.
    """
    log_scale = np.log1p(redshift)
    ratio = _COEFFICIENTS[0] * log_scale
    for coefficient in _COEFFICIENTS[1:]:
        ratio = (ratio + coefficient) * log_scale
    return ratio * HUBBLE_DISTANCE_MPC


def compute_distance_modulus(redshift: Array) -> Array:
    """Compute the distance modulus, with no K-correction.

    Parameters
    ----------
    redshift : ndarray
        Positive, or NaN.

    Returns
    -------
    ndarray
        In magnitudes.
    """
    return 5 * np.log10(compute_comoving_distance_mpc(redshift) * (1 + redshift)) + 25


def compute_log10_kpc_per_arcsec(redshift: Array, modulus: Array) -> Array:
    """Compute the angular scale from a distance modulus that is already known.

    Parameters
    ----------
    redshift, modulus : ndarray
        The redshift and its distance modulus.

    Returns
    -------
    ndarray
        log10 of proper kpc per arcsecond.
    """
    return modulus / 5 - 2 * np.log10(1 + redshift) - float(2 + np.log10(ARCSEC_PER_RADIAN))


def compute_volume_per_ln_redshift(redshift: Array) -> Array:
    """Compute the comoving volume element.

    Parameters
    ----------
    redshift : ndarray

    Returns
    -------
    ndarray
        Mpc³ per steradian and per unit of ln z.
    """
    return (
        compute_comoving_distance_mpc(redshift) ** 2
        * HUBBLE_DISTANCE_MPC
        * redshift
        / _compute_expansion_rate(redshift)
    )
