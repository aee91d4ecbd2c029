"""The number of galaxies per unit area and per unit volume."""

import numpy as np

from hostcast.numerics.arrays import Array


def compute_galaxies_per_arcsec2(r_mag: Array) -> Array:
    """Compute the cumulative surface density of galaxies (Bloom et al. 2002).

    Parameters
    ----------
    r_mag : ndarray
        Apparent r magnitudes.

    Returns
    -------
    ndarray
        The number of galaxies brighter than ``r_mag`` per square arcsecond.
    """
    return 10 ** (0.33 * (r_mag - 24) - 2.44) / (0.33 * float(np.log(10)))


def compute_chance_count(offset_arcsec: Array, radius_arcsec: Array, r_mag: Array) -> Array:
    """Compute the expected number of unrelated galaxies that are as bright and as close (Bloom et al. 2002).

    Parameters
    ----------
    offset_arcsec, radius_arcsec, r_mag : ndarray, shape (galaxy_count,)
        Each galaxy's offset from the transient, half-light radius and apparent r magnitude.

    Returns
    -------
    ndarray, shape (galaxy_count,)
    """
    return np.pi * (offset_arcsec**2 + 4 * radius_arcsec**2) * compute_galaxies_per_arcsec2(r_mag)


def compute_galaxies_per_mpc3_mag(abs_mag: Array) -> Array:
    """Evaluate an r-band Schechter function, near that of Blanton et al. (2003) and steeper for dwarfs.

    Parameters
    ----------
    abs_mag : ndarray
        Absolute r magnitudes.

    Returns
    -------
    ndarray
        The number of galaxies per Mpc³ and per magnitude.
    """
    luminosity = 10 ** (-0.4 * np.maximum(abs_mag + 21.3, -4))
    return 0.0042 * luminosity**-0.2 * np.exp(-luminosity)
