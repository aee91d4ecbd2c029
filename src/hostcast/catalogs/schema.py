"""The galaxy schema, and a searchable catalog of galaxies in that schema.

A galaxy table is a Polars frame with ``id``, ``catalog``, ``ra`` and ``dec``, and any of:

- ``g r i z y B mass_mag``, dereddened, and their ``_err``;
- ``radius_arcsec`` (half-light, major axis), ``axis_ratio`` (minor / major), ``position_angle_deg`` (east
  of north);
- ``redshift`` (heliocentric), ``redshift_err``, ``distance_mpc`` (measured directly);
- ``morphology``, ``is_passive``, ``concentration`` and ``color_gradient``, all floats, as in ``Hosts``;
- ``is_star``, ``is_knot`` and ``redshift_conflict``;
- ``max_reach_arcsec``, the largest separation from a transient at which its source is guaranteed to return the galaxy.
"""

import threading
from collections.abc import Mapping
from functools import cached_property
from typing import Protocol, runtime_checkable

import numpy as np
import polars as pl

from hostcast.catalogs.depth import Depth
from hostcast.galaxies.hosts import BANDS, TYPICAL_COLORS
from hostcast.galaxies.number_counts import compute_galaxies_per_arcsec2
from hostcast.numerics.arrays import Array, create_nan_array
from hostcast.sky.zone_index import ZoneIndex

#: Galaxies are candidates out to this many half-light radii.
SEARCH_RADII = 10.0
#: In the chance-coincidence method, a galaxy is a candidate only if its chance-coincidence probability is below this.
MAX_P_CHANCE = 0.1
#: Seeing and astrometric errors, added in quadrature to every galaxy's radius.
BLUR_ARCSEC = 1.0
#: A redshift with a larger error than this is photometric.
SPECTROSCOPIC_ERR = 0.003
# The relation between half-light radius and r. The scatter is large, so each regression has its own slope.
_RADIUS_AT_15_ARCSEC, _RADIUS_DEX_PER_MAG, _MAG_PER_RADIUS_DEX = 7.4, -0.14, -4.4
_DEFAULT_R_MAG = 19.0
#: The value in ``Catalog.lookup_errors`` for a position that none of the queried surveys has observed.
UNCOVERED = "uncovered"
#: ``(ra, dec)`` in degrees.
type SkyPosition = tuple[float, float]
_INDEX_LOCK = threading.Lock()


def with_estimates(galaxies: pl.DataFrame) -> pl.DataFrame:
    """Add ``r_mag`` and ``size_arcsec``, each measured if possible and otherwise estimated from the other.

    Parameters
    ----------
    galaxies : polars.DataFrame
        A table in the galaxy schema.

    Returns
    -------
    polars.DataFrame
        ``galaxies`` with both columns, which have no nulls.
    """
    colors = dict(zip(BANDS, TYPICAL_COLORS[:, 0].tolist(), strict=True))
    radius = pl.col("radius_arcsec") if "radius_arcsec" in galaxies.columns else pl.lit(None, pl.Float32)
    r_mag = pl.coalesce(
        *[pl.col(band) - colors[band] for band in ("r", "i", "g", "z", "y", "B") if band in galaxies.columns],
        15 + (radius.clip(0.1) / _RADIUS_AT_15_ARCSEC).log10() * _MAG_PER_RADIUS_DEX,
        _DEFAULT_R_MAG,
    )
    typical_radius = _RADIUS_AT_15_ARCSEC * (np.log(10) * _RADIUS_DEX_PER_MAG * (pl.col("r_mag") - 15)).exp()
    return galaxies.with_columns(r_mag=r_mag.cast(pl.Float32)).with_columns(
        size_arcsec=pl.coalesce(radius, typical_radius).cast(pl.Float32)
    )


def _compute_light_search_radius_arcsec(galaxies: pl.DataFrame) -> Array:
    return SEARCH_RADII * np.sqrt(galaxies["size_arcsec"].to_numpy() ** 2 + BLUR_ARCSEC**2)


def _compute_coincidence_search_radius_arcsec(galaxies: pl.DataFrame) -> Array:
    """Compute the separation at which the chance-coincidence probability equals ``MAX_P_CHANCE``, or 0 for stars."""
    radius_arcsec = np.sqrt(
        -float(np.log1p(-MAX_P_CHANCE)) / np.pi / compute_galaxies_per_arcsec2(galaxies["r_mag"].to_numpy())
    )
    return radius_arcsec * ~galaxies["is_star"].to_numpy() if "is_star" in galaxies.columns else radius_arcsec


def compute_search_radius_arcsec(galaxies: pl.DataFrame) -> Array:
    """Compute the largest separation at which each galaxy is a candidate in either association method.

    Parameters
    ----------
    galaxies : polars.DataFrame
        The result of ``with_estimates``.

    Returns
    -------
    ndarray, shape (galaxy_count,)
        Arcseconds.
    """
    return np.maximum(
        _compute_light_search_radius_arcsec(galaxies), _compute_coincidence_search_radius_arcsec(galaxies)
    )


def _build_index(galaxies: pl.DataFrame, search_radius_arcsec: Array) -> ZoneIndex:
    if "max_reach_arcsec" in galaxies.columns:
        search_radius_arcsec = np.fmin(search_radius_arcsec, galaxies["max_reach_arcsec"].to_numpy())
    return ZoneIndex(galaxies["ra"].to_numpy(), galaxies["dec"].to_numpy(), search_radius_arcsec)


def select_candidates(galaxies: pl.DataFrame, ra: Array, dec: Array, max_radius_arcsec: float) -> pl.DataFrame:
    """Select the galaxies that can be candidates at any of the positions.

    Parameters
    ----------
    galaxies : polars.DataFrame
        A table in the galaxy schema.
    ra, dec : ndarray, shape (position_count,)
        Finite positions, in degrees.
    max_radius_arcsec : float
        Galaxies with a larger search radius are excluded.

    Returns
    -------
    polars.DataFrame
        Rows of ``galaxies``, in their original order.
    """
    search_radius_arcsec = compute_search_radius_arcsec(with_estimates(galaxies))
    is_candidate = np.zeros(len(galaxies), bool)
    is_candidate[_build_index(galaxies, search_radius_arcsec).find_pairs(ra, dec).disc_index] = True
    return galaxies.filter(is_candidate & (search_radius_arcsec <= max_radius_arcsec))


@runtime_checkable
class GalaxySource(Protocol):
    """A source of galaxies that can be searched by position."""

    @property
    def name(self) -> str:
        """The name that is recorded in the metadata of results."""

    @property
    def is_tiled(self) -> bool:
        """Whether the source reads tiles on demand, and so is fastest for positions that are close together."""

    def load_near(self, ra: Array, dec: Array) -> Catalog:
        """Load the galaxies near some positions.

        Parameters
        ----------
        ra, dec : ndarray, shape (position_count,)
            Finite positions, in degrees.

        Returns
        -------
        Catalog
            Includes at least every galaxy whose search radius contains one of the positions.
        """


class Catalog:
    """A galaxy table in memory, with its search indexes and depth.

    Parameters
    ----------
    galaxies : polars.DataFrame
        A table in the galaxy schema.
    depth : Depth
        Its coverage and limiting magnitude.
    name : str
        Recorded in the metadata of results.
    lookup_errors : mapping of SkyPosition to str, optional
        The error message, or ``UNCOVERED``, for each position at which an online lookup failed or had no coverage.
    """

    is_tiled = False

    def __init__(
        self, galaxies: pl.DataFrame, depth: Depth, name: str, lookup_errors: Mapping[SkyPosition, str] | None = None
    ) -> None:
        self.galaxies = with_estimates(galaxies).rechunk()
        self.depth, self.name, self.lookup_errors = depth, name, lookup_errors or {}
        self._series = {series.name: series for series in self.galaxies}
        self._arrays: dict[str, Array] = {}

    @cached_property
    def index(self) -> ZoneIndex:
        """The spatial index for association by light radius."""
        return _build_index(self.galaxies, _compute_light_search_radius_arcsec(self.galaxies))

    @cached_property
    def chance_index(self) -> ZoneIndex:
        """The spatial index for association by chance coincidence."""
        return _build_index(self.galaxies, _compute_coincidence_search_radius_arcsec(self.galaxies))

    def load_near(self, ra: Array, dec: Array) -> Catalog:
        """Build ``index`` if necessary, and return this catalog.

        Parameters
        ----------
        ra, dec : ndarray, shape (position_count,)
            Ignored, since every galaxy is in memory.

        Returns
        -------
        Catalog
            ``self``.
        """
        with _INDEX_LOCK:
            _ = self.index  # The lock prevents threads from building the index more than once.
        return self

    def select_candidates(self, ra: Array, dec: Array) -> pl.DataFrame:
        """Select the galaxies that can be candidates at any of the positions.

        Parameters
        ----------
        ra, dec : ndarray, shape (position_count,)
            Finite positions, in degrees.

        Returns
        -------
        polars.DataFrame
            Rows of ``galaxies``, in their original order.
        """
        return self.galaxies[
            np.union1d(self.index.find_pairs(ra, dec).disc_index, self.chance_index.find_pairs(ra, dec).disc_index)
        ]

    def get_lookup_errors(self, ra: Array, dec: Array, rows: Array) -> dict[int, str]:
        """Get the entries of ``lookup_errors`` for some rows of a batch.

        Parameters
        ----------
        ra, dec : ndarray, shape (row_count,)
            The positions of all rows, in degrees.
        rows : ndarray of int
            The row indices to check.

        Returns
        -------
        dict of int to str
            The error message or ``UNCOVERED``, by row index.
        """
        positions = {int(row): (ra[row], dec[row]) for row in rows} if self.lookup_errors else {}
        return {
            row: self.lookup_errors[position] for row, position in positions.items() if position in self.lookup_errors
        }

    def get_column(self, name: str) -> Array:
        """Get a column as a cached array.

        Parameters
        ----------
        name : str
            A column of ``galaxies``.

        Returns
        -------
        ndarray, shape (galaxy_count,)
            Must not be modified.
        """
        if name not in self._arrays:
            self._arrays[name] = self._series[name].to_numpy()
        return self._arrays[name]

    def get_values(self, name: str, rows: Array) -> Array:
        """Get values from a numeric column.

        Parameters
        ----------
        name : str
            The column name.
        rows : ndarray of int, shape (row_count,)
            Galaxy indices.

        Returns
        -------
        ndarray, shape (row_count,)
            NaN for nulls, or if the column does not exist.
        """
        return self.get_column(name)[rows] if name in self._series else create_nan_array(len(rows))

    def get_mask(self, name: str, rows: Array) -> Array:
        """Get values from a Boolean column.

        Parameters
        ----------
        name : str
            The column name.
        rows : ndarray of int, shape (row_count,)
            Galaxy indices.

        Returns
        -------
        ndarray of bool, shape (row_count,)
            False if the column does not exist.
        """
        return self.get_column(name)[rows] if name in self._series else np.zeros(len(rows), bool)

    def get_text(self, name: str, rows: Array) -> pl.Series:
        """Get values from a column as strings.

        Parameters
        ----------
        name : str
            The column name.
        rows : ndarray of int, shape (row_count,)
            Galaxy indices.

        Returns
        -------
        polars.Series of str
            Null where ``rows`` is -1.
        """
        if len(rows) == 1 and rows[0] >= 0:  # A slice is five times faster than a gather.
            return self._series[name].slice(int(rows[0]), 1).cast(pl.String)
        index = pl.Series(rows)
        if (rows < 0).any():
            index = index.scatter(np.flatnonzero(rows < 0), None)
        return self._series[name].gather(index).cast(pl.String)
