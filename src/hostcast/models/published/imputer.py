"""Nearest-neighbor imputation of missing values."""

import numpy as np

from hostcast.numerics.arrays import Array

NEIGHBOR_COUNT = 5
_BATCH_ROW_COUNT = 256


def impute_missing(values: Array, donors: Array) -> Array:
    """Replace each NaN with the mean over the ``NEIGHBOR_COUNT`` donors that are nearest in the known features.

    Parameters
    ----------
    values : ndarray, shape (feature_count, row_count)
        A row with no known feature gets the mean of all donors.
    donors : ndarray, shape (feature_count, donor_count)
        Complete rows, at least ``NEIGHBOR_COUNT`` of them.

    Returns
    -------
    ndarray, shape (feature_count, row_count)
    """
    is_missing = np.isnan(values)
    incomplete_rows = np.flatnonzero(is_missing.any(axis=0))
    imputed, donors = values.copy(), donors.astype(np.float64)
    for start in range(0, len(incomplete_rows), _BATCH_ROW_COUNT):
        rows = incomplete_rows[start : start + _BATCH_ROW_COUNT]
        is_known = ~is_missing[:, rows].T
        # Squared Euclidean distances, without the term that is the same for every donor.
        distances = is_known @ donors**2 - 2 * np.nan_to_num(values[:, rows].T) @ donors
        nearest = np.argpartition(distances, NEIGHBOR_COUNT - 1, axis=1)[:, :NEIGHBOR_COUNT]
        means = np.where(is_known.any(axis=1), donors[:, nearest].mean(axis=2), donors.mean(axis=1, keepdims=True))
        imputed[:, rows] = np.where(is_known.T, values[:, rows], means)
    return imputed
