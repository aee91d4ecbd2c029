"""The ``evaluate`` entry point, which can be imported without the ``train`` extra."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Unpack

from hostcast.errors import require_extra
from hostcast.pipeline.options import EvaluationOptions
lazy from hostcast.evaluation.runner import run_evaluation


@require_extra("train")
def evaluate(
    table: Any = None,
    output: str | Path | None = None,
    *,
    model: str | Path | None = None,
    progress: Callable[[str], None] = lambda _: None,
    **options: Unpack[EvaluationOptions],
) -> dict[str, Any]:
    """Score the models on a labeled table, or cross-validate them on the bundled supernovae.

    Parameters
    ----------
    table : table or path, optional
        Supernovae with a ``type`` column. Rows that any model was trained on are counted and left out, unless too
        few others remain: ``in_sample`` is then true. Without a table, the models are refitted and scored out of fold.
    output : str or Path, optional
        Directory for ``metrics.json``, ``predictions.parquet`` and ``report.html``.
    model : str or Path, optional
        A model file to score beside the bundled models. Requires ``table``.
    progress : callable, optional
        Called with a description of each stage as it starts.
    **options
        Options of ``Classifier`` that apply to ``table``, and ``light_curves``. Require ``table``.

    Returns
    -------
    dict
        The contents of ``metrics.json``.

    Raises
    ------
    HostcastError
        If the ``train`` extra is missing, ``model`` or ``options`` is given without ``table``, or ``table`` lacks 10
        supernovae of the five classes with both Ia and others among them.
    """
    return run_evaluation(table, None if output is None else Path(output), model, dict(options), progress)
