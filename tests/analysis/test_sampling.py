"""Counts and samples by bin."""

import numpy as np
import polars as pl

from hostcast.analysis.sampling import tally_bins


def test_tally_counts_every_row_and_samples_each_bin():
    values = np.r_[np.full(490, 0.5), np.full(6, 1.5), np.full(4, 7.0)]
    results = pl.DataFrame({"status": ["invalid_input"] + ["ok"] * 499, "p_a": 0.2, "p_b": 0.8, "value": values})
    tally = tally_bins(results.iter_slices(64), ["p_a", "p_b"], "value", [0, 1, 2], 20)
    assert tally.predicted_counts.tolist() == [[0, 489], [0, 6], [0, 4]]
    assert tally.sample_bins.tolist() == [0] * 20 + [1] * 6 + [-1] * 4
    assert tally.sample_rows[20:].tolist() == list(range(490, 500))
    assert tally.value_range == (0.5, 7.0)
