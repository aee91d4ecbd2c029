"""Spectral time series on one grid, and their synthetic photometry.

A template is a rest-frame r light curve plus a color surface: the spectrum relative to rest r, against phase. The
two are kept apart so that a light curve that was measured in g and r alone can reuse a surface of its class.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from hostcast.numerics.arrays import Array, ColumnBatch, Grid

#: Phase is stored as asinh(rest-frame days since the r peak / PHASE_SCALE_DAYS), from -160 to 470 days.
PHASE_SCALE_DAYS = 15.0
PHASE, COLOR_PHASE = Grid(-3.06, 0.06, 121), Grid(-3.06, 0.12, 61)
PHASE_DAYS, COLOR_PHASE_DAYS = (PHASE_SCALE_DAYS * np.sinh(grid.nodes) for grid in (PHASE, COLOR_PHASE))
LN_WAVELENGTH = Grid(float(np.log(80)), 0.015, 182)
WAVELENGTH_NM = np.exp(LN_WAVELENGTH.nodes)
#: ln(1 + z), up to z = 3.
LN_SCALE = Grid(0.0, 0.03, 48)
REST_G_NM, REST_R_NM = 475.0, 620.0
REST_R_FILTER = "sdss-r"

#: Wavelengths in nm, and the response to photons at each.
type FilterCurve = tuple[Array, Array]


@dataclass(frozen=True, kw_only=True)
class Templates(ColumnBatch):
    """Light-curve templates.

    Attributes
    ----------
    label : ndarray of int, shape (template_count,)
        An index into ``SIMULATED_CLASSES``.
    flux : ndarray, shape (PHASE.size, template_count)
        The rest-frame r flux, relative to its peak.
    color_offset : ndarray, shape (COLOR_PHASE.size, template_count)
        The template's g − r less that of its color surface, in magnitudes.
    surface_index : ndarray of int, shape (template_count,)
        Its color surface.
    abs_mag : ndarray, shape (template_count,)
        The peak absolute r.
    mean_ebv : ndarray, shape (template_count,)
        The mean host reddening to add: 0 if the template includes its dust.
    weight : ndarray, shape (template_count,)
        How often it is drawn, relative to the rest of its class.
    fold : ndarray of int, shape (template_count,)
        The validation fold of the supernova that it describes, or -1 if that is never scored.
    """

    label: Array
    flux: Array
    color_offset: Array
    surface_index: Array
    abs_mag: Array
    mean_ebv: Array
    weight: Array
    fold: Array


def compute_filter_weights(curve: FilterCurve, redshift: Array) -> Array:
    """Compute the weights that average a rest-frame f_ν spectrum over a filter.

    Parameters
    ----------
    curve : FilterCurve
    redshift : ndarray, shape (redshift_count,)

    Returns
    -------
    ndarray, shape (LN_WAVELENGTH.size, redshift_count)
        Each column sums to 1.
    """
    observed_nm = np.outer(WAVELENGTH_NM, 1 + redshift)
    offsets = np.exp(LN_WAVELENGTH.step * np.linspace(-0.4, 0.4, 5))
    response = sum(np.interp(observed_nm * offset, *curve, left=0, right=0) for offset in offsets)
    return response / np.sum(response, axis=0)


def tabulate_band_colors(surfaces: Array, filters: Mapping[str, FilterCurve]) -> Array:
    """Integrate color surfaces through filters at every redshift.

    Parameters
    ----------
    surfaces : ndarray, shape (surface_count, COLOR_PHASE.size, LN_WAVELENGTH.size)
        f_ν, relative to its mean over rest r at the same phase.
    filters : mapping of str to FilterCurve

    Returns
    -------
    ndarray of float32, shape (surface_count, filter_count, LN_SCALE.size, COLOR_PHASE.size)
        ln(mean f_ν over the filter / that over rest r).
    """
    weights = np.array([compute_filter_weights(curve, np.expm1(LN_SCALE.nodes)).T for curve in filters.values()])
    return np.log(weights.astype(np.float32) @ surfaces.astype(np.float32).transpose(0, 2, 1)[:, None] + 1e-6)


def compute_color_weight(rest_nm: Array) -> Array:
    """Compute the fraction of a g − r color that lies between rest r and ``rest_nm``, limited to -1 to 2.5."""
    return np.clip(np.log(REST_R_NM / rest_nm) / float(np.log(REST_R_NM / REST_G_NM)), -1, 2.5)
