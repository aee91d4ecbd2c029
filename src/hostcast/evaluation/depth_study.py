"""Scores of the fitted depths: in ``classify`` with no survey named, and in ``population``."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from hostcast.analysis.class_fractions import population
from hostcast.analysis.estimation import FractionEstimator, Reference, RowLikelihoods, compute_row_likelihoods
from hostcast.analysis.metrics import compute_auc, compute_log_loss, compute_scores
from hostcast.analysis.sampling import assign_bins
from hostcast.evaluation.cross_validation import SURVEY, classify_with_evidence
from hostcast.evaluation.study import HOST_AND_REDSHIFT
from hostcast.inputs.labels import encode_classes
from hostcast.io.result_schema import PROBABILITY_COLUMNS
from hostcast.io.sampling import choose_sample_rows
from hostcast.models.default import DefaultModel
from hostcast.models.storage import LoadedModel
from hostcast.numerics.arrays import Array
from hostcast.pipeline.engine import Engine
from hostcast.pipeline.list_depth import SAMPLE_ROW_COUNT, fit_list_depth
from hostcast.pipeline.options import Options
from hostcast.surveys.depths import SURVEY_DEPTHS
from hostcast.training.samples import read_labeled_transients

type Records = list[dict[str, Any]]
_RESAMPLE_COUNT, _RESAMPLED_ROW_COUNT = 100, 300
_LOG_MASS_EDGES = (5.0, 10.0, 13.0)
#: The Ia fraction of the sample, or of each bin of mass. The last case reverses the trend of class with mass.
_RECOVERY_CASES = ((0.3,), (0.5,), (0.7,), (0.9,), (0.6, 0.75), (0.85, 0.45))
_MAX_DEPTH_OFFSET_MAG = 1.0
_NEARBY_REDSHIFT = 0.04


def predict_with_fitted_depth(model: DefaultModel, table: pl.DataFrame) -> tuple[Array, Array]:
    """Classify a list that names no survey.

    Parameters
    ----------
    model : DefaultModel
    table : polars.DataFrame
        Dereddened transients.

    Returns
    -------
    fitted, unknown : ndarray, shape (row_count, class_count)
        The probabilities with the depths fitted to the list, and with each row averaged over the default prior.
    """
    pipeline = Engine(Options(model=LoadedModel(model, "scored"))).pipeline
    list_depth = fit_list_depth(
        pipeline, read_labeled_transients(table[choose_sample_rows(len(table), SAMPLE_ROW_COUNT)])
    )
    transients = read_labeled_transients(table)
    return list_depth.apply(pipeline)(transients).probabilities.T, pipeline(transients).probabilities.T


def score_unnamed_lists(model: DefaultModel, labeled: pl.DataFrame, des: pl.DataFrame | None) -> Records:
    """Compare fitted depths with the default prior, on lists of one survey, of two, and cut in redshift.

    Parameters
    ----------
    model : DefaultModel
    labeled : polars.DataFrame
        ``shipped_labels``. Scores on it are in-sample for a bundled ``model``.
    des : polars.DataFrame or None
        Output of ``load_des_supernovae``.

    Returns
    -------
    list of dict
        The AUC and two-class log loss of each list under both, and the five-class F1 where the classes are known.
    """
    labeled = labeled.with_columns(is_ia=pl.col("true_class") == "Ia")
    fleet = labeled.filter(sample="fleet")
    lists = {
        "FLEET": fleet,
        f"BTS, z < {_NEARBY_REDSHIFT}": labeled.filter(pl.col("redshift") < _NEARBY_REDSHIFT, sample="bts"),
    }
    if des is not None:
        mixed = pl.concat([fleet, des], how="diagonal_relaxed").drop("true_class")
        lists |= {"DES": des, "FLEET and DES, shuffled": mixed.sample(fraction=1, shuffle=True, seed=0)}
    records = []
    for name, table in lists.items():
        is_ia = table["is_ia"].to_numpy()
        for depth, probabilities in zip(("fitted", "unknown"), predict_with_fitted_depth(model, table), strict=True):
            p_ia, has_classes = probabilities[:, 0], "true_class" in table.columns
            records.append(
                {
                    "list": name,
                    "depth": depth,
                    "auc": compute_auc(p_ia, is_ia),
                    "log_loss": compute_log_loss(np.column_stack([1 - p_ia, p_ia]), is_ia.astype(np.intp)),
                    "f1_5": compute_scores(probabilities, encode_classes(table))["f1_5"] if has_classes else np.nan,
                }
            )
    return records


def score_wrong_depths(samples: Mapping[str, pl.DataFrame]) -> Records:
    """Run ``population`` with the bundled model, at the right depth and at depths 1 mag off.

    Parameters
    ----------
    samples : mapping of str to polars.DataFrame
        For each survey's name, its dereddened supernovae with ``is_ia``.

    Returns
    -------
    list of dict
        The true and the estimated Ia fraction, and the fitted depth.
    """
    records = []
    for survey, table in samples.items():
        for named_depth in SURVEY_DEPTHS[survey] + _MAX_DEPTH_OFFSET_MAG * np.array([-1, 0, 1]):
            result = population(table, depth=float(named_depth), dereddened=True)
            ia = result.fractions.row(by_predicate=pl.col("class") == "Ia", named=True)
            records.append(
                {
                    "survey": survey,
                    "named_depth": named_depth,
                    "fitted_depth": result.depths["depth"].item(),
                    "true_ia": table["is_ia"].mean(),
                    "measured_ia": ia["fraction"],
                    "measured_ia_err": ia["fraction_err"],
                }
            )
    return records


@dataclass(frozen=True, kw_only=True)
class _TestFold:
    """The held-out rows of one fold, and the reference of the model that was fitted without them."""

    estimator: FractionEstimator
    rows: RowLikelihoods
    is_ia: Array
    bin_index: Array
    reference: Reference


def score_population_recovery(fleet: pl.DataFrame, models: Sequence[DefaultModel], rng: np.random.Generator) -> Records:
    """Resample each test fold to chosen Ia fractions, and estimate them with a named depth up to 1 mag off.

    Parameters
    ----------
    fleet : polars.DataFrame
        The FLEET rows of ``shipped_labels``.
    models : sequence of DefaultModel
        For each fold, the model fitted without it.
    rng : numpy.random.Generator

    Returns
    -------
    list of dict
        For each case and bin, the mean true and estimated fraction, the median error and its 1σ coverage.
    """
    folds, records = [_prepare_fold(fleet, fold, model) for fold, model in enumerate(models)], []
    for ia_fractions in _RECOVERY_CASES:
        trials = [_run_recovery_trial(folds[trial % len(folds)], ia_fractions, rng) for trial in range(_RESAMPLE_COUNT)]
        for index, (estimate, error, truth) in enumerate(np.transpose(trials, (2, 1, 0))):
            mass_bin = f"log mass {_LOG_MASS_EDGES[index]:g} to {_LOG_MASS_EDGES[index + 1]:g}"
            records.append(
                {
                    "sample": mass_bin if len(ia_fractions) > 1 else "whole",
                    "true_ia": truth.mean(),
                    "measured_ia": estimate.mean(),
                    "stated_err": np.median(error),
                    "within_1_sigma": np.mean(np.abs(estimate - truth) < error),
                }
            )
    return records


def _prepare_fold(fleet: pl.DataFrame, fold: int, model: DefaultModel) -> _TestFold:
    results = classify_with_evidence(model, fleet, HOST_AND_REDSHIFT, survey=SURVEY)
    test, training = results.filter(fold=fold), results.filter(pl.col("fold") != fold)
    pipeline = Engine(Options(model=LoadedModel(model, "scored"))).pipeline
    return _TestFold(
        estimator=FractionEstimator(model),
        rows=compute_row_likelihoods(pipeline, model, read_labeled_transients(fleet.filter(fold=fold))),
        is_ia=encode_classes(test) == 0,
        bin_index=assign_bins(test, "log_mass", _LOG_MASS_EDGES),
        reference=Reference(
            probabilities=training.select(PROBABILITY_COLUMNS).to_numpy().astype(float),
            redshift=training["redshift_used"].to_numpy(),
            labels=encode_classes(training),
            bin_index=assign_bins(training, "log_mass", _LOG_MASS_EDGES),
        ),
    )


def _run_recovery_trial(fold: _TestFold, ia_fractions: Sequence[float], rng: np.random.Generator) -> Array:
    """Return the estimated Ia fraction, its error and the true fraction of one resample: shape (3, bin_count)."""
    bin_index, reference, samples = fold.bin_index, fold.reference, []
    if len(ia_fractions) == 1:
        bin_index, reference = 0 * bin_index, replace(reference, bin_index=0 * reference.bin_index)
    row_count = _RESAMPLED_ROW_COUNT // len(ia_fractions)
    for index, ia_fraction in enumerate(ia_fractions):
        ia_rows, other_rows = (np.flatnonzero((bin_index == index) & mask) for mask in (fold.is_ia, ~fold.is_ia))
        ia_count = round(ia_fraction * row_count)
        samples.append(np.r_[rng.permutation(ia_rows)[:ia_count], rng.permutation(other_rows)[: row_count - ia_count]])
    indices = np.concatenate(samples)
    named_depth = SURVEY_DEPTHS[SURVEY] + _MAX_DEPTH_OFFSET_MAG * rng.uniform(-1, 1)
    rows = replace(fold.rows.take(indices), named_depth=np.full(len(indices), named_depth))
    sample_fit = fold.estimator.fit_sample(rows, np.bincount(reference.labels, minlength=len(PROBABILITY_COLUMNS)))
    fit = fold.estimator.fit_bins(rows, bin_index[indices], reference, sample_fit)
    errors = np.sqrt(np.diag(fit.covariance[:, 0, :, 0]))
    return np.array([fit.fractions[:, 0], errors, [fold.is_ia[sample].mean() for sample in samples]])
