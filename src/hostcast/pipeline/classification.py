"""Classify a table in memory, a partitioned table, or a stream of batches."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import lru_cache, partial
from itertools import chain
from typing import Any

import numpy as np
import polars as pl

from hostcast.errors import HostcastError
from hostcast.inputs.curve_tables import find_curve_layout, group_observations, may_be_light_curve
from hostcast.inputs.descriptions import list_layout_warnings, list_photometry_warnings
from hostcast.inputs.layout import OPTIONS_COLUMN
from hostcast.inputs.light_curves import LightCurves
from hostcast.inputs.photometry import format_dropped_counts
from hostcast.inputs.reader import RowReader
from hostcast.inputs.recorded_options import MIXED_OPTIONS_ERROR, read_recorded_options
from hostcast.io.batches import ResultBatch, RowBatch
from hostcast.io.partitioned_adapters import PartitionedAdapter
from hostcast.io.result_schema import as_frame
from hostcast.io.table_adapters import TableAdapter, wrap_any_table, wrap_table
from hostcast.io.table_reader import BATCH_ROW_COUNT
from hostcast.io.value_parsing import normalize_names
from hostcast.pipeline.engine import NO_READING_OPTIONS, Engine, as_light_curves
from hostcast.pipeline.list_sampling import fit_depth_to_batches, fit_depth_to_rows, needs_depth_fit
from hostcast.pipeline.options import TimeLike
lazy from hostcast.io.table_writer import flatten_cells
lazy from hostcast.pipeline.batching import map_batches
lazy from hostcast.pipeline.candidate_table import build_page_details
lazy from hostcast.pipeline.explanation import build_explanations

_ONLINE_BATCH_ROW_COUNT = 32
#: Batches have this many times fewer rows if the rows have light curves.
_LIGHT_CURVE_BATCH_DIVISOR = 8
_logger = logging.getLogger(__name__)


def compute_schema(engine: Engine) -> pl.Schema:
    """Find the names and types of the output columns, by classifying an empty table.

    Parameters
    ----------
    engine : Engine
        Its model determines the probability columns.

    Returns
    -------
    polars.Schema
        The columns that start every output.
    """
    rows, engine = wrap_table({"redshift": np.zeros(0)}), engine.replace_options(**NO_READING_OPTIONS)
    reader = replace(engine.create_reader(rows.column_names), run_options=None)
    return as_frame(engine.classify_rows(reader, rows)[1]).schema


def classify_table(engine: Engine, table: Any, light_curves: Any, as_of: TimeLike | None, max_row_count: int) -> Any:
    """Classify a table of any supported type.

    Parameters
    ----------
    engine : Engine
        The model and catalogues.
    table, light_curves, as_of
        As for ``Classifier.classify``.
    max_row_count : int
        Upper bound on the rows of one batch.

    Returns
    -------
    table
        Of the same type as ``table``, with the same rows in the same order; or one row per light curve.
    """
    rows = wrap_any_table(table)
    if isinstance(rows, PartitionedAdapter):
        if engine.options.uses_cluster:
            raise HostcastError(f"a lazy table runs on your own Dask client: omit {engine.options.format_cluster()}")
        curves = as_light_curves(light_curves, engine.options.light_curve_columns)
        engine = _fit_depth_to_partitions(engine, rows, curves, as_of)
        _log_warnings(engine.list_depth.warnings)
        return rows.map_partitions(partial(_classify_partition, engine, curves, as_of, max_row_count))
    engine, rows = prepare_rows(engine, rows, has_curves=light_curves is not None)
    engine, as_of = engine.restore_options(rows, as_of)
    reader = engine.create_reader(rows.column_names, light_curves, as_of)
    _log_unread_input(reader, rows, light_curves)
    engine.check_row_count(rows.row_count)
    engine = fit_depth_to_rows(engine, reader, rows)
    _log_warnings(engine.list_depth.warnings)
    return _classify_rows(engine, reader, rows, max_row_count)


def prepare_rows(engine: Engine, rows: TableAdapter, *, has_curves: bool = False) -> tuple[Engine, TableAdapter]:
    """Apply the units of the user's columns, and convert a table of observations to one row per transient.

    Parameters
    ----------
    engine : Engine
    rows : TableAdapter
    has_curves : bool
        Whether light curves are given separately, so that ``rows`` is a list.

    Returns
    -------
    engine : Engine
        Without the reading options that the conversion applied.
    rows : TableAdapter
        Whose results have the original table's type.
    """
    options = engine.options
    if options.columns:
        rows.apply_units(options.columns)
    if has_curves or not may_be_light_curve(rows.column_names, options.light_curve_columns, options.format):
        return engine, rows
    if rows.row_count < 2 and options.format is None:
        return engine, rows
    batch = rows.to_row_batch(rows.column_names)
    if not (layout := find_curve_layout(batch.table, options.light_curve_columns, options.format)):
        return engine, rows
    _log_warnings(list_photometry_warnings(layout))
    transients = group_observations([batch], layout, options.columns, None, Counter())
    if not isinstance(rows.table, pl.DataFrame):  # not every type of table has nested columns
        transients = flatten_cells(transients)
    return engine.replace_options(**NO_READING_OPTIONS), wrap_table(rows.convert_from_polars(transients))


def _log_warnings(messages: Iterable[str]) -> None:
    for message in messages:
        _log_warning_once(message)


@lru_cache(maxsize=256)
def _log_warning_once(message: str) -> None:
    _logger.warning("hostcast: %s", message)


def _log_unread_input(reader: RowReader, rows: TableAdapter, light_curves: Any) -> None:
    """Log what the command's summary reports. A ``LightCurves`` serves many calls, so it need not match this one."""
    _log_warnings(list_layout_warnings(reader.layout))
    if not reader.light_curves:
        return
    _log_warnings([line for layout in reader.light_curves.layouts for line in list_photometry_warnings(layout)])
    if dropped_counts := reader.light_curves.dropped_point_counts:
        _log_warning_once(f"Light-curve points left out: {format_dropped_counts(dropped_counts)}.")
    if not isinstance(light_curves, LightCurves) and (names := reader.read_names(rows)) is not None:
        curve_names = reader.light_curves.list_names()
        if len(curve_names) and len(names) and not normalize_names(names).is_in(curve_names.implode()).any():
            _log_warning_once(f"No light curve has the name of a row: the first is {curve_names[0]}.")


def _classify_partition(
    engine: Engine, light_curves: Any, as_of: TimeLike | None, max_row_count: int, table: Any
) -> Any:
    rows = wrap_table(table)
    engine, as_of = engine.restore_options(rows, as_of)
    reader = engine.create_reader(rows.column_names, light_curves, as_of)
    _log_unread_input(reader, rows, light_curves)
    engine.check_row_count(rows.row_count)
    return _classify_rows(engine, reader, rows, max_row_count)


def _fit_depth_to_partitions(
    engine: Engine, table: PartitionedAdapter, light_curves: LightCurves | None, as_of: TimeLike | None
) -> Engine:
    """Compute each partition once, if the table's depth must be fitted."""
    column_names = wrap_table(table.get_empty_partition()).column_names
    if OPTIONS_COLUMN in column_names:
        engine, as_of = engine.restore_options(wrap_table(next(table.iterate_partitions())), as_of)
    reader = engine.create_reader(column_names, light_curves, as_of)
    if not needs_depth_fit(engine, reader):
        return engine
    columns = reader.layout.required_columns
    return fit_depth_to_batches(
        engine, reader, (wrap_table(partition).to_row_batch(columns) for partition in table.iterate_partitions())
    )


def _classify_rows(engine: Engine, reader: RowReader, rows: TableAdapter, max_row_count: int) -> Any:
    batch_row_count = _choose_batch_row_count(engine, reader, max_row_count)
    if rows.row_count <= batch_row_count and not engine.options.uses_cluster:
        return rows.join_results(engine.classify_rows(reader, rows)[1], reader.layout.passthrough_columns)
    job = partial(_classify_batch, engine, reader, False)
    pairs = map_batches(engine, reader, job, [rows.to_row_batch(reader.layout.required_columns)], batch_row_count)
    results = pl.concat(result.table for _, result in pairs)
    return rows.join_results(results.to_dict(), reader.layout.passthrough_columns)


def classify_batches(
    engine: Engine, reader: RowReader, batches: Iterable[RowBatch], *, include_explanations: bool = False
) -> Iterator[ResultBatch]:
    """Classify the batches of one table in parallel, in bounded memory.

    Parameters
    ----------
    engine : Engine
        The model and catalogues.
    reader : RowReader
        From ``engine.create_reader``. Its ``dropped_point_counts`` is updated.
    batches : iterable of RowBatch
        Consumed lazily.
    include_explanations : bool
        Whether to add the explanations and candidate hosts that a page shows.

    Yields
    ------
    ResultBatch
        The output columns and then the passthrough columns, in input order. Batch boundaries may differ.
    """
    if reader.layout.is_output:
        engine, reader, batches = _restore_run(engine, reader, iter(batches))
    job = partial(_classify_batch, engine, reader, include_explanations)
    batch_row_count = _choose_batch_row_count(engine, reader, BATCH_ROW_COUNT)
    for batch, result in map_batches(engine, reader, job, batches, batch_row_count):
        table = wrap_table(batch.table).join_results(result.table.to_dict(), reader.layout.passthrough_columns)
        yield replace(result, table=table)


def _restore_run(
    engine: Engine, reader: RowReader, batches: Iterator[RowBatch]
) -> tuple[Engine, RowReader, Iterator[RowBatch]]:
    """Restore the options that the first batch of an output records, and check that the others record the same."""
    if (first := next(batches, None)) is None or OPTIONS_COLUMN not in first.table.columns:
        return engine, reader, chain([] if first is None else [first], batches)
    recorded = read_recorded_options(wrap_table(first))

    def check_options(batch: RowBatch) -> RowBatch:
        if len(batch) and read_recorded_options(wrap_table(batch)) != recorded:
            raise HostcastError(MIXED_OPTIONS_ERROR)
        return batch

    engine, as_of = engine.restore_options(wrap_table(first), reader.as_of_mjd)
    restored = engine.create_reader(first.table.columns, reader.light_curves, as_of)
    restored = replace(restored, dropped_point_counts=reader.dropped_point_counts)
    return engine, restored, chain([first], map(check_options, batches))


def _choose_batch_row_count(engine: Engine, reader: RowReader, max_row_count: int) -> int:
    if engine.options.online:
        return _ONLINE_BATCH_ROW_COUNT
    return max_row_count // _LIGHT_CURVE_BATCH_DIVISOR if reader.has_curves else max_row_count


def _classify_batch(
    engine: Engine, reader: RowReader, include_explanations: bool, batch: RowBatch
) -> tuple[ResultBatch, Counter[str]]:
    """Classify one batch on a thread or a Dask worker, and count its dropped light-curve points."""
    reader = replace(reader, dropped_point_counts=Counter())
    result, columns = engine.classify_rows(reader, wrap_table(batch))
    table = as_frame(columns)
    if not include_explanations:
        return ResultBatch(table), reader.dropped_point_counts
    texts = [explanation.text for explanation in build_explanations(engine.pipeline, result, table)]
    candidates = build_page_details(engine.pipeline, result)
    return ResultBatch(table, pl.Series(texts, dtype=pl.String), candidates), reader.dropped_point_counts
