"""Open the catalogs that a user specifies, and search several as one."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from hostcast.catalogs.depth import CombinedDepth, DepthMap
from hostcast.catalogs.embedded import EMBEDDED_NAME, EmbeddedSource
from hostcast.catalogs.merge import clean_catalog, merge_catalogs
from hostcast.catalogs.schema import Catalog, GalaxySource, with_estimates
from hostcast.catalogs.tables import iterate_galaxy_batches
from hostcast.errors import require_extra
from hostcast.numerics.arrays import Array
lazy from hostcast.catalogs.hats_reader import TiledCatalog
lazy from hostcast.catalogs.online import OnlineSource

_MAX_TABLE_ROWS = 30_000_000
#: Above this half-light radius, a galaxy's center, and so its entry in another catalog, can be far from the transient.
_LARGE_GALAXY_ARCSEC = 3.0


def open_catalogs(sources: Sequence[Any], *, dereddened: bool, online: Any = False) -> GalaxySource:
    """Open catalogs as one source of galaxies.

    Parameters
    ----------
    sources : sequence
        Table files, HATS catalogs, tables in memory, or ``"nearby"``, which is also the default if empty. The first
        that has a galaxy determines its id.
    dereddened : bool
        Whether the magnitudes are already corrected for Galactic extinction.
    online : bool or Services
        Whether to query the online surveys too, or the settings with which to do so.

    Returns
    -------
    GalaxySource
        The merged catalogs.

    Raises
    ------
    HostcastError
        If a source cannot be read, is too large for memory, or needs an extra that is not installed.
    """
    opened = [_open_source(source, dereddened) for source in sources or [EMBEDDED_NAME]]
    if online:
        with require_extra("online"):
            return CombinedSource(opened, OnlineSource(None if online is True else online))
    if len(opened) == 1:
        return opened[0]
    if any(source.is_tiled for source in opened):
        return CombinedSource(opened)
    catalogs = [source.load_near(np.zeros(0), np.zeros(0)) for source in opened]
    depth = CombinedDepth([catalog.depth for catalog in catalogs])
    return Catalog(
        merge_catalogs([catalog.galaxies for catalog in catalogs]),
        depth,
        "+".join(catalog.name for catalog in catalogs),
    )


def _is_hats_location(source: Any) -> bool:
    return isinstance(source, str | Path) and ("://" in str(source) or Path(source).is_dir())


def _open_source(source: Any, dereddened: bool) -> GalaxySource:
    if isinstance(source, GalaxySource):
        return source
    if isinstance(source, str) and source == EMBEDDED_NAME:
        return EmbeddedSource()
    if _is_hats_location(source):
        with require_extra("hats"):
            return TiledCatalog(str(source), dereddened=dereddened)
    return _load_table_catalog(source, dereddened)


def _load_table_catalog(source: Any, dereddened: bool) -> Catalog:
    path = Path(source if isinstance(source, str | Path) else "table")
    survey, batches = None, []
    for survey, batch in iterate_galaxy_batches(source, dereddened=dereddened, max_row_count=_MAX_TABLE_ROWS):  # noqa: B007
        batches.append(batch)
    galaxies = pl.concat(batches).with_columns(catalog=pl.lit(path.stem))
    if survey and survey.limit_mag:
        depth = DepthMap.from_footprint(galaxies, survey.limit_mag)
    else:
        non_stellar = with_estimates(galaxies.filter(~pl.col("is_star")))
        depth = DepthMap.from_galaxies(non_stellar, all_sky=bool(survey and survey.all_sky))
    return Catalog(clean_catalog(galaxies, has_duplicates=bool(survey and survey.has_duplicates)), depth, path.name)


@dataclass(frozen=True)
class CombinedSource:
    """Sources that are merged for each batch of positions, since some are too large to load.

    Attributes
    ----------
    sources : sequence of GalaxySource
        In order of precedence.
    online : OnlineSource or None
        Has the lowest precedence.
    """

    sources: Sequence[GalaxySource]
    online: Any = None

    @property
    def name(self) -> str:
        """The names of the sources, joined by ``+``."""
        return "+".join([source.name for source in self.sources] + ["online"] * bool(self.online))

    @property
    def is_tiled(self) -> bool:
        """Whether any of the sources is tiled."""
        return any(source.is_tiled for source in self.sources)

    def load_near(self, ra: Array, dec: Array) -> Catalog:
        """Load and merge the galaxies that each source has near some positions.

        Parameters
        ----------
        ra, dec : ndarray, shape (position_count,)
            Finite positions, in degrees.

        Returns
        -------
        Catalog
            The merged candidates.
        """
        # Searching at the centers of large galaxies too makes each row's result independent of the rest of the batch.
        centers = [
            source.load_near(ra, dec)
            .select_candidates(ra, dec)
            .filter(pl.col("size_arcsec") > _LARGE_GALAXY_ARCSEC)
            .select("ra", "dec")
            for source in self.sources
        ]
        center_ra, center_dec = pl.concat(centers).to_numpy().T
        positions = np.r_[ra, center_ra], np.r_[dec, center_dec]
        catalogs = [source.load_near(*positions) for source in self.sources]
        tables = [catalog.select_candidates(*positions) for catalog in catalogs]
        if self.online:
            catalogs.append(self.online.query_positions(ra, dec, center_ra, center_dec))
            tables.append(catalogs[-1].galaxies)
        return Catalog(
            merge_catalogs(tables),
            CombinedDepth([catalog.depth for catalog in catalogs]),
            self.name,
            catalogs[-1].lookup_errors,
        )


def describe_catalog(source: Any) -> dict[str, Any]:
    """Summarize a catalog for display.

    Parameters
    ----------
    source : str or Path or table
        One source, as for ``open_catalogs``.

    Returns
    -------
    dict
        Values by label, including the name, row count, limiting magnitude and columns.
    """
    opened: Any = _open_source(source, dereddened=False)
    if opened.is_tiled:
        return opened.describe_contents()
    catalog = opened.load_near(np.zeros(0), np.zeros(0))
    limit_mag = pl.Series(
        catalog.depth.get_limit_mag(catalog.get_column("ra"), catalog.get_column("dec")), nan_to_null=True
    )
    non_null_columns = [
        column.name for column in catalog.galaxies.drop("catalog", "r_mag", "size_arcsec") if column.count()
    ]
    return {
        "name": catalog.name,
        "rows": len(catalog.galaxies),
        "limit in r": round(float(limit_mag.median() or np.nan), 1),  # type: ignore[arg-type]
        "columns read": ", ".join(non_null_columns),
    }
