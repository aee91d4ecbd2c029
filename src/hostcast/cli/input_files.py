"""Open the INPUT of a command, whatever it holds, and describe how it is read."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import polars as pl

from hostcast.errors import HostcastError, require_extra
from hostcast.inputs.curve_tables import find_curve_layout, group_observations, may_be_light_curve
from hostcast.inputs.descriptions import describe_photometry
from hostcast.inputs.layout import OPTIONS_COLUMN, is_output
from hostcast.inputs.photometry import format_dropped_counts
from hostcast.io.batches import RowBatch
from hostcast.io.column_aliases import ColumnOverrides
from hostcast.io.table_adapters import wrap_table
from hostcast.io.table_reader import TableFile, contains_alerts, open_table, wrap_read_errors
from hostcast.pipeline.options import Options, TimeLike
from hostcast.pipeline.reruns import convert_file_settings
lazy from hostcast.brokers.files import open_alert_table
lazy from hostcast.pipeline.engine import NO_READING_OPTIONS, Engine
lazy from hostcast.tns.name_resolver import resolve_names

#: The file type of a table of observations that was converted to one row per transient.
GROUPED_TYPE = "light curves"


def parse_overrides(option: str, assignments: list[str] | None) -> ColumnOverrides:
    """Parse the values of a repeatable option.

    Parameters
    ----------
    option : str
        Its name, for error messages.
    assignments : list of str, or None
        Each is ``ROLE=NAME``.

    Returns
    -------
    frozendict

    Raises
    ------
    HostcastError
        If a value has no ``=``, or repeats a role.
    """
    overrides: dict[str, str] = {}
    for assignment in assignments or []:
        role, separator, name = assignment.partition("=")
        if not separator or role.strip() in overrides:
            raise HostcastError(f"{option} takes ROLE=NAME, once for each role, got {assignment!r}")
        overrides[role.strip()] = name
    return frozendict(overrides)


@contextmanager
def open_source(source: Path, columns: ColumnOverrides) -> Iterator[TableFile]:
    """Open the table or alerts in ``source``, or standard input for ``-``. ``columns`` is as for ``open_table``."""
    source = Path("/dev/stdin") if str(source) == "-" else source
    with wrap_read_errors(source):
        is_alerts = contains_alerts(source)
    if is_alerts:
        with require_extra("alerts"):
            table = open_alert_table(source)
        yield table
    else:
        with open_table(source, columns=columns) as table:
            yield table


@contextmanager
def open_input(source: Path, tns: Path | None = None, options: Options | None = None) -> Iterator[TableFile]:
    """Open a command's INPUT as one row per transient.

    Parameters
    ----------
    source : Path
        A table, a light curve, alerts, or names.
    tns : Path, optional
        Where to resolve names.
    options : Options, optional
        Its ``columns``, ``light_curve_columns`` and ``format`` say how to read ``source``.

    Yields
    ------
    TableFile
        If its ``file_type`` is ``GROUPED_TYPE``, those options are applied already.
    """
    if tns:
        yield TableFile.from_batch(resolve_names(source, tns), "names")
        return
    options = options or Options()
    with open_source(source, options.columns) as table:
        with wrap_read_errors(source):
            table = _add_file_settings(table) if is_output(table.column_names) else _group_rows(table, source, options)
        yield table


def adapt_engine(engine: Engine, table: TableFile, as_of: TimeLike | None) -> tuple[Engine, TimeLike | None]:
    """Drop the reading options that ``open_input`` has applied, or restore the options that an output records."""
    if table.file_type == GROUPED_TYPE:
        return engine.replace_options(**NO_READING_OPTIONS), as_of
    if is_output(table.column_names):
        return engine.restore_options(wrap_table(next(table.iterate_row_batches())), as_of)
    return engine, as_of


def _group_rows(table: TableFile, source: Path, options: Options) -> TableFile:
    """Convert a table of observations to one row per transient, and return any other table unchanged."""
    if not may_be_light_curve(tuple(table.column_names), options.light_curve_columns, options.format):
        return table
    first_rows = next(table.iterate_row_batches()).drop_invalid_rows()
    if not (layout := find_curve_layout(first_rows, options.light_curve_columns, options.format)):
        return table
    name, dropped_counts = Path(source.name.removesuffix(".gz")).stem, Counter[str]()
    rows = group_observations(table.iterate_row_batches(), layout, options.columns, name, dropped_counts)
    notes = [*table.notes, *describe_photometry(layout, table.file_type, "each row of the input as an observation")]
    if dropped_counts:
        notes.append(f"Light-curve points left out: {format_dropped_counts(dropped_counts)}.")
    return replace(TableFile.from_batch(RowBatch(rows), GROUPED_TYPE), notes=notes)


def _add_file_settings(table: TableFile) -> TableFile:
    """Add ``OPTIONS_COLUMN`` to an output that has its options only in the file's header, as release 0.1.0 wrote it."""
    if OPTIONS_COLUMN in table.column_names or not (text := convert_file_settings(table.read_settings())):
        return table
    column = pl.lit(text).alias(OPTIONS_COLUMN)
    return replace(
        table,
        column_names=[*table.column_names, OPTIONS_COLUMN],
        iterate_row_batches=lambda: (
            replace(batch, table=batch.table.with_columns(column)) for batch in table.iterate_row_batches()
        ),
    )
