"""``hostcast inspect``."""

from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

from typer import Argument

from hostcast.cli.options import Columns, CurveColumns, Format
from hostcast.cli.terminal_text import remove_control_characters
lazy from hostcast.catalogs.tables import scan_headerless_catalog
lazy from hostcast.cli.input_files import open_source, parse_overrides
lazy from hostcast.cli.inspection import inspect_table
lazy from hostcast.io.batches import RowBatch
lazy from hostcast.io.table_reader import TableFile, wrap_read_errors


def inspect(
    source: Annotated[Path, Argument(metavar="FILE", help="A table of transients, a light curve or a catalogue.")],
    columns: Columns = None,
    light_curve_columns: CurveColumns = None,
    table_format: Format = None,
) -> None:
    """Show a file's format, each column's role and unit, and the columns left unused."""
    overrides = parse_overrides("--column", columns)
    curve_overrides = parse_overrides("--light-curve-column", light_curve_columns)
    rows = scan_headerless_catalog(source)
    catalog = None if rows is None else TableFile.from_batch(RowBatch(rows.head(1).collect()), "text")
    with nullcontext(catalog) if catalog else open_source(source, overrides) as table, wrap_read_errors(source):
        for line in inspect_table(table, overrides, curve_overrides, table_format):
            print(remove_control_characters(line))
