"""The probability of chance coincidence (Bloom et al. 2002), as in section 2.2.1 of Boesky et al. (2025)."""

from dataclasses import dataclass

import numpy as np

from hostcast.association.candidates import compute_light_radii
from hostcast.catalogs.schema import MAX_P_CHANCE, Catalog
from hostcast.galaxies.number_counts import compute_chance_count
from hostcast.numerics.arrays import Array, ColumnBatch


@dataclass(frozen=True, kw_only=True)
class Coincidences(ColumnBatch):
    """Pairs of a transient and a cataloged galaxy that are unlikely to be so close by chance.

    Attributes
    ----------
    transient_index, galaxy_index, offset_arcsec, offset_dlr : ndarray, shape (pair_count,)
        As in ``Candidates``.
    p_chance : ndarray, shape (pair_count,)
        The probability that an unrelated galaxy is at least as bright and as close.
    """

    transient_index: Array
    galaxy_index: Array
    offset_arcsec: Array
    offset_dlr: Array
    p_chance: Array


def compute_coincidences(catalog: Catalog, ra: Array, dec: Array) -> Coincidences:
    """Find the galaxies whose probability of chance coincidence is below ``MAX_P_CHANCE``.

    Parameters
    ----------
    catalog : Catalog
        Its stars are ignored.
    ra, dec : ndarray, shape (transient_count,)
        Finite positions, in degrees.

    Returns
    -------
    Coincidences
    """
    pairs = catalog.chance_index.find_pairs(ra, dec)
    size_arcsec, r_mag = (catalog.get_values(name, pairs.disc_index) for name in ("size_arcsec", "r_mag"))
    p_chance = -np.expm1(-compute_chance_count(pairs.separation_arcsec, size_arcsec, r_mag))
    coincidences = Coincidences(
        transient_index=pairs.point_index,
        galaxy_index=pairs.disc_index,
        offset_arcsec=pairs.separation_arcsec,
        offset_dlr=compute_light_radii(catalog, pairs)[0],
        p_chance=p_chance,
    )
    is_candidate = (p_chance < MAX_P_CHANCE) & ~catalog.get_mask("is_star", pairs.disc_index)
    return coincidences.take(np.flatnonzero(is_candidate))
