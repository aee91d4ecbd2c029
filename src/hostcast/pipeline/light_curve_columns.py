"""The ``lc_*`` output columns."""

import numpy as np
import polars as pl

from hostcast.inputs.transients import Transients
from hostcast.io.result_schema import CategoricalColumn, Categories, ResultColumns
from hostcast.lightcurves.events import clean_light_curves
from hostcast.lightcurves.points import WAVELENGTHS_NM, Points
from hostcast.lightcurves.summary import summarize_curves
from hostcast.numerics.arrays import Array
from hostcast.sky.cosmology import compute_distance_modulus

_BANDS = Categories(*(band.upper() if band in "bv" else band for band in WAVELENGTHS_NM))
_BAND_NM = np.array(list(WAVELENGTHS_NM.values()))


def build_light_curve_columns(transients: Transients, redshift: Array) -> ResultColumns:
    """Build the columns of ``LIGHT_CURVE_COLUMN_TYPES``.

    Parameters
    ----------
    transients : Transients
    redshift : ndarray, shape (row_count,)
        The redshift that stands for each row's distance, or NaN.

    Returns
    -------
    ResultColumns
        A point given by its wavelength is reported in the nearest named band.
    """
    curves = transients.curves or clean_light_curves(Points.create_empty(), len(redshift))
    summary = summarize_curves(curves, transients.removed_ebv)
    band_code = np.abs(summary.latest_wavelength_nm[:, None] - _BAND_NM).argmin(axis=1) + 1
    modulus = compute_distance_modulus(redshift) - 2.5 * np.log10(1 + redshift)
    return {
        "lc_detection_count": pl.Series(summary.detection_count, dtype=pl.Int64),
        "lc_first_detection_mjd": summary.first_detection_mjd,
        "lc_last_nondetection_mjd": summary.last_nondetection_mjd,
        "lc_latest_mjd": summary.latest_mjd,
        "lc_latest_mag": summary.latest_mag,
        "lc_latest_band": CategoricalColumn(_BANDS, band_code * (summary.detection_count > 0)),
        "lc_slope_mag_per_day": summary.slope_mag_per_day,
        "lc_peak_mjd": summary.peak_mjd,
        "lc_peak_mag": summary.peak_mag,
        "lc_peak_abs_mag": (summary.dereddened_peak_mag - modulus).astype(np.float32),
    }
