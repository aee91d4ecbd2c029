"""p(class, redshift) for each row, from its survey's depth and its discovery magnitude."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from math import isfinite
from typing import Self

import numpy as np

from hostcast.numerics.arrays import Array, Grid, fill_nan
from hostcast.surveys.depths import complete_fractions
from hostcast.surveys.selection import DISCOVERY_MAG, compute_discovery_likelihood
from hostcast.transients.rates import LN_REDSHIFT, PEAK_MAG, RateModel

#: The prior probability of each depth, for a row whose survey is unknown. Most transients come from shallow surveys
#: such as ZTF, or from Rubin, and few from the depths between.
DEFAULT_DEPTH_PRIOR = frozendict(
    {18.6: 0.8}
    | dict.fromkeys((19.0, 19.5, 20.0, 20.5, 21.0, 21.5, 22.0), 0.004)
    | {22.5: 0.036, 23.0: 0.05, 23.5: 0.046, 24.0: 0.028, 24.5: 0.008, 25.0: 0.004}
)
#: The peak magnitudes over which a light curve's likelihood is summed. They are nodes of PEAK_MAG.
CURVE_PEAK_MAG = Grid(8.2, 0.3, 68)
#: The probability at any node of ln z of a luminosity that the rate model rules out, such as from a wrong redshift.
_OUTLIER_PROBABILITY = 1e-7
_DEPTH_STEPS_PER_MAG = 20
#: Keeps densities above zero in single precision at redshifts where a survey detects nothing.
_RELATIVE_DENSITY_FLOOR = 1e-18
#: Each list that is fitted with weights over depths needs up to 70 of these tables, of 0.5 MB each.
_get_discovery_likelihood = lru_cache(maxsize=80)(compute_discovery_likelihood)


@dataclass(frozen=True)
class RowPriors:
    """Tables of p(class, ln z) on ``LN_REDSHIFT``, and the table that each row uses.

    Attributes
    ----------
    by_class : ndarray, shape (class_count, table_count * LN_REDSHIFT.size)
        The tables, concatenated. Each is a density per unit of ln z.
    total : ndarray, shape (table_count * LN_REDSHIFT.size,)
        p(ln z), for association: ``by_class`` summed over classes, except as in ``add_curve_tables``.
    table_index : ndarray of int, shape (row_count,)
    first_curve_table : int or None
        The tables from this index on are conditioned on a light curve.
    """

    by_class: Array
    total: Array
    table_index: Array
    first_curve_table: int | None = None

    def take(self, rows: Array) -> Self:
        """Select rows without copying the tables.

        Parameters
        ----------
        rows : ndarray of int
            Row indices, which may repeat.

        Returns
        -------
        RowPriors
        """
        return replace(self, table_index=self.table_index[rows])

    def get_tables(self) -> Array:
        """Get a copy of each row's table, with shape (class_count, row_count, LN_REDSHIFT.size)."""
        return self.by_class.reshape(len(self.by_class), -1, LN_REDSHIFT.size).take(self.table_index, axis=1)

    def add_curve_tables(self, rows: Array, density: Array, p_supernova: Array) -> Self:
        """Give some rows tables of their own, which are conditioned on their light curves.

        Parameters
        ----------
        rows : ndarray of int
        density : ndarray, shape (class_count, len(rows), LN_REDSHIFT.size)
            p(class, ln z | curve), normalized.
        p_supernova : ndarray, shape (len(rows),)
            The curve measures a redshift only if it is a supernova's. Otherwise ``total`` stays as it was, so that
            a nova keeps its nearby host.

        Returns
        -------
        RowPriors
        """
        first_curve_table, table_index = len(self.total) // LN_REDSHIFT.size, self.table_index.copy()
        table_index[rows] = first_curve_table + np.arange(len(rows))
        by_class = np.hstack([self.by_class, density.reshape(len(density), -1)])
        without_curve = self.total.reshape(-1, LN_REDSHIFT.size)[self.table_index[rows]]
        with_curve = without_curve + p_supernova[:, None] * (density.sum(axis=0) - without_curve)
        total = np.concatenate([self.total, np.maximum(with_curve, _RELATIVE_DENSITY_FLOOR).ravel()])
        return type(self)(by_class, total, table_index, first_curve_table)

    def compute_class_density(self, ln_redshift: Array) -> Array:
        """Interpolate p(class, ln z) at one redshift per row.

        Parameters
        ----------
        ln_redshift : ndarray, shape (row_count,)

        Returns
        -------
        ndarray, shape (class_count, row_count)
        """
        return LN_REDSHIFT.interpolate(self.by_class, ln_redshift, self.table_index)

    def compute_density(self, ln_redshift: Array) -> Array:
        """Interpolate p(ln z), summed over classes.

        Parameters
        ----------
        ln_redshift : ndarray, shape (..., row_count)

        Returns
        -------
        ndarray, shape (..., row_count)
        """
        return LN_REDSHIFT.interpolate(self.total, ln_redshift, self.table_index)

    def compute_fractions(self) -> Array:
        """Compute p(class), marginalized over redshift, with shape (class_count, row_count)."""
        class_sums = self.by_class.reshape(len(self.by_class), -1, LN_REDSHIFT.size).sum(axis=2)
        return (class_sums / class_sums.sum(axis=0)).take(self.table_index, axis=1)

    def sample_classes_on_grid(self, ln_redshift: Array) -> Array:
        """Read p(class, ln z) as ``sample_on_grid`` does: (class_count, node_count, row_count or 1)."""
        tables = self.by_class.reshape(len(self.by_class), -1, LN_REDSHIFT.size)
        index = self.table_index[:1] if np.ptp(self.table_index) == 0 else self.table_index
        return tables[..., LN_REDSHIFT.find_nearest(ln_redshift)].mT.take(index, axis=2)

    def sample_on_grid(self, ln_redshift: Array) -> Array:
        """Read p(ln z) at the same redshifts for every row.

        Parameters
        ----------
        ln_redshift : ndarray, shape (node_count,)
            Rounded to the nearest nodes of ``LN_REDSHIFT``.

        Returns
        -------
        ndarray, shape (node_count, row_count)
        """
        tables = self.total.reshape(-1, LN_REDSHIFT.size)
        return tables[:, LN_REDSHIFT.find_nearest(ln_redshift)].T.take(self.table_index, axis=1)


def round_depth(depth: Array) -> Array:
    """Round depths to the step at which priors are tabulated.

    Parameters
    ----------
    depth : ndarray
        Peak r magnitudes. NaN is preserved.

    Returns
    -------
    ndarray
        Multiples of 0.05 mag.
    """
    return np.rint(depth * _DEPTH_STEPS_PER_MAG) / _DEPTH_STEPS_PER_MAG


def is_rounded_depth(depth: Array) -> Array:
    """Test whether each depth is a value of ``round_depth``, to the precision of a 32-bit float."""
    return np.abs(round_depth(depth) - depth) < 1e-3


def tabulate_curve_prior(rate_model: RateModel) -> tuple[Array, Array]:
    """Factor a rate model, before selection, on the grid of the light-curve term.

    Parameters
    ----------
    rate_model : RateModel

    Returns
    -------
    ln_counts : ndarray, shape (class_count, CURVE_PEAK_MAG.size)
        ln p(class, peak magnitude), up to a constant.
    redshift_prior : ndarray, shape (class_count, CURVE_PEAK_MAG.size, LN_REDSHIFT.size)
        The probability of each node of ln z, given the class and the peak magnitude.
    """
    counts = rate_model.counts[:, PEAK_MAG.find_nearest(CURVE_PEAK_MAG.nodes)]
    total = counts.sum(axis=2)
    return np.log(total).astype(np.float32), (counts / total[..., None] + _OUTLIER_PROBABILITY).astype(np.float32)


class SurveyPriors:
    """Builds ``RowPriors`` from a rate model, and caches the tables of each depth.

    Parameters
    ----------
    rate_model : RateModel
    fractions : ndarray, shape (class_count,), optional
        The user's class fractions. NaN, the default, leaves a class to ``rate_model``.
    depth_weights : mapping of float to float
        The prior probability of each depth, for a row that has none.
    """

    def __init__(
        self,
        rate_model: RateModel,
        fractions: Array | None = None,
        depth_weights: Mapping[float, float] = DEFAULT_DEPTH_PRIOR,
    ) -> None:
        self._rate_model, self.depth_weights = rate_model, depth_weights
        self._fractions = np.full(len(rate_model.templates), np.nan) if fractions is None else fractions
        self._get_tables = lru_cache(maxsize=128)(self._compute_tables)
        self._get_mean_depths = lru_cache(self._compute_mean_depths)
        self._get_ln_mag_prior = lru_cache(maxsize=512)(self._compute_ln_mag_prior)

    def replace_depth_weights(self, depth_weights: Mapping[float, float]) -> Self:
        """Copy the priors, with ``depth_weights`` for the rows that have no depth."""
        return type(self)(self._rate_model, self._fractions, depth_weights)

    def complete_class_fractions(self, default_fractions: Array) -> Array:
        """Apply the user's class fractions to each column of ``default_fractions``: (class_count, depth_count)."""
        return np.stack([complete_fractions(self._fractions, column) for column in default_fractions.T], axis=1)

    def build_for_depth(self, depth: float, row_count: int = 1) -> RowPriors:
        """Build priors for rows of one survey, without discovery magnitudes.

        Parameters
        ----------
        depth : float
            The peak r magnitude of half completeness. NaN averages over ``depth_weights``.
        row_count : int

        Returns
        -------
        RowPriors
        """
        return self.build_for_rows(np.full(row_count, depth), np.full(row_count, np.nan))

    def build_for_rows(self, depth: Array, discovery_mag: Array) -> RowPriors:
        """Build p(class, ln z | depth, discovery_mag) for each row.

        Parameters
        ----------
        depth : ndarray, shape (row_count,)
            From ``round_depth``. NaN averages over ``depth_weights``.
        discovery_mag : ndarray, shape (row_count,)
            NaN where unknown.

        Returns
        -------
        RowPriors
        """
        depths, table_index = _group_by_depth(depth)
        is_mag_missing = np.isnan(discovery_mag)
        has_mags = not is_mag_missing.all()
        if has_mags:
            mag_index = np.where(is_mag_missing, 0, 1 + DISCOVERY_MAG.find_nearest(discovery_mag))
            table_index = table_index * (DISCOVERY_MAG.size + 1) + mag_index
        depth_tables = [self._get_tables(value, has_mags) for value in depths]
        tables = depth_tables[0] if len(depth_tables) == 1 else np.concatenate(depth_tables, axis=1)
        return RowPriors(tables[:-1], tables[-1], table_index)

    def build_for_curves(self, depth: Array) -> tuple[Array, Array]:
        """Build the prior on class, peak magnitude and redshift that a light curve's likelihood multiplies.

        Parameters
        ----------
        depth : ndarray, shape (row_count,)
            From ``round_depth``. NaN averages over ``depth_weights``.

        Returns
        -------
        ln_mag_prior : ndarray, shape (class_count, row_count or 1, CURVE_PEAK_MAG.size)
        redshift_prior : ndarray
            See ``tabulate_curve_prior``.
        """
        depths, depth_index = _group_by_depth(depth)
        ln_mag_prior = np.stack([self._get_ln_mag_prior(value) for value in depths], axis=1)
        return ln_mag_prior if len(depths) == 1 else ln_mag_prior[:, depth_index], self._curve_prior[1]

    def estimate_depths(self, redshift: Array, mag: Array) -> Array:
        """Compute the posterior mean of each row's depth under ``depth_weights``.

        Parameters
        ----------
        redshift, mag : ndarray, shape (row_count,)
            The best estimate of the redshift, and the discovery magnitude. NaN where unknown.

        Returns
        -------
        ndarray, shape (row_count,)
            From ``round_depth``.
        """
        mag_index = np.where(np.isnan(mag), 0, 1 + DISCOVERY_MAG.find_nearest(mag))
        redshift_index = np.where(np.isnan(redshift), 0, 1 + LN_REDSHIFT.find_nearest(np.log(redshift)))
        return self._get_mean_depths(bool(mag_index.any()))[mag_index, redshift_index]

    def _compute_mean_depths(self, has_mags: bool) -> Array:
        """Tabulate the mean depth by magnitude and redshift. The first row and column are for an unknown value."""
        counts = self._rate_model.counts
        counts = np.concatenate([counts.sum(axis=2, keepdims=True), counts], axis=2)
        total, moment = np.zeros((2, len(counts), 1 + has_mags * DISCOVERY_MAG.size, PEAK_MAG.size))
        for trial_depth, kernel in self._iterate_kernels(None, has_mags):
            total += kernel
            moment += trial_depth * kernel
        return round_depth((moment @ counts).sum(axis=0) / (total @ counts).sum(axis=0))

    @cached_property
    def _curve_prior(self) -> tuple[Array, Array]:
        return tabulate_curve_prior(self._rate_model)

    def _compute_ln_mag_prior(self, depth: float | None) -> Array:
        selection = np.sum(list(self._compute_selections(depth).values()), axis=0)
        ln_selection = np.log(selection[:, PEAK_MAG.find_nearest(CURVE_PEAK_MAG.nodes)] + 1e-300)
        return (self._curve_prior[0] + ln_selection).astype(np.float32)

    def _compute_selections(self, depth: float | None) -> dict[float, Array]:
        """For each depth, weight its selection function by its prior and the class fractions: (class, PEAK_MAG)."""
        counts_by_peak, selections = self._rate_model.counts.sum(axis=2), {}
        for trial_depth, probability in self.depth_weights.items() if depth is None else [(depth, 1.0)]:
            selection = self._rate_model.compute_selection(trial_depth)
            selected_counts = counts_by_peak @ selection
            class_scale = probability * complete_fractions(self._fractions, selected_counts) / selected_counts
            selections[trial_depth] = class_scale[:, None] * selection
        return selections

    def _iterate_kernels(self, depth: float | None, has_mags: bool) -> Iterator[tuple[float, Array]]:
        """Yield each depth, and its selection times the likelihood of each magnitude: (class, table, PEAK_MAG)."""
        parameters = tuple(self._rate_model.discovery_parameters.tolist())
        for trial_depth, selection in self._compute_selections(depth).items():
            likelihoods = [np.ones((1, PEAK_MAG.size))]
            if has_mags:
                likelihoods.append(_get_discovery_likelihood(parameters, trial_depth))
            yield trial_depth, selection[:, None] * np.vstack(likelihoods)

    def _compute_tables(self, depth: float | None, has_mags: bool) -> Array:
        """Tabulate one depth, or ``depth_weights`` for None, with a row per class and a last row for their sum.

        The first table is for no magnitude. With ``has_mags``, one follows for each node of ``DISCOVERY_MAG``.
        """
        # The host term does not depend on depth, so this sum weights each depth by its posterior for the row.
        tables = sum(kernel for _, kernel in self._iterate_kernels(depth, has_mags)) @ self._rate_model.counts
        tables /= tables.sum(axis=(0, 2), keepdims=True) * LN_REDSHIFT.step
        tables += _RELATIVE_DENSITY_FLOOR * tables.sum(axis=2, keepdims=True)
        tables = tables.reshape(len(tables), -1)
        return np.vstack([tables, tables.sum(axis=0)]).astype(np.float32)


def _group_by_depth(depth: Array) -> tuple[list[float | None], Array]:
    """Return the distinct depths, with None for NaN or for no rows, and each row's index into them."""
    sort_keys = fill_nan(depth, -np.inf)  # unlike NaN, -inf is equal to itself
    if (sort_keys == sort_keys[:1]).all():
        distinct_keys, depth_index = sort_keys[:1], np.zeros(len(depth), np.intp)
    else:
        distinct_keys, depth_index = np.unique(sort_keys, return_inverse=True)
    return [key if isfinite(key) else None for key in distinct_keys.tolist()] or [None], depth_index
