"""``hostcast classify`` and ``hostcast associate``."""

import sys
from contextlib import nullcontext
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option
lazy import polars as pl

from hostcast.cli.followup_options import FetchLightCurves
from hostcast.cli.options import (
    Catalogs,
    Columns,
    CurveColumns,
    Curves,
    Depth,
    Dereddened,
    Format,
    ModelName,
    Online,
    Output,
    Prior,
    SnFraction,
    Survey,
    is_given,
)
from hostcast.cli.terminal_text import remove_control_characters
from hostcast.errors import HostcastError, require_extra
lazy from hostcast.cli.fetched_input import fetch_input
lazy from hostcast.cli.input_files import adapt_engine, open_input, parse_overrides
lazy from hostcast.cli.output import is_page, validate_output, write_results
lazy from hostcast.cli.summary import Summary
lazy from hostcast.inputs.descriptions import list_layout_warnings, list_photometry_warnings
lazy from hostcast.inputs.light_curves import LightCurves
lazy from hostcast.io.batches import ResultBatch, RowBatch
lazy from hostcast.io.column_aliases import resolve_columns
lazy from hostcast.io.column_roles import TRANSIENTS
lazy from hostcast.io.table_adapters import wrap_table
lazy from hostcast.io.table_formats import get_format
lazy from hostcast.io.table_reader import TableFile, wrap_read_errors
lazy from hostcast.io.value_parsing import split_coordinates
lazy from hostcast.pipeline.association import associate_batches, create_position_reader
lazy from hostcast.pipeline.classification import classify_batches
lazy from hostcast.pipeline.engine import Engine
lazy from hostcast.pipeline.explanation import explain_transient
lazy from hostcast.pipeline.history import compute_history
lazy from hostcast.pipeline.list_sampling import fit_depth_to_batches
lazy from hostcast.pipeline.options import DEFAULT_MODEL, DEFAULT_PRIOR, Options, TimeLike
lazy from hostcast.reports.light_curve_figure import save_history_figure
lazy from hostcast.reports.page import check_page_size

#: An allowance for the lines of a text file that are not rows, since ``TableFile.count_rows`` counts every line.
_HEADER_LINE_COUNT = 10
_INPUT = Argument(
    metavar="INPUT",
    help="A table of transients or one's light curve: CSV or other text, a workbook, Parquet, FITS, VOTable, JSON, "
    "SNANA or a starlist. Or alerts: a file, a directory or a tar archive.",
)


class Method(StrEnum):
    """The values of ``associate --method``."""

    bayes = "bayes"
    pcc = "pcc"


def classify(
    context: Context,
    source: Annotated[Path | None, _INPUT] = None,
    output: Output = None,
    at: Annotated[str | None, Option(metavar='"RA DEC"', help="Explain one transient at this position.")] = None,
    redshift: Annotated[float | None, Option(metavar="Z", help="The redshift of the transient given by --at.")] = None,
    survey: Survey = None,
    depth: Depth = None,
    prior: Prior = "survey",
    sn_fraction: SnFraction = None,
    catalogs: Catalogs = None,
    online: Online = False,
    dereddened: Dereddened = False,
    model: ModelName = "default",
    light_curves: Curves = None,
    fetch_light_curves: FetchLightCurves = False,
    as_of: Annotated[str | None, Option(metavar="MJD|DATE", help="Use no light-curve point after this.")] = None,
    columns: Columns = None,
    light_curve_columns: CurveColumns = None,
    table_format: Format = None,
    name: Annotated[str | None, Option(help="Explain this one transient of the table.")] = None,
    plot: Annotated[
        Path | None, Option(help="Draw the one transient's curve and probabilities: .png, .pdf or .svg.")
    ] = None,
    tns: Annotated[
        Path | None, Option(metavar="PATH", help="Look the input's names up in this TNS site, archive or dump.")
    ] = None,
    workers: Annotated[int | None, Option(metavar="N", help="Start a local Dask cluster of this many workers.")] = None,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Join this Dask cluster.")] = None,
) -> None:
    """Find each transient's host, its mass and star formation, and five class probabilities."""
    if (source is None) == (at is None):
        raise HostcastError('give a table of transients, or one position as --at "14:03:38.56 +54:18:42.0"')
    if redshift is not None and at is None:
        raise HostcastError(f"--redshift {redshift:g} goes with --at: a table gives its redshifts in a column")
    if (name is not None or tns or columns) and source is None:
        raise HostcastError("--name, --tns and --column go with a table: leave them out with --at")
    if fetch_light_curves and (source is None or columns or light_curve_columns or table_format):
        raise HostcastError("--fetch-light-curves reads a list of names: leave out --at, --format and column options")
    if (workers or scheduler) and (source is None or name or plot):
        raise HostcastError("one transient needs no cluster: leave out --workers and --scheduler")
    validate_output(output, [source, model, light_curves, tns, *(catalogs or [])])
    options = Options(
        survey=survey,
        depth=depth,
        prior=prior if is_given(context, "prior") else DEFAULT_PRIOR,
        sn_fraction=sn_fraction,
        catalog=catalogs,
        online=online,
        workers=workers,
        scheduler=scheduler,
        dereddened=dereddened,
        model=model if is_given(context, "model") else DEFAULT_MODEL,
        columns=parse_overrides("--column", columns),
        light_curve_columns=parse_overrides("--light-curve-column", light_curve_columns),
        format=table_format,
    )
    options, curves = _load_light_curves(options, light_curves)
    engine = Engine(options)
    if source is None:
        if options.light_curve_columns or options.format:
            raise HostcastError("with --at, --light-curve-column and --format describe --light-curves: give those")
        row = _split_position(at or "") | ({} if redshift is None else {"redshift": redshift})
        _explain_row(engine, RowBatch(pl.DataFrame([row])), output, plot, curves, as_of)
        return
    fetched, curves = fetch_input(source, tns, curves) if fetch_light_curves else (None, curves)
    with nullcontext(fetched) if fetched else open_input(source, tns, options) as table:
        with wrap_read_errors(source):
            engine, time_limit = adapt_engine(engine, table, as_of)
        if name is None and plot is None:
            _classify_file(engine, source, table, output, curves, time_limit)
            return
        row_batch = _find_named_row(engine, source, table, name)
        reader = engine.create_reader(table.column_names, curves, time_limit)
        engine = fit_depth_to_batches(engine, reader, table.iterate_row_batches())
        _explain_row(engine, row_batch, output, plot, curves, time_limit)


def associate(
    context: Context,
    source: Annotated[Path, _INPUT],
    output: Output = None,
    method: Annotated[Method, Option(help="The host posterior, or the chance of coincidence.")] = Method.bayes,
    survey: Survey = None,
    depth: Depth = None,
    catalogs: Catalogs = None,
    online: Online = False,
    dereddened: Dereddened = False,
    model: ModelName = "default",
    columns: Columns = None,
    table_format: Format = None,
) -> None:
    """List every candidate host of each transient, ranked."""
    if method is Method.pcc and (survey or depth or model != "default"):
        raise HostcastError("--method pcc uses no --survey, --depth or --model: leave them out")
    validate_output(output, [source, model, *(catalogs or [])])
    options = Options(
        survey=survey,
        depth=depth,
        catalog=catalogs,
        online=online,
        dereddened=dereddened,
        model=model if is_given(context, "model") else DEFAULT_MODEL,
        columns=parse_overrides("--column", columns),
        format=table_format,
    )
    engine = Engine(options)
    with open_input(source, None, options) as table:
        with wrap_read_errors(source):
            engine, _ = adapt_engine(engine, table, None)
            reader = create_position_reader(engine, table.column_names)
            engine.check_table_size(table)
            if method is Method.bayes:
                engine = fit_depth_to_batches(engine, reader, table.iterate_row_batches())
        list_depth = engine.list_depth
        _print_lines([*table.notes, *list_layout_warnings(reader.layout), *list_depth.notes, *list_depth.warnings])
        candidates = associate_batches(engine, table.iterate_row_batches(), method.value)
        write_results(map(ResultBatch, candidates), output, engine.settings | {"method": method.value}, table)


def _print_lines(lines: list[str]) -> None:
    for line in lines:
        print(remove_control_characters(line), file=sys.stderr)


def _load_light_curves(options: Options, path: Path | None) -> tuple[Options, LightCurves | None]:
    """Load ``path``, and remove from ``options`` those that describe it: its columns, and a format of photometry."""
    if path is None:
        return options, None
    curve_format = options.format if options.format and get_format(options.format).is_photometry else None
    curves = LightCurves(path, columns=options.light_curve_columns, format=curve_format)
    return replace(options, light_curve_columns=frozendict(), format=None if curve_format else options.format), curves


def _classify_file(
    engine: Engine,
    source: Path,
    table: TableFile,
    output: Path | None,
    curves: LightCurves | None,
    as_of: TimeLike | None,
) -> None:
    with wrap_read_errors(source):
        reader = engine.create_reader(table.column_names, curves, as_of)
        if reader.curve_overrides and not reader.has_curves:
            raise HostcastError("--light-curve-column needs light curves, and the input has none: give --light-curves")
        engine.check_table_size(table)
        if is_page(output):
            check_page_size((table.count_rows() or 0) - _HEADER_LINE_COUNT)
        engine = fit_depth_to_batches(engine, reader, table.iterate_row_batches())
    summary = Summary(engine, curves)
    settings = engine.settings | ({} if as_of is None else {"as_of_mjd": reader.as_of_mjd})
    batches = classify_batches(engine, reader, table.iterate_row_batches(), include_explanations=is_page(output))
    write_results(summary.count_rows(batches), output, settings, table, reader.layout.passthrough_columns)
    print(summary.format_text(reader, table), file=sys.stderr)


def _find_named_row(engine: Engine, source: Path, table: TableFile, name: str | None) -> RowBatch:
    """Find the one row named ``name``; or the table's only row, if ``name`` is None."""
    options = engine.options
    resolution = resolve_columns(tuple(table.column_names), TRANSIENTS, options.columns, options.format)
    _print_lines(table.notes)
    with wrap_read_errors(source):
        column = resolution.require_columns().get("name")
        is_match = pl.lit(name is None) if name is None or column is None else pl.col(column).cast(pl.String) == name
        first_matches = pl.int_range(pl.len()).filter(is_match).head(2)
        rows = RowBatch.concatenate(
            batch[batch.table.select(first_matches).to_series().to_numpy()] for batch in table.iterate_row_batches()
        )
    if len(rows) != 1:
        raise HostcastError(
            f"--plot draws one transient: pick one of {source} with --name"
            if name is None
            else f"{source} has {'several rows' if len(rows) else 'no row'} named {name}"
        )
    return rows


def _explain_row(
    engine: Engine,
    row: RowBatch,
    output: Path | None,
    plot: Path | None,
    curves: LightCurves | None,
    as_of: TimeLike | None,
) -> None:
    reader = engine.create_reader(row.table.columns, curves, as_of)
    if curves and not len(curves.get_points(reader.read_names(wrap_table(row)), 1)):
        raise HostcastError(f"no light curve has this transient's name: the first is {curves.list_names()[0]}")
    explanation = explain_transient(engine, row, curves, as_of)
    if explanation.result["status"] == "invalid_input":
        raise HostcastError(explanation.result["message"])
    if plot:
        points, history = compute_history(engine, row, curves, as_of)
        with require_extra("analysis"):
            save_history_figure(points, history, engine.classes, plot)
    if output:
        batches = classify_batches(engine, reader, [row], include_explanations=is_page(output))
        write_results(batches, output, engine.settings)
    print(explanation)
    curve_warnings = [
        line for layout in (curves.layouts if curves else ()) for line in list_photometry_warnings(layout)
    ]
    _print_lines([*list_layout_warnings(reader.layout), *curve_warnings])


def _split_position(text: str) -> dict[str, str]:
    position = split_coordinates(pl.Series([text])).row(0, named=True)
    if position["dec"] is None:
        raise HostcastError(f'cannot read --at {text!r}: write "14:03:38.56 +54:18:42.0" or "210.9107 54.3117"')
    return position
