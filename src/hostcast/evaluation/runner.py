"""Execution of an evaluation, and writing of its metrics, predictions and report."""

import json
import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from hostcast.errors import HostcastError
from hostcast.evaluation.experiments import run_cross_validation
from hostcast.evaluation.report import render_report
from hostcast.evaluation.scoring import compute_study_metrics, tabulate_predictions
from hostcast.evaluation.user_table import score_labeled_table
from hostcast.inputs.labels import load_labeled_table
from hostcast.io.atomic_write import check_output, write_atomically

_OUTPUT_FILES = ("metrics.json", "predictions.parquet", "report.html")


def run_evaluation(
    table: Any,
    output_directory: Path | None,
    model: str | Path | None,
    options: dict[str, Any],
    progress: Callable[[str], None],
) -> dict[str, Any]:
    """Run an evaluation and write its files.

    Parameters
    ----------
    table, model, options, progress
        As for ``evaluate``.
    output_directory : Path or None
        Directory for the files; None to write nothing.

    Returns
    -------
    dict
        The contents of ``metrics.json``.
    """
    if table is None and (model or options):
        names = ", ".join([*(["model"] if model else []), *options])
        raise HostcastError(f"cross-validation fits its own models to the bundled table: give a table, or omit {names}")
    if output_directory is not None:
        output_directory.mkdir(parents=True, exist_ok=True)
        for name in _OUTPUT_FILES:
            check_output(output_directory / name, [Path(table)] if isinstance(table, str | Path) else [])
    if table is None:
        with _suppress_input_warnings():
            study = run_cross_validation(progress)
    else:
        study = score_labeled_table(load_labeled_table(table, options.pop("columns", None)), model, options)
    progress("Scoring")
    study.metrics = compute_study_metrics(study) | study.metrics | {"skipped": study.skipped}
    metrics_json = json.dumps(_to_strict_json(study.metrics), indent=1)
    if output_directory is not None:
        progress("Drawing the report")
        with ExitStack() as stack:
            metrics_path, predictions_path, report_path = (
                stack.enter_context(write_atomically(output_directory / name)) for name in _OUTPUT_FILES
            )
            metrics_path.write_text(metrics_json)
            tabulate_predictions(study).write_parquet(predictions_path)
            report_path.write_text(render_report(study))
    return json.loads(metrics_json)


@contextmanager
def _suppress_input_warnings() -> Iterator[None]:
    """Hide the advice on columns and depths, since the user gave no table."""
    logger = logging.getLogger("hostcast.pipeline.classification")
    was_disabled, logger.disabled = logger.disabled, True
    try:
        yield
    finally:
        logger.disabled = was_disabled


def _to_strict_json(value: Any) -> Any:
    """Round floats to 5 decimals and replace non-finite ones with None, recursively."""
    if isinstance(value, dict):
        return {key: _to_strict_json(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_to_strict_json(item) for item in value]
    if isinstance(value, float | np.floating):
        return round(float(value), 5) if np.isfinite(value) else None
    return value
