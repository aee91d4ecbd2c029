"""The limiting magnitude of a catalog as a function of position."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np
import polars as pl

from hostcast.numerics.arrays import Array, create_nan_array

#: The minimum limiting magnitude in r at which a transient can be reported as hostless.
DEEP_MAG = 22.0
#: A table with fewer rows is treated as a selection of galaxies, which has no limiting magnitude.
_MIN_SURVEY_ROWS = 1000
_MIN_CELL_ROWS = 30
_SHALLOW_CELL_DEG, _DEEP_CELL_DEG = 3.0, 0.05
#: Small enough to resolve a deep survey's edges and holes, and large enough that each covered cell has a source.
_FOOTPRINT_CELL_DEG = 0.025
#: Number counts turn over 0.25 mag fainter than the third quartile of r.
_QUANTILE, _TURNOVER_OFFSET_MAG = 0.75, 0.25


class Depth(Protocol):
    """The coverage and limiting magnitude of a catalog."""

    @property
    def all_sky(self) -> bool:
        """Whether a position that has no limiting magnitude still counts as covered."""

    def get_limit_mag(self, ra: Array, dec: Array) -> Array:
        """Get the r magnitude at which the catalog is 50% complete.

        Parameters
        ----------
        ra, dec : ndarray, shape (position_count,)
            Finite positions, in degrees.

        Returns
        -------
        ndarray of float32, shape (position_count,)
            NaN where unknown, so that the absence of a host is not used as evidence.
        """


@dataclass(frozen=True)
class DepthMap:
    """Limiting magnitudes on a grid of sky cells.

    Attributes
    ----------
    cell_deg : float
        The side of a cell, in degrees.
    cells : ndarray of int, shape (cell_count,)
        The sorted ids of the covered cells.
    limit_mags : ndarray of float32, shape (cell_count,)
        The r magnitude at which each cell is 50% complete.
    all_sky : bool
        Whether positions outside ``cells`` still count as covered.
    """

    cell_deg: float
    cells: Array
    limit_mags: Array
    all_sky: bool = False

    @classmethod
    def from_galaxies(cls, galaxies: pl.DataFrame, *, all_sky: bool = False) -> Self:
        """Estimate the limit of each cell from the turnover of its number counts.

        Parameters
        ----------
        galaxies : polars.DataFrame
            Has ``ra``, ``dec`` and ``r_mag``.
        all_sky : bool
            Whether the catalog covers the entire sky. If not, cells with few rows take the overall limit.

        Returns
        -------
        DepthMap
            Without cells if ``galaxies`` has fewer than 1,000 rows.
        """
        if len(galaxies) < _MIN_SURVEY_ROWS:
            return cls(_SHALLOW_CELL_DEG, np.zeros(0, np.int64), create_nan_array(0), all_sky=True)
        limit = pl.col("r_mag").quantile(_QUANTILE) + _TURNOVER_OFFSET_MAG
        overall_limit = galaxies.select(limit).item()
        cell_deg = _DEEP_CELL_DEG if overall_limit >= DEEP_MAG else _SHALLOW_CELL_DEG
        cell = _compute_cell_ids(galaxies["ra"].to_numpy(), galaxies["dec"].to_numpy(), cell_deg)
        cells = (
            galaxies.select("r_mag", cell=cell)
            .group_by("cell")
            .agg(limit=pl.when((pl.len() >= _MIN_CELL_ROWS) | all_sky).then(limit).otherwise(overall_limit).round(1))
            .sort("cell")
        )
        return cls(cell_deg, cells["cell"].to_numpy(), cells["limit"].to_numpy().astype(np.float32), all_sky)

    @classmethod
    def from_footprint(cls, sources: pl.DataFrame, limit_mag: float) -> Self:
        """Assign a known limit to every cell that contains a source.

        Parameters
        ----------
        sources : polars.DataFrame
            The ``ra`` and ``dec`` of stars and galaxies.
        limit_mag : float
            The survey's limiting magnitude in r.

        Returns
        -------
        DepthMap
            A map with a uniform limit.
        """
        cells = np.unique(_compute_cell_ids(sources["ra"].to_numpy(), sources["dec"].to_numpy(), _FOOTPRINT_CELL_DEG))
        return cls(_FOOTPRINT_CELL_DEG, cells, np.full(len(cells), limit_mag, np.float32))

    def get_limit_mag(self, ra: Array, dec: Array) -> Array:
        """Get the limiting magnitude in r of the cell at each position.

        Parameters
        ----------
        ra, dec : ndarray, shape (position_count,)
            Finite positions, in degrees.

        Returns
        -------
        ndarray of float32, shape (position_count,)
            NaN outside ``cells``.
        """
        if not len(self.cells):
            return create_nan_array(len(ra))
        cell = _compute_cell_ids(ra, dec, self.cell_deg)
        index = np.minimum(self.cells.searchsorted(cell), len(self.cells) - 1)
        return np.where(self.cells[index] == cell, self.limit_mags[index], np.nan)


@dataclass(frozen=True)
class CombinedDepth:
    """The combined depth of several catalogs.

    Attributes
    ----------
    depths : sequence of Depth
        One per catalog.
    """

    depths: Sequence[Depth]

    @property
    def all_sky(self) -> bool:
        """Whether any of the catalogs covers the entire sky."""
        return any(depth.all_sky for depth in self.depths)

    def get_limit_mag(self, ra: Array, dec: Array) -> Array:
        """Get the faintest limiting magnitude in r among the catalogs.

        Parameters
        ----------
        ra, dec : ndarray, shape (position_count,)
            Finite positions, in degrees.

        Returns
        -------
        ndarray of float32, shape (position_count,)
            NaN where no catalog has a limit.
        """
        return np.fmax.reduce([depth.get_limit_mag(ra, dec) for depth in self.depths])


def measure_limit_mag(r_mags: pl.Series) -> float:
    """Estimate one limiting magnitude for an entire catalog.

    The quantile is interpolated linearly, whereas ``DepthMap.from_galaxies`` takes the nearest rank.

    Parameters
    ----------
    r_mags : polars.Series
        The r magnitudes of a sample of its galaxies.

    Returns
    -------
    float
        Rounded to 0.1 mag. NaN for fewer than 1,000 magnitudes.
    """
    if len(r_mags) < _MIN_SURVEY_ROWS:
        return np.nan
    return round(float(np.quantile(r_mags.to_numpy(), _QUANTILE)) + _TURNOVER_OFFSET_MAG, 1)


def _compute_cell_ids(ra: Array, dec: Array, cell_deg: float) -> Array:
    """Compute ids on a grid of nearly equal areas: declination bands, each divided evenly in right ascension."""
    band = np.floor((dec + 90) / cell_deg)
    cells_per_degree = np.cos(np.radians(np.minimum((band + 0.5) * cell_deg - 90, 89.99))) / cell_deg
    return (band * 100_000 + np.floor(ra * np.ceil(360 * cells_per_degree) / 360)).astype(np.int64)
