"""The likelihood of a row's redshift and magnitudes for each class and each trial depth."""

from functools import lru_cache

import numpy as np

from hostcast.numerics.arrays import Array, Grid
from hostcast.surveys.priors import CURVE_PEAK_MAG
from hostcast.surveys.selection import DISCOVERY_MAG, compute_discovery_likelihood
from hostcast.transients.rates import LN_REDSHIFT, PEAK_MAG, RateModel

TRIAL_DEPTH = Grid(14.0, 0.2, 66)


class DepthLikelihood:
    """p(redshift, magnitude | class, depth) of one rate model, on ``TRIAL_DEPTH``.

    Every density is normalized within its class and depth, so it holds no class fraction.

    Parameters
    ----------
    rate_model : RateModel

    Attributes
    ----------
    class_fractions : ndarray, shape (class_count, TRIAL_DEPTH.size)
        The rate model's p(class | depth).
    """

    def __init__(self, rate_model: RateModel) -> None:
        self._rate_model = rate_model
        selection = rate_model.compute_selection(TRIAL_DEPTH.nodes[:, None])
        selected_counts = rate_model.counts.sum(axis=2) @ selection.T
        self.class_fractions = selected_counts / selected_counts.sum(axis=0)
        self._selection = selection / selected_counts[..., None]
        self._redshift_probabilities = self._selection @ rate_model.counts

    def evaluate_rows(self, redshift_likelihood: Array, discovery_mag: Array) -> Array:
        """Sum over redshift and peak magnitude, for rows without light curves.

        Parameters
        ----------
        redshift_likelihood : ndarray, shape (class_count, row_count, LN_REDSHIFT.size)
            p(host and measured redshift | class, z), up to a factor for each row.
        discovery_mag : ndarray, shape (row_count,)
            NaN where unknown.

        Returns
        -------
        ndarray, shape (class_count, row_count, TRIAL_DEPTH.size)
            Up to a factor for each row.
        """
        likelihood = redshift_likelihood @ self._redshift_probabilities.mT
        mag_index = np.where(np.isnan(discovery_mag), -1, DISCOVERY_MAG.find_nearest(discovery_mag))
        for index in np.unique(mag_index[mag_index >= 0]):
            rows = np.flatnonzero(mag_index == index)
            discovery = _tabulate_discovery(tuple(self._rate_model.discovery_parameters.tolist()))[index]
            by_peak = redshift_likelihood[:, rows] @ self._rate_model.counts.mT
            likelihood[:, rows] = by_peak @ (self._selection * discovery).mT
        return likelihood

    def evaluate_curves(self, peak_weight: Array) -> Array:
        """Apply each depth's selection function to rows with light curves.

        Parameters
        ----------
        peak_weight : ndarray, shape (class_count, row_count, CURVE_PEAK_MAG.size)
            p(class, peak magnitude | curve, host) before selection, up to a factor for each row.

        Returns
        -------
        ndarray, shape (class_count, row_count, TRIAL_DEPTH.size)
            Up to a factor for each row.
        """
        return peak_weight @ self._selection[..., PEAK_MAG.find_nearest(CURVE_PEAK_MAG.nodes)].mT

    def integrate_redshifts(self, low: float, high: float) -> Array:
        """Compute the probability that a supernova's redshift lies in an interval.

        Parameters
        ----------
        low, high : float
            The bounds, which may be 0 and infinite.

        Returns
        -------
        ndarray, shape (class_count, TRIAL_DEPTH.size)
            Always positive.
        """
        bounds = np.log(np.maximum([low, high], 1e-9))[:, None]
        fraction_below = ((bounds - LN_REDSHIFT.nodes) / LN_REDSHIFT.step + 0.5).clip(0, 1)
        return self._redshift_probabilities @ (fraction_below[1] - fraction_below[0]) + 1e-12


@lru_cache(maxsize=2)
def _tabulate_discovery(parameters: tuple[float, ...]) -> Array:
    """Tabulate p(discovery magnitude | peak, depth), with shape (DISCOVERY_MAG, TRIAL_DEPTH, PEAK_MAG)."""
    tables = [compute_discovery_likelihood(np.array(parameters), depth) for depth in TRIAL_DEPTH.nodes]
    return np.stack(tables, axis=1, dtype=np.float32)
