"""Quadrature nodes in redshift for each host, and the likelihood of its measurements at each node."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from hostcast.galaxies.hosts import Hosts, Photometry, mask_features
from hostcast.numerics.arrays import Array, ColumnBatch, Grid, prune_weights
from hostcast.numerics.mlp import Network

#: Trial values of ln z for a host whose redshift is unknown or imprecise: z from 0.0007 to 2.7.
TRIAL_LN_REDSHIFT = Grid(-7.2, 0.2, 42)
_TRIAL_REDSHIFTS = np.exp(TRIAL_LN_REDSHIFT.nodes).astype(np.float32)
# The largest relative errors for which one node, or five Gauss–Hermite nodes, are used instead of the grid.
_SINGLE_NODE_MAX_RELATIVE_ERROR, _HERMITE_MAX_RELATIVE_ERROR = 0.05, 0.25
_MIN_NODE_POSTERIOR = 1e-3
_HERMITE_NODES, _HERMITE_WEIGHTS = np.polynomial.hermite_e.hermegauss(5)


class RedshiftSource(IntEnum):
    """The origin of a redshift. The lower-case names are the values of the output column ``redshift_source``."""

    NONE = 0
    INPUT = 1
    CATALOG_SPEC = 2
    CATALOG_PHOT = 3
    ESTIMATED = 4


@dataclass(frozen=True)
class QuadratureNodes(ColumnBatch):
    """Quadrature nodes in ln z, any number per host.

    Attributes
    ----------
    host_index : ndarray of int, shape (node_count,)
    redshift : ndarray, shape (node_count,)
    weight : ndarray, shape (node_count,)
        The quadrature weight times the likelihood of ``redshift``, up to a factor for each host.
    ln_spread : ndarray, shape (node_count,)
        The standard deviation in ln z that the node represents but does not resolve.
    """

    host_index: Array
    redshift: Array
    weight: Array
    ln_spread: Array


def build_photoz_features(hosts: Hosts, photometry: Photometry) -> list[Array]:
    """Build the inputs of the photometric-redshift network.

    Parameters
    ----------
    hosts : Hosts
    photometry : Photometry
        Of ``hosts``.

    Returns
    -------
    list of ndarray
        Colors; band weights; the magnitude, limit, radius and offset, with 0 where unknown; a mask of which of
        those four are known; and the structure features.
    """
    log_sizes = np.log10(np.array([hosts.radius_arcsec, hosts.offset_arcsec]) + 0.3)
    features = np.vstack([(np.array([photometry.mag, hosts.limit_mag]) - 19) / 3, 2 * log_sizes - 1])
    values, is_known = mask_features(features, 4)
    return [photometry.colors * 3, photometry.weights, values, is_known, *hosts.build_structure_features()]


def compute_photoz_likelihood(network: Network, hosts: Hosts, photometry: Photometry) -> Array:
    """Compute p(host's measurements | z) on ``TRIAL_LN_REDSHIFT``.

    Parameters
    ----------
    network : Network
        Trained on ``build_photoz_features``.
    hosts : Hosts
    photometry : Photometry
        Of ``hosts``.

    Returns
    -------
    ndarray, shape (TRIAL_LN_REDSHIFT.size, row_count)
        Scaled to a maximum of 1 for each host, and constant for an unknown host.
    """
    logits = network(build_photoz_features(hosts, photometry))
    logits -= logits.max(axis=0)
    logits[:, ~hosts.is_known()] = 0
    return np.exp(logits.clip(-18, 0, out=logits), out=logits)


def needs_single_node(hosts: Hosts) -> Array:
    """Test which ``hosts`` have a redshift that is precise enough for one node, with shape (row_count,)."""
    return hosts.redshift_err / hosts.redshift <= _SINGLE_NODE_MAX_RELATIVE_ERROR


def needs_redshift_grid(hosts: Hosts) -> Array:
    """Test which hosts must be integrated on ``TRIAL_LN_REDSHIFT``.

    Parameters
    ----------
    hosts : Hosts

    Returns
    -------
    ndarray of bool, shape (row_count,)
        True where the redshift is unknown, or its relative error exceeds 25%.
    """
    return ~(hosts.redshift_err <= _HERMITE_MAX_RELATIVE_ERROR * hosts.redshift)


def build_measured_nodes(hosts: Hosts) -> list[QuadratureNodes]:
    """Build nodes about the redshift of each host that does not need the grid.

    Parameters
    ----------
    hosts : Hosts

    Returns
    -------
    list of QuadratureNodes
        One node for each host whose relative error is at most 5%; then, if there are any, five Gauss–Hermite nodes
        for each of the others.
    """
    relative_err = hosts.redshift_err / hosts.redshift
    precise_rows = np.flatnonzero(relative_err <= _SINGLE_NODE_MAX_RELATIVE_ERROR)
    unit_weight = np.ones(len(precise_rows), np.float32)
    node_batches = [
        QuadratureNodes(precise_rows, hosts.redshift[precise_rows], unit_weight, relative_err[precise_rows])
    ]
    if len(precise_rows) == len(relative_err):
        return node_batches
    hermite_rows = np.flatnonzero(~needs_redshift_grid(hosts) & (relative_err > _SINGLE_NODE_MAX_RELATIVE_ERROR))
    if len(hermite_rows):
        redshift = hosts.redshift[hermite_rows, None] + hosts.redshift_err[hermite_rows, None] * _HERMITE_NODES
        weight = _HERMITE_WEIGHTS / redshift  # the nodes are spaced in z, and priors are per ln z
        columns = redshift.ravel().astype(np.float32), weight.ravel().astype(np.float32)
        host_index = np.repeat(hermite_rows, len(_HERMITE_NODES))
        node_batches.append(QuadratureNodes(host_index, *columns, np.zeros_like(columns[0])))
    return node_batches


def compute_trial_likelihood(network: Network, hosts: Hosts, photometry: Photometry) -> Array:
    """Call ``compute_photoz_likelihood``, and replace it by that of the redshift where ``hosts`` have one."""
    likelihood = compute_photoz_likelihood(network, hosts, photometry)
    given_rows = np.flatnonzero(~np.isnan(hosts.redshift))
    if len(given_rows):
        chi2 = ((_TRIAL_REDSHIFTS[:, None] - hosts.redshift[given_rows]) / hosts.redshift_err[given_rows]) ** 2
        likelihood[:, given_rows] = np.exp(np.maximum((chi2.min(axis=0) - chi2) / 2, -60))
    return likelihood


def build_grid_nodes(network: Network, hosts: Hosts, photometry: Photometry, prior: Array) -> QuadratureNodes:
    """Select the nodes of ``TRIAL_LN_REDSHIFT`` at which each host's posterior is not negligible.

    Parameters
    ----------
    network : Network
        The photometric-redshift network.
    hosts : Hosts
        A given redshift replaces the network's likelihood, since it may derive from the same magnitudes.
    photometry : Photometry
        Of ``hosts``.
    prior : ndarray, shape (TRIAL_LN_REDSHIFT.size, row_count)
        p(ln z). It selects the nodes, but is not included in their weights.

    Returns
    -------
    QuadratureNodes
    """
    posterior = (compute_trial_likelihood(network, hosts, photometry) * prior).T
    posterior = posterior / posterior.sum(axis=1, keepdims=True)
    host_index, node_index = np.nonzero(posterior > _MIN_NODE_POSTERIOR)
    weight = prune_weights(posterior[host_index, node_index], _MIN_NODE_POSTERIOR) / prior[node_index, host_index]
    ln_spread = np.full(len(host_index), TRIAL_LN_REDSHIFT.step / 12**0.5, np.float32)
    return QuadratureNodes(host_index, _TRIAL_REDSHIFTS[node_index], weight, ln_spread)
