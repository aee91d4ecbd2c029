"""``hostcast evaluate``."""

import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Option
lazy import polars as pl

from hostcast.cli.options import Catalogs, Columns, Curves, Depth, Dereddened, LabeledSource, Survey
lazy from hostcast.cli.input_files import parse_overrides
lazy from hostcast.cli.output import print_table
lazy from hostcast.evaluation.evaluate import evaluate as evaluate_models


def evaluate(
    output: Annotated[
        Path, Option("--output", "-o", metavar="DIR", help="The directory for metrics, predictions and report.")
    ],
    source: LabeledSource = None,
    model: Annotated[str | None, Option(metavar="PATH", help="A model file to score beside the shipped ones.")] = None,
    survey: Survey = None,
    depth: Depth = None,
    catalogs: Catalogs = None,
    dereddened: Dereddened = False,
    light_curves: Curves = None,
    columns: Columns = None,
) -> None:
    """Score the models on your supernovae, or cross-validate them on the shipped ones."""
    options = {
        "survey": survey,
        "depth": depth,
        "catalog": catalogs,
        "dereddened": dereddened,
        "light_curves": light_curves,
        "columns": parse_overrides("--column", columns) or None,
    }
    given_options: dict[str, Any] = {
        name: value for name, value in options.items() if value is not None and value is not False
    }
    metrics = evaluate_models(
        source, output, model=model, progress=lambda step: print(step, file=sys.stderr), **given_options
    )
    if source is not None:
        print(metrics["description"], file=sys.stderr)
    if not metrics.get("in_sample"):
        scores = pl.DataFrame(metrics["scores"])
        print_table(scores.select("model", "evidence", "auc", "log_loss", "f1_2", "f1_3", "f1_5"), decimals=3)
    print(
        f"The report is {output / 'report.html'}",
        *(f"Skipped: {line}" for line in metrics["skipped"]),
        sep="\n",
        file=sys.stderr,
    )
