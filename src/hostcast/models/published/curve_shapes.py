"""The light-curve features of the WHXE model: the rest-frame shape of the detections, in any bands.

Magnitudes are fitted as r(t) + x(λ) · color(t), where x is 0 at rest r and 1 at rest g. Both curves are piecewise
linear between fixed days. A Gaussian prior makes days without data revert to a typical supernova.
"""

from dataclasses import dataclass

import numpy as np

from hostcast.lightcurves.events import Curves
from hostcast.lightcurves.points import convert_to_mag
from hostcast.numerics.arrays import Array, ColumnBatch, clamp_values
from hostcast.sky.cosmology import compute_distance_modulus

#: The nodes of r(t) and color(t), in rest-frame days from the brightest epoch.
MAG_DAYS = np.array([-45, -24, -15, -9, -4, 1, 6, 12, 19, 26, 35, 50, 75, 130.0])
COLOR_DAYS = np.array([-20, -6, 3, 12, 22, 35, 70.0])
#: The prior mean at those nodes: r relative to the peak, and g − r.
_TYPICAL_MAGS = np.array([2.5, 1.6, 1.0, 0.45, 0.1, 0, 0.12, 0.35, 0.6, 0.8, 1.1, 1.5, 2.0, 2.9])
_TYPICAL_COLORS = np.array([0, 0, 0.1, 0.3, 0.6, 0.8, 0.7])
_PRIOR_MEAN = np.concatenate([_TYPICAL_MAGS, _TYPICAL_COLORS])
REST_R_NM, REST_G_NM = 595.0, 457.0
#: Outside this rest-frame range a spectrum is not linear in x(λ), so a point's error grows with its distance in ln λ.
_LINEAR_RANGE_NM, _ERROR_MAG_PER_LN_WAVELENGTH = (410.0, 660.0), 6.0
_SCATTER_MAG = 0.04
_MAG_NODE_COUNT, _NODE_COUNT = len(MAG_DAYS), len(MAG_DAYS) + len(COLOR_DAYS)
_PEAK_NODE = int(np.argmin(_TYPICAL_MAGS))
_BATCH_CURVE_COUNT = 2048


def _compute_matern_kernel(days: Array, scale_days: float, correlation_length: float) -> Array:
    """Compute Matérn-3/2 correlations in arcsinh(days / scale_days), since curves change fastest near the peak."""
    warped_days = np.arcsinh(days / scale_days)
    distance = np.abs(warped_days[:, None] - warped_days) * 3**0.5 / correlation_length
    return (1 + distance) * np.exp(-distance)


def _compute_prior_precision() -> Array:
    """Compute the inverse covariance of the magnitude nodes followed by the color nodes."""
    mag_deviation = (0.6 * np.abs(np.arcsinh(MAG_DAYS / 20)) + 0.15)[:, None]
    mag_nodes, color_nodes = slice(_MAG_NODE_COUNT), slice(_MAG_NODE_COUNT, None)
    covariance = np.zeros((_NODE_COUNT, _NODE_COUNT))
    covariance[mag_nodes, mag_nodes] = 1 + mag_deviation * _compute_matern_kernel(MAG_DAYS, 20, 1.3) * mag_deviation.T
    covariance[color_nodes, color_nodes] = 0.25**2 + 0.25**2 * _compute_matern_kernel(COLOR_DAYS, 20, 0.9)
    return np.linalg.inv(covariance)


_PRIOR_PRECISION = _compute_prior_precision()


@dataclass(frozen=True)
class Shapes(ColumnBatch):
    """Fitted rest-frame light curves.

    Attributes
    ----------
    mags : ndarray, shape (len(MAG_DAYS), row_count)
        Apparent magnitudes at the wavelength of rest r.
    colors : ndarray, shape (len(COLOR_DAYS), row_count)
        Rest-frame g − r.
    coverage : ndarray, shape (len(MAG_DAYS) + len(COLOR_DAYS), row_count)
        The inverse variance that the data contribute to each node, in mag⁻².
    first_day, last_day : ndarray, shape (row_count,)
        The first and last point, in rest-frame days from the brightest epoch.
    reduced_chi2 : ndarray, shape (row_count,)
        χ² / (point_count + 2), with each point's term capped at 16.
    point_count : ndarray of int, shape (row_count,)
        The number of detections.
    """

    mags: Array
    colors: Array
    coverage: Array
    first_day: Array
    last_day: Array
    reduced_chi2: Array
    point_count: Array


def compute_color_weight(rest_nm: Array) -> Array:
    """Compute x(λ), the coefficient of the g − r color in a magnitude.

    Parameters
    ----------
    rest_nm : ndarray
        Rest-frame wavelengths.

    Returns
    -------
    ndarray
        Linear in ln λ: 0 at rest r and 1 at rest g.
    """
    return np.log(REST_R_NM / rest_nm) / float(np.log(REST_R_NM / REST_G_NM))


def locate_on_grid(nodes: Array, days: Array) -> tuple[Array, Array]:
    """Find the interval of an uneven grid that contains each day.

    Parameters
    ----------
    nodes : ndarray, shape (node_count,)
        Increasing days.
    days : ndarray
        Clamped to the range of ``nodes``.

    Returns
    -------
    lower_index, fraction : ndarray
        The node before each day, and the fractional distance to the next node.
    """
    position = np.interp(days, nodes, np.arange(len(nodes))).clip(max=len(nodes) - 1.0001)
    lower_index = position.astype(np.intp)
    return lower_index, position - lower_index


def fit_shapes(curves: Curves, redshift: Array) -> Shapes:
    """Fit r(t) and color(t) to each light curve.

    Parameters
    ----------
    curves : Curves
        Every row must have at least one point.
    redshift : ndarray, shape (row_count,)
        Defines each row's rest frame.

    Returns
    -------
    Shapes
    """
    batches = np.array_split(np.arange(len(redshift)), len(redshift) // _BATCH_CURVE_COUNT + 1)
    return Shapes.concatenate([_fit_batch(curves.take(rows), redshift[rows]) for rows in batches])


def _fit_batch(curves: Curves, redshift: Array) -> Shapes:
    """Solve each row's normal equations for its offsets from the prior mean."""
    points, row_count = curves.points.filter_by(curves.is_detection), len(redshift)
    point_count, brightest_mag = (
        np.bincount(points.transient_index, minlength=row_count),
        convert_to_mag(curves.peak_flux),
    )
    row_index, stretch = points.transient_index, (1 + redshift)[points.transient_index]
    days, rest_nm = (points.mjd - curves.peak_mjd[row_index]) / stretch, points.wavelength_nm / stretch
    weight = _compute_point_weights(days, rest_nm, points.mag_err)
    nodes, basis = _build_sparse_basis(days, rest_nm)
    residual = points.mag - brightest_mag[row_index] - (basis * _PRIOR_MEAN[nodes]).sum(axis=0)

    flat_nodes, weighted_basis = row_index * _NODE_COUNT + nodes, basis * weight
    normal_matrix = np.bincount(
        (flat_nodes[:, None] * _NODE_COUNT + nodes).ravel(),
        (weighted_basis[:, None] * basis).ravel(),
        row_count * _NODE_COUNT**2,
    ).reshape(row_count, _NODE_COUNT, _NODE_COUNT)
    right_side = np.bincount(flat_nodes.ravel(), (weighted_basis * residual).ravel(), row_count * _NODE_COUNT)
    offsets = np.linalg.solve(normal_matrix + _PRIOR_PRECISION, right_side.reshape(row_count, _NODE_COUNT, 1))[..., 0]

    chi2 = weight * (residual - (basis * offsets.ravel()[flat_nodes]).sum(axis=0)) ** 2
    node_values, last_index = (offsets + _PRIOR_MEAN).T, np.cumsum(point_count) - 1
    return Shapes(
        mags=node_values[:_MAG_NODE_COUNT] + brightest_mag,
        colors=node_values[_MAG_NODE_COUNT:],
        coverage=normal_matrix.diagonal(axis1=1, axis2=2).T,
        first_day=days[last_index - point_count + 1],
        last_day=days[last_index],
        reduced_chi2=np.bincount(row_index, np.minimum(chi2, 16), row_count) / (point_count + 2),
        point_count=point_count,
    )


def _compute_point_weights(days: Array, rest_nm: Array, mag_err: Array) -> Array:
    """Compute inverse variances, with added error for points outside the modeled days and wavelengths."""
    excess_ln_nm = np.maximum(np.log(np.maximum(_LINEAR_RANGE_NM[0] / rest_nm, rest_nm / _LINEAR_RANGE_NM[1])), 0)
    wavelength_err = _ERROR_MAG_PER_LN_WAVELENGTH * excess_ln_nm
    time_err = np.maximum(np.maximum(MAG_DAYS[0] - days, days - MAG_DAYS[-1]), 0) / 10
    return 1 / (mag_err**2 + _SCATTER_MAG**2 + wavelength_err**2 + time_err**2)


def _build_sparse_basis(days: Array, rest_nm: Array) -> tuple[Array, Array]:
    """Return the indices and coefficients, each (4, point_count), of the nodes on which each point depends."""
    mag_node, mag_fraction = locate_on_grid(MAG_DAYS, days)
    color_node, color_fraction = locate_on_grid(COLOR_DAYS, days)
    color_weight = compute_color_weight(rest_nm)
    nodes = [mag_node, mag_node + 1, _MAG_NODE_COUNT + color_node, _MAG_NODE_COUNT + color_node + 1]
    basis = [1 - mag_fraction, mag_fraction, color_weight * (1 - color_fraction), color_weight * color_fraction]
    return np.array(nodes), np.array(basis)


def compute_peak_abs_mag(shapes: Shapes, redshift: Array) -> Array:
    """Compute the absolute rest-frame r magnitude at the brightest epoch so far.

    Parameters
    ----------
    shapes : Shapes
    redshift : ndarray, shape (row_count,)
        The redshift at which ``shapes`` was fitted.

    Returns
    -------
    ndarray, shape (row_count,)
    """
    return shapes.mags[_PEAK_NODE] - compute_distance_modulus(redshift) + 2.5 * np.log10(1 + redshift)


def build_shape_features(shapes: Shapes, curves: Curves) -> list[Array]:
    """Build the light-curve inputs of a network. None of them is a brightness or a redshift.

    Parameters
    ----------
    shapes : Shapes
    curves : Curves
        The light curves to which ``shapes`` was fitted.

    Returns
    -------
    list of ndarray, each of shape (feature_count, row_count)
        The shape features, near unit scale; then the coverage of each node, from 0 to 1.
    """
    coverage_fraction = shapes.coverage / (shapes.coverage + 25)
    mag_offsets = shapes.mags - shapes.mags[_PEAK_NODE] - _TYPICAL_MAGS[:, None]
    color_offsets = shapes.colors - _TYPICAL_COLORS[:, None]
    spans = np.log1p(np.minimum(np.array([-shapes.first_day, shapes.last_day]).clip(0), 200) / 3) - 1.5
    summary = [np.log(shapes.reduced_chi2 + 0.3), np.log(shapes.point_count) / 2 - 1, curves.is_past_peak]
    mag_features = [mag_offsets * 1.5, np.diff(mag_offsets, axis=0) * 5]
    color_features = [color_offsets * 4, np.diff(color_offsets, axis=0) * 6]
    return [clamp_values(np.vstack([*mag_features, *color_features, spans, *summary]), -4, 4), coverage_fraction]
