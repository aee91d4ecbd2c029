"""Load light curves that are stored separately from the transient table, and match them to it by name."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from hostcast.errors import HostcastError
from hostcast.inputs.layout import find_light_curve_columns
from hostcast.inputs.photometry import LIMIT_WORD, format_dropped_counts, read_nested, read_points
from hostcast.inputs.photometry_layout import PhotometryLayout, resolve_photometry
from hostcast.inputs.point_store import PointStore
from hostcast.io.batches import RowBatch
from hostcast.io.column_aliases import ColumnOverrides, normalize_column_name
from hostcast.io.column_roles import WEAK_NAME_ALIASES
from hostcast.io.table_adapters import wrap_table
from hostcast.io.table_reader import list_data_files, open_table, wrap_read_errors
from hostcast.io.value_parsing import as_text, normalize_names, parse_numbers
from hostcast.lightcurves.points import Points, expand_runs
from hostcast.numerics.threads import map_in_threads

_BATCH_ROW_COUNT = 250_000
MISALIGNED_CAUSE = "in rows whose cells do not line up with the header"


@dataclass(frozen=True)
class _InputBatch:
    """Rows of photometry, how to read them, their name if they have no name column, and a path for error messages."""

    rows: RowBatch
    layout: PhotometryLayout
    overrides: ColumnOverrides
    default_name: str | None
    path: Path


@dataclass(frozen=True)
class _ParsedBatch:
    """Points, grouped by name. ``name_runs`` run-length encodes their names, and is None if they have none."""

    points: Points
    name_runs: pl.DataFrame | None
    dropped_point_counts: Counter[str]


class LightCurves:
    """Light curves that are read once and reused for any number of calls. Beyond 128 MB they use a temporary file.

    Parameters
    ----------
    source : table or mapping or str or Path
        A table with one row per observation or one light curve per row; a mapping from transient names to tables;
        or the path of such a table, of an SNANA file, or of a directory with one file per transient.
    columns : mapping of str to str, optional
        The column of each role, such as ``{"mag": "psf_mag"}``, where its name is not recognized.
    format : str, optional
        The declared format to read the table as, instead of the one that its columns match.

    Attributes
    ----------
    layouts : dict
        Maps each distinct ``PhotometryLayout`` of ``source`` to the type of its file.
    dropped_point_counts : Counter of str
        The number of points that could not be used, by cause.

    Raises
    ------
    HostcastError
        If ``source`` cannot be read, or every point is dropped.
    """

    def __init__(self, source: Any, *, columns: Mapping[str, str] | None = None, format: str | None = None) -> None:
        self.dropped_point_counts, self._points, self._has_names = Counter[str](), PointStore(), True
        self.layouts: dict[PhotometryLayout, str] = {}
        name_runs = []
        for batch in map_in_threads(
            _parse_batch, self._iterate_input_batches(source, frozendict(columns or {}), format)
        ):
            self.dropped_point_counts += batch.dropped_point_counts
            self._points.append_points(batch.points)
            self._has_names &= batch.name_runs is not None
            name_runs += [] if batch.name_runs is None else [batch.name_runs]
        if not len(self._points) and (self.dropped_point_counts or isinstance(source, str | Path)):
            cause = format_dropped_counts(self.dropped_point_counts) or f"{source} has none"
            raise HostcastError(f"no light-curve point could be used: {cause}")
        runs = (
            pl.concat([pl.DataFrame(schema={"len": pl.UInt32, "value": pl.String}), *name_runs])
            .with_columns(start=pl.col("len").cast(pl.Int64).cum_sum() - pl.col("len"))
            .drop_nulls("value")
            .sort("value", maintain_order=True)
        )
        self._run_names = runs["value"].rechunk()
        self._run_starts, self._run_lengths = runs["start"].to_numpy(), runs["len"].to_numpy().astype(np.intp)

    def _iterate_input_batches(
        self, source: Any, overrides: ColumnOverrides, format_name: str | None
    ) -> Iterator[_InputBatch]:
        """Yield the rows of every table in ``source``, each with the layout that its first batch implies."""
        for batches, default_name, path, file_type in _iterate_tables(source):
            first = next(batches)
            layout = choose_layout(first.table, overrides, format_name)
            self.layouts.setdefault(layout, file_type)
            for rows in chain([first], batches):
                yield _InputBatch(rows, layout, overrides, default_name, path)

    def list_names(self) -> pl.Series:
        """List the transients that have points, as ``normalize_names`` spells them."""
        return self._run_names.unique(maintain_order=True)

    def get_points(self, names: pl.Series | None, row_count: int) -> Points:
        """Get the points of a batch of transients.

        Parameters
        ----------
        names : polars.Series of str or None
            The name of each transient, or None if the table has no name column. A null name matches nothing.
        row_count : int
            The number of transients. Light curves that have no name column require at most one.

        Returns
        -------
        Points
            With the index into ``names`` as ``transient_index``.

        Raises
        ------
        HostcastError
            If a name column that is needed for matching is missing.
        """
        if not len(self._points) or (not self._has_names and not row_count):
            return Points.create_empty()
        if not self._has_names:
            if row_count > 1:
                raise HostcastError(
                    f"light_curves has no name column, so it matches only one transient, got {row_count:,}: add one, "
                    "or give --light-curve-column name=NAME"
                )
            return self._points.read_runs(np.zeros(1, np.intp), np.array([len(self._points)]), np.zeros(1, np.intp))
        if names is None:
            raise HostcastError(
                "light_curves is matched by name, but the transients have no name column: add one, or give --column "
                "name=NAME"
            )
        named_rows, keys = np.flatnonzero(names.is_not_null().to_numpy()), normalize_names(names.drop_nulls())
        start, stop = (
            self._run_names.search_sorted(keys, side).to_numpy().astype(np.intp) for side in ("left", "right")
        )
        key_index, run_index = expand_runs(start, stop - start)
        return self._points.read_runs(self._run_starts[run_index], self._run_lengths[run_index], named_rows[key_index])


def _iterate_tables(source: Any) -> Iterator[tuple[Iterator[RowBatch], str | None, Path, str]]:
    """Yield the batches of each table, its default name, its path and its type."""
    if isinstance(source, str | Path):
        path = Path(source)
        for file in list_data_files(path) if path.is_dir() else [path]:
            with open_table(file) as table:
                name = file.name.removesuffix(".gz").rpartition(".")[0] if path.is_dir() else None
                yield table.iterate_row_batches(), name, file, table.file_type
    elif isinstance(source, Mapping) and all(isinstance(v, Mapping) or hasattr(v, "columns") for v in source.values()):
        for key, value in source.items():
            yield iter([RowBatch(wrap_table(value).to_polars())]), str(key), Path(str(key)), "table"
    else:
        yield RowBatch(wrap_table(source).to_polars()).split_rows(_BATCH_ROW_COUNT), None, Path("light_curves"), "table"


def choose_layout(table: pl.DataFrame, overrides: ColumnOverrides, format_name: str | None) -> PhotometryLayout:
    """Resolve photometry columns by their names, and then by their cells.

    A number that differs from point to point is not the transient's name, a column that says "upper limit" is the
    status, and an unread column of Booleans is reported, since it may mark limits.

    Parameters
    ----------
    table : polars.DataFrame
        The first rows.
    overrides, format_name
        As for ``resolve_photometry``.

    Returns
    -------
    PhotometryLayout
    """
    layout = resolve_photometry(tuple(table.columns), overrides, format_name)
    if not layout.is_photometry or table[layout.columns["mjd"]].dtype.is_nested():
        return layout
    name = layout.columns.get("name", "")
    is_weak_name = "name" not in overrides and normalize_column_name(name) in WEAK_NAME_ALIASES.split()
    if is_weak_name and table[name].n_unique() > max(len(table) / 2, 1) and not len(parse_numbers(table[name])[1]):
        layout = choose_layout(pl.DataFrame([other for other in table if other.name != name]), overrides, format_name)
        return replace(layout, unused_columns=layout.unused_columns | {name: "name"})
    return layout if layout.table_format.signatures else _find_limit_columns(table, layout, overrides)


def _find_limit_columns(table: pl.DataFrame, layout: PhotometryLayout, overrides: ColumnOverrides) -> PhotometryLayout:
    read_names = {*layout.columns.values(), *layout.wide_columns.values()}
    columns, unused = dict(layout.columns), dict(layout.unused_columns)
    for name in (name for name in table.columns if name not in read_names):
        if (column := table[name]).dtype not in (pl.String, pl.Boolean):
            continue
        cells = as_text(column).drop_nulls().str.to_lowercase()
        if "status" not in overrides and cells.str.contains(LIMIT_WORD).any():
            columns["status"] = name
            unused.pop(name, None)
        elif cells.n_unique() == 2 and cells.is_in(["true", "false", "yes", "no", "t", "f", "y", "n"]).all():
            unused.setdefault(name, "is_limit")
    return replace(layout, columns=frozendict(columns), unused_columns=frozendict(unused))


def _parse_batch(batch: _InputBatch) -> _ParsedBatch:
    table = batch.rows.drop_invalid_rows()
    dropped_point_counts = +Counter({MISALIGNED_CAUSE: len(batch.rows) - len(table)})
    curve_columns = {name: table[name] for name in find_light_curve_columns(tuple(table.columns), batch.overrides)}
    with wrap_read_errors(batch.path):
        points = read_nested(curve_columns, dropped_point_counts, batch.overrides)
        if len(table) and not len(points) and not any(column.dtype.is_nested() for column in curve_columns.values()):
            points = read_points(table, batch.layout, dropped_point_counts)
    name_runs = None
    if name_column := batch.layout.columns.get("name"):
        names = as_text(table[name_column][points.transient_index])
        if names.has_nulls():
            dropped_point_counts["with no name"] += names.null_count()
            points, names = points.filter_by(names.is_not_null().to_numpy()), names.drop_nulls()
        name_runs = _encode_name_runs(names)
        if len(name_runs) > name_runs["value"].n_unique():  # the rows are not grouped, as when sorted by time
            order = names.arg_sort().to_numpy()
            points, name_runs = points.take(order), _encode_name_runs(names[order])
    elif batch.default_name is not None:
        name_runs = _encode_name_runs(pl.repeat(batch.default_name, len(points), dtype=pl.String, eager=True))
    return _ParsedBatch(points, name_runs, dropped_point_counts)


def _encode_name_runs(names: pl.Series) -> pl.DataFrame:
    """Run-length encode ``names`` as the columns ``len`` and ``value``, the normalized name."""
    runs = names.rle().struct.unnest()
    return runs.with_columns(pl.col("len").cast(pl.UInt32), value=normalize_names(runs["value"]))
