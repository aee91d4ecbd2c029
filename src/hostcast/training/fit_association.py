"""Fit the default association priors to visually identified hosts."""

import numpy as np
import polars as pl
from scipy.optimize import minimize

from hostcast.association.hypotheses import match_galaxies
from hostcast.association.posterior import HostPosterior
from hostcast.association.priors import build_association_priors
from hostcast.catalogs.schema import Catalog
from hostcast.numerics.arrays import Array
from hostcast.sky.cosmology import PECULIAR_REDSHIFT
from hostcast.surveys.priors import SurveyPriors

#: An exponential disk with a moderate halo, and a supernova rate proportional to luminosity to the power 0.8.
INITIAL_PARAMETERS = np.array([1.5, 1.7, 5.0, 0.8, 0.0, 0.002])
_PARAMETER_BOUNDS = ((0.3, 6), (1, 3), (2, 15), (0.3, 1.2), (-0.5, 2), (0, 0.1))
_INITIAL_STEPS = np.array([0.3, 0.3, 1, 0.2, 0.3, 0.005])


def match_true_hosts(catalog: Catalog, table: pl.DataFrame) -> Array:
    """Find the true hosts in a catalog.

    Parameters
    ----------
    catalog : Catalog
    table : polars.DataFrame
        With the host position as ``true_ra`` and ``true_dec``, in degrees.

    Returns
    -------
    ndarray of int, shape (row_count,)
        Galaxy index, or -1 for an uncataloged host.
    """
    return match_galaxies(catalog, table["true_ra"].to_numpy(), table["true_dec"].to_numpy())


def fit_association(catalog: Catalog, table: pl.DataFrame, priors: SurveyPriors) -> Array:
    """Fit the association parameters by maximum likelihood.

    Parameters
    ----------
    catalog : Catalog
    table : polars.DataFrame
        With the transient position as ``ra`` and ``dec``, and the host's as ``true_ra`` and ``true_dec``; and
        ``redshift``, which may be null.
    priors : SurveyPriors
        Provides the redshift prior, for an unnamed survey.

    Returns
    -------
    ndarray, shape (6,)
        The argument of ``build_association_priors``.
    """
    true_index, redshift = match_true_hosts(catalog, table), table["redshift"].to_numpy().astype(np.float32)
    row_priors = priors.build_for_depth(np.nan, len(table))

    def compute_negative_log_likelihood(parameters: Array) -> float:
        association = HostPosterior(build_association_priors(parameters)).associate(
            catalog,
            table["ra"].to_numpy(),
            table["dec"].to_numpy(),
            redshift,
            0 * redshift + PECULIAR_REDSHIFT,
            row_priors,
        )
        candidates = association.candidates
        is_true_host = candidates.galaxy_index == true_index[candidates.transient_index]
        p_true_host = np.bincount(candidates.transient_index, candidates.p_host * is_true_host, len(table))
        p_uncataloged = association.p_unlisted + association.p_hostless
        return -np.log(np.where(true_index < 0, p_uncataloged, p_true_host) + 1e-3).mean()

    return minimize(
        compute_negative_log_likelihood,
        INITIAL_PARAMETERS,
        method="Nelder-Mead",
        bounds=_PARAMETER_BOUNDS,
        options={"xatol": 0.01, "fatol": 1e-5, "initial_simplex": INITIAL_PARAMETERS + np.eye(7, 6) * _INITIAL_STEPS},
    ).x
