"""Scores with light curves: out of fold on ZTF and on superluminous supernovae, and on the test sets."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from hostcast.datasets.cache import DataCache
from hostcast.datasets.held_out_curves import load_des_three_year, load_mallorn, load_yse
from hostcast.evaluation.cross_validation import SURVEY, FoldModels, merge_fold_predictions, predict_models
from hostcast.evaluation.curve_sets import CurveSet, attach_light_curves, score_curve_set
from hostcast.evaluation.night_replay import replay_nights
from hostcast.evaluation.study import HOST, HOST_AND_REDSHIFT, LightCurveStudy
from hostcast.evaluation.type_study import evaluate_types
from hostcast.inputs.labels import encode_classes, shipped_labels
from hostcast.lightcurves.points import MIN_SNR
from hostcast.models.base import Model
from hostcast.models.default import DefaultModel
from hostcast.models.storage import load_bundled_model
from hostcast.simulation.alert_views import ALERT_WINDOW_DAYS
from hostcast.training.curve_training import CurveData, TuningSet, load_pretrained_term
from hostcast.training.fit_whxe_curves import fit_whxe_curves

_WITH_HOST = ("curve+host+redshift", "curve+host")
_EVIDENCE_SETS = ("curve+host+redshift", "curve+redshift", "curve+host", "curve", HOST_AND_REDSHIFT, HOST)
_ZTF_AGES_DAYS = (0, 1, 3, 7, 15, 30, 60, np.inf)
_SUPERLUMINOUS_DEPTH = 21.0


def evaluate_light_curves(
    cache: DataCache, fold_models: Sequence[FoldModels], rng: np.random.Generator
) -> LightCurveStudy:
    """Cross-validate the light-curve networks of the default and WHXE models, and score the test sets.

    Parameters
    ----------
    cache : DataCache
    fold_models : sequence of FoldModels
        For each fold, the host models fitted without it.
    rng : numpy.random.Generator

    Returns
    -------
    LightCurveStudy
    """
    data, bundled = CurveData.from_cache(cache, shipped_labels()), load_bundled_model("default", DefaultModel)
    tuning_set, pretrained = TuningSet.from_data(data, bundled, rng), load_pretrained_term()
    scored = data.real.ztf.filter_by(pl.col("sample") == "fleet")
    rows, defaults, predictions = attach_light_curves(scored.table, scored.points), [], []
    for fold, models in enumerate(fold_models):
        defaults.append(replace(models.default, light_curve_term=tuning_set.tune_term(pretrained, fold, rng)))
        whxe = fit_whxe_curves(models.whxe_starts[0], data.real.ztf.filter_by(pl.col("fold") != fold), rng)
        by_name: dict[str, Model] = {"default": defaults[-1], "whxe": whxe}
        predictions.append(predict_models(by_name, rows.filter(fold=fold), {"survey": SURVEY}, _EVIDENCE_SETS))
    return LightCurveStudy(
        rows=scored.table,
        labels=encode_classes(scored.table),
        predictions=merge_fold_predictions(predictions, scored.table["fold"].to_numpy()),
        validation_scores=score_validation_sets(data, defaults),
        test_scores=score_test_sets(cache, bundled),
        other_metrics=replay_nights(data.real.ztf, defaults) | evaluate_types(cache, data, bundled, rng),
    )


def score_validation_sets(data: CurveData, fold_models: Sequence[Model]) -> list[dict[str, Any]]:
    """Score the real curves of ``data`` out of fold, with a model for each fold. See ``score_curve_set``."""
    ztf = CurveSet(
        name="ZTF",
        curves=data.real.ztf.filter_by(pl.col("sample") == "fleet"),
        models=fold_models,
        options={"survey": SURVEY},
        evidence_sets=_WITH_HOST,
        ages_days=_ZTF_AGES_DAYS,
    )
    windowed = replace(ztf, name="ZTF, 30-day window", ages_days=(45, 60, np.inf), window_days=ALERT_WINDOW_DAYS)
    curve_sets = [
        ztf,
        replace(ztf, name="ZTF, days from the first alert", first_snr=MIN_SNR, ages_days=_ZTF_AGES_DAYS[:-2]),
        windowed,
        replace(windowed, name="ZTF, 30-day window and first detection", reports_first_detection=True),
        CurveSet(
            name="SLSNe outside FLEET",
            curves=data.real.superluminous.filter_by(pl.col("fleet_name").is_null()),
            models=fold_models,
            options={"depth": _SUPERLUMINOUS_DEPTH},
        ),
    ]
    return [record for curve_set in curve_sets for record in score_curve_set(curve_set)]


def score_test_sets(cache: DataCache, model: Model) -> list[dict[str, Any]]:
    """Score ``model`` on the test curves in ``cache``. See ``score_curve_set``."""
    curve_sets = [
        CurveSet(name="MALLORN", curves=load_mallorn(cache), models=[model], options={"survey": "rubin"}),
        CurveSet(
            name="YSE", curves=load_yse(cache), models=[model], options={"survey": "yse"}, evidence_sets=_WITH_HOST
        ),
        CurveSet(name="DES 3-year", curves=load_des_three_year(cache), models=[model], options={"survey": "des-spec"}),
    ]
    return [record for curve_set in curve_sets for record in score_curve_set(curve_set)]
