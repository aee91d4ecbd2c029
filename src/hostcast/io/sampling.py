"""Bounded, reproducible samples of a table's rows."""

from collections.abc import Iterable

import numpy as np

from hostcast.io.batches import RowBatch
from hostcast.numerics.arrays import Array


def choose_sample_rows(row_count: int, max_row_count: int) -> Array:
    """Choose the increasing indices of the rows that ``sample_batches`` draws from a table of ``row_count`` rows."""
    if row_count <= max_row_count:
        return np.arange(row_count)
    keys = np.random.default_rng(0).random(row_count)
    return np.flatnonzero(keys <= np.partition(keys, max_row_count - 1)[max_row_count - 1])


def sample_batches(batches: Iterable[RowBatch], max_row_count: int) -> RowBatch:
    """Draw a uniform sample in one pass, which does not depend on the sizes of the batches.

    Parameters
    ----------
    batches : iterable of RowBatch
        At least one.
    max_row_count : int

    Returns
    -------
    RowBatch
        In input order.
    """
    rng, sample, keys = np.random.default_rng(0), list[RowBatch](), np.zeros(0)
    for batch in batches:
        batch_keys = rng.random(len(batch))
        candidates = np.flatnonzero(batch_keys < (keys.max() if len(keys) == max_row_count else 1))
        keys = np.concatenate([keys, batch_keys[candidates]])
        kept = np.sort(np.argsort(keys)[:max_row_count])
        sample, keys = [RowBatch.concatenate([*sample, batch[candidates]])[kept]], keys[kept]
    return sample[0]


def gather_rows(batches: Iterable[RowBatch], rows: Array) -> RowBatch:
    """Select the increasing indices ``rows`` from the table that ``batches`` make up."""
    parts, start = [], 0
    for batch in batches:
        parts.append(batch[rows[slice(*np.searchsorted(rows, [start, start + len(batch)]))] - start])
        start += len(batch)
    return RowBatch.concatenate(parts)
