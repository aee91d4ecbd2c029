"""Leakage checks, and validation of ``select`` on held-out rows."""

import numpy as np
import polars as pl

from hostcast.analysis.metrics import compute_auc
from hostcast.evaluation.cross_validation import (
    SURVEY,
    classify_with_evidence,
    fit_fold_models,
    predict_models,
    refit_default_model,
)
from hostcast.evaluation.study import HOST_AND_REDSHIFT
from hostcast.followup.selection import count_rows_at_purity
from hostcast.inputs.labels import encode_classes
from hostcast.numerics.arrays import Array
from hostcast.transients.taxonomy import CLASSES


def score_selection(probabilities: Array, labels: Array) -> dict[str, float]:
    """Measure the true purity of samples selected by probability.

    Parameters
    ----------
    probabilities : ndarray, shape (row_count, 5)
    labels : ndarray, shape (row_count,)
        True class indices.

    Returns
    -------
    dict of str to float
        Purity and completeness of an Ia sample with an expected purity of 0.9; purity at a completeness of 0.1, for Ia
        and core collapse; and purity of the 20 most probable II and SLSN.
    """
    order = np.argsort(-probabilities[:, 0], kind="stable")
    is_ia = (labels == 0)[order]
    selected = is_ia[: count_rows_at_purity(probabilities[order, 0], 0.9)]
    scores = {
        "purity_when_90_asked": float(selected.sum() / (len(selected) or np.nan)),
        "completeness": float(selected.sum() / max(is_ia.sum(), 1)),
    }
    for name, is_member in (("ia", is_ia), ("cc", ~is_ia[::-1])):
        row_count = np.searchsorted(np.cumsum(is_member), is_member.sum() / 10) + 1
        scores[f"surest_tenth_{name}"] = float(is_member[:row_count].mean())
    for name in ("II", "SLSN"):
        index = CLASSES.index(name)
        scores[f"surest_20_{name}"] = float(np.mean(labels[np.argsort(-probabilities[:, index])[:20]] == index))
    return scores


def score_temporal_split(table: pl.DataFrame, out_of_fold: Array, rng: np.random.Generator) -> dict[str, float]:
    """Score the default model on the later half of FLEET, after training on earlier supernovae.

    Parameters
    ----------
    table : polars.DataFrame
        ``shipped_labels``.
    out_of_fold : ndarray, shape (fleet_row_count, 5)
        Cross-validated probabilities, for comparison.
    rng : numpy.random.Generator

    Returns
    -------
    dict of str to float
        AUC of the refitted model, and of ``out_of_fold`` on the same rows.
    """
    fleet = table.filter(sample="fleet")
    median_mjd = fleet["first_mjd"].median()
    is_later = (fleet["first_mjd"] > median_mjd).to_numpy()
    model = refit_default_model(table.filter(pl.col("first_mjd") <= median_mjd), rng)
    p_ia = classify_with_evidence(model, fleet.filter(is_later), HOST_AND_REDSHIFT, survey=SURVEY)["p_ia"].to_numpy()
    is_ia = encode_classes(fleet)[is_later] == 0
    return {
        "trained_on_earlier_half": compute_auc(p_ia, is_ia),
        "out_of_fold": compute_auc(out_of_fold[is_later, 0], is_ia),
    }


def score_shuffled_labels(table: pl.DataFrame, rng: np.random.Generator) -> dict[str, float]:
    """Fit every model to randomly permuted labels, and score it on folds 0 and 1.

    Parameters
    ----------
    table : polars.DataFrame
        ``shipped_labels``.
    rng : numpy.random.Generator

    Returns
    -------
    dict of str to float
        AUC for each model and evidence, which is near 0.5 unless labels leak.
    """
    table = table.select(pl.exclude("true_class"), table["true_class"][rng.permutation(len(table))])
    models = fit_fold_models(table.filter(pl.col("fold") >= 2), rng)
    test = table.filter(pl.col("fold") < 2, sample="fleet")
    return {
        f"{name}, {evidence}": compute_auc(probabilities[:, 0], encode_classes(test) == 0)
        for (name, evidence), probabilities in predict_models(models.main_models, test, {"survey": SURVEY}).items()
    }
