"""Bounded samples of a table."""

import numpy as np
import polars as pl
from hypothesis import given
from hypothesis import strategies as st

from hostcast.io.batches import RowBatch
from hostcast.io.sampling import choose_sample_rows, gather_rows, sample_batches


@given(row_count=st.integers(1, 500), batch_row_count=st.integers(20, 600))
def test_a_sample_is_the_same_in_memory_and_in_batches_of_any_size(row_count, batch_row_count):
    table = RowBatch(pl.DataFrame({"row": np.arange(row_count)}))
    expected = np.sort(np.argsort(np.random.default_rng(0).random(row_count))[:50])
    assert choose_sample_rows(row_count, 50).tolist() == expected.tolist()
    assert sample_batches(table.split_rows(batch_row_count), 50).table["row"].to_list() == expected.tolist()
    assert gather_rows(table.split_rows(batch_row_count), expected).table["row"].to_list() == expected.tolist()
