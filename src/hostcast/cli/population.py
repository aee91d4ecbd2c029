"""``hostcast population``."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from hostcast.cli.options import Catalogs, Columns, Curves, Depth, Dereddened, ModelName, Output, Survey
from hostcast.errors import HostcastError, require_extra
lazy from hostcast.analysis.class_fractions import population as measure_class_fractions
lazy from hostcast.cli.input_files import parse_overrides
lazy from hostcast.cli.output import validate_output, write_results
lazy from hostcast.io.batches import ResultBatch
lazy from hostcast.reports.figures import check_figure_name


class Method(StrEnum):
    """The values of ``population --method``."""

    likelihood = "likelihood"
    purity = "purity"


def population(
    source: Annotated[Path, Argument(metavar="INPUT", help="A table of transients, or the output of classify.")],
    output: Output = None,
    by: Annotated[str | None, Option(help="Bin by log_mass, log_sfr or redshift.")] = None,
    bins: Annotated[str | None, Option(help="Edges, such as 7,9,10,12; or how many equally full bins.")] = None,
    method: Annotated[Method, Option(help="Fit likelihoods, or correct with the purity matrix.")] = Method.likelihood,
    plot: Annotated[Path | None, Option(help="Draw the fractions in this .png, .pdf or .svg file.")] = None,
    reference: Annotated[Path | None, Option(help="The labelled table that --model was trained on.")] = None,
    survey: Survey = None,
    depth: Depth = None,
    catalogs: Catalogs = None,
    dereddened: Dereddened = False,
    model: ModelName = "default",
    light_curves: Curves = None,
    columns: Columns = None,
) -> None:
    """Measure the class fractions of your sample, overall and in bins."""
    validate_output(output, [source, reference, model, light_curves, *(catalogs or [])])
    if plot:
        with require_extra("analysis"):
            check_figure_name(plot)
    result = measure_class_fractions(
        source,
        by=by,
        bins=_parse_bins(bins),
        method=method.value,
        reference=reference,
        model=model,
        light_curves=light_curves,
        survey=survey,
        depth=depth,
        catalog=catalogs,
        dereddened=dereddened,
        columns=parse_overrides("--column", columns),
    )
    write_results(
        [ResultBatch(result.fractions)],
        output,
        {
            "by": by,
            "method": method.value,
            "resemblance": result.resemblance.to_dicts(),
            "depths": result.depths.to_dicts(),
            "fits_model": result.fits_model,
            "converged": result.converged,
        },
    )
    if plot:
        result.plot(plot)
    print(result, file=sys.stderr)


def _parse_bins(text: str | None) -> int | list[float] | None:
    try:
        return None if text is None else [float(edge) for edge in text.split(",")] if "," in text else int(text)
    except ValueError:
        raise HostcastError(f"cannot read --bins {text!r}: write edges such as 7,9,10,12, or a count") from None
