"""Detect catalog values that no real galaxy has."""

import numpy as np
import polars as pl

from hostcast.catalogs.schema import with_estimates
from hostcast.numerics.arrays import Array
from hostcast.sky.cosmology import compute_distance_modulus, compute_log10_kpc_per_arcsec

#: Brightest cluster galaxies reach about −24.3 in r and a half-light radius of 40 kpc.
_BRIGHTEST_ABS_MAG, _MAX_RADIUS_KPC = -25.0, 50.0
#: An entry fainter than this in absolute r has the velocity of a foreground star, unless its distance was measured.
_FAINTEST_ABS_MAG = -12.0
#: ``mass_mag`` − B for mass-to-light ratios of about 60 and 0.025 in solar units.
_MASS_COLOR_RANGE = (-5.0, 3.5)
_MIN_REDSHIFT = 1e-4


def find_impossible_redshifts(galaxies: pl.DataFrame) -> tuple[Array, Array]:
    """Find the redshifts at which a galaxy would be too luminous, too large or too faint.

    Parameters
    ----------
    galaxies : polars.DataFrame
        In the galaxy schema, with ``redshift``, ``redshift_err`` and ``radius_arcsec``.

    Returns
    -------
    is_too_high, is_too_low : ndarray of bool, shape (galaxy_count,)
        Whether the galaxy is impossible even 1σ below, or above, its redshift. False for a null redshift.
    """
    columns = with_estimates(galaxies).select("redshift", "redshift_err", "r_mag", "radius_arcsec")
    redshift, redshift_err, r_mag, radius_arcsec = columns.to_numpy().T
    lower, upper = (np.fmax(redshift + sign * redshift_err, _MIN_REDSHIFT) for sign in (-1, 1))
    modulus = compute_distance_modulus(lower)
    radius_kpc = radius_arcsec * 10 ** compute_log10_kpc_per_arcsec(lower, modulus)
    is_too_high = (r_mag - modulus < _BRIGHTEST_ABS_MAG) | (radius_kpc > _MAX_RADIUS_KPC)
    is_too_low = r_mag - compute_distance_modulus(upper) > _FAINTEST_ABS_MAG
    return is_too_high & ~np.isnan(redshift), is_too_low & ~np.isnan(redshift)


def has_impossible_mass() -> pl.Expr:
    """Test whether ``mass_mag`` and ``B`` imply a mass-to-light ratio that no stellar population has."""
    return (pl.col("mass_mag") - pl.col("B")).is_between(*_MASS_COLOR_RANGE).not_().fill_null(False)
