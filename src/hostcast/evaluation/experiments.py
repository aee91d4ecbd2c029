"""Cross-validation on the bundled supernovae, and scores on the held-out sets."""

from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl

from hostcast.analysis.metrics import compute_scores
from hostcast.classifier import Classifier
from hostcast.datasets.cache import DataCache
from hostcast.datasets.held_out import (
    DELIGHT_FILE,
    DES_FILE,
    PTF_FILE,
    load_delight,
    load_des_supernovae,
    load_ptf_hosts,
)
from hostcast.datasets.host_supernovae import load_host_training_table
from hostcast.datasets.supernovae import FOLD_COUNT, load_untyped_des_transients
from hostcast.evaluation import checks, depth_study, held_out, host_study, inputs_study
from hostcast.evaluation.cross_validation import (
    START_COUNT,
    SURVEY,
    FoldModels,
    classify_with_evidence,
    fit_fold_models,
    merge_fold_predictions,
    predict_baselines,
    predict_models,
)
from hostcast.evaluation.light_curve_study import evaluate_light_curves
from hostcast.evaluation.study import HOST, HOST_AND_REDSHIFT, Predictions, Study
from hostcast.inputs.labels import encode_classes, shipped_labels
from hostcast.models.base import Model
from hostcast.models.default import DefaultModel
from hostcast.models.published.splash import FOREST_FEATURES, SplashModel
from hostcast.models.storage import load_bundled_model
from hostcast.training.curve_training import list_missing_files

_MISSING_FILE_MESSAGE = "The studies that need {}: run hostcast data to fetch it."


def run_cross_validation(progress: Callable[[str], None]) -> Study:
    """Cross-validate every model on the bundled supernovae, and score the test sets that are in the data cache.

    Parameters
    ----------
    progress : callable
        Called with a description of each stage as it starts.

    Returns
    -------
    Study
    """
    table, rng, cache = shipped_labels(), np.random.default_rng(0), DataCache()
    fleet, bts = table.filter(sample="fleet"), table.filter(sample="bts")
    host_table = load_host_training_table(cache, table)
    fold_models, predictions, variants = _fit_folds(table, host_table, rng, progress)
    default = load_bundled_model("default", DefaultModel)
    whxe_starts = {
        evidence: [variants.pop((str(start), evidence)) for start in range(START_COUNT)]
        for evidence in (HOST_AND_REDSHIFT, HOST)
    }
    study = Study(
        description=f"FLEET's {len(fleet):,} supernovae, out of fold in {FOLD_COUNT} folds grouped by host. "
        f"The default model is told the survey: {SURVEY}.",
        rows=classify_with_evidence(default, fleet, HOST_AND_REDSHIFT, survey=SURVEY),
        labels=encode_classes(fleet),
        predictions=predictions,
        variants=variants,
        whxe_starts=whxe_starts,
        comparison_samples={"BTS": classify_with_evidence(default, bts, HOST_AND_REDSHIFT, survey=SURVEY)},
        feature_importances=np.array([models.feature_importances for models in fold_models]),
    )
    progress("Checking against time, shuffled labels and resampled populations")
    study.metrics = _run_checks(study, table, fold_models, rng)
    if missing_files := list_missing_files(cache):
        study.skipped.append(f"The light-curve studies: run hostcast data --from DIR, for {', '.join(missing_files)}.")
    else:
        progress("Fitting and scoring the light-curve models")
        study.light_curves = evaluate_light_curves(cache, fold_models, rng)
        study.metrics["hosts"] = host_study.score_host_term(
            cache, host_table, [models.default for models in fold_models]
        )
        study.metrics["catalog_properties"] = host_study.score_catalog_properties(cache, Classifier())
    progress("Scoring the test sets")
    _add_test_sets(study, fleet, cache, rng)
    study.metrics |= _score_depths(table, default, cache)
    return study


def _fit_folds(
    table: pl.DataFrame, host_table: pl.DataFrame, rng: np.random.Generator, progress: Callable[[str], None]
) -> tuple[list[FoldModels], Predictions, Predictions]:
    """Return the models of each fold, their out-of-fold predictions for FLEET, and those of their variants."""
    fleet = table.filter(sample="fleet")
    fold_models, predictions, variants = [], [], []
    for fold in range(FOLD_COUNT):
        progress(f"Fitting fold {fold + 1} of {FOLD_COUNT}")
        training, test = fleet.filter(pl.col("fold") != fold), fleet.filter(fold=fold)
        models = fit_fold_models(table.filter(pl.col("fold") != fold), rng, host_table.filter(pl.col("fold") != fold))
        fold_models.append(models)
        predictions.append(
            predict_models(models.main_models, test, {"survey": SURVEY}) | predict_baselines(training, test, rng)
        )
        variant_models: dict[str, Model] = {
            "whxe, flat cross-entropy": models.flat_whxe,
            **{str(start): model for start, model in enumerate(models.whxe_starts)},
        }
        from_photometry = inputs_study.predict_from_photometry(models.splash, training, test, rng)
        variants.append(
            _predict_default_variants(models.default, test)
            | predict_models(variant_models, test, {})
            | {("splash, from photometry", HOST_AND_REDSHIFT): from_photometry}
        )
    fold_index = fleet["fold"].to_numpy()
    return fold_models, merge_fold_predictions(predictions, fold_index), merge_fold_predictions(variants, fold_index)


def _predict_default_variants(model: DefaultModel, test: pl.DataFrame) -> Predictions:
    """Predict ``test`` from positions in place of FLEET's hosts, and with no survey named."""
    positions = test.select("ra", "dec", "redshift")
    variants = predict_models({"default, from the position": model}, positions, {"survey": SURVEY})
    for evidence, table in ((HOST_AND_REDSHIFT, test), (HOST, test.drop("redshift"))):
        fitted, unknown = depth_study.predict_with_fitted_depth(model, table)
        variants |= {("default, no survey named", evidence): fitted, ("default, survey unknown", evidence): unknown}
    return variants


def _run_checks(
    study: Study, table: pl.DataFrame, fold_models: list[FoldModels], rng: np.random.Generator
) -> dict[str, Any]:
    fleet = table.filter(sample="fleet")
    is_accepted = classify_with_evidence(fold_models[0].splash, fleet, HOST_AND_REDSHIFT)["status"].eq("ok").to_numpy()
    return {
        "splash_on_accepted_rows": {
            "rows": int(is_accepted.sum()),
            **compute_scores(study.predictions["splash", HOST_AND_REDSHIFT][is_accepted], study.labels[is_accepted]),
        },
        "feature_importances": dict(zip(FOREST_FEATURES, study.feature_importances.mean(axis=0), strict=True)),
        "later_half_auc": checks.score_temporal_split(table, study.predictions["default", HOST_AND_REDSHIFT], rng),
        "shuffled_labels_auc": checks.score_shuffled_labels(table, rng),
        "population_recovery": depth_study.score_population_recovery(
            fleet, [models.default for models in fold_models], rng
        ),
    }


def _score_depths(table: pl.DataFrame, model: DefaultModel, cache: DataCache) -> dict[str, Any]:
    """Score the fitted depths on the bundled supernovae ``table``, and on DES if it is in ``cache``."""
    samples = {SURVEY: table.filter(sample="bts").with_columns(is_ia=pl.col("true_class") == "Ia")}
    if cache.has_file(DES_FILE):
        samples["des-spec"] = load_des_supernovae(cache)
    return {
        "unnamed_lists": depth_study.score_unnamed_lists(model, table, samples.get("des-spec")),
        "population_depths": depth_study.score_wrong_depths(samples),
    }


def _add_test_sets(study: Study, fleet: pl.DataFrame, cache: DataCache, rng: np.random.Generator) -> None:
    """Add to ``study`` the scores of the bundled models on each test set that is in ``cache``."""
    missing_files = [name for name in (PTF_FILE, DES_FILE, DELIGHT_FILE) if not cache.has_file(name)]
    study.skipped += [_MISSING_FILE_MESSAGE.format(name) for name in missing_files]
    if PTF_FILE not in missing_files:
        ptf = load_ptf_hosts(cache)
        study.ptf_results = {kind: Classifier(model=kind).classify(ptf) for kind in ("default", "splash")}
        study.comparison_samples["PTF"] = study.ptf_results["default"]
        study.metrics["ptf"] = {
            f"{kind}, {name}": held_out.score_properties(
                *results.select(name, f"{name}_err", f"true_{name}").to_numpy().T
            )
            for kind, results in study.ptf_results.items()
            for name in ("log_mass", "log_sfr")
        }
    if PTF_FILE not in missing_files and DES_FILE not in missing_files:
        des, splash = load_des_supernovae(cache), load_bundled_model("splash", SplashModel)
        study.comparison_samples["DES"] = Classifier(survey="des-spec", dereddened=True).classify(des)
        study.metrics["des"] = held_out.score_deep_survey(des)
        study.metrics["des_forest_auc"] = inputs_study.score_feature_sets_on_des(
            splash, fleet, des, load_untyped_des_transients(cache), rng
        )
    if DELIGHT_FILE not in missing_files:
        transients = load_delight(cache, odd_rows=True)
        study.metrics["delight"] = held_out.score_association(transients, Classifier().classify(transients)["host_id"])
