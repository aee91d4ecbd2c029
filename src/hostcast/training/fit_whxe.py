"""Fit the classifier of Villar et al. (2025)."""

from dataclasses import replace

import jax
import numpy as np

from hostcast.models.default import DefaultModel
from hostcast.models.published.imputer import NEIGHBOR_COUNT
from hostcast.models.published.whxe import (
    WhxeModel,
    build_imputed_inputs,
    build_observed_features,
    build_redshift_inputs,
)
from hostcast.numerics.arrays import Array, fill_nan
from hostcast.numerics.mlp import Network
from hostcast.training.losses import compute_class_weights, whxe
from hostcast.training.optimizer import Batch, Schedule, fit_members
from hostcast.training.samples import Sample
from hostcast.transients.taxonomy import Taxonomy

_SCHEDULE = Schedule((32,), step_count=2000, batch_size=256, learning_rate=5e-3, weight_decay=0.3)
_MAX_DONOR_COUNT = 2000
_MIN_REDSHIFT_ROW_COUNT = 30


def fit_weighted(
    features: Array, label: Array, weights: Array, taxonomy: Taxonomy, rng: np.random.Generator, starts: int
) -> list[Network]:
    """Fit networks with one hidden layer by minimizing the WHXE.

    Parameters
    ----------
    features : ndarray, shape (feature_count, row_count)
    label : ndarray of int, shape (row_count,)
        Index into ``taxonomy.nodes``.
    weights : ndarray, shape (node_count,)
        The WHXE weight of each node.
    taxonomy : Taxonomy
    rng : numpy.random.Generator
    starts : int
        Number of random initializations.

    Returns
    -------
    list of Network
        One per initialization.
    """

    def compute_loss(logits: jax.Array, batch: Batch, _: jax.Array) -> jax.Array:
        return whxe(logits, batch["label"], taxonomy, weights=weights)

    data = {"features": features.T.astype(np.float32), "label": label}
    return fit_members(data, len(taxonomy.nodes), compute_loss, replace(_SCHEDULE, member_count=starts), rng)[0]


def fit_whxe(
    sample: Sample, taxonomy: Taxonomy, base: DefaultModel, rng: np.random.Generator, *, starts: int = 1
) -> list[WhxeModel]:
    """Fit the host networks of the WHXE classifier, with and without redshift.

    Parameters
    ----------
    sample : Sample
        The network with redshift is fitted only if at least 30 rows have one.
    taxonomy : Taxonomy
    base : DefaultModel
        Stored in the model, for association and host properties.
    rng : numpy.random.Generator
    starts : int
        Number of random initializations.

    Returns
    -------
    list of WhxeModel
        One per initialization, without light-curve networks.
    """
    hosts, label = sample.hosts, sample.label
    donors = _select_donors(build_observed_features(hosts), rng)
    inputs, weights = build_imputed_inputs(hosts, donors), compute_class_weights(taxonomy, label)
    networks_without_redshift = fit_weighted(inputs, label, weights, taxonomy, rng, starts)
    rows = np.flatnonzero(~np.isnan(hosts.redshift))
    inputs_with_redshift = np.vstack([inputs[:, rows], build_redshift_inputs(inputs[:, rows], hosts.redshift[rows])])
    networks_with_redshift = (
        fit_weighted(inputs_with_redshift, label[rows], weights, taxonomy, rng, starts)
        if len(rows) >= _MIN_REDSHIFT_ROW_COUNT
        else [None] * starts
    )
    class_counts = np.bincount(label, minlength=len(taxonomy.nodes))[taxonomy.leaf_nodes] + 0.5
    return [
        WhxeModel(
            taxonomy=taxonomy,
            fractions=class_counts / class_counts.sum(),
            base=base,
            donors=donors,
            weights=weights[taxonomy.leaf_nodes],
            with_redshift=with_redshift,
            without_redshift=without_redshift,
        )
        for with_redshift, without_redshift in zip(networks_with_redshift, networks_without_redshift, strict=True)
    ]


def _select_donors(features: Array, rng: np.random.Generator) -> Array:
    """Select the most complete rows for imputation. A feature that they lack is set to 0, its typical value."""
    order = rng.permutation(features.shape[1])
    missing_counts = np.isnan(features[:, order]).sum(axis=0)
    donor_rows = order[missing_counts <= np.sort(missing_counts)[NEIGHBOR_COUNT]]
    return fill_nan(features[:, donor_rows[:_MAX_DONOR_COUNT]], 0).astype(np.float32)
