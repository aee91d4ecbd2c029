"""Write a command's rows to a file, a pipe or a terminal."""

import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import polars as pl
lazy from rich.console import Console
lazy from rich.progress import Progress
lazy from rich.table import Table
lazy from rich.text import Text

from hostcast import __version__
from hostcast.cli.terminal_text import remove_control_characters
from hostcast.io.atomic_write import check_output
from hostcast.io.batches import ResultBatch
from hostcast.io.column_aliases import resolve_columns
from hostcast.io.column_roles import LABELS
from hostcast.io.table_reader import TableFile
from hostcast.io.table_writer import TableMetadata, get_writer, write_csv, write_table
lazy from hostcast.followup.cuts import get_class_column
lazy from hostcast.followup.planning import Planner
lazy from hostcast.io.starlist_writer import write_starlist
lazy from hostcast.reports.page import PageOptions, write_page

_PROGRESS_DELAY_SECONDS = 1.0
_MAX_TERMINAL_ROW_COUNT = 200
#: The columns that a terminal shows, of those that a table has.
_TERMINAL_COLUMNS = (
    "name rank best_type best_class p_ia p_ibc p_ii p_iin p_slsn p_sn p_tde p_agn p_star p_nova host_id p_host "
    "p_chance redshift_used log_mass flags message low high count class fraction fraction_err"
)
_PLAN_COLUMNS = (
    "name priority best_type best_class p_cc p_sn p_tde p_agn p_star p_nova age_days predicted_mag best_time_utc "
    "min_airmass observable_hours moon_separation_deg flags"
)
_OTHER_TYPE_COLUMNS, _MIN_SHOWN_TYPE_PROBABILITY = ("p_nova", "p_star", "p_agn", "p_tde"), 0.2
#: Dropped in this order until the table fits the terminal's width.
_OPTIONAL_COLUMNS = ("flags", "log_mass", "p_host", "redshift_used", *_OTHER_TYPE_COLUMNS)
_DECIMAL_COUNTS = frozendict(
    dict.fromkeys(("low", "high", "fraction", "fraction_err", "priority"), 3)
    | dict.fromkeys(("age_days", "predicted_mag", "observable_hours"), 1)
    | {"redshift_used": 4, "moon_separation_deg": 0}
)
_COLUMN_LABELS = frozendict(
    known_type="known",
    best_type="type",
    best_class="class",
    host_id="host",
    redshift_used="z",
    log_mass="log M",
    age_days="age",
    predicted_mag="mag",
    best_time_utc="UTC",
    min_airmass="airmass",
    observable_hours="hours",
    moon_separation_deg="Moon°",
)


def is_page(output: Path | None) -> bool:
    """Test whether an output is a web page.

    Parameters
    ----------
    output : Path or None
        The value of ``--output``.

    Returns
    -------
    bool
        True for the suffixes .html and .htm.
    """
    return output is not None and output.suffix.lower() in (".html", ".htm")


def _is_starlist(output: Path) -> bool:
    return output.suffix.lower() == ".starlist"


def validate_output(output: Path | None, inputs: Iterable[str | Path | None]) -> None:
    """Check the output before any work is done.

    Parameters
    ----------
    output : Path or None
        The value of ``--output``.
    inputs : iterable of path or None
        The files that the command reads.

    Raises
    ------
    HostcastError
        If ``output`` has an unknown suffix, cannot be written, or is one of ``inputs``.
    """
    if output is not None:
        if not is_page(output) and not _is_starlist(output):
            get_writer(output)
        check_output(output, [Path(source) for source in inputs if source is not None])


def write_results(
    batches: Iterable[ResultBatch],
    output: Path | None,
    settings: Mapping[str, Any],
    source: TableFile | None = None,
    passthrough_columns: Mapping[str, str] | None = None,
    *,
    planner: Planner | None = None,
) -> None:
    """Write results to a file, or to standard output: as a table on a terminal, and otherwise as CSV.

    Parameters
    ----------
    batches : iterable of ResultBatch
        At least one, consumed lazily.
    output : Path or None
        The file, whose suffix selects the format.
    settings : mapping
        Stored as metadata, if the format has any.
    source : TableFile, optional
        The input, which provides the progress bar's total, and the units and types of ``passthrough_columns``.
    passthrough_columns : mapping, optional
        Maps each column of ``source`` that is in the output to its name there.
    planner : Planner, optional
        The planner that ranked the rows, if they are a plan. A page and a terminal then show the night.
    """
    if source:
        batches = _show_progress(batches, source.count_rows)
    tables = (batch.table for batch in batches)
    if output is None:
        _write_to_terminal(tables, is_plan=bool(planner)) if sys.stdout.isatty() else _write_to_pipe(tables)
        return
    if is_page(output):
        write_page(batches, output, _build_page_options(output.stem, settings, planner))
        return
    if _is_starlist(output):
        write_starlist(tables, output)
        return
    units = {}
    if source and passthrough_columns:
        units = {passthrough_columns[name]: unit for name, unit in source.units.items() if name in passthrough_columns}
        if output.suffix.lower() != ".csv":
            types = source.infer_numeric_types(list(passthrough_columns))
            schema = pl.Schema({passthrough_columns[name]: dtype for name, dtype in types.items()})
            tables = (table.cast(schema) for table in tables)
    write_table(tables, output, TableMetadata({"version": __version__, **settings}, units))


def _build_page_options(title: str, settings: Mapping[str, Any], planner: Planner | None) -> PageOptions:
    if planner is None:
        return PageOptions(title=title, age_mjd=settings.get("as_of_mjd"))
    return PageOptions(
        title=title,
        subtitle=settings["planned"],
        night=planner.night,
        max_airmass=planner.max_airmass,
        planned_column=get_class_column(planner.of_class),
    )


def _show_progress(batches: Iterable[ResultBatch], count_rows: Callable[[], int | None]) -> Iterator[ResultBatch]:
    """Pass ``batches`` through, and show a progress bar on a terminal after ``_PROGRESS_DELAY_SECONDS``."""
    remaining, started_at, completed_count = iter(batches), time.monotonic(), 0
    for batch in remaining:
        yield batch
        completed_count += _count_transients(batch.table)
        if sys.stderr.isatty() and time.monotonic() - started_at > _PROGRESS_DELAY_SECONDS:
            break
    else:
        return
    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as progress:
        task = progress.add_task("Working", total=count_rows(), completed=completed_count)
        for batch in remaining:
            yield batch
            progress.advance(task, _count_transients(batch.table))


def _count_transients(table: pl.DataFrame) -> int:
    """Count the input rows behind ``table``. The output of ``associate`` starts with their index, ``row``."""
    return table["row"].n_unique() if table.columns[0] == "row" else len(table)


def _write_to_pipe(tables: Iterable[pl.DataFrame]) -> None:
    try:
        write_csv(tables, sys.stdout.buffer)
        sys.stdout.flush()
    except OSError as error:
        # Polars reports EPIPE as a plain OSError without an errno, so only the text identifies it.
        if "broken pipe" not in str(error).lower():
            raise
        # The reader, such as head, has closed the pipe. Redirect stdout so that the flush at exit succeeds.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise SystemExit(0) from None


def _write_to_terminal(tables: Iterable[pl.DataFrame], *, is_plan: bool) -> None:
    parts, row_count = [], 0
    for table in tables:
        if row_count < _MAX_TERMINAL_ROW_COUNT:
            parts.append(table.head(_MAX_TERMINAL_ROW_COUNT - row_count))
        row_count += len(table)
    rows = pl.concat(parts)
    # The columns after model_version are the user's own.
    names = rows.columns[: rows.columns.index("model_version")] if "model_version" in rows.columns else rows.columns
    columns = [name for name in (_PLAN_COLUMNS if is_plan else _TERMINAL_COLUMNS).split() if name in names]
    if is_plan:
        rows = rows.with_columns(pl.col("best_time_utc").str.slice(11, 5))
    elif "p_ibc" not in columns:
        columns += [name for name in names if name.startswith("p_") and name not in columns]
    user_columns = tuple(rows.columns[len(names) :])
    if (label_column := resolve_columns(user_columns, LABELS).columns.get("type")) and not is_plan:
        rows = rows.with_columns(known_type=label_column)
        columns.insert(1, "known_type")
    columns = [name for name in columns if _is_informative(rows[name])]
    if columns:
        print_table(rows.select(columns))
    if row_count > len(rows):
        print(f"The first {len(rows)} of {row_count:,} rows. Write them all with -o.", file=sys.stderr)


def _is_informative(column: pl.Series) -> bool:
    """Test whether ``column`` has a value. A type column needs one that suggests a type other than SN."""
    if column.name == "best_type":
        return bool((column != "SN").any())
    if column.name in _OTHER_TYPE_COLUMNS:
        return bool((column.cast(pl.Float64, strict=False) >= _MIN_SHOWN_TYPE_PROBABILITY).any())
    return bool(column.cast(pl.String).str.len_bytes().sum())


def print_table(rows: pl.DataFrame, decimals: int = 2) -> None:
    """Print aligned columns, without the cells' control characters.

    Parameters
    ----------
    rows : polars.DataFrame
        On a narrow terminal, ``_OPTIONAL_COLUMNS`` are dropped.
    decimals : int
        The precision of the float columns that are not in ``_DECIMAL_COUNTS``.
    """

    def format_cell(name: str, value: object) -> Text:
        if isinstance(value, float):
            return Text(f"{value:.{_DECIMAL_COUNTS.get(name, decimals)}f}")
        return Text(remove_control_characters("" if value is None else str(value)))

    console = Console()
    widths = {
        name: 1 + max([len(_COLUMN_LABELS.get(name, name)), *(len(format_cell(name, value)) for value in rows[name])])
        for name in rows.columns
    }
    for name in _OPTIONAL_COLUMNS:
        if sum(widths.values()) > console.width:
            widths.pop(name, None)
    rows = rows.select(list(widths))
    table = Table(box=None, pad_edge=False, padding=(0, 1, 0, 0))
    for name, dtype in rows.schema.items():
        is_numeric, label = dtype.is_numeric(), Text(_COLUMN_LABELS.get(name, name))
        table.add_column(label, justify="right" if is_numeric else "left", no_wrap=is_numeric, overflow="fold")
    for row in rows.iter_rows(named=True):
        table.add_row(*(format_cell(name, value) for name, value in row.items()))
    console.print(table)
