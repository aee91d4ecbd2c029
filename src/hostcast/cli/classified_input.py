"""The input of ``hostcast plan``, which is classified first unless it is an output of ``classify``."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from hostcast.followup.planning import needs_classification
from hostcast.inputs.transients import find_light_curve_columns
from hostcast.io.batches import ResultBatch
from hostcast.io.result_schema import COLUMN_TYPES, LIGHT_CURVE_COLUMN_TYPES
from hostcast.io.table_reader import TableFile, wrap_read_errors
lazy from hostcast.cli.fetched_input import fetch_input
lazy from hostcast.cli.input_files import adapt_engine, open_input
lazy from hostcast.cli.summary import Summary
lazy from hostcast.pipeline.classification import classify_batches
lazy from hostcast.pipeline.engine import Engine, as_light_curves
lazy from hostcast.pipeline.list_sampling import fit_depth_to_batches
lazy from hostcast.pipeline.options import Options


@dataclass(frozen=True, kw_only=True)
class ClassifiedInput:
    """Classified rows, and what ``write_results`` needs to write them.

    Attributes
    ----------
    batches : iterator of (ResultBatch, polars.Series or None)
        Each batch with its row errors.
    source : TableFile
    passthrough_columns : mapping
        Maps each of the user's own columns in ``source`` to its name in ``batches``.
    settings : mapping
        The options of the classification, if there is one.
    """

    batches: Iterator[tuple[ResultBatch, pl.Series | None]]
    source: TableFile
    passthrough_columns: Mapping[str, str]
    settings: Mapping[str, Any]


def restore_column_types(rows: pl.DataFrame) -> pl.DataFrame:
    """Cast the output columns among ``rows``, which a text file holds as text, to their types."""
    column_types = COLUMN_TYPES | LIGHT_CURVE_COLUMN_TYPES
    return rows.cast({name: dtype for name, dtype in column_types.items() if name in rows.columns}, strict=False)


def list_passthrough_columns(column_names: list[str]) -> dict[str, str]:
    """Map each of ``column_names`` that ``classify`` does not define to itself."""
    return {name: name for name in column_names if name not in COLUMN_TYPES | LIGHT_CURVE_COLUMN_TYPES}


@contextmanager
def open_classified_input(
    source: Path,
    options: Mapping[str, Any],
    *,
    light_curves: Any,
    fetch_light_curves: bool,
    tns: Path | None,
    as_of_mjd: float,
    include_explanations: bool,
) -> Iterator[ClassifiedInput]:
    """Open a table, and print the summaries of its fetch and its classification to standard error.

    Parameters
    ----------
    source : Path
    options : mapping
        The fields of ``Options`` that the user gave.
    light_curves, fetch_light_curves, tns
        The command's options.
    as_of_mjd : float
        Later light-curve points are ignored.
    include_explanations : bool
        As for ``classify_batches``.

    Yields
    ------
    ClassifiedInput
        Valid until the context exits.
    """
    with ExitStack() as stack:
        engine = Engine(Options(**options)) if options else None  # validates them before any request
        if fetch_light_curves:
            table, light_curves = fetch_input(source, tns, light_curves)
        else:
            table = stack.enter_context(open_input(source, tns, Options(**options)))
        has_curves = light_curves is not None or bool(find_light_curve_columns(tuple(table.column_names)))
        has_options = bool(options) or light_curves is not None
        if not needs_classification(table.column_names, has_options=has_options, has_curves=has_curves):
            yield ClassifiedInput(
                batches=(
                    (ResultBatch(restore_column_types(batch.table)), batch.row_errors)
                    for batch in table.iterate_row_batches()
                ),
                source=table,
                passthrough_columns=list_passthrough_columns(table.column_names),
                settings={},
            )
            return
        engine = engine or Engine(Options())
        light_curves = as_light_curves(light_curves)
        with wrap_read_errors(source):
            engine, _ = adapt_engine(engine, table, None)
            reader = engine.create_reader(table.column_names, light_curves, as_of_mjd if has_curves else None)
            engine.check_table_size(table)
            engine = fit_depth_to_batches(engine, reader, table.iterate_row_batches())
        summary = Summary(engine, light_curves)
        batches = classify_batches(
            engine, reader, table.iterate_row_batches(), include_explanations=include_explanations
        )
        yield ClassifiedInput(
            batches=((batch, None) for batch in summary.count_rows(batches)),
            source=table,
            passthrough_columns=reader.layout.passthrough_columns,
            settings=engine.settings,
        )
        print(summary.format_text(reader, table), file=sys.stderr)
