"""List the candidate hosts of a table in memory, or of a stream of batches."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import numpy as np
import polars as pl

from hostcast.errors import HostcastError
from hostcast.inputs.reader import RowReader
from hostcast.io.batches import RowBatch, merge_small_batches
from hostcast.io.table_adapters import wrap_table
from hostcast.io.table_reader import BATCH_ROW_COUNT
from hostcast.numerics.threads import map_in_threads
from hostcast.pipeline.batching import SORT_ROW_COUNT, sort_by_tile
from hostcast.pipeline.candidate_table import list_candidates
from hostcast.pipeline.classification import prepare_rows
from hostcast.pipeline.engine import Engine
from hostcast.pipeline.list_sampling import fit_depth_to_rows

type AssociationMethod = Literal["bayes", "pcc"]
#: The row count of a batch, and its candidates.
type _Candidates = tuple[int, pl.DataFrame]


def associate_table(engine: Engine, table: Any, method: AssociationMethod, max_row_count: int) -> Any:
    """List the candidate hosts of a table of any supported type.

    Parameters
    ----------
    engine : Engine
        The model and catalogues.
    table, method
        As for ``Classifier.associate``.
    max_row_count : int
        Upper bound on the rows of one batch.

    Returns
    -------
    table
        Of the same type as ``table``, with one row per candidate.
    """
    engine, rows = prepare_rows(engine, wrap_table(table))
    engine.check_row_count(rows.row_count)
    if method == "bayes":
        engine = engine.restore_options(rows)[0]
        engine = fit_depth_to_rows(engine, create_position_reader(engine, rows.column_names), rows)
    batches = rows.to_row_batch(rows.column_names).split_rows(max_row_count)
    return rows.convert_from_polars(pl.concat(associate_batches(engine, batches, method)))


def associate_batches(engine: Engine, batches: Iterable[RowBatch], method: AssociationMethod) -> Iterator[pl.DataFrame]:
    """List the candidate hosts of the batches of one table in parallel, in bounded memory.

    Parameters
    ----------
    engine : Engine
        The model and catalogues.
    batches : iterable of RowBatch
        Consumed lazily.
    method : {"bayes", "pcc"}
        As for ``Classifier.associate``.

    Yields
    ------
    polars.DataFrame
        The candidates of each batch. The column ``row`` indexes the whole table.

    Raises
    ------
    HostcastError
        If ``method`` is unknown, or the table has no position columns.
    """
    if method not in ("bayes", "pcc"):
        raise HostcastError(f"unknown method {method!r}: give bayes or pcc")
    associate_batch, row_offset = partial(_associate_batch, engine, method), 0
    if engine.pipeline.source.is_tiled:
        groups = merge_small_batches(batches, SORT_ROW_COUNT)
        results: Iterable[_Candidates] = (_associate_in_tile_order(engine, associate_batch, group) for group in groups)
    else:
        results = map_in_threads(associate_batch, batches)
    for row_count, candidates in results:
        yield candidates.with_columns(pl.col("row") + row_offset)
        row_offset += row_count


def _associate_in_tile_order(
    engine: Engine, associate_batch: Callable[[RowBatch], _Candidates], group: RowBatch
) -> _Candidates:
    """Process ``group`` in batches that each need few tiles, and restore its order."""
    layout = create_position_reader(engine.restore_options(wrap_table(group))[0], group.table.columns).layout
    group = group.merge_chunks()
    indices = np.array_split(sort_by_tile(group, layout), len(group) // BATCH_ROW_COUNT + 1)
    results = map_in_threads(associate_batch, (group[rows] for rows in indices))
    parts = (
        candidates.with_columns(row=rows[candidates["row"].to_numpy()])
        for rows, (_, candidates) in zip(indices, results, strict=True)
    )
    return len(group), pl.concat(parts).sort("row", maintain_order=True)


def create_position_reader(engine: Engine, column_names: Sequence[str]) -> RowReader:
    """Plan how to read a table for association, and raise ``HostcastError`` if ``column_names`` have no position."""
    reader = engine.create_reader(column_names)
    if reader.layout.column_names.keys().isdisjoint(("ra", "coordinates")):
        raise HostcastError(
            f"association needs positions, and the columns are {', '.join(column_names[:8])}: "
            "name the position columns ra and dec, or give --column ra=NAME"
        )
    return replace(reader, layout=replace(reader.layout, has_status=False))  # light curves are not required


def _associate_batch(engine: Engine, method: AssociationMethod, batch: RowBatch) -> _Candidates:
    rows = wrap_table(batch)
    engine, _ = engine.restore_options(rows)
    reader = create_position_reader(engine, rows.column_names)
    return len(batch), list_candidates(
        engine.pipeline, reader.read_transients(rows), reader.read_names(rows), rank_by_coincidence=method == "pcc"
    )
