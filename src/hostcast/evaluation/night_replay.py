"""Replay past nights of the ZTF sample through ``plan``, with out-of-fold models and no later photometry."""

from collections.abc import Sequence
from datetime import date, timedelta
from typing import Any

import numpy as np
import polars as pl

from hostcast.datasets.real_light_curves import LabeledCurves
from hostcast.evaluation.cross_validation import SURVEY
from hostcast.evaluation.curve_sets import CurveSet, attach_light_curves
from hostcast.followup.brightness import build_features, predict_mag
from hostcast.followup.planning import create_night, plan
from hostcast.inputs.photometry import tabulate_points
from hostcast.io.table_adapters import wrap_table
from hostcast.lightcurves.points import MIN_SNR, WAVELENGTHS_NM
from hostcast.models.base import Model
from hostcast.numerics.arrays import Array
from hostcast.simulation.alert_views import find_first_detections
from hostcast.sky.night import Night

#: A week apart, so that no supernova is young on two of them.
REPLAY_DATES = tuple(date(2018, 10, 1) + timedelta(7 * week) for week in range(120))
_SITE, _TOP_COUNT, _YOUNG_DAYS = "palomar", 5, 7.0
#: A supernova is in a night's list for this long after its first detection.
_ACTIVE_DAYS = 120
#: The forecast is fitted to the detections of this many nights, and scored on one of them.
_FITTED_NIGHT_COUNT, _SCORED_NIGHTS_AHEAD = 21, 3


def replay_nights(
    curves: LabeledCurves, fold_models: Sequence[Model], dates: Sequence[date] = REPLAY_DATES
) -> dict[str, Any]:
    """Score the targets that ``plan`` chooses, and its magnitudes.

    Parameters
    ----------
    curves : LabeledCurves
        Dereddened ZTF supernovae, with ``fold``: ``CurveData.real.ztf``.
    fold_models : sequence of Model
        For each fold, a model whose host and light-curve terms were fitted without it.
    dates : sequence of datetime.date
        Each night uses only the photometry from before its local noon.

    Returns
    -------
    dict
        Records of ``night_targets`` and ``night_magnitudes``, and ``forecast_coefficients`` fitted to every fold.
    """
    nights = [create_night(_SITE, local_date) for local_date in dates]
    rows, later_points = _cut_at_nights(curves, nights)
    curve_set = CurveSet(name="ZTF", curves=curves, models=fold_models, options={"survey": SURVEY})
    # A redshift usually comes from the spectrum that is being planned, so the main results have none.
    results = {evidence: curve_set.classify_rows(rows, evidence) for evidence in ("curve+host", "curve+host+redshift")}
    results = {evidence: table.select(~pl.selectors.nested()) for evidence, table in results.items()}
    pairs = results["curve+host"].with_row_index("row").join(later_points, on="row", maintain_order="left_right")
    pairs = pairs.filter(
        pl.col("wavelength_nm") == pl.col("lc_latest_band").replace_strict(dict(WAVELENGTHS_NM), default=None)
    )
    return {
        "night_targets": [
            {"evidence": evidence, "max_age_days": np.nan if max_age_days is None else max_age_days}
            | _score_targets(table, nights, max_age_days)
            for evidence, table in results.items()
            for max_age_days in (_YOUNG_DAYS, None)
        ],
        "night_magnitudes": _score_magnitudes(pairs),
        "forecast_coefficients": _fit_forecast(pairs).tolist(),
    }


def _cut_at_nights(curves: LabeledCurves, nights: Sequence[Night]) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return a row for each night and active supernova with its curve so far, and each row's later detections."""
    start_mjd = np.array([night.mjd[0] for night in nights])
    age_days = start_mjd[:, None] - find_first_detections(curves.points, len(curves.table), MIN_SNR)
    night_index, supernova_index = np.nonzero((age_days > 0) & (age_days < _ACTIVE_DAYS))
    active = curves.take(supernova_index)
    table = active.table.drop("peak_mag", "first_mjd", strict=False)
    table = table.with_columns(night_index=night_index, start_mjd=start_mjd[night_index])
    lead_days = active.points.mjd - start_mjd[night_index][active.points.transient_index]
    later_points = tabulate_points(active.points.filter_by((lead_days >= 0) & (lead_days < _FITTED_NIGHT_COUNT)))
    return (
        attach_light_curves(table, active.points.filter_by(lead_days < 0)),
        later_points.select("row", "wavelength_nm", true_mjd="mjd", true_mag="mag").drop_nulls(),
    )


def _score_targets(results: pl.DataFrame, nights: Sequence[Night], max_age_days: float | None) -> dict[str, Any]:
    """Compare each night's top rows with as many drawn at random from the same plan. Errors are over nights."""
    counts = []
    for index, night in enumerate(nights):
        table = plan(
            results.filter(night_index=index), _SITE, night.local_date, of_class="CC", max_age_days=max_age_days
        ).table
        is_match = ((table["true_class"] != "Ia") & (table["age_days"] <= _YOUNG_DAYS)).fill_null(False).to_numpy()
        top_count = min(_TOP_COUNT, len(table))
        random_count = top_count * is_match.sum() / max(len(table), 1)
        counts.append((top_count, is_match[:top_count].sum(), random_count, min(top_count, is_match.sum())))
    samples = np.array(counts)[np.random.default_rng(0).integers(len(counts), size=(500, len(counts)))].sum(axis=1)
    target_count, match_count, random_count, attainable_count = np.sum(counts, axis=0)
    return {
        "nights": len(nights),
        "targets": int(target_count),
        "young_cc_share": match_count / target_count,
        "young_cc_share_err": np.std(samples[:, 1] / samples[:, 0]),
        "random_share": random_count / target_count,
        "best_possible_share": attainable_count / target_count,
        "ratio_to_random": match_count / random_count,
        "ratio_to_random_err": np.std(samples[:, 1] / samples[:, 2]),
    }


def _fit_forecast(pairs: pl.DataFrame) -> Array:
    """Fit the coefficients of ``predict_mag`` by least squares, with less weight on longer lead times."""
    true_mjd = pairs["true_mjd"].to_numpy()
    weight = 1 / (1 + (true_mjd - pairs["lc_latest_mjd"].to_numpy()) / 5)
    change_mag = (pairs["true_mag"] - pairs["lc_latest_mag"]).to_numpy()
    return np.linalg.lstsq(build_features(wrap_table(pairs), true_mjd) * weight[:, None], change_mag * weight)[0]


def _score_magnitudes(pairs: pl.DataFrame) -> list[dict[str, Any]]:
    """Score the forecast out of fold, on the third night after the last one whose photometry was used."""
    scored = pairs.filter((pl.col("true_mjd") - pl.col("start_mjd")).ceil() == _SCORED_NIGHTS_AHEAD)
    parts = []
    for (fold,), rows in scored.group_by("fold", maintain_order=True):
        coefficients = _fit_forecast(pairs.filter(pl.col("fold") != fold))
        parts.append(
            rows.with_columns(predicted_mag=predict_mag(wrap_table(rows), rows["true_mjd"].to_numpy(), coefficients))
        )
    scored = pl.concat(parts)
    is_young = pl.col("start_mjd") - pl.col("lc_first_detection_mjd") < _YOUNG_DAYS
    error, baseline_error = (pl.col(name) - pl.col("true_mag") for name in ("predicted_mag", "lc_latest_mag"))
    statistics = {
        "detections": pl.len(),
        "rmse": (error**2).mean().sqrt(),
        "median_abs_error": error.abs().median(),
        "bias": error.mean(),
        "latest_mag_rmse": (baseline_error**2).mean().sqrt(),
    }
    samples = {"all": scored, "under 7 days": scored.filter(is_young), "older": scored.filter(~is_young)}
    return [{"age": name} | rows.select(**statistics).row(0, named=True) for name, rows in samples.items()]
