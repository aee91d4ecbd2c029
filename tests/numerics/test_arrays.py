"""Array primitives, against plain Python and SciPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays, from_dtype
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from hostcast.numerics.arrays import find_connected_components, take_or_default


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int8, np.int64, np.bool_])
@given(data=st.data())
def test_take_or_default_matches_list_indexing_and_keeps_dtype(dtype, data):
    values = data.draw(arrays(dtype, st.integers(0, 8)))
    indices = data.draw(arrays(np.intp, st.integers(0, 12), elements=st.integers(-1, len(values) - 1)))
    default = data.draw(from_dtype(np.dtype(dtype))).item()
    expected = np.array([default if index == -1 else values[index] for index in indices], dtype)
    np.testing.assert_array_equal(take_or_default(values, indices, default), expected, strict=True)


def assert_components_match_scipy(first, second, node_count):
    graph = coo_array((np.ones(len(first)), (first, second)), shape=(node_count, node_count))
    labels = connected_components(graph, directed=False)[1].tolist()
    lowest_nodes = [labels.index(label) for label in labels]
    assert find_connected_components(first, second, node_count).tolist() == lowest_nodes


@given(node_count=st.integers(1, 40), data=st.data())
def test_connected_components_match_scipy(node_count, data):
    nodes = st.integers(0, node_count - 1)
    edges = np.array(data.draw(st.lists(st.tuples(nodes, nodes), max_size=60)), np.intp).reshape(-1, 2)
    assert_components_match_scipy(*edges.T, node_count)


@given(st.permutations(range(60)))
def test_connected_components_of_long_paths_match_scipy(nodes):
    paths = np.reshape(nodes, (2, -1))
    assert_components_match_scipy(paths[:, :-1].ravel(), paths[:, 1:].ravel(), len(nodes))
