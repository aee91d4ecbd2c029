"""Scores on the held-out sets, computed through the public interface.

DES is a validation set: nothing is fitted to its types, but settings were chosen after its scores were known.
"""

from typing import Any

import numpy as np
import polars as pl

from hostcast.analysis.metrics import compute_auc, compute_log_loss
from hostcast.catalogs.embedded import load_embedded_catalog
from hostcast.classifier import Classifier
from hostcast.numerics.arrays import Array
from hostcast.training.fit_association import match_true_hosts

type Scores = dict[str, float]


def score_deep_survey(des: pl.DataFrame) -> dict[str, Scores]:
    """Score the bundled models on DES, as Ia against the rest.

    Parameters
    ----------
    des : polars.DataFrame
        Output of ``load_des_supernovae``, whose magnitudes are dereddened.

    Returns
    -------
    dict of str to dict
        For each model and set of options, scores on the rows that it classifies.
    """
    cases: dict[str, tuple[pl.DataFrame, dict[str, Any]]] = {
        "default, des-spec": (des, {"survey": "des-spec"}),
        "default, no survey named": (des, {}),
        "default, des-spec, redshift alone": (des.select("redshift", "is_ia"), {"survey": "des-spec"}),
        "default, des-spec, no redshift": (des.drop("redshift"), {"survey": "des-spec"}),
        "splash": (des, {"model": "splash"}),
        "whxe": (des, {"model": "whxe"}),
    }
    scores = {}
    for case, (table, options) in cases.items():
        results = Classifier(dereddened=True, **options).classify(table).filter(status="ok")
        p_ia, is_ia = results["p_ia"].to_numpy(), results["is_ia"].to_numpy()
        scores[case] = {
            "rows": len(results),
            "auc": compute_auc(p_ia, is_ia),
            "log_loss": compute_log_loss(np.column_stack([1 - p_ia, p_ia]), is_ia.astype(np.intp)),
            "mean_p_ia": float(p_ia.mean()),
            "share_ia": float(is_ia.mean()),
        }
    return scores


def score_properties(inferred: Array, inferred_err: Array, truth: Array) -> Scores:
    """Score estimates of log mass or log SFR.

    Parameters
    ----------
    inferred, inferred_err, truth : ndarray, shape (row_count,)
        Estimate, its 1σ error and the true value, in dex. Rows without ``inferred`` or ``truth`` are ignored.

    Returns
    -------
    dict of str to float
        Error statistics. The fractional error is that of Boesky et al. (2025), equation 6.
    """
    is_valid = ~np.isnan(inferred + truth)
    inferred, inferred_err, truth = inferred[is_valid], inferred_err[is_valid], truth[is_valid]
    error = np.abs(inferred - truth)
    fractional_error = error / np.maximum(np.abs(inferred), np.abs(truth))
    scores = {"rmse": np.sqrt(np.mean(error**2)), "median_offset": np.median(inferred - truth)}
    for name, values in (("error", error), ("fractional_error", fractional_error)):
        scores |= {f"mean_{name}": values.mean(), f"median_{name}": np.median(values), f"stdev_{name}": values.std()}
    scores["within_1_sigma"] = np.mean(error < inferred_err)
    return {"rows": int(is_valid.sum())} | {name: float(value) for name, value in scores.items()}


def score_association(delight: pl.DataFrame, host_ids: pl.Series) -> Scores:
    """Score predicted hosts against those that the authors of DELIGHT identified.

    Parameters
    ----------
    delight : polars.DataFrame
        Output of ``load_delight``.
    host_ids : polars.Series
        Predicted ids in the embedded catalog; null where no host was selected.

    Returns
    -------
    dict of str to float
        ``listed`` is the fraction of rows whose true host is cataloged, and ``right`` the fraction for which that host
        was selected. ``errors_per_1000`` counts wrong hosts, and missed hosts that are cataloged.
    """
    catalog = load_embedded_catalog()
    true_ids = catalog.get_text("id", match_true_hosts(catalog, delight))
    return {
        "rows": len(delight),
        "listed": float(np.mean(true_ids.is_not_null().to_numpy())),
        "right": float(np.mean((host_ids == true_ids).fill_null(False).to_numpy())),
        "errors_per_1000": 1000 * float(np.mean(host_ids.ne_missing(true_ids).to_numpy())),
    }
