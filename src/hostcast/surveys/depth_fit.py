"""Fit weights over depths to the rows of one list.

The list is a mixture of surveys, so its log likelihood is Σ_row ln Σ_depth weight(depth) · p(row | depth). It may also
have been cut in redshift, which is tested for, because a cut imitates another depth.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from hostcast.numerics.arrays import Array
from hostcast.surveys.depth_likelihood import TRIAL_DEPTH, DepthLikelihood
from hostcast.surveys.priors import DEFAULT_DEPTH_PRIOR, round_depth

_TRIAL_DEPTHS = round_depth(TRIAL_DEPTH.nodes)
#: The default prior counts as this many rows of the list.
_PRIOR_ROW_COUNT = 3
#: The fraction of the prior that is uniform in depth, so that a list can reach any depth.
_UNIFORM_PRIOR_FRACTION = 0.05
#: The probability that a row is unrelated to its survey's depth, as with a wrong redshift.
_OUTLIER_FRACTION = 0.002
_ITERATION_COUNT = 50
#: The scatter in depth within one survey, per magnitude beyond a bright survey's depth. A deep survey has fields and
#: follow-up programs of several depths, and the rate model is extrapolated to it. Set on DES's untyped transients.
_SCATTER_PER_MAG = 0.15
#: The log prior odds against a cut on redshift, apart from the term in the row count that its free position costs.
_CUT_PENALTY = 4.0
#: A mixture is preferred to one depth, and a named depth is rejected, if the log likelihood ratio exceeds a constant
#: plus a term for each row. That term allows for the rate model's own error, which a long list would detect.
_MIXTURE_MARGIN, _MIXTURE_MARGIN_PER_ROW = 2.0, 0.02
_MISFIT_MARGIN, _MISFIT_MARGIN_PER_ROW = 8.0, 0.1
#: One depth stands for a list of at least this many rows, if its posterior is at most this wide in magnitudes.
_MIN_SINGLE_DEPTH_ROW_COUNT, _MAX_DEPTH_ERR = 20, 0.2
_MIN_DEPTH_FRACTION = 1e-4


@dataclass(frozen=True, kw_only=True, eq=False)
class DepthFit:
    """The depths of a list.

    Attributes
    ----------
    depth : float or None
        The list's depth, if one depth is well measured and describes it. It is a value of ``round_depth``.
    weights : frozendict of float to float
        The prior of each depth for a row of the list, in the form of ``DEFAULT_DEPTH_PRIOR``.
    depth_range : tuple of float
        The depths between which 90% of the rows lie.
    row_count : int
    ln_ratio : ndarray, shape (TRIAL_DEPTH.size,)
        The log likelihood of the mixture, minus that of one survey of each depth with its best cut on redshift.
    """

    depth: float | None
    weights: frozendict[float, float]
    depth_range: tuple[float, float]
    row_count: int
    ln_ratio: Array

    def rejects_depth(self, depth: float) -> bool:
        """Test whether ``ln_ratio`` at ``depth`` exceeds the misfit margin, even with a cut on redshift."""
        ln_ratio = np.interp(depth, TRIAL_DEPTH.nodes, self.ln_ratio)
        return bool(ln_ratio > _MISFIT_MARGIN + _MISFIT_MARGIN_PER_ROW * self.row_count)


@dataclass(frozen=True, kw_only=True)
class _WindowFit:
    """The fit of a list that was cut to one interval of redshift. Each array has the shape (TRIAL_DEPTH.size,)."""

    window_probability: Array
    depth_fractions: Array
    ln_mixture: float
    ln_single: Array


def fit_depths(
    likelihood: Array, tables: DepthLikelihood, fractions: Array, redshift: Array, has_magnitude: Array
) -> DepthFit:
    """Fit weights over depths to one or more rows. For one row they are ``DEFAULT_DEPTH_PRIOR``.

    Parameters
    ----------
    likelihood : ndarray, shape (class_count, row_count, TRIAL_DEPTH.size)
        p(row | class, depth), up to a factor for each row.
    tables : DepthLikelihood
    fractions : ndarray, shape (class_count, TRIAL_DEPTH.size)
        p(class | depth).
    redshift : ndarray, shape (row_count,)
        The redshifts that the list gives. A cut is considered only if none is NaN.
    has_magnitude : ndarray of bool, shape (row_count,)
        Whether each row has a discovery magnitude or a light curve.

    Returns
    -------
    DepthFit
    """
    row_count, by_depth = len(redshift), np.einsum("crd,cd->rd", likelihood, fractions)
    prior = _build_trial_prior(has_magnitudes=bool(has_magnitude.mean() > 0.5))
    fits = [
        _fit_window(by_depth, (fractions * tables.integrate_redshifts(*window)).sum(axis=0), prior, penalty)
        for window, penalty in _list_windows(redshift)
    ]
    best = max(fits, key=lambda fit: fit.ln_mixture)
    ln_single = np.max([fit.ln_single for fit in fits], axis=0)
    is_single = best.ln_mixture - ln_single[prior > 0].max() < _MIXTURE_MARGIN + _MIXTURE_MARGIN_PER_ROW * row_count
    low, high = _TRIAL_DEPTHS[np.searchsorted(best.depth_fractions.cumsum(), [0.05, 0.95])].tolist()
    return DepthFit(
        depth=_estimate_depth(ln_single, prior) if is_single and row_count >= _MIN_SINGLE_DEPTH_ROW_COUNT else None,
        weights=_blend_weights(best, row_count),
        depth_range=(low, high),
        row_count=row_count,
        ln_ratio=best.ln_mixture - ln_single,
    )


def _build_trial_prior(*, has_magnitudes: bool) -> Array:
    """Spread ``DEFAULT_DEPTH_PRIOR`` over ``TRIAL_DEPTH``.

    Only magnitudes may give a depth beyond either of its ends, since a selection on redshift or hosts imitates one.
    """
    depths, weights = np.array(list(DEFAULT_DEPTH_PRIOR.items())).T
    kernel = np.exp(-0.5 * ((_TRIAL_DEPTHS[:, None] - depths) / 0.25) ** 2)
    prior = kernel / kernel.sum(axis=0) @ weights + _UNIFORM_PRIOR_FRACTION / TRIAL_DEPTH.size
    if not has_magnitudes:
        prior *= (depths.min() <= _TRIAL_DEPTHS) & (depths.max() >= _TRIAL_DEPTHS)
    return prior / prior.sum()


def _list_windows(redshift: Array) -> Iterator[tuple[tuple[float, float], float]]:
    """Yield each interval of redshift that the list may have been cut to, and the log odds against that cut."""
    yield (0, np.inf), 0
    if not np.isnan(redshift).any():
        # An interval of at least one node of ln z keeps the density finite if the redshifts are all equal.
        low, high, penalty = redshift.min() * 0.975, redshift.max() * 1.025, _CUT_PENALTY + np.log(len(redshift))
        yield (0, high), penalty
        yield (low, np.inf), penalty
        yield (low, high), 2 * penalty


def _fit_window(by_depth: Array, window_probability: Array, prior: Array, penalty: float) -> _WindowFit:
    """Fit ``depth_fractions`` by expectation-maximization, with leave-one-out weights to prevent overfitting."""
    # A survey that has almost no supernova in the interval did not supply the list.
    window_probability = window_probability + 1e-4
    by_depth = by_depth / window_probability
    by_depth += _OUTLIER_FRACTION * (by_depth @ prior)[:, None]
    posterior = np.zeros_like(by_depth)
    for _ in range(_ITERATION_COUNT):
        joint = by_depth * (posterior.sum(axis=0) + _PRIOR_ROW_COUNT * prior - posterior)
        marginal = joint.sum(axis=1, keepdims=True)
        posterior = joint / marginal
    return _WindowFit(
        window_probability=window_probability,
        depth_fractions=posterior.mean(axis=0),
        ln_mixture=float(np.log(marginal / (len(by_depth) - 1 + _PRIOR_ROW_COUNT)).sum() - penalty),
        ln_single=np.log(by_depth @ _build_survey_kernel()).sum(axis=0) - penalty,
    )


def _build_survey_kernel() -> Array:
    """Build p(depth of a row | depth of its survey), with one column for each survey depth."""
    scatter_mag = np.maximum(_SCATTER_PER_MAG * (_TRIAL_DEPTHS - min(DEFAULT_DEPTH_PRIOR)), 1e-3)
    kernel = np.exp(-0.5 * ((_TRIAL_DEPTHS[:, None] - _TRIAL_DEPTHS) / scatter_mag) ** 2)
    return kernel / kernel.sum(axis=0)


def _blend_weights(fit: _WindowFit, row_count: int) -> frozendict[float, float]:
    """Undo the cut on redshift, and weight the other rows of the list against the default prior."""
    weights = np.where(fit.depth_fractions > _MIN_DEPTH_FRACTION, fit.depth_fractions / fit.window_probability, 0)
    prior_fraction = _PRIOR_ROW_COUNT / (row_count - 1 + _PRIOR_ROW_COUNT)
    weights *= (1 - prior_fraction) / weights.sum()
    blended = defaultdict(float, {depth: prior_fraction * weight for depth, weight in DEFAULT_DEPTH_PRIOR.items()})
    for depth, weight in zip(_TRIAL_DEPTHS[weights > 0].tolist(), weights[weights > 0].tolist(), strict=True):
        blended[depth] += weight
    return frozendict(blended)


def _estimate_depth(ln_likelihood: Array, prior: Array) -> float | None:
    """Find the posterior mode of a single depth, or None if the posterior is wider than ``_MAX_DEPTH_ERR``."""
    ln_posterior = np.where(prior > 0, ln_likelihood + np.log(prior + 1e-300), -np.inf)
    index = int(ln_posterior.argmax())
    depth, posterior = _TRIAL_DEPTHS[index], np.exp(ln_posterior - ln_posterior[index])
    if np.average((_TRIAL_DEPTHS - depth) ** 2, weights=posterior) > _MAX_DEPTH_ERR**2:
        return None
    # A long list measures the depth more finely than the trial grid, so a parabola refines the maximum.
    if np.isfinite(neighbors := ln_posterior[max(index - 1, 0) : index + 2]).sum() == 3:
        below, peak, above = neighbors
        depth += TRIAL_DEPTH.step * (above - below) / (2 * (2 * peak - below - above))
    return float(round_depth(depth))
