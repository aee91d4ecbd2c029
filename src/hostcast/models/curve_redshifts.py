"""Integrate over redshift where a light curve constrains it more finely than the host's trial grid.

The curve's posterior stays on ``LN_REDSHIFT``. The host term, which is smooth and costly, is evaluated once for each
cell of four nodes, at the cell's mean redshift.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from hostcast.galaxies.hosts import Hosts, Photometry
from hostcast.galaxies.redshifts import TRIAL_LN_REDSHIFT, QuadratureNodes, compute_photoz_likelihood
from hostcast.numerics.arrays import Array, prune_weights
from hostcast.numerics.mlp import Network
from hostcast.transients.rates import LN_REDSHIFT

_REDSHIFTS = np.exp(LN_REDSHIFT.nodes).astype(np.float32)
#: Which cell each node lies in, and linear interpolation from the host's grid: both (cell_count, node_count).
_CELL_MEMBERS = (np.arange(LN_REDSHIFT.size) // 4 == np.arange(TRIAL_LN_REDSHIFT.size)[:, None]).astype(np.float32)
TRIAL_INTERPOLATION = np.maximum(
    1 - np.abs(LN_REDSHIFT.nodes - TRIAL_LN_REDSHIFT.nodes[:, None]) / TRIAL_LN_REDSHIFT.step, 0
).astype(np.float32)
_MIN_CELL_POSTERIOR = 1e-3
_QUANTILES = np.array([0.158_655, 0.5, 0.841_345], np.float32)


@dataclass(frozen=True, kw_only=True)
class CurveQuadrature:
    """Quadrature nodes for rows whose prior comes from a light curve.

    Attributes
    ----------
    nodes : QuadratureNodes
        A row of whose host nothing is known has a single node.
    class_mass : ndarray, shape (class_count, node_count)
        The posterior mass of each class at each node, before the host term.
    cell_index : ndarray of int, shape (node_count,)
        Each node's cell, or -1 for a node that stands for all.
    posterior : ndarray, shape (row_count, LN_REDSHIFT.size)
        p(z), before the host term.
    """

    nodes: QuadratureNodes
    class_mass: Array
    cell_index: Array
    posterior: Array

    @classmethod
    def from_density(cls, density: Array, hosts: Hosts, photometry: Photometry, photoz_network: Network) -> Self:
        """Multiply in the host's own redshift likelihood, and place the nodes.

        Parameters
        ----------
        density : ndarray, shape (class_count, row_count, LN_REDSHIFT.size)
            p(class, ln z | curve). It is overwritten.
        hosts : Hosts
            A given redshift replaces the photometric likelihood, since it may derive from the same magnitudes.
        photometry : Photometry
        photoz_network : Network

        Returns
        -------
        CurveQuadrature
        """
        is_known, has_redshift = hosts.is_known(), ~np.isnan(hosts.redshift)
        if len(rows := np.flatnonzero(is_known & ~has_redshift)):
            density[:, rows] *= (
                compute_photoz_likelihood(photoz_network, hosts.take(rows), photometry.take(rows)).T
                @ TRIAL_INTERPOLATION
            )
        if len(rows := np.flatnonzero(has_redshift)):
            chi2 = ((_REDSHIFTS - hosts.redshift[rows, None]) / hosts.redshift_err[rows, None]) ** 2
            density[:, rows] *= np.exp(np.maximum((chi2.min(axis=1, keepdims=True) - chi2) / 2, -30))
        posterior = density.sum(axis=0)
        total = posterior.sum(axis=1)
        posterior /= total[:, None]

        known_rows, unknown_rows = np.flatnonzero(is_known), np.flatnonzero(~is_known)
        cell_mass = posterior[known_rows] @ _CELL_MEMBERS.T
        index, cell_index = np.nonzero(cell_mass > _MIN_CELL_POSTERIOR)
        mass = cell_mass[index, cell_index]
        mean_redshift = (posterior[known_rows] @ (_CELL_MEMBERS * _REDSHIFTS).T)[index, cell_index] / mass
        class_mass = (density[:, known_rows] @ _CELL_MEMBERS.T)[:, index, cell_index]
        host_index = np.concatenate([known_rows[index], unknown_rows])
        nodes = QuadratureNodes(
            host_index,
            np.concatenate([mean_redshift, posterior[unknown_rows] @ _REDSHIFTS]),
            np.concatenate([prune_weights(mass, _MIN_CELL_POSTERIOR) / mass, np.ones(len(unknown_rows), np.float32)]),
            np.full(len(host_index), LN_REDSHIFT.step, np.float32),
        )
        return cls(
            nodes=nodes,
            class_mass=np.hstack([class_mass, density.sum(axis=2)[:, unknown_rows]]) / total[host_index],
            cell_index=np.concatenate([cell_index, np.full(len(unknown_rows), -1)]),
            posterior=posterior,
        )

    def estimate_redshifts(self, joint: Array) -> tuple[Array, Array]:
        """Compute each row's median redshift, and half the width of its central 68% interval.

        The posterior often has a long tail for another class, which would dominate a mean and a variance.

        Parameters
        ----------
        joint : ndarray, shape (class_count, node_count)
            ``class_mass`` times the nodes' weights and the host term.

        Returns
        -------
        redshift, redshift_err : ndarray, shape (row_count,)
        """
        row_count, in_cell = len(self.posterior), self.cell_index >= 0
        factor = np.zeros((row_count, len(_CELL_MEMBERS)), np.float32)
        factor[self.nodes.host_index[~in_cell]] = 1
        host_factor = joint.sum(axis=0) / self.class_mass.sum(axis=0)
        factor[self.nodes.host_index[in_cell], self.cell_index[in_cell]] = host_factor[in_cell]
        mass = self.posterior * (factor @ _CELL_MEMBERS)
        cumulative, rows = np.cumsum(mass, axis=1), np.arange(row_count)
        target = _QUANTILES[:, None] * cumulative[:, -1]
        node = (cumulative >= target[..., None]).argmax(axis=2)
        position = node + 0.5 - (cumulative[rows, node] - target) / mass[rows, node]
        low, median, high = np.exp(LN_REDSHIFT.start + LN_REDSHIFT.step * position)
        return median, (high - low) / 2
