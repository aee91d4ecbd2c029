"""Search a local or remote HATS catalog, reading only the required tiles, row groups and columns."""

import warnings
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from threading import Lock
from typing import Any

import hats
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import tenacity
from hats.catalog import CatalogCollection
from hats.io.paths import pixel_catalog_file

from hostcast.catalogs.depth import DEEP_MAG, measure_limit_mag
from hostcast.catalogs.merge import clean_catalog
from hostcast.catalogs.schema import Catalog, select_candidates, with_estimates
from hostcast.catalogs.survey_formats import detect_survey_format
from hostcast.catalogs.tables import convert_galaxies, list_required_columns
from hostcast.errors import HostcastError
from hostcast.io.column_aliases import find_columns
from hostcast.numerics.arrays import Array
from hostcast.sky.healpix import FINEST_ORDER, add_neighbor_cells, compute_cells, degrade_cells, is_in_sorted

FORMAT_VERSION = 1
INDEX_COLUMN = "_healpix_29"
#: A native catalog, one built by hostcast, also stores galaxies whose search radius exceeds WIDE_ARCSEC in WIDE_FILE.
WIDE_FILE, WIDE_ARCSEC = "hostcast_wide.parquet", 60.0
#: A HEALPix cell of this order and its neighbors contain everything within WIDE_ARCSEC of any point in the cell.
_NATIVE_ORDER = 11
#: The corresponding order and radius for external catalogs, which have no WIDE_FILE.
_EXTERNAL_ORDER, _EXTERNAL_SEARCH_RADIUS_ARCSEC = 8, 500.0
_SAMPLE_ROWS = 100_000
_MAX_CACHED_BYTES, _MAX_ATTEMPTS = 500_000_000, 3


class _RemoteCache:
    """A thread-safe FIFO cache of the footers and row groups of remote tiles, limited to ``_MAX_CACHED_BYTES``."""

    def __init__(self) -> None:
        self._entries: OrderedDict[tuple[str, int | None], tuple[Any, int]] = OrderedDict()
        self._byte_count, self._lock = 0, Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return _RemoteCache, ()

    def get_entry(self, key: tuple[str, int | None]) -> Any:
        with self._lock:
            return self._entries.get(key, (None,))[0]

    def add_entry(self, key: tuple[str, int | None], value: Any, byte_count: int) -> None:
        with self._lock:
            self._byte_count += byte_count - self._entries.get(key, (None, 0))[1]
            self._entries[key] = value, byte_count
            while self._byte_count > _MAX_CACHED_BYTES:
                self._byte_count -= self._entries.popitem(last=False)[1][1]


def _retry_remote_read[Result](read: Callable[[], Result]) -> Result:
    """Call ``read`` up to ``_MAX_ATTEMPTS`` times. fsspec reports many HTTP errors as ``FileNotFoundError``."""
    stop, wait = tenacity.stop_after_attempt(_MAX_ATTEMPTS), tenacity.wait_exponential(multiplier=0.5)
    return tenacity.Retrying(stop=stop, wait=wait, reraise=True)(read)


@dataclass(frozen=True)
class _Footprint:
    """A uniform limiting magnitude within the sorted HEALPix ``cells`` of ``order``."""

    limit_mag: float
    order: int
    cells: Array
    all_sky: bool

    def get_limit_mag(self, ra: Array, dec: Array) -> Array:
        is_covered = self.all_sky | is_in_sorted(compute_cells(ra, dec, self.order), self.cells)
        return np.where(is_covered, self.limit_mag, np.nan).astype(np.float32)


def compute_cell_range(tile: Any, order: int) -> tuple[int, int]:
    """Compute the range of nested HEALPix cells that a tile contains.

    Parameters
    ----------
    tile : hats.pixel_math.HealpixPixel
        The tile.
    order : int
        The order of the cells, at least ``tile.order``.

    Returns
    -------
    start, stop : int
        The half-open range of cell indices.
    """
    return tile.pixel << 2 * (order - tile.order), tile.pixel + 1 << 2 * (order - tile.order)


class TiledCatalog:
    """A ``GalaxySource`` that reads a HATS catalog on demand.

    Parameters
    ----------
    location : str
        The path or URL of a catalog or a catalog collection.
    dereddened : bool
        Whether the magnitudes are already corrected for Galactic extinction. Ignored for a catalog built by
        hostcast.

    Attributes
    ----------
    name : str
        The catalog's name in its properties.
    limit_mag : float
        The limiting magnitude in r, or NaN if unknown.

    Raises
    ------
    HostcastError
        If the catalog cannot be read, or has a later format version.
    """

    is_tiled = True

    def __init__(self, location: str, *, dereddened: bool = False) -> None:
        self._location, self._dereddened, self._cache = location, dereddened, _RemoteCache()
        with self._wrap_read_errors(), warnings.catch_warnings(action="ignore"):
            read_catalog = partial(hats.read_hats, location, read_moc=False)
            opened: Any = _retry_remote_read(read_catalog) if "://" in location else read_catalog()
            self._hats = opened.main_catalog if isinstance(opened, CatalogCollection) else opened
            self._tiles = sorted(
                self._hats.get_healpix_pixels(), key=lambda tile: compute_cell_range(tile, FINEST_ORDER)
            )
            info, names = self._hats.catalog_info, self._hats.schema.names
            self.name = str(info.catalog_name)
            self._properties = info.model_extra or {}
            self._is_native = "hostcast_format" in self._properties
            if (version := int(self._properties.get("hostcast_format", 0))) > FORMAT_VERSION:
                raise HostcastError(
                    f"{location} was written by a newer hostcast (hostcast_format={version}): upgrade hostcast"
                )
            self._order = _NATIVE_ORDER if self._is_native else _EXTERNAL_ORDER
            starts, stops = (
                np.array([compute_cell_range(tile, FINEST_ORDER) for tile in self._tiles], np.int64).reshape(-1, 2).T
            )
            self._cell_ranges = degrade_cells(starts, self._order), degrade_cells(stops - 1, self._order) + 1
            self._survey = None if self._is_native else detect_survey_format(names)
            self._ra_column, self._dec_column = info.ra_column, info.dec_column
            self._columns = names
            if not self._is_native:
                required = {*list_required_columns(names, self._survey), self._ra_column, self._dec_column}
                self._columns = sorted(required | ({INDEX_COLUMN} & set(names)))
            self._initialize_depth()

    def _initialize_depth(self) -> None:
        """Get the depth from the properties or the survey format, or else estimate it from the middle tile."""
        if self._is_native:
            path = self._hats.catalog_base_dir / WIDE_FILE
            galaxies = pl.read_parquet(_retry_remote_read(path.read_bytes) if path.protocol else path.read_bytes())
            self._wide_catalog = Catalog(galaxies, _Footprint(np.nan, 0, np.zeros(0), False), self.name)
            self.limit_mag = float(self._properties["hostcast_limit_mag"])
            self._all_sky, self._has_duplicates = (
                self._properties[f"hostcast_{key}"] == "True" for key in ("all_sky", "repeats")
            )
            return
        survey = self._survey
        self._all_sky, self._has_duplicates = bool(survey and survey.all_sky), bool(survey and survey.has_duplicates)
        if survey and survey.limit_mag:
            self.limit_mag = survey.limit_mag
        else:
            sample = self._convert_table(
                next(self._read_tile(self._tiles[len(self._tiles) // 2], None)).head(_SAMPLE_ROWS)
            )
            self.limit_mag = measure_limit_mag(with_estimates(sample)["r_mag"])
            self._all_sky |= bool(np.isnan(self.limit_mag))

    def describe_contents(self) -> dict[str, Any]:
        """Summarize the catalog for display, as values by label."""
        orders = [tile.order for tile in self._tiles]
        return {
            "name": self.name,
            "read as": self._properties.get("hostcast_survey") or (self._survey.name if self._survey else "plain"),
            "rows": self._hats.catalog_info.total_rows,
            "tiles": f"{len(orders):,}, of order {min(orders)} to {max(orders)}",
            "area of the tiles, deg²": round(sum(41_253 / 12 / 4**order for order in orders)),
            "limit in r": self.limit_mag,
            "columns read": ", ".join(name for name in self._columns if name != INDEX_COLUMN),
        }

    def load_near(self, ra: Array, dec: Array) -> Catalog:
        """Load the galaxies that can be candidates at some positions.

        Parameters
        ----------
        ra, dec : ndarray, shape (position_count,)
            Finite positions, in degrees.

        Returns
        -------
        Catalog
            The candidates, with a depth that is valid only near the positions.

        Raises
        ------
        HostcastError
            If a tile cannot be read.
        """
        neighbor_cells = add_neighbor_cells(compute_cells(ra, dec, self._order), self._order)
        requested_cells = np.unique(neighbor_cells)
        tables, covered_cells = [self._convert_table(self._create_empty_table())], [np.zeros(0, np.int64)]
        with self._wrap_read_errors():
            for tile, start, stop in self._iterate_overlapping_tiles(requested_cells):
                rows = np.flatnonzero(((neighbor_cells >= start) & (neighbor_cells < stop)).any(axis=1))
                for table in self._read_tile(tile, requested_cells):
                    index = self._get_finest_cells(table)
                    is_requested = is_in_sorted(degrade_cells(index, self._order), requested_cells)
                    covered_cells.append(np.unique(degrade_cells(index[is_requested], _NATIVE_ORDER)))
                    tables.append(
                        select_candidates(
                            self._convert_table(table.filter(is_requested)),
                            ra[rows],
                            dec[rows],
                            self._max_tile_radius_arcsec,
                        )
                    )
        if self._is_native:
            tables.append(self._wide_catalog.select_candidates(ra, dec))
        galaxies = pl.concat(tables, how="diagonal_relaxed").with_columns(catalog=pl.lit(self.name))
        if not self._is_native:
            galaxies = galaxies.with_columns(max_reach_arcsec=pl.lit(_EXTERNAL_SEARCH_RADIUS_ARCSEC, pl.Float32))
        # A deep survey has a source in every small cell that it covers. A shallow one covers its entire tiles.
        if self.limit_mag >= DEEP_MAG:
            depth = _Footprint(self.limit_mag, _NATIVE_ORDER, np.unique(np.concatenate(covered_cells)), self._all_sky)
        else:
            depth = _Footprint(self.limit_mag, self._order, self._select_tiled_cells(requested_cells), self._all_sky)
        return Catalog(clean_catalog(galaxies, has_duplicates=self._has_duplicates), depth, self.name)

    @property
    def _max_tile_radius_arcsec(self) -> float:
        """The largest search radius to accept from tiles. In a native catalog, larger ones come from ``WIDE_FILE``."""
        return WIDE_ARCSEC if self._is_native else np.inf

    def _iterate_overlapping_tiles(self, requested_cells: Array) -> Iterator[tuple[Any, int, int]]:
        """Yield each tile that overlaps the sorted ``requested_cells``, with its half-open range of cells."""
        starts, stops = self._cell_ranges
        for tile_index in np.flatnonzero(requested_cells.searchsorted(starts) < requested_cells.searchsorted(stops)):
            yield self._tiles[tile_index], starts[tile_index], stops[tile_index]

    def _select_tiled_cells(self, requested_cells: Array) -> Array:
        """Select the ``requested_cells`` that overlap a tile."""
        tiled_cells = [
            requested_cells[slice(*requested_cells.searchsorted([start, stop]))]
            for _, start, stop in self._iterate_overlapping_tiles(requested_cells)
        ]
        return np.concatenate([requested_cells[:0], *tiled_cells])

    def _read_tile(self, tile: Any, requested_cells: Array | None) -> Iterator[pl.DataFrame]:
        """Read each file of ``tile``, skipping row groups outside ``requested_cells`` unless that is None."""
        suffix = self._hats.catalog_info.npix_suffix
        path = pixel_catalog_file(self._hats.catalog_base_dir, tile, npix_suffix=suffix)
        for file_path in sorted(path.iterdir()) if suffix == "/" else [path]:
            if file_path.protocol:
                yield _retry_remote_read(partial(self._read_remote_file, file_path, requested_cells))
                continue
            with pa.OSFile(str(file_path)) as file:
                parquet = pq.ParquetFile(file)
                groups = self._select_row_groups(parquet.metadata, requested_cells)
                yield pl.DataFrame(parquet.read_row_groups(groups, self._columns, use_threads=False))

    def _read_remote_file(self, path: Any, requested_cells: Array | None) -> pl.DataFrame:
        """Read the needed row groups through the cache, since ``CombinedSource`` reads each twice."""
        tables = {}
        if (metadata := self._cache.get_entry((str(path), None))) is not None:
            groups = self._select_row_groups(metadata, requested_cells)
            tables = {group: self._cache.get_entry((str(path), group)) for group in groups}
        if metadata is None or any(table is None for table in tables.values()):
            tables = self._download_row_groups(path, requested_cells, tables)
        return pl.concat(tables.values()) if tables else self._create_empty_table()

    def _download_row_groups(
        self, path: Any, requested_cells: Array | None, cached_tables: dict[int, Any]
    ) -> dict[int, pl.DataFrame]:
        """Get each needed row group, and cache those that are not in ``cached_tables``."""
        tables = {}
        with path.open("rb") as file:
            try:
                parquet, downloaded_cells = pq.ParquetFile(file, pre_buffer=True), requested_cells
            except ValueError:  # The HTTP server does not support range requests, so every group is downloaded.
                parquet, downloaded_cells = pq.ParquetFile(pa.BufferReader(path.read_bytes())), None
            self._cache.add_entry((str(path), None), parquet.metadata, parquet.metadata.serialized_size)
            for group in self._select_row_groups(parquet.metadata, downloaded_cells):
                if (table := cached_tables.get(group)) is None:
                    table = pl.DataFrame(parquet.read_row_group(group, self._columns, use_threads=False))
                    self._cache.add_entry((str(path), group), table, int(table.estimated_size()))
                tables[group] = table
        return {group: tables[group] for group in self._select_row_groups(parquet.metadata, requested_cells)}

    def _select_row_groups(self, metadata: Any, requested_cells: Array | None) -> list[int]:
        groups = range(metadata.num_row_groups)
        return [group for group in groups if self._is_row_group_needed(metadata, group, requested_cells)]

    def _is_row_group_needed(self, metadata: Any, group: int, requested_cells: Array | None) -> bool:
        if requested_cells is None or INDEX_COLUMN not in self._columns:
            return True
        bounds = metadata.row_group(group).column(metadata.schema.names.index(INDEX_COLUMN)).statistics
        if bounds is None or not bounds.has_min_max:
            return True
        first, last = degrade_cells(np.array([bounds.min, bounds.max], np.int64), self._order)
        return bool(requested_cells.searchsorted(first) < requested_cells.searchsorted(last, "right"))

    def _get_finest_cells(self, table: pl.DataFrame) -> Array:
        if INDEX_COLUMN in table.columns:
            return table[INDEX_COLUMN].cast(pl.Int64).to_numpy()
        return compute_cells(table[self._ra_column].to_numpy(), table[self._dec_column].to_numpy(), FINEST_ORDER)

    def _create_empty_table(self) -> pl.DataFrame:
        return pl.DataFrame(self._hats.schema.empty_table().select(self._columns))

    def _convert_table(self, table: pl.DataFrame) -> pl.DataFrame:
        if self._is_native:
            return table.drop(INDEX_COLUMN)
        if self._survey is None and "ra" not in find_columns(tuple(table.columns), galaxies=True):
            table = table.rename({self._ra_column: "ra", self._dec_column: "dec"})
        return convert_galaxies(table, self._survey, dereddened=self._dereddened)

    @contextmanager
    def _wrap_read_errors(self) -> Iterator[None]:
        try:
            yield
        except HostcastError:
            raise
        except Exception as error:  # Each file system, and each layer of hats, raises its own exception types.
            cause = str(error).partition("\n")[0] or type(error).__name__
            raise HostcastError(
                f"cannot read {self._location} as a HATS catalogue ({cause}): check the path or URL, or build it again"
            ) from error
