"""Each transient's detection times and magnitudes: the quantities of the ``lc_*`` columns."""

from dataclasses import dataclass

import numpy as np

from hostcast.lightcurves.events import Curves
from hostcast.lightcurves.points import MIN_SNR, Points, convert_to_mag
from hostcast.numerics.arrays import Array, find_group_argmax, take_or_default

_SLOPE_DAYS = 10.000_37


@dataclass(frozen=True, kw_only=True)
class CurveSummary:
    """Statistics of each main event. Every attribute has the shape (row_count,), and is NaN where undefined.

    Attributes
    ----------
    detection_count : ndarray of int
    first_detection_mjd : ndarray
        The survey's own, if it reports an earlier one than the curve has.
    last_nondetection_mjd : ndarray
        The last before ``first_detection_mjd``.
    latest_mjd, latest_mag, latest_wavelength_nm : ndarray
        The latest detection, as observed.
    slope_mag_per_day : ndarray
        Negative while the transient brightens.
    peak_mjd, peak_mag : ndarray
        The brightest detection in any band, as observed.
    dereddened_peak_mag : ndarray
    """

    detection_count: Array
    first_detection_mjd: Array
    last_nondetection_mjd: Array
    latest_mjd: Array
    latest_mag: Array
    latest_wavelength_nm: Array
    slope_mag_per_day: Array
    peak_mjd: Array
    peak_mag: Array
    dereddened_peak_mag: Array


def summarize_curves(curves: Curves, removed_ebv: Array) -> CurveSummary:
    """Compute the statistics of dereddened curves.

    Parameters
    ----------
    curves : Curves
    removed_ebv : ndarray, shape (row_count,)
        The reddening that was removed from each row's input, and is added back to the apparent magnitudes.

    Returns
    -------
    CurveSummary
    """
    row_count, detections = len(curves.point_count), curves.points.filter_by(curves.is_detection)
    row = detections.transient_index
    extinction_mag = detections.compute_extinction(removed_ebv)
    mag = (convert_to_mag(detections.flux) + extinction_mag).astype(np.float32)
    detection_count = np.bincount(row, minlength=row_count)
    latest = np.where(detection_count > 0, np.cumsum(detection_count) - 1, -1)
    first = np.where(detection_count > 0, latest - detection_count + 1, -1)
    peak = find_group_argmax(row, -mag, row_count)
    first_mjd = take_or_default(detections.mjd, first, np.nan)
    first_mjd = np.where(curves.history_start_mjd < first_mjd, curves.history_start_mjd, first_mjd)

    points = curves.points
    is_earlier_limit = (np.abs(points.snr) < MIN_SNR) & (points.mjd < first_mjd[points.transient_index] - 1e-4)
    limits = points.filter_by(is_earlier_limit)
    return CurveSummary(
        detection_count=detection_count,
        first_detection_mjd=first_mjd,
        last_nondetection_mjd=take_or_default(
            limits.mjd, find_group_argmax(limits.transient_index, limits.mjd, row_count), np.nan
        ),
        latest_mjd=take_or_default(detections.mjd, latest, np.nan),
        latest_mag=take_or_default(mag, latest, np.nan),
        latest_wavelength_nm=take_or_default(detections.wavelength_nm, latest, np.nan),
        slope_mag_per_day=_fit_slopes(detections, mag, row_count),
        peak_mjd=take_or_default(detections.mjd, peak, np.nan),
        peak_mag=take_or_default(mag, peak, np.nan),
        dereddened_peak_mag=take_or_default(mag - extinction_mag.astype(np.float32), peak, np.nan),
    )


def _fit_slopes(detections: Points, mag: Array, row_count: int) -> Array:
    """Fit one slope, with an offset for each band, to the last ``_SLOPE_DAYS`` in which a band was seen again.

    The fit uses each change between consecutive detections in a band, weighted by its duration. That equals the
    mean rate of change, and needs no sort beyond the one by band.
    """
    order = np.argsort(detections.transient_index << 12 | detections.wavelength_nm.astype(np.int64), kind="stable")
    row, mjd, band = detections.transient_index[order], detections.mjd[order], detections.wavelength_nm[order]
    later = np.flatnonzero((np.diff(row) == 0) & (np.diff(band) == 0)) + 1
    latest_mjd = np.full(row_count, -np.inf)
    np.maximum.at(latest_mjd, row[later], mjd[later])
    later = later[mjd[later] > latest_mjd[row[later]] - _SLOPE_DAYS]
    change_mag = np.bincount(row[later], mag[order[later]] - mag[order[later - 1]], row_count)
    duration_days = np.bincount(row[later], mjd[later] - mjd[later - 1], row_count)
    return (change_mag / np.where(duration_days > 0, duration_days, np.nan)).astype(np.float32)
