"""Sample a table, and fit an engine's depth to the sample.

The sample does not depend on the table's type or batches, unless it only tests the depth of an option or a format.
"""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from itertools import islice

from hostcast.inputs.reader import RowReader
from hostcast.io.batches import RowBatch
from hostcast.io.sampling import choose_sample_rows, sample_batches
from hostcast.io.table_adapters import TableAdapter, wrap_table
from hostcast.pipeline.engine import Engine
from hostcast.pipeline.list_depth import MIN_TESTED_ROW_COUNT, SAMPLE_ROW_COUNT, ListDepth, fit_list_depth
from hostcast.surveys.definitions import NAME_PATTERNS
from hostcast.surveys.depths import SURVEY_DEPTHS

#: The size of the sample if a row costs a request or a tile's read, or if it only tests a named depth.
_SMALL_SAMPLE_ROW_COUNT = 200


def fit_depth_to_rows(engine: Engine, reader: RowReader, rows: TableAdapter) -> Engine:
    """Fit the depth of a table in memory.

    Parameters
    ----------
    engine : Engine
    reader : RowReader
        Of ``rows``.
    rows : TableAdapter

    Returns
    -------
    Engine
        ``engine``, with its ``list_depth``.
    """
    if not _uses_list_depth(engine, reader) or (
        _has_survey_option(engine, reader) and rows.row_count < MIN_TESTED_ROW_COUNT
    ):
        return engine
    if rows.row_count == 1:  # nothing can contradict its name, so it need not be parsed twice
        names = reader.read_names(rows)
        name = "" if names is None else names[0] or ""
        depths = tuple(SURVEY_DEPTHS[key] for key, pattern in NAME_PATTERNS.items() if re.match(pattern, name))
        return engine.with_list_depth(ListDepth(name_depths=depths))
    if rows.row_count > (max_row_count := _choose_sample_size(engine, reader)):
        sample = rows.to_row_batch(reader.layout.required_columns)[choose_sample_rows(rows.row_count, max_row_count)]
        rows = wrap_table(sample)
    return _fit_sample(engine, reader, rows, is_screened=True)


def fit_depth_to_batches(engine: Engine, reader: RowReader, batches: Iterable[RowBatch]) -> Engine:
    """Fit the depth of a table that is read in batches.

    Parameters
    ----------
    engine : Engine
    reader : RowReader
        Of ``batches``.
    batches : iterable of RowBatch
        A pass over the table. Only the first is read if an option or the table's format sets the depth.

    Returns
    -------
    Engine
        ``engine``, with its ``list_depth``.
    """
    if not _uses_list_depth(engine, reader):
        return engine
    if _has_survey_option(engine, reader):
        batches = islice(batches, 1)
    inputs = (batch.select_columns(reader.layout.required_columns) for batch in batches)
    sample = sample_batches(inputs, _choose_sample_size(engine, reader))
    return _fit_sample(engine, reader, wrap_table(sample), is_screened=_has_slow_catalog(engine))


def needs_depth_fit(engine: Engine, reader: RowReader) -> bool:
    """Test whether some rows of the table that ``reader`` reads may lack a depth, which ``engine`` would then fit."""
    return _uses_list_depth(engine, reader) and not _has_survey_option(engine, reader)


def _uses_list_depth(engine: Engine, reader: RowReader) -> bool:
    if {"alert_id", "survey"} <= reader.layout.column_names.keys():  # a stream's results must not depend on its batches
        return False
    is_fitted = engine.list_depth.fit or engine.list_depth.name_depths
    return engine.pipeline.model.uses_survey_depth and not (engine.options.has_unknown_survey or is_fitted)


def _has_survey_option(engine: Engine, reader: RowReader) -> bool:
    return engine.pipeline.depth is not None or bool(reader.layout.table_format.survey)


def _has_slow_catalog(engine: Engine) -> bool:
    return bool(engine.options.online) or engine.pipeline.source.is_tiled


def _choose_sample_size(engine: Engine, reader: RowReader) -> int:
    is_small = _has_survey_option(engine, reader) or _has_slow_catalog(engine)
    return _SMALL_SAMPLE_ROW_COUNT if is_small else SAMPLE_ROW_COUNT


def _fit_sample(engine: Engine, reader: RowReader, sample: TableAdapter, *, is_screened: bool) -> Engine:
    transients = replace(reader, dropped_point_counts=Counter()).read_transients(sample)
    return engine.with_list_depth(fit_list_depth(engine.pipeline, transients, is_screened=is_screened))
