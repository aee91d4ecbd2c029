"""Candidate hosts, and the rule that selects one of them."""

from dataclasses import dataclass, replace

import numpy as np

from hostcast.catalogs.schema import BLUR_ARCSEC, Catalog
from hostcast.numerics.arrays import Array, ColumnBatch, find_group_argmax, take_or_default
from hostcast.sky.geometry import compute_elliptical_radii
from hostcast.sky.zone_index import Pairs


@dataclass(frozen=True, kw_only=True)
class Candidates(ColumnBatch):
    """Pairs of a transient and a cataloged galaxy that may be its host.

    Attributes
    ----------
    transient_index, galaxy_index : ndarray of int, shape (candidate_count,)
    offset_arcsec, offset_dlr : ndarray, shape (candidate_count,)
        The transient's offset from the galaxy, in arcseconds and in directional light radii.
    p_host : ndarray, shape (candidate_count,)
        The probability that the galaxy is the host.
    """

    transient_index: Array
    galaxy_index: Array
    offset_arcsec: Array
    offset_dlr: Array
    p_host: Array


@dataclass(frozen=True, kw_only=True)
class Association:
    """The result of host association for a batch of transients.

    Attributes
    ----------
    candidates : Candidates
    p_unlisted, p_hostless : ndarray, shape (transient_count,)
        The probability that the host is missing from the catalog, and that there is no host.
    limit_mag : ndarray, shape (transient_count,)
        The catalog's r limit at each position, or NaN.
    near_star : ndarray of bool, shape (transient_count,)
        Whether a cataloged star lies within 2″.
    overdensity : ndarray, shape (transient_count,)
        The rate of transients at each position, relative to the mean over the sky. NaN if there was no search.
    """

    candidates: Candidates
    p_unlisted: Array
    p_hostless: Array
    limit_mag: Array
    near_star: Array
    overdensity: Array

    def scale_candidates(self, factor: Array) -> Association:
        """Multiply each candidate's rate by ``factor``, of shape (candidate_count,), and normalize again."""
        rows, rate = self.candidates.transient_index, self.candidates.p_host * factor
        total = np.bincount(rows, rate, len(self.p_unlisted)) + self.p_no_candidate
        return replace(
            self,
            candidates=self.candidates.replace(p_host=rate / total[rows]),
            p_unlisted=self.p_unlisted / total,
            p_hostless=self.p_hostless / total,
            overdensity=self.overdensity * total,
        )

    @property
    def p_no_candidate(self) -> Array:
        """The probability, for each transient, that no cataloged galaxy is its host."""
        return self.p_unlisted + self.p_hostless

    def select_best_candidates(self) -> Array:
        """Select each transient's most probable candidate, if its ``p_host`` exceeds ``p_no_candidate``.

        Returns
        -------
        ndarray of int, shape (transient_count,)
            An index into ``candidates``, or -1 where none is selected.
        """
        p_host = self.candidates.p_host
        best_index = find_group_argmax(self.candidates.transient_index, p_host, len(self.p_unlisted))
        return np.where(take_or_default(p_host, best_index, 0) > self.p_no_candidate, best_index, -1)


def compute_light_radii(catalog: Catalog, pairs: Pairs) -> tuple[Array, Array]:
    """Compute offsets in directional light radii, with each galaxy blurred by ``BLUR_ARCSEC``.

    Parameters
    ----------
    catalog : Catalog
    pairs : Pairs
        ``disc_index`` indexes ``catalog``.

    Returns
    -------
    offset_dlr, axis_product_arcsec2 : ndarray, shape (pair_count,)
        The offset, and the product of the galaxy's semi-axes.
    """
    size_arcsec, axis_ratio, angle_deg = (
        catalog.get_values(name, pairs.disc_index) for name in ("size_arcsec", "axis_ratio", "position_angle_deg")
    )
    return compute_elliptical_radii(
        pairs.east_arcsec, pairs.north_arcsec, size_arcsec, axis_ratio, angle_deg, BLUR_ARCSEC
    )
