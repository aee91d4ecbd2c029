"""A light curve as a fixed-length vector, in the observer's frame, from any number of points in any bands.

Fluxes are divided by the peak and compressed with asinh, which is like a magnitude for detections and linear for
non-detections. A Gaussian process in time and wavelength interpolates them onto a grid about the peak. Model
files store weights for exactly these inputs, so a change here needs a new format version.
"""

from dataclasses import dataclass

import numpy as np

from hostcast.lightcurves.events import Curves
from hostcast.lightcurves.points import MIN_SNR, Points, convert_to_mag
from hostcast.numerics.arrays import Array, clamp_values, fill_nan

_SOFTENING = 0.25  # of the peak flux
_WINDOW_DAYS = (-130.0, 320.0)
# Points are averaged in bins of asinh(days / 6) and of wavelength, which bounds the size of the Gaussian process.
_BIN_SCALE_DAYS, _BIN_STEP, _FIRST_BIN, _TIME_BIN_COUNT = 6.0, 0.25, -16, 36
_BAND_EDGES_NM = np.array([420, 510, 580, 650, 715, 815, 920], np.float32)
_BAND_BIN = _BAND_EDGES_NM.searchsorted(np.arange(4096))
_BAND_COUNT = len(_BAND_EDGES_NM) + 1
# The kernel is a Matérn 3/2 in asinh(days / 15), so that curves may change fastest near the peak.
_WARP_DAYS, _TIME_LENGTH, _LN_WAVELENGTH_LENGTH = 15.0, 1.3, 0.3
_GRAY_VARIANCE, _COLOR_VARIANCE, _STEADY_COLOR_VARIANCE, _SCATTER = 0.8, 0.25, 0.05, 0.035
_GRID_DAYS = np.array([-75, -42, -27, -18, -12, -7.5, -4, -1.5, 1, 5, 10, 15, 21, 28, 37, 49, 66, 90, 130, 210])
_GRID_TIME = np.arcsinh(_GRID_DAYS / _WARP_DAYS).astype(np.float32)
_GRID_TIME_WIDTH = np.gradient(_GRID_TIME)
_GRID_LN_WAVELENGTH = np.log(np.array([365, 480, 625, 755, 868, 965]) / 625).astype(np.float32)
_GRID_LN_WAVELENGTH_WIDTH = np.gradient(_GRID_LN_WAVELENGTH)
_GRID_SIZE = len(_GRID_DAYS) * len(_GRID_LN_WAVELENGTH)
_MATRIX_CELLS_IN_CACHE = 2**16
#: Curves are processed in batches whose tables stay in the processor's cache.
_CURVE_BATCH_SIZE = 1024


@dataclass(frozen=True, kw_only=True)
class CurveInputs:
    """The network inputs of some rows of a batch.

    Attributes
    ----------
    rows : ndarray of int, shape (row_count,)
    values : ndarray, shape (row_count, input_count)
    brightest_mag : ndarray, shape (row_count,)
    """

    rows: Array
    values: Array
    brightest_mag: Array


def build_curve_batches(curves: Curves) -> list[CurveInputs]:
    """Compute the inputs of the ``curves`` that have points, in order and in small batches."""
    rows, mag = np.flatnonzero(curves.point_count), convert_to_mag(curves.peak_flux).astype(np.float32)
    batches = (rows[start : start + _CURVE_BATCH_SIZE] for start in range(0, len(rows), _CURVE_BATCH_SIZE))
    return [
        CurveInputs(rows=batch, values=build_network_inputs(curves.take(batch)), brightest_mag=mag[batch])
        for batch in batches
    ]


def build_network_inputs(curves: Curves) -> Array:
    """Compute the inputs of the light-curve network.

    Parameters
    ----------
    curves : Curves
        Every row must have points.

    Returns
    -------
    ndarray of float32, shape (row_count, input_count)
        The interpolated flux on the grid, the weight of data behind each node, and summary statistics.
    """
    row_count, row = len(curves.point_count), curves.points.transient_index
    points = curves.points.replace(mjd=curves.points.mjd - curves.peak_mjd[row]).scale_flux(1 / curves.peak_flux[row])
    in_window = (points.mjd > _WINDOW_DAYS[0]) & (points.mjd < _WINDOW_DAYS[1])
    bins, bin_count = _average_in_bins(points.filter_by(in_window), row_count)
    grids = np.zeros((row_count, 2 * _GRID_SIZE + 2), np.float32)
    padded_count = np.where(bin_count <= 16, bin_count + bin_count % 2, bin_count + -bin_count % 4)
    start_index = np.cumsum(bin_count) - bin_count
    for size in np.unique(padded_count[padded_count > 0]).tolist():
        same_size, step = np.flatnonzero(padded_count == size), max(_MATRIX_CELLS_IN_CACHE // (size * max(size, 20)), 1)
        for start in range(0, len(same_size), step):
            rows = same_size[start : start + step]
            indices = np.where(np.arange(size) < bin_count[rows, None], start_index[rows, None] + np.arange(size), -1)
            grids[rows] = _interpolate_bins(*bins[:, indices])
    return np.hstack([grids, _summarize_curves(curves, points).T], dtype=np.float32)


def _average_in_bins(points: Points, row_count: int) -> tuple[Array, Array]:
    """Average the points of each bin.

    Returns the bins' warped time, ln wavelength, compressed flux and its variance, shape (4, total + 1), and each
    row's number of bins. The last bin has no weight, and pads shorter rows.
    """
    days = points.mjd.astype(np.float32)
    time_bin = np.rint(np.arcsinh(days / _BIN_SCALE_DAYS) / _BIN_STEP).astype(np.intp) - _FIRST_BIN
    cell = (points.transient_index * _TIME_BIN_COUNT + time_bin) * _BAND_COUNT
    cell += _BAND_BIN[points.wavelength_nm.astype(np.intp)]
    is_occupied = np.zeros(row_count * _TIME_BIN_COUNT * _BAND_COUNT, bool)
    is_occupied[cell] = True
    cells = np.flatnonzero(is_occupied)
    bin_of_cell = np.empty(len(is_occupied), np.int32)
    bin_of_cell[cells] = np.arange(len(cells))
    bin_index = bin_of_cell[cell].astype(np.intp)
    weight = 1 / (points.flux_err**2 + 0.02**2)
    total = np.bincount(bin_index, weight)
    days, wavelength_nm, flux = (
        (np.bincount(bin_index, weight * values) / total).astype(np.float32)
        for values in (days, points.wavelength_nm, points.flux)
    )
    flux_err = (total**-0.5).astype(np.float32)
    # asinh is linearized about the least extreme plausible flux, so that noisy bins are not biased.
    pivot = np.sign(flux) * np.maximum(np.abs(flux) - 2 * flux_err, 0)
    slope = 1 / np.hypot(pivot, np.float32(_SOFTENING))
    bins = np.zeros((4, len(cells) + 1), np.float32)
    bins[:, :-1] = (
        np.arcsinh(days / _WARP_DAYS),
        np.log(wavelength_nm / 625),
        np.arcsinh(pivot / _SOFTENING) + (flux - pivot) * slope,
        (flux_err * slope) ** 2 + _SCATTER**2,
    )
    bins[3, -1] = 1e12
    return bins, np.bincount(cells // (_TIME_BIN_COUNT * _BAND_COUNT), minlength=row_count)


def _compute_matern(difference: Array) -> Array:
    distance = np.abs(difference) * np.float32(3**0.5 / _TIME_LENGTH)
    return (1 + distance) * np.exp(-distance)


def _compute_wavelength_kernel(difference: Array) -> Array:
    return np.exp(difference * difference * np.float32(-0.5 / _LN_WAVELENGTH_LENGTH**2))


def _compute_prior_mean(time: Array) -> Array:
    """Compute the compressed flux of a typical supernova at the warped ``time``."""
    return 1.8 * np.exp(-0.5 * (time / np.where(time < 0, np.float32(0.8), np.float32(1.7))) ** 2)


def _interpolate_bins(time: Array, ln_wavelength: Array, value: Array, variance: Array) -> Array:
    """Interpolate bins of shape (row_count, size) onto the grid, and compute the grid's weights and the misfit."""
    row_count, size = time.shape
    by_wavelength = _compute_wavelength_kernel(ln_wavelength[:, :, None] - ln_wavelength[:, None])
    covariance = _compute_matern(time[:, :, None] - time[:, None]) * (_GRAY_VARIANCE + _COLOR_VARIANCE * by_wavelength)
    covariance += _STEADY_COLOR_VARIANCE * by_wavelength
    covariance.reshape(row_count, -1)[:, :: size + 1] += variance
    residual = value - _compute_prior_mean(time)
    coefficient = np.linalg.solve(covariance, residual[..., None])

    to_time = _GRID_TIME[:, None] - time[:, None]
    to_wavelength = ln_wavelength[:, :, None] - _GRID_LN_WAVELENGTH
    color = coefficient * _compute_wavelength_kernel(to_wavelength)
    mean = _compute_matern(to_time) @ (_GRAY_VARIANCE * coefficient + _COLOR_VARIANCE * color)
    mean += _STEADY_COLOR_VARIANCE * color.sum(axis=1, keepdims=True)
    time_weight = (1 - np.abs(to_time) / _GRID_TIME_WIDTH[:, None]).clip(0, 1)
    weight = time_weight @ (np.maximum(1 - np.abs(to_wavelength) / _GRID_LN_WAVELENGTH_WIDTH, 0) / variance[..., None])

    used_count = (variance < 1e11).sum(axis=1) + 1
    chi2 = np.minimum(coefficient[..., 0] ** 2 * variance, 25).sum(axis=1)
    mahalanobis_squared = (coefficient[..., 0] * residual).sum(axis=1)
    misfit = np.log(np.array([chi2, mahalanobis_squared]).T / used_count[:, None] + 0.1)
    return np.hstack([mean.reshape(row_count, -1), 0.25 * np.log1p(weight / 2).reshape(row_count, -1), misfit])


def _summarize_curves(curves: Curves, points: Points) -> Array:
    """Compute statistics, shape (statistic_count, row_count), from ``points`` that are relative to the peak."""
    row_count, row = len(curves.point_count), points.transient_index
    first, last = curves.find_detection_range()
    latest = curves.start_index + curves.point_count - 1
    has_earlier = first > curves.start_index
    first_day, snr = points.mjd[first], points.snr

    def count_points(values: Array) -> Array:
        return np.bincount(row, values, row_count)

    def warp_days(days: Array) -> Array:
        return np.arcsinh(np.clip(days, -1000, 1000) / 3) / 2

    def describe_points(indices: Array) -> list[Array]:
        flux, flux_err = points.flux[indices], points.flux_err[indices]
        band = np.log(points.wavelength_nm[indices] / 625)
        return [warp_days(points.mjd[indices]), np.arcsinh(flux / 0.1), np.log(flux_err + 0.01), 4 * band]

    is_baseline = points.mjd < first_day[row] - 15
    is_nondetection = np.abs(snr) < MIN_SNR
    baseline_count = count_points(is_baseline)
    clipped_snr = clamp_values(snr, -6, 6) * is_baseline
    missing_days = first_day - (curves.history_start_mjd - curves.peak_mjd)
    statistics = [
        (convert_to_mag(curves.peak_flux) - 20) / 2,
        *describe_points(first),
        *describe_points(last),
        *describe_points(latest),
        *(value * has_earlier for value in describe_points(first - has_earlier)),
        has_earlier,
        warp_days(first_day - points.mjd[first - has_earlier]),
        warp_days(points.mjd[last] - first_day),
        warp_days(points.mjd[curves.start_index]),
        ~np.isnan(missing_days),
        warp_days(np.maximum(fill_nan(missing_days, 0), 0)),
        np.log(count_points(curves.is_detection)),
        np.log1p(count_points(is_nondetection & (points.flux != 0))),
        np.log1p(count_points(points.flux == 0)),
        np.log1p(count_points(snr < -MIN_SNR)),
        np.log1p(count_points((snr > MIN_SNR) & ~curves.is_detection)),
        np.log1p(baseline_count),
        count_points(clipped_snr) / (baseline_count + 2),
        np.log((count_points(clipped_snr**2) + 2) / (baseline_count + 2)),
        np.log(count_points(points.flux_err * curves.is_detection) / count_points(curves.is_detection)),
    ]
    return clamp_values(np.array(statistics, np.float32), -6, 6)
