"""The weighted hierarchical cross-entropy (WHXE) of Villar et al. (2025), on any tree of classes."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from hostcast.numerics.arrays import Array
from hostcast.transients.taxonomy import Taxonomy


def encode_labels(taxonomy: Taxonomy, labels: Sequence[str]) -> Array:
    """Convert class names to node indices.

    Parameters
    ----------
    taxonomy : Taxonomy
    labels : sequence of str
        Names of leaves or inner nodes.

    Returns
    -------
    ndarray of int, shape (row_count,)
        Indices into ``taxonomy.nodes``.
    """
    return np.array([taxonomy.nodes.index(label) for label in labels], np.intp)


def compute_class_weights(taxonomy: Taxonomy, labels: Array) -> Array:
    """Compute the WHXE weight of each node.

    Parameters
    ----------
    taxonomy : Taxonomy
    labels : ndarray of int, shape (row_count,)
        Indices into ``taxonomy.nodes``.

    Returns
    -------
    ndarray, shape (node_count,)
        W = N / (K · n), for N rows, K distinct labels, and n rows labeled with the node or one of its descendants.
    """
    subtree_counts = np.bincount(labels, minlength=len(taxonomy.nodes)) @ taxonomy.paths
    return len(labels) / (len(np.unique(labels)) * np.maximum(subtree_counts, 1))


def whxe(
    logits: ArrayLike,
    labels: ArrayLike,
    taxonomy: Taxonomy,
    *,
    weights: ArrayLike | None = None,
    alpha: float = 0.5,
) -> jax.Array:
    """Compute the weighted hierarchical cross-entropy.

    The loss of a row with label y is −W(y) · Σ exp(−α · depth(c)) · ln p(c | parent), summed over the nodes c on the
    path from the root to y.

    Parameters
    ----------
    logits : array_like, shape (row_count, node_count)
    labels : array_like of int, shape (row_count,)
        Indices into ``taxonomy.nodes``. Inner nodes are allowed.
    taxonomy : Taxonomy
    weights : array_like, shape (node_count,), optional
        W of each node, as from ``compute_class_weights``. Defaults to 1.
    alpha : float
        The decay rate α of a node's contribution with its depth.

    Returns
    -------
    jax.Array
        The mean over rows, a scalar.
    """
    labels = jnp.asarray(labels)
    path_weights = jnp.asarray(taxonomy.paths * np.exp(-alpha * taxonomy.depths))[labels]
    losses = -(path_weights * compute_log_conditionals(jnp.asarray(logits), taxonomy)).sum(axis=1)
    return (losses if weights is None else losses * jnp.asarray(weights)[labels]).mean()


def compute_log_conditionals(logits: jax.Array, taxonomy: Taxonomy) -> jax.Array:
    """Compute ln p(node | parent) as a log-softmax among siblings.

    Parameters
    ----------
    logits : jax.Array, shape (row_count, node_count)
    taxonomy : Taxonomy

    Returns
    -------
    jax.Array, shape (row_count, node_count)
    """
    return logits - jax.nn.logsumexp(logits[:, None, :], axis=2, where=taxonomy.siblings > 0)


def reweight_logits(logits: jax.Array, ln_factors: jax.Array, taxonomy: Taxonomy) -> jax.Array:
    """Compute the node logits after multiplying each leaf's probability by a factor.

    Parameters
    ----------
    logits : jax.Array, shape (row_count, node_count)
    ln_factors : jax.Array, shape (row_count, leaf_count)
    taxonomy : Taxonomy

    Returns
    -------
    jax.Array, shape (row_count, node_count)
    """
    leaf_logits = compute_log_conditionals(logits, taxonomy) @ taxonomy.leaf_paths.T + ln_factors
    return jax.nn.logsumexp(leaf_logits[:, None, :], axis=2, where=taxonomy.leaf_paths.T > 0)
