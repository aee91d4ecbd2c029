"""Nested HEALPix cells, by which large catalogs and jobs are partitioned."""

import numpy as np
from astropy import units
from astropy.coordinates import Latitude, Longitude
from cdshealpix.nested import lonlat_to_healpix, neighbours

from hostcast.numerics.arrays import Array, take_or_default

FINEST_ORDER = 29


def compute_cells(ra: Array, dec: Array, order: int) -> Array:
    """Find the cell that contains each position.

    Parameters
    ----------
    ra, dec : ndarray
        ICRS, in degrees.
    order : int
        From 0 to ``FINEST_ORDER``.

    Returns
    -------
    ndarray of int64
    """
    longitude, latitude = Longitude(ra.astype(float) * units.deg), Latitude(dec.astype(float) * units.deg)
    return lonlat_to_healpix(longitude, latitude, order, num_threads=1).astype(np.int64)


def degrade_cells(finest_cells: Array, order: int) -> Array:
    """Find the ancestors of cells at a lower order.

    Parameters
    ----------
    finest_cells : ndarray of int
        Cells at ``FINEST_ORDER``.
    order : int

    Returns
    -------
    ndarray of int
    """
    return finest_cells >> 2 * (FINEST_ORDER - order)


def add_neighbor_cells(cells: Array, order: int) -> Array:
    """List each cell with its neighbors.

    Parameters
    ----------
    cells : ndarray of int, shape (cell_count,)
    order : int

    Returns
    -------
    ndarray of int, shape (cell_count, 9)
        Where a cell has only seven neighbors, it is repeated in place of the eighth.
    """
    neighbor_cells = neighbours(cells, order, num_threads=1)
    return np.where(neighbor_cells < 0, cells[:, None], neighbor_cells)


def is_in_sorted(cells: Array, sorted_cells: Array) -> Array:
    """Test membership by binary search.

    Parameters
    ----------
    cells : ndarray of int
        Non-negative.
    sorted_cells : ndarray of int
        In increasing order. May be empty.

    Returns
    -------
    ndarray of bool
        With the shape of ``cells``.
    """
    preceding_index = sorted_cells.searchsorted(cells, "right") - 1
    return take_or_default(sorted_cells.astype(np.int64, copy=False), preceding_index, -1) == cells
