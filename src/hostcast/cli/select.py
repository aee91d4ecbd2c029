"""``hostcast select``."""

import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option
lazy import numpy as np
lazy import polars as pl

from hostcast.cli.followup_options import MaxAgeDays, MaxMag, OfClass, TargetOutput, Vetted
from hostcast.errors import HostcastError
lazy from hostcast.cli.classified_input import list_passthrough_columns, restore_column_types
lazy from hostcast.cli.output import validate_output, write_results
lazy from hostcast.followup.selection import list_selection_columns
lazy from hostcast.followup.selection import select as select_sample
lazy from hostcast.io.batches import ResultBatch, RowBatch
lazy from hostcast.io.sampling import gather_rows
lazy from hostcast.io.table_reader import TableFile, open_table, wrap_read_errors
lazy from hostcast.numerics.arrays import Array

Cut = Annotated[str | None, Option(metavar="LOW:HIGH", help="Keep this range. Either end may be left out.")]


def select(
    source: Annotated[Path, Argument(metavar="INPUT", help="The output of classify.")],
    of_class: OfClass,
    output: TargetOutput = None,
    purity: Annotated[float | None, Option(help="The largest sample expected to be this pure, such as 0.9.")] = None,
    top: Annotated[int | None, Option(help="At most this many, likeliest first.")] = None,
    min_probability: Annotated[float | None, Option(help="Only transients at least this likely.")] = None,
    log_mass: Cut = None,
    log_sfr: Cut = None,
    redshift: Cut = None,
    dec: Cut = None,
    max_age_days: MaxAgeDays = None,
    max_mag: MaxMag = None,
    date: Annotated[
        str | None, Option("--date", metavar="DATE", help="The day of --max-age-days and --max-mag. By default, now.")
    ] = None,
    vetted: Vetted = False,
) -> None:
    """Choose a sample of one class, and say how pure and complete to expect it."""
    validate_output(output, [source])
    cuts: dict[str, Any] = {
        "log_mass": _parse_range("--log-mass", log_mass),
        "log_sfr": _parse_range("--log-sfr", log_sfr),
        "redshift": _parse_range("--redshift", redshift),
        "dec": _parse_range("--dec", dec),
        "max_age_days": max_age_days,
        "max_mag": max_mag,
        "date": date,
    }
    with open_table(source) as table, wrap_read_errors(source):
        # To bound memory, the first pass keeps only the selection columns, and the second only the selected rows.
        columns = list_selection_columns(table.column_names, uses_time=(max_age_days, max_mag) != (None, None))
        predictions = RowBatch.concatenate(batch.select_columns(columns) for batch in table.iterate_row_batches())
        selection = select_sample(
            predictions, of_class, purity=purity, top=top, min_probability=min_probability, vetted=vetted, **cuts
        )
        rows = restore_column_types(_read_selected_rows(table, selection.rows))
        passthrough_columns = list_passthrough_columns(rows.columns)
        write_results([ResultBatch(rows)], output, {"selected": str(selection)}, table, passthrough_columns)
    print(selection, file=sys.stderr)


def _read_selected_rows(table: TableFile, indices: Array) -> pl.DataFrame:
    """Read the rows at ``indices``, in that order, without holding the others."""
    sorted_indices = np.sort(indices)
    return gather_rows(table.iterate_row_batches(), sorted_indices).table[sorted_indices.searchsorted(indices)]


def _parse_range(option: str, text: str | None) -> tuple[float | None, float | None] | None:
    if text is None:
        return None
    try:
        low, high = (float(end) if end.strip() else None for end in text.split(":"))
    except ValueError:
        raise HostcastError(f"cannot read {option} {text!r}: write it as 9:10.5, :10.5 or 9:") from None
    return low, high
