"""Score a set of light curves at each age, through the interface that users call."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from hostcast.analysis.metrics import compute_auc, compute_log_loss, compute_scores
from hostcast.datasets.real_light_curves import LabeledCurves
from hostcast.evaluation.cross_validation import classify_with_evidence
from hostcast.inputs.labels import encode_classes
from hostcast.inputs.photometry import tabulate_points
from hostcast.io.result_schema import PROBABILITY_COLUMNS
from hostcast.lightcurves.points import FIRM_SNR, Points
from hostcast.models.base import Model
from hostcast.numerics.arrays import Array
from hostcast.simulation.alert_views import cut_at_age

_RESAMPLE_COUNT = 200
#: The standard deviation of a Gaussian, in units of its median absolute deviation.
_SIGMA_PER_MAD = 1.4826


@dataclass(frozen=True, kw_only=True)
class CurveSet:
    """A set of labeled curves, and how to score it.

    Attributes
    ----------
    name : str
    curves : LabeledCurves
    models : sequence of Model
        One for each value of the column ``fold``, or one for every row.
    options : mapping
        The survey or depth, as an option of ``Classifier``.
    evidence_sets : sequence of str
        Each as for ``classify_with_evidence``.
    ages_days : sequence of float
        Days since the first point of ``first_snr``. Infinity is the whole curve.
    first_snr : float
    window_days : float
        The history that is kept before the last detection.
    reports_first_detection : bool
        Whether the input states the time of the first detection, as an alert does.
    """

    name: str
    curves: LabeledCurves
    models: Sequence[Model]
    options: Mapping[str, Any]
    evidence_sets: Sequence[str] = ("curve+redshift", "curve")
    ages_days: Sequence[float] = (3, 7, 15, 30, np.inf)
    first_snr: float = FIRM_SNR
    window_days: float = np.inf
    reports_first_detection: bool = False

    def classify_rows(self, table: pl.DataFrame, evidence: str) -> pl.DataFrame:
        """Classify each row of ``table`` from ``evidence``, with the model of its fold."""
        fold = table["fold"].to_numpy() if len(self.models) > 1 else np.zeros(len(table), int)
        parts = [
            classify_with_evidence(model, table.filter(fold == index), evidence, **self.options)
            for index, model in enumerate(self.models)
        ]
        return pl.concat(parts)[np.argsort(np.argsort(fold, kind="stable"))]


def attach_light_curves(table: pl.DataFrame, points: Points) -> pl.DataFrame:
    """Add ``points`` to ``table`` as list columns."""
    lists = tabulate_points(points).drop("mag", "mag_err").group_by("row").all()
    return table.with_row_index("row").join(lists, on="row", how="left", maintain_order="left").drop("row")


def score_curve_set(curve_set: CurveSet) -> list[dict[str, Any]]:
    """Score ``curve_set`` at each of its ages and with each of its evidence sets.

    Returns
    -------
    list of dict
        The class scores; their gains over the same model given the redshift alone, with paired bootstrap errors; and
        the accuracy of the redshifts that were estimated. ``days`` is NaN for the whole curve.
    """
    table = curve_set.curves.table
    labels, baseline = encode_classes(table), _get_probabilities(curve_set.classify_rows(table, "redshift"))
    records = []
    for age_days in curve_set.ages_days:
        ages = np.full(len(table), age_days)
        points, first_mjd = cut_at_age(curve_set.curves.points, ages, curve_set.window_days, curve_set.first_snr)
        rows = attach_light_curves(table, points)
        if curve_set.reports_first_detection:
            rows = rows.with_columns(first_detection_mjd=first_mjd)
        for evidence in curve_set.evidence_sets:
            results = curve_set.classify_rows(rows, evidence)
            probabilities = _get_probabilities(results)
            records.append(
                {
                    "set": curve_set.name,
                    "rows": len(table),
                    "days": age_days if np.isfinite(age_days) else np.nan,
                    "evidence": evidence,
                }
                | compute_scores(probabilities, labels)
                | {"mean_p_ia_of_ia": float(probabilities[labels == 0, 0].sum() / ((labels == 0).sum() or np.nan))}
                | _compare_with_baseline(probabilities, baseline, labels)
                | _score_redshifts(results, table["redshift"].to_numpy())
            )
    return records


def _get_probabilities(results: pl.DataFrame) -> Array:
    return results.select(PROBABILITY_COLUMNS).to_numpy().astype(float)


def _compare_with_baseline(probabilities: Array, baseline: Array, labels: Array) -> dict[str, float]:
    def compute_gains(rows: Array) -> list[float]:
        return [
            compute_auc(probabilities[rows, 0], labels[rows] == 0) - compute_auc(baseline[rows, 0], labels[rows] == 0),
            compute_log_loss(baseline[rows], labels[rows]) - compute_log_loss(probabilities[rows], labels[rows]),
        ]

    resamples = np.random.default_rng(0).integers(len(labels), size=(_RESAMPLE_COUNT, len(labels)))
    auc_gain, log_loss_gain = compute_gains(np.arange(len(labels)))
    auc_err, log_loss_err = np.std([compute_gains(rows) for rows in resamples], axis=0)
    return {
        "auc_gain": auc_gain,
        "auc_gain_err": auc_err,
        "log_loss_gain": log_loss_gain,
        "log_loss_gain_err": log_loss_err,
    }


def _score_redshifts(results: pl.DataFrame, truth: Array) -> dict[str, float]:
    """Compute the robust scatter of Δz / (1 + z), and the coverage of the 1σ interval, where z was estimated."""
    is_estimated = results["redshift_source"].eq_missing("estimated").to_numpy()
    if not is_estimated.any():
        return dict.fromkeys(("redshift_bias", "redshift_scatter", "redshift_within_1_sigma"), np.nan)
    error = (results["redshift_used"].to_numpy() - truth)[is_estimated]
    relative_error = error / (1 + truth[is_estimated])
    bias = float(np.median(relative_error))
    return {
        "redshift_bias": bias,
        "redshift_scatter": _SIGMA_PER_MAD * float(np.median(np.abs(relative_error - bias))),
        "redshift_within_1_sigma": float(
            np.mean(np.abs(error) < results["redshift_used_err"].to_numpy()[is_estimated])
        ),
    }
