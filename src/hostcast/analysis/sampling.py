"""Count and sample the classified rows of a table by bin, in bounded memory."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from hostcast.numerics.arrays import Array


@dataclass(frozen=True, kw_only=True)
class BinTally:
    """The classified rows of a table, by bin. Bin -1, outside every bin, is the last entry of an array.

    Attributes
    ----------
    predicted_counts : ndarray, shape (bin_count + 1, class_count)
        The number of rows for which each class is the most probable.
    sample_rows, sample_bins : ndarray of int
        The increasing indices of a random sample of each bin, and their bins.
    value_range : tuple of float
        The minimum and maximum of the binned column.
    """

    predicted_counts: Array
    sample_rows: Array
    sample_bins: Array
    value_range: tuple[float, float]


def assign_bins(results: pl.DataFrame, column: str | None, edges: Sequence[float]) -> Array:
    """Find the bin of each row of ``results`` by ``column``: -1 outside ``edges``, whose last one is inclusive."""
    if column is None:
        return np.full(len(results), -1)
    values = results[column].to_numpy().astype(float)
    return np.where((values >= edges[0]) & (values <= edges[-1]), np.digitize(values, edges[1:-1]), -1)


def tally_bins(
    batches: Iterable[pl.DataFrame],
    probability_columns: Sequence[str],
    column: str | None,
    edges: Sequence[float],
    max_rows_per_bin: int,
) -> BinTally:
    """Count and sample the rows with status ``ok`` in each bin, in one pass.

    Parameters
    ----------
    batches : iterable of polars.DataFrame
        The output of ``classify``.
    probability_columns : sequence of str
    column, edges
        As for ``assign_bins``.
    max_rows_per_bin : int

    Returns
    -------
    BinTally
    """
    rng, start, low, high = np.random.default_rng(0), 0, np.inf, -np.inf
    counts = np.zeros((max(len(edges), 1), len(probability_columns)), np.int64)
    sample = pl.DataFrame(schema={"row": pl.Int64, "bin": pl.Int64, "key": pl.Float64})
    for batch in batches:
        rows = np.flatnonzero(batch["status"].eq("ok").to_numpy())
        bin_index, keys = assign_bins(batch, column, edges)[rows], rng.random(len(batch))[rows]
        np.add.at(counts, (bin_index, batch.select(probability_columns).to_numpy()[rows].argmax(axis=1)), 1)
        sample = pl.concat([sample, pl.DataFrame([start + rows, bin_index, keys], sample.schema)])
        sample = sample.filter(pl.col("key").rank("ordinal").over("bin") <= max_rows_per_bin)
        if column is not None:
            values = batch[column].to_numpy()[rows].astype(float)
            low, high = np.fmin.reduce(values, initial=low), np.fmax.reduce(values, initial=high)
        start += len(batch)
    return BinTally(
        predicted_counts=counts,
        sample_rows=sample["row"].to_numpy(),
        sample_bins=sample["bin"].to_numpy(),
        value_range=(float(low), float(high)),
    )
