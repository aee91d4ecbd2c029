"""Column batches, whose last axis runs over rows; evenly spaced grids; and array primitives."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]

_MIN_CLIPPED_SIZE = 4096


@dataclass(frozen=True)
class ColumnBatch:
    """The base class of dataclasses whose fields are arrays with one entry per row on their last axis."""

    def __len__(self) -> int:
        return int(next(iter(vars(self).values())).shape[-1])

    def take(self, rows: Array) -> Self:
        """Select rows, as ``np.take`` does.

        Parameters
        ----------
        rows : ndarray of int
            Row indices, which may repeat.

        Returns
        -------
        Self
        """
        return type(self)(**{name: column.take(rows, axis=-1) for name, column in vars(self).items()})

    def put(self, rows: Array, other: Self) -> Self:
        """Copy the batch, with some rows overwritten.

        Parameters
        ----------
        rows : ndarray of int
            The indices of the rows to overwrite.
        other : Self
            One row for each of ``rows``.

        Returns
        -------
        Self
        """
        columns = {name: column.copy() for name, column in vars(self).items()}
        for name, column in columns.items():
            column[..., rows] = getattr(other, name)
        return type(self)(**columns)

    def replace(self, **columns: Array) -> Self:
        """Replace whole columns, as ``dataclasses.replace`` does.

        Parameters
        ----------
        **columns : ndarray
            The new value of each named field. Other fields are not copied.

        Returns
        -------
        Self
        """
        return replace(self, **columns)

    @classmethod
    def concatenate(cls, batches: list[Self]) -> Self:
        """Join the rows of several batches.

        Parameters
        ----------
        batches : list of Self
            At least one. A single batch is returned without a copy.

        Returns
        -------
        Self
        """
        if len(batches) == 1:
            return batches[0]
        names = [field.name for field in fields(cls)]
        return cls(**{name: np.concatenate([getattr(batch, name) for batch in batches], axis=-1) for name in names})


@dataclass(frozen=True)
class Grid:
    """Evenly spaced nodes. Values beyond either end are clamped to that end, and NaN to ``start``.

    Attributes
    ----------
    start, step : float
        The first node, and the spacing.
    size : int
        The number of nodes.
    """

    start: float
    step: float
    size: int

    @cached_property
    def nodes(self) -> Array:
        """The value at each node."""
        return self.start + self.step * np.arange(self.size)

    def locate(self, values: Array) -> tuple[Array, Array]:
        """Find the interval that contains each value.

        Parameters
        ----------
        values : ndarray

        Returns
        -------
        lower_index, fraction : ndarray
            The node below each value, and the fractional distance to the next node.
        """
        position = clamp_values((values - self.start) / self.step, 0, self.size - 1.001)
        lower_index = np.floor(position)
        return lower_index.astype(np.intp), position - lower_index

    def find_nearest(self, values: Array) -> Array:
        """Find the node nearest to each value.

        Parameters
        ----------
        values : ndarray

        Returns
        -------
        ndarray of int
        """
        return np.rint(clamp_values((values - self.start) / self.step, 0, self.size - 1)).astype(np.intp)

    def interpolate(self, tables: Array, values: Array, table_index: Array | int = 0) -> Array:
        """Interpolate linearly in tables defined on this grid.

        Parameters
        ----------
        tables : ndarray, shape (..., table_count * size)
            Tables concatenated along the last axis.
        values : ndarray
        table_index : ndarray of int, or int
            The table to read for each value, broadcast against ``values``.

        Returns
        -------
        ndarray
            The leading axes of ``tables``, followed by the broadcast shape of ``values`` and ``table_index``.
        """
        lower_index, fraction = self.locate(values)
        lower_index = lower_index + table_index * self.size
        lower_values = tables.take(lower_index, axis=-1)
        return lower_values + fraction * (tables.take(lower_index + 1, axis=-1) - lower_values)


def clamp_values(values: Array, low: float, high: float) -> Array:
    """Clip values. ``np.clip`` is five times as fast for long arrays, and has three times the overhead for short ones.

    Parameters
    ----------
    values : ndarray
    low, high : float
        Inclusive bounds.

    Returns
    -------
    ndarray
        NaN becomes ``low``.
    """
    if np.size(values) < _MIN_CLIPPED_SIZE:
        return np.fmin(np.fmax(values, low), high)
    clipped = values.clip(low, high)
    np.copyto(clipped, low, where=np.isnan(clipped))
    return clipped


def fill_nan(values: Array, default: Array | float) -> Array:
    """Replace NaN with a default.

    Parameters
    ----------
    values : ndarray
    default : ndarray or float
        Broadcast against ``values``.

    Returns
    -------
    ndarray
    """
    return np.where(np.isnan(values), default, values)


def create_nan_array(*shape: int) -> Array:
    """Create a single-precision array of NaN.

    Parameters
    ----------
    *shape : int

    Returns
    -------
    ndarray of float32
    """
    return np.full(shape, np.nan, np.float32)


def take_or_default(values: Array, indices: Array, default: float) -> Array:
    """Index ``values``, with ``default`` wherever the index is -1.

    Parameters
    ----------
    values : ndarray, shape (value_count,)
        May be empty.
    indices : ndarray of int
        From -1 to ``value_count - 1``.
    default : float or int
        Must be representable in the dtype of ``values``.

    Returns
    -------
    ndarray
        With the shape of ``indices`` and the dtype of ``values``.
    """
    return np.concatenate([values, np.array([default], values.dtype)])[indices]


def find_connected_components(first: Array, second: Array, node_count: int) -> Array:
    """Label the connected components of an undirected graph.

    Parameters
    ----------
    first, second : ndarray of int, shape (edge_count,)
        The two nodes of each edge.
    node_count : int
        The number of nodes.

    Returns
    -------
    ndarray of int, shape (node_count,)
        The lowest node index in each node's component.
    """
    root = np.arange(node_count)
    while (root[first] != root[second]).any():
        np.minimum.at(root, np.maximum(root[first], root[second]), np.minimum(root[first], root[second]))
        while (root[root] != root).any():
            root = root[root]
    return root


def sum_by_group(group_index: Array, values: Array, group_count: int) -> Array:
    """Sum the rows that belong to each group.

    Parameters
    ----------
    group_index : ndarray of int, shape (row_count,)
    values : ndarray, shape (column_count, row_count)
    group_count : int

    Returns
    -------
    ndarray of float64, shape (column_count, group_count)
    """
    return np.array([np.bincount(group_index, row, group_count) for row in values], dtype=np.float64)


def find_group_argmax(group_index: Array, values: Array, group_count: int) -> Array:
    """Find the row with the largest value in each group.

    Parameters
    ----------
    group_index : ndarray of int, shape (row_count,)
    values : ndarray of float, shape (row_count,)
    group_count : int

    Returns
    -------
    ndarray of int, shape (group_count,)
        The first such row if there are several, and -1 for an empty group.
    """
    group_max = np.full(group_count, -np.inf, values.dtype)
    np.maximum.at(group_max, group_index, values)
    argmax_indices = np.flatnonzero(values == group_max[group_index])
    index = np.full(group_count, len(values))
    np.minimum.at(index, group_index[argmax_indices], argmax_indices)
    return np.where(index < len(values), index, -1)


def prune_weights(weights: Array, threshold: Array | float) -> Array:
    """Set negligible weights to zero continuously, so that rounding at the threshold cannot change a result.

    Parameters
    ----------
    weights : ndarray
    threshold : ndarray or float

    Returns
    -------
    ndarray
        0 up to ``threshold``, unchanged from ``2 * threshold``, and linear in between.
    """
    return np.minimum(weights, np.maximum(2 * (weights - threshold), 0))


def compute_sigmoid(values: Array) -> Array:
    """Compute the logistic function without overflow.

    Parameters
    ----------
    values : ndarray
        Clamped to ±80. NaN becomes -80.

    Returns
    -------
    ndarray
    """
    return 1 / (1 + np.exp(-clamp_values(values, -80, 80)))
