"""Reduce complete photometry to the forms in which users get it."""

import numpy as np

from hostcast.lightcurves.points import FIRM_SNR, LIMIT_SIGMAS, MIN_SNR, Points
from hostcast.numerics.arrays import Array

ALERT_WINDOW_DAYS = 30.0
_COMPLETE_CURVE_DAYS = 500.0


def draw_ages(count: int, rng: np.random.Generator) -> Array:
    """Draw ``count`` ages in days since the first detection, from ``rng``: mostly young, and a quarter complete.

    A curve that ended early looks like a young one, and is more often a type Ia. Young curves must outnumber those.
    """
    return np.where(rng.random(count) < 0.27, _COMPLETE_CURVE_DAYS, rng.lognormal(np.log(11), 1.1, count).clip(max=400))


def find_first_detections(points: Points, row_count: int, snr: float = FIRM_SNR) -> Array:
    """Find the time of each row's first point that reaches ``snr``, or failing that its first 3σ point.

    Parameters
    ----------
    points : Points
    row_count : int
    snr : float

    Returns
    -------
    ndarray, shape (row_count,)
        MJD, or infinity for a row without a detection.
    """
    first_mjd = np.full((2, row_count), np.inf)
    for times, threshold in zip(first_mjd, (snr, MIN_SNR), strict=True):
        detections = points.filter_by(points.snr >= threshold)
        np.minimum.at(times, detections.transient_index, detections.mjd)
    return np.where(np.isfinite(first_mjd[0]), *first_mjd)


def cut_at_age(
    points: Points, age_days: Array, window_days: Array | float = np.inf, first_snr: float = FIRM_SNR
) -> tuple[Points, Array]:
    """Keep what was known of each transient at an age.

    Parameters
    ----------
    points : Points
    age_days : ndarray, shape (row_count,)
        Days since the time that ``find_first_detections`` gives.
    window_days : ndarray, shape (row_count,), or float
        The history that is kept before the last detection by that age, as in an alert.
    first_snr : float
        The ``snr`` of ``find_first_detections``.

    Returns
    -------
    points : Points
    first_mjd : ndarray, shape (row_count,)
        The first detection, which the window may have removed.
    """
    first_mjd = find_first_detections(points, len(age_days), first_snr)
    points = points.filter_by(points.mjd <= (first_mjd + age_days + 1e-3)[points.transient_index])
    last_mjd, detections = np.full(len(age_days), -np.inf), points.filter_by(points.snr >= MIN_SNR)
    np.maximum.at(last_mjd, detections.transient_index, detections.mjd)
    return points.filter_by(points.mjd >= (last_mjd - window_days)[points.transient_index]), first_mjd


def draw_alert_views(
    points: Points, age_days: Array, rng: np.random.Generator, is_uncut: Array | bool = False
) -> tuple[Points, Array]:
    """Cut each curve at its age, and some to an alert's window.

    Parameters
    ----------
    points : Points
    age_days : ndarray, shape (row_count,)
    rng : numpy.random.Generator
    is_uncut : ndarray of bool, shape (row_count,), or bool
        The curves that run to their last epoch whatever their age, as those of long-known variables do.

    Returns
    -------
    points : Points
    history_start_mjd : ndarray, shape (row_count,)
        The first detection as an alert reports it: NaN for most, and sometimes an unrelated, earlier one.
    """
    row_count = len(age_days)
    has_window = rng.random(row_count) < np.select(
        [age_days < ALERT_WINDOW_DAYS, age_days < _COMPLETE_CURVE_DAYS], [0.3, 0.6], 0.2
    )
    points, first_mjd = cut_at_age(
        points, np.where(is_uncut, np.inf, age_days), np.where(has_window, ALERT_WINDOW_DAYS, np.inf)
    )
    earlier_days = np.where(
        rng.random(row_count) < 0.12,
        rng.uniform(0, 1500, row_count),
        rng.exponential(1, row_count) * (rng.random(row_count) < 0.3),
    )
    is_reported = np.isfinite(first_mjd) & (rng.random(row_count) < np.where(has_window, 0.6, 0.1))
    return points, np.where(is_reported, first_mjd - earlier_days, np.nan)


def censor_non_detections(points: Points, is_detected: Array, has_limits: Array) -> Points:
    """Replace forced photometry by detections, with or without upper limits.

    Parameters
    ----------
    points : Points
    is_detected : ndarray of bool, shape (point_count,)
        The points that stay as they are.
    has_limits : ndarray of bool, shape (row_count,)
        Whether a non-detection becomes a 5σ limit. If not, it is dropped.

    Returns
    -------
    Points
    """
    censored = points.replace(
        flux=np.where(is_detected, points.flux, 0),
        flux_err=np.where(is_detected, points.flux_err, points.flux_err * (FIRM_SNR / LIMIT_SIGMAS)),
    )
    return censored.filter_by(is_detected | has_limits[points.transient_index])
