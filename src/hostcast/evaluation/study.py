"""Results of an evaluation, as plain tables and arrays."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from hostcast.numerics.arrays import Array

#: Values of ``evidence``: the inputs that a model is given.
HOST, HOST_AND_REDSHIFT = "host", "host+redshift"
#: Everything in a user's table that ``classify`` reads, such as discovery magnitudes and light curves.
ALL_EVIDENCE = "all"
#: Model name and evidence.
type PredictionKey = tuple[str, str]
#: Class probabilities of shape (row_count, 5).
type Predictions = dict[PredictionKey, Array]


@dataclass(frozen=True, kw_only=True)
class LightCurveStudy:
    """Out-of-fold results for the supernovae that have a light curve.

    Attributes
    ----------
    rows, labels, predictions
        As in ``Study``, with complete light curves.
    validation_scores, test_scores : list of dict
        From ``score_curve_set``: out of fold, and of the bundled default model on the test sets.
    other_metrics : dict
        Of the replayed nights and of the types, under their keys in ``metrics.json``.
    """

    rows: pl.DataFrame
    labels: Array
    predictions: Predictions
    validation_scores: list[dict[str, Any]]
    test_scores: list[dict[str, Any]]
    other_metrics: dict[str, Any]

    @property
    def scores_by_age(self) -> list[dict[str, Any]]:
        """The scores of the ZTF curves at each finite age."""
        return [row for row in self.validation_scores if row["set"] == "ZTF" and np.isfinite(row["days"])]


@dataclass(kw_only=True)
class Study:
    """Everything that the output files of an evaluation are built from.

    Attributes
    ----------
    description : str
        Opening paragraph of the report.
    rows : polars.DataFrame
        The scored supernovae, as classified by the default model.
    labels : ndarray, shape (row_count,)
        Their true class indices.
    predictions, variants : Predictions
        Probabilities from the main models, and from variants of them that ``predictions.parquet`` omits.
    is_in_sample : bool
        Whether the models were trained on ``rows``, so that the scores cannot rank them.
    whxe_starts : dict of str to list of ndarray
        For each evidence, the probabilities of the WHXE model from each random initialization.
    comparison_samples : dict of str to polars.DataFrame
        Other classified samples, whose hosts are compared with those of ``rows``.
    ptf_results : dict of str to polars.DataFrame
        For each model, its output for the PTF hosts.
    feature_importances : ndarray, shape (fold_count, 4)
        Gini importances of the SPLASH forest.
    light_curves : LightCurveStudy or None
        None if the light-curve study was skipped.
    metrics : dict
        The contents of ``metrics.json``.
    skipped : list of str
        The parts that were not run, each with its remedy.
    """

    description: str
    rows: pl.DataFrame
    labels: Array
    predictions: Predictions
    variants: Predictions = field(default_factory=dict)
    is_in_sample: bool = False
    whxe_starts: dict[str, list[Array]] = field(default_factory=dict)
    comparison_samples: dict[str, pl.DataFrame] = field(default_factory=dict)
    ptf_results: dict[str, pl.DataFrame] = field(default_factory=dict)
    feature_importances: Array = field(default_factory=lambda: np.zeros((0, 4)))
    light_curves: LightCurveStudy | None = None
    metrics: dict[str, Any] = field(default_factory=dict)
    skipped: list[str] = field(default_factory=list)
