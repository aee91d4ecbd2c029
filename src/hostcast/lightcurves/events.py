"""Clean photometry, and locate each transient's main event in it.

Every rule depends on time differences alone, and none on the order of the input.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from hostcast.lightcurves.points import FIRM_SNR, MIN_SNR, Points, expand_runs
from hostcast.numerics.arrays import Array, find_group_argmax, take_or_default

# Thresholds in days are not round, so that rounding cannot decide on which side a typed time falls.
_DUPLICATE_DAYS, _NIGHT_GAP_DAYS, _LONGEST_NIGHT_DAYS = 1.3e-4, 0.400_37, 1.000_37
_SUPPORT_DAYS = 25.000_37
#: The longest gap between detections of one event, before its peak and after it.
_RISE_GAP_DAYS, _DECLINE_GAP_DAYS = 60.000_37, 200.000_37
#: A detection under FIRM_SNR counts only this close to the event's firm detections.
_MARGIN_DAYS = 5.000_37
#: Sort keys hold time in 32 bits: steps of 4 s, over 580 years.
_TICKS_PER_DAY, _MAX_TICK = 20_000, 2**32 - 1
_PAST_PEAK_DAYS = 5.000_37
_MAX_EVIDENCE = 3.0
_SNR_TOLERANCE = 1 - 1e-5


@dataclass(frozen=True, kw_only=True)
class Curves:
    """Cleaned light curves, with one point for each band and night.

    Attributes
    ----------
    points : Points
        In order of transient and time. Transients without a detection have none.
    is_detection : ndarray of bool, shape (point_count,)
        Whether each point is a detection of the main event.
    start_index, point_count : ndarray of int, shape (row_count,)
        Each row's run of ``points``.
    peak_mjd, peak_flux : ndarray, shape (row_count,)
        The main event's brightest epoch so far, and its flux in the brightest band. NaN without points.
    history_start_mjd : ndarray, shape (row_count,)
        The first detection that the survey reports, which ``points`` may lack. NaN if unknown.
    is_negative_only : ndarray of bool, shape (row_count,)
        Whether the row has no points because its only detections are fainter than the reference image.
    """

    points: Points
    is_detection: Array
    start_index: Array
    point_count: Array
    peak_mjd: Array
    peak_flux: Array
    history_start_mjd: Array
    is_negative_only: Array

    def take(self, rows: Array) -> Self:
        """Select the curves with the indices ``rows``, whose points are then numbered by their index there."""
        point_count = self.point_count[rows]
        transient_index, point_index = expand_runs(self.start_index[rows], point_count)
        return replace(
            self,
            points=self.points.take(point_index).replace(transient_index=transient_index),
            is_detection=self.is_detection[point_index],
            start_index=np.cumsum(point_count) - point_count,
            point_count=point_count,
            peak_mjd=self.peak_mjd[rows],
            peak_flux=self.peak_flux[rows],
            history_start_mjd=self.history_start_mjd[rows],
            is_negative_only=self.is_negative_only[rows],
        )

    @property
    def is_past_peak(self) -> Array:
        """Whether each row's latest detection is well after its peak."""
        latest_mjd = take_or_default(self.points.mjd, self.find_detection_range()[1], np.nan)
        return latest_mjd - self.peak_mjd > _PAST_PEAK_DAYS

    def find_detection_range(self) -> tuple[Array, Array]:
        """Find the index in ``points`` of each row's first and last detection, or -1."""
        detections = np.flatnonzero(self.is_detection)
        first = detections.searchsorted(self.start_index)
        last = detections.searchsorted(self.start_index + self.point_count) - 1
        return (
            take_or_default(detections, np.where(self.point_count > 0, first, -1), -1),
            take_or_default(detections, np.where(self.point_count > 0, last, -1), -1),
        )


def clean_light_curves(points: Points, row_count: int, history_start_mjd: Array | None = None) -> Curves:
    """Merge each night's points, drop outliers, and locate the main event.

    Parameters
    ----------
    points : Points
        In any order, with finite values and positive errors.
    row_count : int
        The number of transients, under 2**19.
    history_start_mjd : ndarray, shape (row_count,), optional
        See ``Curves``.

    Returns
    -------
    Curves
    """
    origin_mjd = np.full(row_count, np.inf)
    np.minimum.at(origin_mjd, points.transient_index, points.mjd)
    points = points.replace(mjd=points.mjd - origin_mjd[points.transient_index])
    if len(points):
        points = _merge_nights(points)
        points = points.filter_by(~_is_outlier(points, _is_same_band(points)))
        points = points.take(np.argsort(_compute_time_key(points, points.mjd) | points.wavelength_nm.astype(np.int64)))
        points = _drop_isolated_spikes(points)
    has_detection = np.bincount(points.transient_index, _is_above(points, MIN_SNR), row_count) > 0
    has_negative = (
        np.bincount(points.transient_index[points.flux < -FIRM_SNR * points.flux_err], minlength=row_count) > 0
    )
    points = points.filter_by(has_detection[points.transient_index])
    peak_index = _find_peaks(points, row_count)
    is_detection = _compute_detection_mask(points, peak_index)
    peak_flux = take_or_default(points.flux, peak_index, np.nan)
    point_count = np.bincount(points.transient_index, minlength=row_count)
    return Curves(
        points=points.replace(mjd=points.mjd + origin_mjd[points.transient_index]),
        is_detection=is_detection,
        start_index=np.cumsum(point_count) - point_count,
        point_count=point_count,
        peak_mjd=_average_peak_time(points.filter_by(is_detection), peak_flux) + origin_mjd,
        peak_flux=peak_flux,
        history_start_mjd=np.full(row_count, np.nan) if history_start_mjd is None else history_start_mjd,
        is_negative_only=has_negative & ~has_detection,
    )


def _is_above(points: Points, snr: float) -> Array:
    return points.flux >= snr * _SNR_TOLERANCE * points.flux_err


def _convert_to_ticks(days: Array) -> Array:
    return np.rint(np.clip(days * _TICKS_PER_DAY, 0, _MAX_TICK)).astype(np.int64)


def _compute_time_key(points: Points, days: Array) -> Array:
    """Pack the transient's index and ``days`` into one sortable integer, whose lowest 12 bits are free."""
    return points.transient_index << 44 | _convert_to_ticks(days) << 12


def _is_same_band(points: Points) -> Array:
    return (np.diff(points.transient_index) == 0) & (np.diff(points.wavelength_nm) == 0)


def _merge_nights(points: Points) -> Points:
    """Average each band's points in a night, and sort by transient, band and time.

    Duplicates share one weight, and an upper limit is ignored in a night that has a measurement.
    """
    points = points.replace(wavelength_nm=np.rint(points.wavelength_nm))
    band_key = points.transient_index << 44 | points.wavelength_nm.astype(np.int64) << 32
    points = points.take(np.argsort(band_key | _convert_to_ticks(points.mjd)))
    gap_days = np.concatenate([[np.inf], np.where(_is_same_band(points), np.diff(points.mjd), np.inf)])
    is_first = gap_days > _NIGHT_GAP_DAYS
    if is_first.all():
        return points
    chain_start_mjd = points.mjd[is_first][np.cumsum(is_first) - 1]
    is_first[1:] |= np.diff(np.floor((points.mjd - chain_start_mjd) / _LONGEST_NIGHT_DAYS)) > 0
    night, epoch = np.cumsum(is_first) - 1, np.cumsum(is_first | (gap_days > _DUPLICATE_DAYS)) - 1
    is_measured = points.flux != 0
    is_used = is_measured | (np.bincount(night, is_measured) == 0)[night]
    weight = is_used / (np.maximum(np.bincount(epoch, is_used), 1)[epoch] * points.flux_err.astype(np.float64) ** 2)
    total = np.bincount(night, weight)
    return points.take(np.flatnonzero(is_first)).replace(
        mjd=np.bincount(night, weight * points.mjd) / total,
        flux=(np.bincount(night, weight * points.flux) / total).astype(np.float32),
        flux_err=(total**-0.5).astype(np.float32),
    )


def _is_outlier(points: Points, is_adjacent: Array) -> Array:
    """Test which points are far above or below both neighbors, by a factor that grows with the neighbors' gap.

    ``is_adjacent`` says, for each point but the last, whether the next point is its neighbor.
    """
    factor = (1.5 + ((points.mjd[2:] - points.mjd[:-2]) / 12) ** 2).astype(np.float32)
    low, high = points.flux - 2 * points.flux_err, np.maximum(points.flux, 0) + 2 * points.flux_err
    is_spike = low[1:-1] > factor * np.maximum(high[:-2], high[2:])
    is_dip = factor * high[1:-1] < np.minimum(low[:-2], low[2:])
    is_outlier = np.zeros(len(points), bool)
    is_outlier[1:-1] = is_adjacent[:-1] & is_adjacent[1:] & (is_spike | is_dip)
    return is_outlier


def _compute_support(points: Points, indices: Array) -> tuple[Array, Array]:
    """Compute the evidence for a source at each of ``indices``, and its sum over nearby epochs, its own included."""
    evidence = np.rint(16 * np.clip(points.snr - 2, 0, _MAX_EVIDENCE)).astype(np.int64)  # integers sum exactly
    cumulative, keys = np.concatenate([[0], np.cumsum(evidence)]), _compute_time_key(points, points.mjd)
    selected = points.take(indices)
    first = keys.searchsorted(_compute_time_key(selected, selected.mjd - _SUPPORT_DAYS))
    last = keys.searchsorted(_compute_time_key(selected, selected.mjd + _SUPPORT_DAYS), "right")
    return evidence[indices] / 16, (cumulative[last] - cumulative[first]) / 16


def _drop_isolated_spikes(points: Points) -> Points:
    """Drop lone detections between non-detections, in curves that have a confirmed detection elsewhere."""
    is_detected, row = _is_above(points, MIN_SNR), points.transient_index
    is_flanked = is_detected[1:-1] & ~is_detected[:-2] & ~is_detected[2:] & (row[:-2] == row[2:])
    if not is_flanked.any():
        return points
    detections = np.flatnonzero(is_detected)
    evidence, support = _compute_support(points, detections)
    is_confirmed = support - evidence >= 1.5
    has_confirmed = np.bincount(row[detections], is_confirmed, row[-1] + 1) > 0
    is_kept = np.ones(len(points), bool)
    is_kept[detections] = is_confirmed | ~has_confirmed[row[detections]] | ~np.pad(is_flanked, 1)[detections]
    return points.filter_by(is_kept)


def _find_peaks(points: Points, row_count: int) -> Array:
    """Find each row's brightest detection among those that nearby epochs support, or -1."""
    detections = np.flatnonzero(_is_above(points, MIN_SNR))
    row, support = points.transient_index[detections], _compute_support(points, detections)[1]
    best_support = np.zeros(row_count)
    np.maximum.at(best_support, row, support)
    is_supported = support >= np.minimum(0.4 * best_support[row], 1.9 * _MAX_EVIDENCE)
    # Noise biases the maximum flux upward, so points are ranked by their 2σ lower bounds.
    lower_bound = points.flux[detections] - 2 * points.flux_err[detections]
    return take_or_default(detections, find_group_argmax(row, lower_bound * is_supported, row_count), -1)


def _compute_detection_mask(points: Points, peak_index: Array) -> Array:
    """Select the firm detections that no long gap separates from the peak, and weaker ones among or beside them."""
    row = points.transient_index
    if not len(row):
        return np.zeros(0, bool)
    has_firm_peak = _is_above(points, FIRM_SNR)[peak_index]
    is_detected = _is_above(points, MIN_SNR)
    anchors = np.flatnonzero(_is_above(points, FIRM_SNR) | (is_detected & ~has_firm_peak[row]))
    anchor_row, anchor_mjd = row[anchors], points.mjd[anchors]
    longest_gap = np.where(anchors[1:] <= peak_index[anchor_row[1:]], _RISE_GAP_DAYS, _DECLINE_GAP_DAYS)
    is_first = np.concatenate([[True], (np.diff(anchor_row) > 0) | (np.diff(anchor_mjd) > longest_gap)])
    first, last = np.flatnonzero(is_first), np.flatnonzero(np.concatenate([is_first[1:], [True]]))
    chain = (np.cumsum(is_first) - 1)[anchors.searchsorted(peak_index)][row]
    start_mjd, end_mjd = anchor_mjd[first] - _MARGIN_DAYS, anchor_mjd[last] + _MARGIN_DAYS
    return is_detected & (points.mjd >= start_mjd[chain]) & (points.mjd <= end_mjd[chain])


def _average_peak_time(detections: Points, peak_flux: Array) -> Array:
    """Average the times of the detections whose flux is close to ``peak_flux``."""
    row = detections.transient_index
    closeness = np.minimum((detections.flux - 2 * detections.flux_err) / peak_flux[row], 1)
    weight = np.exp(15 * closeness.astype(np.float64))
    total = np.bincount(row, weight, len(peak_flux))
    return np.bincount(row, weight * detections.mjd, len(peak_flux)) / np.where(total > 0, total, np.nan)
