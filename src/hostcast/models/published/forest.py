"""A random forest on four features, stored as plain arrays and evaluated in NumPy.

A plain traversal gathers three values per step: the node's feature index, the row's value of that feature, and the
threshold. Packing a row into one 64-bit word reduces this to one gather and one subtraction.

- Each feature is quantized to 15 bits and stored in its own 16-bit lane, whose top bit, the guard bit, is set.
  Four lanes fill the word, which is why ``FEATURE_COUNT`` cannot exceed 4.
- A node's key holds its threshold in the lane of the feature that it tests, and zero in the other lanes.
- In ``word - key`` that lane is ``0x8000 + value - threshold``. Its guard bit stays set if ``value >= threshold``,
  and is borrowed otherwise. A threshold is below 0x8000, so the borrow never reaches the next lane.
- A row therefore goes to the right child exactly when all four guard bits are still set.

For example, the value 5 gives 0x8005 - 3 = 0x8002 (right) against the threshold 3, and 0x7FFE (left) against 7.

A leaf has the key 0, so every row goes right, and its right child is defined as the leaf itself. Rows that have reached
a leaf can thus take further steps with the others, with no mask.
"""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from hostcast.numerics.arrays import Array

FEATURE_COUNT = 4
_LEVEL_COUNT = 2**15 - 1
_LANE_SHIFTS = 16 * np.arange(FEATURE_COUNT, dtype=np.uint64)
_GUARD_BITS = np.uint64(0x8000_8000_8000_8000)
#: The number of (tree, row) pairs that are traversed together, chosen to fit in the CPU cache.
_BATCH_PAIR_COUNT = 65_536
#: The number of steps before pairs at a leaf are first removed from a batch, and between later removals.
_INITIAL_STEP_COUNT, _LATER_STEP_COUNT = 9, 4


def quantize_features(features: Array, bounds: Array) -> Array:
    """Map features linearly to the 15-bit integers on which the trees are trained.

    Parameters
    ----------
    features : ndarray, shape (FEATURE_COUNT, row_count)
    bounds : ndarray, shape (2, FEATURE_COUNT)
        The lower and upper bound to which each feature is clipped.

    Returns
    -------
    ndarray of uint64, shape (FEATURE_COUNT, row_count)
        From 0 to 32,766.
    """
    low, high = bounds[:, :, None]
    return np.rint(np.clip((features - low) / (high - low), 0, 1) * (_LEVEL_COUNT - 1)).astype(np.uint64)


@dataclass(frozen=True, kw_only=True)
class Forest:
    """Concatenated decision trees, each in breadth-first order, which makes child indices implicit.

    Attributes
    ----------
    roots : ndarray of int, shape (tree_count,)
        The index of each tree's first node.
    kinds : ndarray of uint8, shape (node_count,)
        For a split, the feature that it tests. For a leaf, ``FEATURE_COUNT`` plus its class.
    thresholds : ndarray of uint16, shape (split_count,)
        For each split, the lowest quantized value that goes to the right child.
    bounds : ndarray, shape (2, FEATURE_COUNT)
        The argument of ``quantize_features``.
    class_count : int
    """

    roots: Array = field(metadata={"key": "roots"})
    kinds: Array = field(metadata={"key": "kinds"})
    thresholds: Array = field(metadata={"key": "thresholds"})
    bounds: Array = field(metadata={"key": "bounds"})
    class_count: int = field(metadata={"key": "classes"})

    @cached_property
    def _node_tables(self) -> tuple[Array, Array]:
        """Each node's key and the index of its left child. The right child is the next node."""
        splits = np.flatnonzero(self.kinds < FEATURE_COUNT)
        keys, left_children = np.zeros(len(self.kinds), np.uint64), np.arange(len(self.kinds)) - 1
        keys[splits] = self.thresholds.astype(np.uint64) << _LANE_SHIFTS[self.kinds[splits]]
        # A left child is preceded by the two children of every earlier split, and by every root so far.
        left_children[splits] = 2 * np.arange(len(splits)) + self.roots.searchsorted(splits, "right")
        return keys, left_children

    def predict_probabilities(self, features: Array) -> Array:
        """Compute the fraction of trees that vote for each class.

        Parameters
        ----------
        features : ndarray, shape (FEATURE_COUNT, row_count)
            Not quantized.

        Returns
        -------
        ndarray, shape (class_count, row_count)
        """
        words = (quantize_features(features, self.bounds) << _LANE_SHIFTS[:, None]).sum(axis=0) | _GUARD_BITS
        row_count = len(words)
        votes = np.zeros(self.class_count * row_count, np.intp)
        batch_tree_count = max(_BATCH_PAIR_COUNT // max(row_count, 1), 1)
        for start in range(0, len(self.roots), batch_tree_count):
            roots = self.roots[start : start + batch_tree_count]
            rows = np.tile(np.arange(row_count), len(roots))
            leaves = self._find_leaves(np.repeat(roots.astype(np.intp), row_count), np.tile(words, len(roots)))
            class_index = (self.kinds.take(leaves) - FEATURE_COUNT).astype(np.intp)
            votes += np.bincount(class_index * row_count + rows, minlength=len(votes))
        return votes.reshape(self.class_count, row_count) / len(self.roots)

    def _find_leaves(self, nodes: Array, words: Array, step_count: int = _INITIAL_STEP_COUNT) -> Array:
        """Descend from each of ``nodes`` to the leaf that the packed row in ``words`` reaches."""
        keys, left_children = self._node_tables
        for _ in range(step_count):
            difference = keys.take(nodes, mode="wrap")
            np.subtract(words, difference, out=difference)
            difference &= _GUARD_BITS
            nodes = left_children.take(nodes, mode="wrap")
            nodes += difference == _GUARD_BITS
        unfinished = np.flatnonzero(self.kinds.take(nodes) < FEATURE_COUNT)
        if len(unfinished):
            nodes[unfinished] = self._find_leaves(nodes.take(unfinished), words.take(unfinished), _LATER_STEP_COUNT)
        return nodes
