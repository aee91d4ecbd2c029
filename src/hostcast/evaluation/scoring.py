"""Scores of a study's predictions, with paired bootstrap errors on their differences."""

from typing import Any

import numpy as np
import polars as pl

from hostcast.analysis.metrics import compute_scores
from hostcast.evaluation.checks import score_selection
from hostcast.evaluation.study import HOST, HOST_AND_REDSHIFT, PredictionKey, Predictions, Study
from hostcast.io.result_schema import PROBABILITY_COLUMNS
from hostcast.models.storage import MODEL_KINDS
from hostcast.numerics.arrays import Array

type Records = list[dict[str, Any]]
_RESAMPLE_COUNT = 200
_BOOTSTRAPPED_METRICS = ("auc", "log_loss", "f1_2", "f1_3", "f1_5")


def compute_study_metrics(study: Study) -> dict[str, Any]:
    """Score every prediction of a study.

    Parameters
    ----------
    study : Study

    Returns
    -------
    dict
        Scores and their differences, under their ``metrics.json`` keys.
    """
    predictions = dict(sorted((study.predictions | study.variants).items(), key=lambda item: item[0][1] == HOST))
    # A variant, named "model, description", is compared with its model; every other model with the default.
    pairs = [
        ((model.partition(",")[0] if "," in model else "default", evidence), (model, evidence))
        for model, evidence in predictions
        if model != "default" and not study.is_in_sample
    ]
    pairs += [((model, HOST_AND_REDSHIFT), (model, HOST)) for model in MODEL_KINDS]
    metrics: dict[str, Any] = {"rows": len(study.labels)}
    metrics["scores"], metrics["differences"] = _bootstrap_scores(predictions, study.labels, pairs)
    if study.is_in_sample:
        metrics["scores"] = [{"sample": "in-sample"} | record for record in metrics["scores"]]
    metrics["selection"] = {
        f"{model}, {evidence}": score_selection(probabilities, study.labels)
        for (model, evidence), probabilities in study.predictions.items()
        if model in (*MODEL_KINDS, "yours")
    }
    if curves := study.light_curves:
        pairs = [
            ((model, evidence), (model, evidence.replace("+host", "")))
            for model, evidence in curves.predictions
            if evidence.startswith("curve+host")
        ]
        metrics["curve_scores"], metrics["gain_from_hosts"] = _bootstrap_scores(
            curves.predictions, curves.labels, pairs
        )
        metrics |= curves.other_metrics | {
            "curve_rows": len(curves.labels),
            "curve_scores_by_age": curves.scores_by_age,
            "curve_validation_sets": curves.validation_scores,
            "curve_test_sets": curves.test_scores,
        }
    return metrics


def _bootstrap_scores(
    predictions: Predictions, labels: Array, pairs: list[tuple[PredictionKey, PredictionKey]]
) -> tuple[Records, Records]:
    """Return the scores of ``predictions`` and the differences of ``pairs``, with errors from shared resamples."""
    resamples = np.random.default_rng(0).integers(len(labels), size=(_RESAMPLE_COUNT, len(labels)))
    scores = {key: compute_scores(probabilities, labels) for key, probabilities in predictions.items()}
    resampled_scores = {
        key: pl.DataFrame([compute_scores(probabilities[rows], labels[rows]) for rows in resamples])
        .select(_BOOTSTRAPPED_METRICS)
        .to_numpy()
        for key, probabilities in predictions.items()
    }

    def compute_errors(values: Array) -> dict[str, float]:
        errors = np.nanstd(values, axis=0)
        return {f"{name}_err": error for name, error in zip(_BOOTSTRAPPED_METRICS, errors, strict=True)}

    score_records = [
        {"model": key[0], "evidence": key[1], **scores[key], **compute_errors(resampled_scores[key])}
        for key in predictions
    ]
    difference_records = [
        {"first": " · ".join(first), "second": " · ".join(second)}
        | {name: scores[first][name] - scores[second][name] for name in _BOOTSTRAPPED_METRICS}
        | compute_errors(resampled_scores[first] - resampled_scores[second])
        for first, second in pairs
    ]
    return score_records, difference_records


def tabulate_predictions(study: Study) -> pl.DataFrame:
    """Build the table of ``predictions.parquet``.

    Parameters
    ----------
    study : Study

    Returns
    -------
    polars.DataFrame
        One row per supernova, model and evidence.
    """
    groups = [(study.rows, key, probabilities) for key, probabilities in study.predictions.items()]
    if curves := study.light_curves:
        groups += [
            (curves.rows, key, probabilities) for key, probabilities in curves.predictions.items() if "curve" in key[1]
        ]
    return pl.concat(
        rows.select(
            "name", pl.lit(model).alias("model"), pl.lit(evidence).alias("evidence"), "fold", "true_class"
        ).hstack(pl.DataFrame(probabilities.astype(float), PROBABILITY_COLUMNS, orient="row"))
        for rows, (model, evidence), probabilities in groups
    )
