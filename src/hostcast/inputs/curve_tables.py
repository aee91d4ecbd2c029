"""Recognize a light curve that is given as the table of transients, and convert it to one row per transient."""

from collections import Counter
from collections.abc import Iterable
from functools import lru_cache

import numpy as np
import polars as pl

from hostcast.errors import HostcastError
from hostcast.inputs.layout import is_output
from hostcast.inputs.light_curves import MISALIGNED_CAUSE, choose_layout
from hostcast.inputs.photometry import format_dropped_counts, read_points, tabulate_points
from hostcast.inputs.photometry_layout import PhotometryLayout, resolve_photometry
from hostcast.io.batches import RowBatch
from hostcast.io.column_aliases import ColumnOverrides, resolve_columns
from hostcast.io.column_parser import ColumnParser
from hostcast.io.column_roles import LABELS, TRANSIENTS
from hostcast.io.table_formats import get_format
from hostcast.io.value_parsing import as_text, parse_numbers
from hostcast.lightcurves.points import Points
from hostcast.sky.geometry import compute_separation_arcsec

#: Upper bound on the rows of a table of observations, which is held in memory.
MAX_POINT_COUNT = 10_000_000
#: The detections of one transient lie within this distance of each other.
_MAX_SCATTER_ARCSEC = 5.0
#: A list may repeat some names, but light curves have at least this many rows per name on average.
_MIN_ROWS_PER_NAME = 1.5


@lru_cache(maxsize=64)
def may_be_light_curve(names: tuple[str, ...], overrides: ColumnOverrides, format_name: str | None) -> bool:
    """Test by column names alone whether a table's rows may be observations.

    Parameters
    ----------
    names, overrides, format_name
        As for ``resolve_photometry``.

    Returns
    -------
    bool
        If False, ``find_curve_layout`` returns None.
    """
    if format_name is not None:
        return get_format(format_name).is_photometry
    is_list = is_output(names) or "alert_id" in names or "light_curve" in names
    return not is_list and resolve_photometry(names, overrides).is_photometry


def find_curve_layout(
    table: pl.DataFrame, overrides: ColumnOverrides, format_name: str | None
) -> PhotometryLayout | None:
    """Decide whether a table's rows are observations, or transients that each have a time and a magnitude.

    Parameters
    ----------
    table : polars.DataFrame
        The first rows.
    overrides, format_name
        As for ``resolve_photometry``. A ``format_name`` overrides the test of the cells.

    Returns
    -------
    PhotometryLayout or None
        None if the rows are transients.
    """
    if not may_be_light_curve(tuple(table.columns), overrides, format_name):
        return None
    layout = choose_layout(table, overrides, format_name)
    if format_name is not None:
        return layout
    times = table[layout.columns["mjd"]]
    if times.dtype.is_nested() or as_text(times.head(100)).str.starts_with("[").any() or times.n_unique() < 2:
        return None
    if "name" in layout.columns:
        return layout if len(table) >= _MIN_ROWS_PER_NAME * table[layout.columns["name"]].n_unique() else None
    parser = ColumnParser(table.get_column, find_transient_columns(table.columns, layout, frozendict()), len(table))
    ra, dec = parser.parse_position("ra", "dec")
    rows = np.flatnonzero(np.isfinite(ra + dec))
    if len(rows):
        scatter_arcsec = np.median(compute_separation_arcsec(ra[rows], dec[rows], ra[rows[::-1]], dec[rows[::-1]]))
        return layout if scatter_arcsec < _MAX_SCATTER_ARCSEC else None
    return layout if pl.Series(parser.parse_redshift()[0], nan_to_null=True).drop_nulls().n_unique() < 2 else None


def find_transient_columns(names: list[str], layout: PhotometryLayout, overrides: ColumnOverrides) -> dict[str, str]:
    """Resolve those of ``names`` that describe the transient, given the photometry's ``layout`` and ``overrides``."""
    excluded_names = {*layout.columns.values(), *layout.wide_columns.values()} - {"z", *overrides.values()}
    if "z_err" in layout.wide_columns:
        excluded_names.add("z")
    other_names = tuple(name for name in names if name not in excluded_names)
    resolution = resolve_columns(other_names, TRANSIENTS, overrides)
    columns = resolution.require_columns() | resolve_columns(tuple(names), LABELS).columns
    ignored_roles = {"name", "alert_id", "depth", *resolution.inferred_columns} - overrides.keys()
    return {role: name for role, name in columns.items() if role not in ignored_roles}


def group_observations(
    batches: Iterable[RowBatch],
    layout: PhotometryLayout,
    overrides: ColumnOverrides,
    default_name: str | None,
    dropped_point_counts: Counter[str],
) -> pl.DataFrame:
    """Convert observations to one row per transient.

    Parameters
    ----------
    batches : iterable of RowBatch
        The table, of up to ``MAX_POINT_COUNT`` rows.
    layout : PhotometryLayout
        From ``find_curve_layout``.
    overrides : frozendict
        The transient's columns that the user chose, by role.
    default_name : str or None
        The name of the one transient of a table that has no name column.
    dropped_point_counts : Counter of str
        Incremented, by cause, for each point that is dropped.

    Returns
    -------
    polars.DataFrame
        The name, median position, survey and ``light_curve``, and the first value of each other column that is read.

    Raises
    ------
    HostcastError
        If the table is too long, or has no usable point.
    """
    table = _collect_valid_rows(batches, dropped_point_counts)
    points = read_points(table, layout, dropped_point_counts)
    if not len(points):
        raise HostcastError(f"no light-curve point could be used: {format_dropped_counts(dropped_point_counts)}")
    columns = find_transient_columns(table.columns, layout, overrides)
    name_column = columns.pop("name", layout.columns.get("name"))
    ra, dec = ColumnParser(table.get_column, columns, len(table)).parse_position("ra", "dec")
    names = as_text(table[name_column]) if name_column else pl.repeat(default_name, len(table), dtype=pl.String)
    positions = {"ra": ra, "dec": dec} if np.isfinite(ra).any() else {}
    rows = table.select(
        names.alias("name"),
        *(pl.Series(role, values, nan_to_null=True) for role, values in positions.items()),
        *(
            table[name].alias(role if role in overrides else name)
            for role, name in columns.items()
            if not role.startswith(("ra", "dec", "coordinates")) and not _is_band(table[name], layout)
        ),
    ).with_columns(row=pl.int_range(pl.len()))
    rows = rows.with_columns(pl.col("row").first().over("name").rank("dense") - 1)
    transients = rows.group_by("row", maintain_order=True).agg(
        pl.col(name).quantile(0.5, "nearest") if name in positions else pl.col(name).drop_nulls().first()
        for name in rows.columns[:-1]
    )
    points = points.replace(transient_index=rows["row"].to_numpy()[points.transient_index])
    survey = {"survey": pl.lit(survey)} if (survey := layout.table_format.survey) and "survey" not in columns else {}
    return transients.drop("row").with_columns(**survey).with_columns(nest_points(points, len(transients)))


def _is_band(column: pl.Series, layout: PhotometryLayout) -> bool:
    """Test whether ``column`` is the z band of a wide table, and not its redshift."""
    return column.name in layout.wide_columns.values() and bool((parse_numbers(column)[0] > 10).any())


def _collect_valid_rows(batches: Iterable[RowBatch], dropped_point_counts: Counter[str]) -> pl.DataFrame:
    tables, row_count = [], 0
    for batch in batches:
        tables.append(batch.drop_invalid_rows())
        dropped_point_counts.update(+Counter({MISALIGNED_CAUSE: len(batch) - len(tables[-1])}))
        if (row_count := row_count + len(batch)) > MAX_POINT_COUNT:
            raise HostcastError(
                f"the table has over {MAX_POINT_COUNT:,} observations: give a table of its transients, and this one as "
                "--light-curves"
            )
    return pl.concat(tables)


def nest_points(points: Points, row_count: int) -> pl.Series:
    """Convert ``points`` to a ``light_curve`` column of ``row_count`` rows, which is null in a row that has none."""
    curves = tabulate_points(points).group_by("row").agg(light_curve=pl.struct(pl.exclude("row")))
    rows = pl.select(row=pl.int_range(row_count, dtype=pl.UInt32))
    return rows.join(curves, on="row", how="left", maintain_order="left")["light_curve"]
