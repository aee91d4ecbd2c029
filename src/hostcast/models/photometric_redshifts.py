"""Integrate over redshift where only a host's measurements constrain it.

The survey's term, which is sharp and cheap, is summed on ``TRIAL_LN_REDSHIFT``. The host term, which is smooth and
costly, is evaluated once in each of a few intervals of the posterior, at the interval's mean ln z.
"""

from collections.abc import Sequence

import numpy as np

from hostcast.galaxies.redshifts import TRIAL_LN_REDSHIFT, QuadratureNodes
from hostcast.numerics.arrays import Array

#: Against a node at every trial redshift, these move a probability by about 0.003, and by 0.03 in one row of 100.
DEFAULT_QUANTILES = (0.25, 0.75)
_LN_REDSHIFTS = TRIAL_LN_REDSHIFT.nodes.astype(np.float32)
_MOMENT_BASIS = _LN_REDSHIFTS ** np.arange(3, dtype=np.float32)[:, None]


def merge_trial_nodes(
    likelihood: Array, class_density: Array, quantiles: Sequence[float]
) -> tuple[QuadratureNodes, Array]:
    """Reduce each row's trial grid to one node for each interval of its posterior.

    Parameters
    ----------
    likelihood : ndarray, shape (TRIAL_LN_REDSHIFT.size, row_count)
    class_density : ndarray, shape (class_count, TRIAL_LN_REDSHIFT.size, row_count or 1)
        p(class, ln z).
    quantiles : sequence of float
        The increasing quantiles of the posterior that separate the intervals.

    Returns
    -------
    nodes : QuadratureNodes
        Every row's first interval, then every row's second, and so on. Each weight is 1.
    class_mass : ndarray, shape (class_count, node_count)
        The posterior mass of each class in each interval, before the host term.
    """
    prior, row_count = class_density.sum(axis=0), likelihood.shape[1]
    posterior = likelihood * prior
    posterior /= posterior.sum(axis=0)
    cumulative = posterior.copy()
    for index in range(1, len(cumulative)):  # faster than cumsum along this axis
        cumulative[index] += cumulative[index - 1]
    # The mass of each trial node that is above each edge, and then its mass between consecutive edges.
    mass = np.empty((len(quantiles) + 1, *posterior.shape), np.float32)
    mass[0] = posterior
    for index, edge in enumerate(quantiles, 1):
        np.minimum((cumulative - edge).clip(0, 1), posterior, out=mass[index])
        mass[index - 1] -= mass[index]
    total, first, second = (_MOMENT_BASIS @ mass).transpose(1, 0, 2).reshape(3, -1)
    mean = first / total
    spread = np.sqrt(np.maximum(second / total - mean**2, 0) + TRIAL_LN_REDSHIFT.step**2 / 12)
    class_mass = np.einsum("czr,kzr->ckr", class_density / prior, mass).reshape(len(class_density), -1)
    host_index = np.tile(np.arange(row_count), len(mass))
    return QuadratureNodes(host_index, np.exp(mean), np.ones_like(mean), spread), class_mass
