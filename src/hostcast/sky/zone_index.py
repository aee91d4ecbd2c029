"""Find which of many discs on the sky contain a point.

Galaxies differ in size by a factor of ten thousand, so no single search radius suits them. Discs are grouped in tiers
by radius, and each tier is sorted by declination zone and then by right ascension. Unlike a k-d tree, the index is
nearly free to build when the rows are stored in that order, which keeps start-up fast.
"""

from dataclasses import dataclass

import numpy as np

from hostcast.numerics.arrays import Array, ColumnBatch, find_group_argmax, take_or_default
from hostcast.sky.geometry import compute_cos_declination, compute_offsets_arcsec

_SMALLEST_TIER_ARCSEC = 16.0
_TIER_RATIO = 4.0
_KEYS_PER_ZONE = 512.0  # more than the 360 degrees of right ascension
_KEYS_PER_TIER = _KEYS_PER_ZONE * 32768


@dataclass(frozen=True, kw_only=True)
class Pairs(ColumnBatch):
    """Pairs of a point and a disc that contains it.

    Attributes
    ----------
    point_index, disc_index : ndarray of int, shape (pair_count,)
    east_arcsec, north_arcsec, separation_arcsec : ndarray, shape (pair_count,)
        The point's offset from the disc's center, and its length.
    """

    point_index: Array
    disc_index: Array
    east_arcsec: Array
    north_arcsec: Array
    separation_arcsec: Array

    def find_nearest_discs(self, point_count: int) -> Array:
        """Find the disc with the nearest center, among those that contain each point.

        Parameters
        ----------
        point_count : int
            The number of points that were searched.

        Returns
        -------
        ndarray of int, shape (point_count,)
            A disc index, or -1 for a point that is in no disc.
        """
        nearest_pair = find_group_argmax(self.point_index, -self.separation_arcsec, point_count)
        return take_or_default(self.disc_index, nearest_pair, -1)


class ZoneIndex:
    """A spatial index of discs with different radii.

    Parameters
    ----------
    ra, dec : ndarray, shape (disc_count,)
        The centers, in degrees.
    radius_arcsec : ndarray, shape (disc_count,)

    Attributes
    ----------
    order : ndarray of int, shape (disc_count,)
        The permutation that sorts the discs by tier, zone and right ascension.
    """

    def __init__(self, ra: Array, dec: Array, radius_arcsec: Array) -> None:
        self._ra, self._dec, self._radius_arcsec = ra, dec, radius_arcsec
        steps = np.log(np.maximum(radius_arcsec / _SMALLEST_TIER_ARCSEC, 1)) / float(np.log(_TIER_RATIO))
        tier = np.ceil(steps).astype(np.intp)
        tier_disc_counts = np.bincount(tier)
        # The margin covers single-precision rounding at a tier's edge.
        radius_deg = _SMALLEST_TIER_ARCSEC * _TIER_RATIO ** np.arange(len(tier_disc_counts)) * 1.001 / 3600
        keys = tier * _KEYS_PER_TIER + np.floor((dec + 90) / (2 * radius_deg)[tier]) * _KEYS_PER_ZONE + ra
        self.order = np.argsort(keys, kind="stable")
        self._keys = keys[self.order]
        tiers = np.flatnonzero(tier_disc_counts)[:, None]
        self._tier_keys, self._tier_radius_deg = tiers * _KEYS_PER_TIER, radius_deg[tiers]
        self._sin_tier_radius = np.sin(np.radians(np.minimum(self._tier_radius_deg, 90))).astype(np.float32)

    def find_pairs(self, ra: Array, dec: Array) -> Pairs:
        """Find every pair of a point and a disc that contains it.

        Parameters
        ----------
        ra, dec : ndarray, shape (point_count,)
            Finite positions, in degrees.

        Returns
        -------
        Pairs
            In no particular order.
        """
        dec_order = np.argsort(dec)  # consecutive searches then read the same cache lines
        point_index, low_keys, high_keys = self._compute_key_ranges(ra[dec_order], dec[dec_order])
        start_index = self._keys.searchsorted(low_keys)
        occupied = (
            np.flatnonzero(self._keys.take(start_index, mode="clip") <= high_keys) if len(low_keys) else start_index
        )
        start_index = start_index[occupied]
        disc_counts = self._keys.searchsorted(high_keys[occupied], "right") - start_index
        point_index = np.repeat(dec_order[point_index[occupied]], disc_counts)
        run_offsets = np.repeat(start_index - np.cumsum(disc_counts) + disc_counts, disc_counts)
        disc_index = self.order[np.arange(len(point_index)) + run_offsets]
        # The difference in declination excludes most pairs without trigonometry.
        dec_difference = np.abs(self._dec[disc_index] - dec[point_index])
        nearby = np.flatnonzero(dec_difference * 3599 <= self._radius_arcsec[disc_index])
        point_index, disc_index = point_index[nearby], disc_index[nearby]
        disc_ra, disc_dec = self._ra[disc_index], self._dec[disc_index]
        east, north = compute_offsets_arcsec(disc_ra, disc_dec, ra[point_index], dec[point_index])
        separation = np.sqrt(east * east + north * north)
        inside = np.flatnonzero(separation <= self._radius_arcsec[disc_index])
        return Pairs(
            point_index=point_index,
            disc_index=disc_index,
            east_arcsec=east,
            north_arcsec=north,
            separation_arcsec=separation,
        ).take(inside)

    def _compute_key_ranges(self, ra: Array, dec: Array) -> tuple[Array, Array, Array]:
        """List (point index, low key, high key) to search: two zones per point and tier, split where RA wraps."""
        radius_deg = self._tier_radius_deg
        zone = self._tier_keys + np.floor((dec + 90 - radius_deg) / (2 * radius_deg)) * _KEYS_PER_ZONE
        sine = self._sin_tier_radius / (compute_cos_declination(dec) + 1e-12)
        half_width = np.degrees(np.arcsin(np.minimum(sine, 1)))
        is_near_pole = sine > 0.99
        west, east = np.where(is_near_pole, 0, ra - half_width), np.where(is_near_pole, 360, ra + half_width)
        point_index = np.tile(np.arange(len(ra)), len(radius_deg))
        zone, west, east = zone.ravel(), west.ravel(), east.ravel()
        wraps_west, wraps_east = np.flatnonzero(west < 0), np.flatnonzero(east > 360)
        point_index = np.concatenate([point_index, point_index[wraps_west], point_index[wraps_east]])
        low_keys = np.concatenate(
            [zone + np.maximum(west, 0), zone[wraps_west] + west[wraps_west] + 360, zone[wraps_east]]
        )
        high_keys = np.concatenate(
            [zone + np.minimum(east, 360), zone[wraps_west] + 360, zone[wraps_east] + east[wraps_east] - 360]
        )
        return (
            np.concatenate([point_index, point_index]),
            np.concatenate([low_keys, low_keys + _KEYS_PER_ZONE]),
            np.concatenate([high_keys, high_keys + _KEYS_PER_ZONE]),
        )


def match_positions(ra: Array, dec: Array, other_ra: Array, other_dec: Array, radius_arcsec: float) -> Array:
    """Cross-match two lists of positions.

    Parameters
    ----------
    ra, dec : ndarray, shape (row_count,)
    other_ra, other_dec : ndarray, shape (other_count,)
        Finite positions, in degrees.
    radius_arcsec : float
        The largest separation of a match.

    Returns
    -------
    ndarray of int, shape (row_count,)
        The index of the nearest other position, or -1.
    """
    index = ZoneIndex(other_ra, other_dec, np.full(len(other_ra), radius_arcsec))
    return index.find_pairs(ra, dec).find_nearest_discs(len(ra))
