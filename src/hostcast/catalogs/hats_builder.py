"""Build a HATS catalog from tables of any size by external merge sort: sort runs, then merge them into tiles."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
lazy from hats.catalog import PartitionInfo, TableProperties
lazy from hats.io.parquet_metadata import write_parquet_metadata
lazy from hats.io.paths import pixel_catalog_file
lazy from hats.pixel_math import HealpixPixel

from hostcast.catalogs.depth import measure_limit_mag
from hostcast.catalogs.schema import compute_search_radius_arcsec, with_estimates
from hostcast.catalogs.survey_formats import SurveyFormat
from hostcast.catalogs.tables import iterate_galaxy_batches
from hostcast.errors import HostcastError, require_extra
from hostcast.io.atomic_write import wrap_write_errors
from hostcast.io.table_reader import as_list, list_data_files, rebatch_rows
from hostcast.numerics.arrays import Array
lazy from hostcast.catalogs.hats_reader import (
    FORMAT_VERSION,
    INDEX_COLUMN,
    WIDE_ARCSEC,
    WIDE_FILE,
    TiledCatalog,
    compute_cell_range,
)
lazy from hostcast.sky.healpix import FINEST_ORDER, compute_cells, degrade_cells

_RUN_ROWS, _MERGE_ROWS, _ROW_GROUP_ROWS = 1_000_000, 3_000_000, 16_384
_MAX_TILE_ORDER = 9
_SAMPLE_STRIDE = 1000


@dataclass
class _SortedRuns:
    """The result of the first pass.

    ``dtypes`` omits the columns that are entirely null. ``cell_row_counts`` is per cell of ``_MAX_TILE_ORDER``, and
    ``r_mags`` is a sample of each run for estimating the limiting magnitude.
    """

    files: list[Path] = field(default_factory=list)
    survey: SurveyFormat | None = None
    dtypes: dict[str, pl.DataType] = field(default_factory=dict)
    cell_row_counts: Array = field(default_factory=lambda: np.zeros(12 * 4**_MAX_TILE_ORDER, np.int64))
    r_mags: list[pl.Series] = field(default_factory=list)


@require_extra("hats")
def build_catalog(
    sources: Any,
    output: str | Path,
    *,
    dereddened: bool = False,
    tile_rows: int = 500_000,
    progress: Callable[[str], None] = lambda _: None,
) -> dict[str, Any]:
    """Build a HATS catalog in bounded memory. Needs the ``hats`` extra.

    Parameters
    ----------
    sources : str or Path or table, or a list of these
        Table files, directories of them, or tables in memory, all from one survey.
    output : str or Path
        The output directory, which is created atomically. Must be absent or empty.
    dereddened : bool
        Whether the magnitudes are already corrected for Galactic extinction.
    tile_rows : int
        A tile with more rows is subdivided, up to HEALPix order 9.
    progress : callable
        Called with a message after each step.

    Returns
    -------
    dict
        A summary of the catalog, as ``hostcast catalog info`` prints it.

    Raises
    ------
    HostcastError
        If the extra is missing, ``output`` exists or is not writable, or ``sources`` is invalid, empty or from
        several surveys.
    """
    _ = TiledCatalog  # Resolve the lazy import, so that a missing extra is reported before any work.
    target = Path(output).resolve()
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise HostcastError(f"{output} already exists: remove it, or choose another name")
    with (
        wrap_write_errors(Path(output)),
        tempfile.TemporaryDirectory(".part", f".{target.name}.", target.parent) as temporary_directory,
    ):
        catalog_directory = Path(temporary_directory) / "catalog"
        runs = _sort_runs(as_list(sources), Path(temporary_directory), dereddened, progress)
        tiles = _plan_tiles(runs.cell_row_counts, tile_rows)
        progress(f"Writing {len(tiles):,} tiles")
        wide_tables = [
            _write_tiles(runs, group, catalog_directory) for group in _group_tiles(tiles, runs.cell_row_counts)
        ]
        pl.concat(wide_tables).write_parquet(catalog_directory / WIDE_FILE)
        _write_metadata(runs, tiles, catalog_directory, target.name)
        catalog_directory.replace(target)
    return TiledCatalog(str(target)).describe_contents()


def _iterate_source_batches(sources: Sequence[Any], runs: _SortedRuns, dereddened: bool) -> Iterator[pl.DataFrame]:
    """Yield the galaxies of all ``sources``, and record their common format in ``runs.survey``."""
    survey_names = []
    for source in sources:
        is_directory = isinstance(source, str | Path) and Path(source).is_dir()
        for file in list_data_files(Path(source)) if is_directory else [source]:
            for survey, batch in iterate_galaxy_batches(file, dereddened=dereddened, use_row_numbers=False):
                runs.survey = survey
                survey_names.append(survey.name if survey else "plain")
                if survey_names[-1] != survey_names[0]:
                    raise HostcastError(
                        f"{file} has the survey format {survey_names[-1]}, but earlier sources have "
                        f"{survey_names[0]}: build a catalogue for each"
                    )
                yield batch


def _sort_runs(
    sources: Sequence[Any], temporary_directory: Path, dereddened: bool, progress: Callable[[str], None]
) -> _SortedRuns:
    """Write the galaxies to temporary files of ``_RUN_ROWS`` rows, each sorted by HEALPix index."""
    runs = _SortedRuns()
    for run in rebatch_rows(_iterate_source_batches(sources, runs, dereddened), _RUN_ROWS):
        index = compute_cells(run["ra"].to_numpy(), run["dec"].to_numpy(), FINEST_ORDER)
        runs.cell_row_counts += np.bincount(degrade_cells(index, _MAX_TILE_ORDER), minlength=len(runs.cell_row_counts))
        runs.dtypes |= {column.name: column.dtype for column in run if column.null_count() < len(run)}
        sample = run.filter(~pl.col("is_star")).gather_every(1 if not runs.files else _SAMPLE_STRIDE)
        runs.r_mags.append(with_estimates(sample)["r_mag"])
        runs.files.append(temporary_directory / f"{len(runs.files)}.parquet")
        run.insert_column(0, pl.Series(INDEX_COLUMN, index)).sort(INDEX_COLUMN).write_parquet(
            runs.files[-1], compression="lz4", row_group_size=_ROW_GROUP_ROWS
        )
        progress(f"Sorted {runs.cell_row_counts.sum():,} rows")
    if not runs.cell_row_counts.any():
        raise HostcastError("cannot build a catalogue: the sources have 0 galaxies with a valid position")
    if len(runs.r_mags) > 1:  # The first run was not subsampled, in case it was the only one.
        runs.r_mags[0] = runs.r_mags[0].gather_every(_SAMPLE_STRIDE)
    return runs


def _plan_tiles(cell_row_counts: Array, tile_rows: int) -> list[HealpixPixel]:
    """Subdivide each tile that has more than ``tile_rows`` rows. Return the non-empty tiles in index order."""

    def split_tile(order: int, pixel: int) -> Iterator[HealpixPixel]:
        row_count = _count_tile_rows(HealpixPixel(order, pixel), cell_row_counts)
        if row_count > tile_rows and order < _MAX_TILE_ORDER:
            for child in range(4 * pixel, 4 * pixel + 4):
                yield from split_tile(order + 1, child)
        elif row_count:
            yield HealpixPixel(order, pixel)

    return [tile for pixel in range(12) for tile in split_tile(0, pixel)]


def _count_tile_rows(tile: HealpixPixel, cell_row_counts: Array) -> int:
    return int(cell_row_counts[slice(*compute_cell_range(tile, _MAX_TILE_ORDER))].sum())


def _group_tiles(tiles: list[HealpixPixel], cell_row_counts: Array) -> list[list[HealpixPixel]]:
    """Group consecutive tiles so that each group has about ``_MERGE_ROWS`` rows."""
    group_index = np.cumsum([_count_tile_rows(tile, cell_row_counts) for tile in tiles]) // _MERGE_ROWS
    return [
        [tiles[tile_index] for tile_index in np.flatnonzero(group_index == group)] for group in np.unique(group_index)
    ]


def _write_tiles(runs: _SortedRuns, tiles: list[HealpixPixel], catalog_directory: Path) -> pl.DataFrame:
    """Merge the runs into ``tiles``, and return their galaxies whose search radius exceeds ``WIDE_ARCSEC``."""
    start, stop = compute_cell_range(tiles[0], FINEST_ORDER)[0], compute_cell_range(tiles[-1], FINEST_ORDER)[1]
    schema = {INDEX_COLUMN: pl.Int64(), **runs.dtypes}
    rows = (
        pl.scan_parquet(runs.files, schema=schema, missing_columns="insert", extra_columns="ignore", glob=False)
        .filter(pl.col(INDEX_COLUMN) >= start, pl.col(INDEX_COLUMN) < stop)
        .collect()
        .sort(INDEX_COLUMN, maintain_order=True)
    )
    for tile in tiles:
        path = Path(pixel_catalog_file(catalog_directory, tile))
        path.parent.mkdir(parents=True, exist_ok=True)
        first, last = rows[INDEX_COLUMN].search_sorted(pl.Series(compute_cell_range(tile, FINEST_ORDER)), "left")
        rows[first:last].write_parquet(
            path,
            compression="lz4",
            row_group_size=_ROW_GROUP_ROWS,
            use_pyarrow=True,
            pyarrow_options={"use_dictionary": False},
        )
    return rows.filter(compute_search_radius_arcsec(with_estimates(rows)) > WIDE_ARCSEC).drop(INDEX_COLUMN)


def _write_metadata(runs: _SortedRuns, tiles: list[HealpixPixel], catalog_directory: Path, name: str) -> None:
    survey = runs.survey
    limit_mag = (survey and survey.limit_mag) or measure_limit_mag(pl.concat(runs.r_mags))
    partitions = PartitionInfo.from_healpix(tiles)
    partitions.write_to_file(catalog_path=catalog_directory)
    properties: dict[str, Any] = {
        "catalog_name": name,
        "catalog_type": "object",
        "total_rows": write_parquet_metadata(catalog_directory),
        "ra_column": "ra",
        "dec_column": "dec",
        "healpix_column": INDEX_COLUMN,
        "healpix_order": FINEST_ORDER,
        "hats_order": partitions.get_highest_order(),
        "hostcast_format": FORMAT_VERSION,
        "hostcast_survey": survey.name if survey else "plain",
        "hostcast_limit_mag": limit_mag,
        "hostcast_all_sky": bool(survey and survey.all_sky) or bool(np.isnan(limit_mag)),
        "hostcast_repeats": bool(survey and survey.has_duplicates),
    }
    TableProperties(**properties).to_properties_file(catalog_directory)
