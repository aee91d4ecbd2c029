"""``PointStore`` against plain indexing, in memory and in its temporary file."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hostcast.inputs import point_store
from hostcast.lightcurves.points import Points

POINT_COUNT = 60


@pytest.mark.parametrize("max_memory_bytes", [100, 10**6])
@given(runs=st.lists(st.tuples(st.integers(0, POINT_COUNT - 10), st.integers(0, 10)), max_size=12))
def test_read_runs_matches_indexing(max_memory_bytes, runs):
    index = np.arange(POINT_COUNT)
    points = Points(
        transient_index=index, mjd=60_000.123_456 + index, wavelength_nm=index + 400.0, flux=-index, flux_err=index + 1
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(point_store, "_MAX_MEMORY_BYTES", max_memory_bytes)
        store = point_store.PointStore()
    for part in np.split(index, 3):
        store.append_points(points.take(part))
    start_index, length = np.array(runs, np.intp).reshape(-1, 2).T
    expected = sorted(
        (row, 60_000.123_456 + item, -item)
        for row, (start, count) in enumerate(runs)
        for item in range(start, start + count)
    )
    for copy in (store, pickle.loads(pickle.dumps(store))):
        actual = copy.read_runs(start_index, length, np.arange(len(runs)))
        assert sorted(zip(actual.transient_index, actual.mjd, actual.flux, strict=True)) == expected
