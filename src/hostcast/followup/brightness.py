"""Predict a transient's magnitude at a later time, from the output columns of ``classify``.

The change since the latest detection is linear in two kinds of term. One integrates a typical rate of change over the
rest-frame age. The other corrects that rate with the transient's own slope and luminosity, and decays with time.
"""

import numpy as np
import polars as pl

from hostcast.inputs.epochs import read_first_mjd, read_latest_detection, read_numbers
from hostcast.io.table_adapters import TableAdapter
from hostcast.io.value_parsing import as_text
from hostcast.lightcurves.points import WAVELENGTHS_NM
from hostcast.numerics.arrays import Array, fill_nan

#: The rest-frame ages in days that bound the intervals of constant rate.
_RATE_EDGES_DAYS = np.array([0, 2, 5, 10, 15, 20, 30, 45, np.inf])
#: The ages at the latest detection between which the corrections are interpolated.
_CORRECTION_NODES_DAYS = np.array([0, 5, 12, 30, 60])
_CORRECTION_DECAY_DAYS = 8.0
_SLOPE_RANGE = (-0.3, 0.15)
#: The rest-frame wavelengths of r and g at the redshift of the ZTF sample.
_RED_NM, _BLUE_NM = 595, 457
#: Fitted to ZTF's supernovae: ``forecast_coefficients`` in the result of ``replay_nights``.
COEFFICIENTS = np.concatenate(
    [
        [-0.226, -0.023, -0.021, -0.013, -0.012, -0.01, 0.004, 0.019],  # mag per day in each interval
        [0.021, -0.186, -0.041, 0.016, 0.064, 0.053, 0.035, 0.019],  # times the probability of Ia
        [-0.061, 0.018, 0.002, 0.022, 0.013, 0.044, 0.029, -0.006],  # times the blue weight
        [0.306, 0.478, 0.226, 0.408, 0.449],  # at each node, times the slope
        [0.047, 0.058, 0.046, -0.005, -0.007],  # where there is a slope
        [-0.158, -0.027, 0.026, 0.008, 0.013],  # times the luminosity of a Ia
    ]
)


def predict_mag(table: TableAdapter, mjd: Array | float, coefficients: Array = COEFFICIENTS) -> Array:
    """Predict each row's magnitude in the band of its latest detection.

    Parameters
    ----------
    table : TableAdapter
        An output of ``classify``. A row without a light curve uses its discovery date and magnitude.
    mjd : ndarray or float
        The time of the prediction.
    coefficients : ndarray, shape (feature_count,)

    Returns
    -------
    ndarray, shape (row_count,)
        NaN in a row without a dated magnitude, or with one from over a day after ``mjd``. An AGN or a star
        is predicted to stay as it was last seen.
    """
    p_persistent = sum(fill_nan(read_numbers(table, name), 0) for name in ("p_agn", "p_star"))
    latest_mjd, latest_mag = read_latest_detection(table)
    change_mag = (1 - p_persistent) * (build_features(table, mjd) @ coefficients)
    return np.where(latest_mjd < mjd + 1, latest_mag + change_mag, np.nan)


def build_features(table: TableAdapter, mjd: Array | float) -> Array:
    """Build the terms of the change in magnitude up to ``mjd``, of shape (row_count, feature_count)."""
    latest_mjd = read_latest_detection(table)[0]
    time_dilation = 1 + fill_nan(read_numbers(table, "redshift_used"), 0).clip(0)
    age_days = fill_nan(latest_mjd - read_first_mjd(table), 0).clip(0) / time_dilation
    lead_days = (mjd - latest_mjd).clip(0) / time_dilation
    p_ia = fill_nan(read_numbers(table, "p_ia"), 0) * fill_nan(read_numbers(table, "p_sn"), 1)
    blue_weight = ((_RED_NM - _read_wavelength_nm(table) / time_dilation) / (_RED_NM - _BLUE_NM)).clip(0, 1)
    slope = (read_numbers(table, "lc_slope_mag_per_day") * time_dilation).clip(*_SLOPE_RANGE)
    luminosity_mag = fill_nan(read_numbers(table, "lc_peak_abs_mag") + 18, 0).clip(-2, 2)

    interval_days = _split_into_intervals(age_days + lead_days) - _split_into_intervals(age_days)
    node_weights = [np.interp(age_days, _CORRECTION_NODES_DAYS, unit) for unit in np.eye(len(_CORRECTION_NODES_DAYS))]
    correction_days = np.array(node_weights) * -_CORRECTION_DECAY_DAYS * np.expm1(-lead_days / _CORRECTION_DECAY_DAYS)
    rate_terms = [interval_days * factor for factor in (1, p_ia, blue_weight)]
    corrections = [correction_days * factor for factor in (fill_nan(slope, 0), ~np.isnan(slope), p_ia * luminosity_mag)]
    return np.concatenate(rate_terms + corrections).T


def _split_into_intervals(age_days: Array) -> Array:
    """Return the days spent in each interval of ``_RATE_EDGES_DAYS``, with shape (interval_count, row_count)."""
    return (age_days - _RATE_EDGES_DAYS[:-1, None]).clip(0, np.diff(_RATE_EDGES_DAYS)[:, None])


def _read_wavelength_nm(table: TableAdapter) -> Array:
    """Read the wavelength of ``lc_latest_band``, which is taken as r where it is missing."""
    if "lc_latest_band" not in table.column_names:
        return np.full(table.row_count, WAVELENGTHS_NM["r"])
    bands = as_text(table.get_column("lc_latest_band")).str.to_lowercase()
    return bands.replace_strict(dict(WAVELENGTHS_NM), default=WAVELENGTHS_NM["r"], return_dtype=pl.Float64).to_numpy()
