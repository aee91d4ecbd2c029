"""Milky Way reddening, from the map of Schlegel, Finkbeiner & Davis (1998)."""

from functools import cache
from pathlib import Path

import numpy as np

from hostcast.numerics.arrays import Array, Grid

DUST_MAP_PATH = Path(__file__).parents[1] / "data" / "dust.npy"
DUST_RA = Grid(0.0, 0.5, 721)
DUST_DEC = Grid(-90.0, 0.5, 361)
#: Extinction per unit of the map's E(B−V), after Schlafly & Finkbeiner (2011).
EXTINCTION_PER_EBV = frozendict(g=3.172, r=2.271, i=1.682, z=1.322, y=1.087, B=3.626)
_CURVE_WAVELENGTHS_NM = (365, 487, 621, 754, 868, 963, 2200)
_CURVE_EXTINCTION_PER_EBV = (4.145, 3.172, 2.271, 1.682, 1.322, 1.087, 0.3)


def compute_extinction_per_ebv(wavelength_nm: Array) -> Array:
    """Interpolate the Milky Way's extinction curve.

    Parameters
    ----------
    wavelength_nm : ndarray
        Clamped to 365–2200 nm.

    Returns
    -------
    ndarray of float32
        Magnitudes of extinction per unit of the map's E(B−V).
    """
    return np.interp(wavelength_nm, _CURVE_WAVELENGTHS_NM, _CURVE_EXTINCTION_PER_EBV).astype(np.float32)


@cache
def _load_dust_map() -> Array:
    return np.load(DUST_MAP_PATH).ravel()


def lookup_ebv(ra: Array, dec: Array) -> Array:
    """Look up the reddening, at a resolution of about one degree.

    Parameters
    ----------
    ra, dec : ndarray
        ICRS, in degrees.

    Returns
    -------
    ndarray of float32
        E(B−V) in magnitudes; 0 where ``ra`` is NaN.
    """
    pixel_index = DUST_DEC.find_nearest(dec) * DUST_RA.size + DUST_RA.find_nearest(ra)
    return np.where(np.isnan(ra), 0, _load_dust_map().take(pixel_index).astype(np.float32))
