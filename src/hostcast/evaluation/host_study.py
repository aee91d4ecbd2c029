"""Scores of the host term out of fold, and of the masses and SFRs that the embedded catalog gives by position."""

from collections.abc import Callable, Sequence

import numpy as np
import polars as pl

from hostcast.analysis.metrics import compute_auc, compute_log_loss
from hostcast.catalogs.embedded import load_embedded_catalog
from hostcast.classifier import Classifier
from hostcast.datasets.cache import DataCache
from hostcast.datasets.held_out import load_lcs_galaxies, load_mgc50_galaxies
from hostcast.datasets.host_supernovae import (
    SAME_TRANSIENT_ARCSEC,
    ZTF_LABELS_FILE,
    load_panstarrs_hosts,
    load_typed_positions,
)
from hostcast.datasets.real_light_curves import match_rows
from hostcast.evaluation.cross_validation import SURVEY
from hostcast.evaluation.held_out import Scores, score_properties
from hostcast.galaxies.morphology import MORPHOLOGIES, format_morphology
from hostcast.inputs.labels import encode_classes, shipped_labels
from hostcast.io.result_schema import PROBABILITY_COLUMNS
from hostcast.models.default import DefaultModel
from hostcast.models.storage import LoadedModel
from hostcast.surveys.depths import SURVEY_DEPTHS
from hostcast.surveys.priors import SurveyPriors
from hostcast.training.samples import read_labeled_transients

_MAX_PASSIVE_LOG_SSFR, _MIN_GIANT_LOG_MASS = -11.0, 10.7
#: A supernova that is not in the training table takes the fold of one within this separation, which may share its host.
_FOLD_MATCH_ARCSEC = 120.0
type _Classify = Callable[[DefaultModel, pl.DataFrame], pl.DataFrame]


def score_host_term(cache: DataCache, table: pl.DataFrame, fold_models: Sequence[DefaultModel]) -> dict[str, Scores]:
    """Score the classes out of fold, from given hosts and from positions alone.

    Parameters
    ----------
    cache : DataCache
    table : polars.DataFrame
        From ``load_host_training_table``.
    fold_models : sequence of DefaultModel
        Entry k was fitted to the rows of ``table`` that are not in fold k.

    Returns
    -------
    dict of str to dict
        For each set of supernovae: its size, AUC, log loss, mean ``p_ia`` and true fraction of Ia.
    """
    fleet = table.filter(sample="fleet")
    given_sets = {
        "FLEET": shipped_labels().drop("fold").join(fleet.select("name", "sample", "fold"), on=["name", "sample"]),
        "FLEET with Pan-STARRS columns": fleet,
        "Pan-STARRS hosts outside FLEET": _select_outside_fleet(load_panstarrs_hosts(cache), table),
    }
    results = {}
    for name, rows in given_sets.items():
        for evidence, inputs in (("with", rows.drop_nulls("redshift")), ("without", rows.drop("redshift"))):
            results[f"{name}, {evidence} redshift"] = _predict_folds(_classify_given_hosts, inputs, fold_models)
    ztf = _select_outside_fleet(load_typed_positions(cache, ZTF_LABELS_FILE), table)
    results["ZTF outside FLEET, position alone"] = _predict_folds(_classify_positions, ztf, fold_models)
    by_position = _predict_folds(_classify_positions, table, fold_models)
    for morphology in MORPHOLOGIES:
        results[f"{morphology} hosts, position alone"] = by_position.filter(cataloged_morphology=morphology)
    return {name: _score_classes(rows) for name, rows in results.items()}


def score_catalog_properties(cache: DataCache, classifier: Classifier) -> dict[str, Scores]:
    """Score the masses and SFRs that ``classifier`` gives for the positions of galaxies.

    Parameters
    ----------
    cache : DataCache
    classifier : Classifier

    Returns
    -------
    dict of str to dict
        From ``score_properties``, for the galaxies that are found in the embedded catalog.
    """
    lcs, mgc50 = (
        classifier.classify(galaxies).filter(host_status="found")
        for galaxies in (load_lcs_galaxies(cache).filter("is_held_out"), load_mgc50_galaxies(cache))
    )
    is_passive = pl.col("true_log_sfr") - pl.col("true_log_mass") < _MAX_PASSIVE_LOG_SSFR
    cases = {
        "LCS, held-out third, SFR": (lcs, "log_sfr"),
        "LCS, held-out third, passive, SFR": (lcs.filter(is_passive), "log_sfr"),
        "50MGC, mass": (mgc50, "log_mass"),
        "50MGC, giants, mass": (mgc50.filter(pl.col("true_log_mass") > _MIN_GIANT_LOG_MASS), "log_mass"),
    }
    return {
        case: score_properties(*rows.select(name, f"{name}_err", f"true_{name}").to_numpy().T)
        for case, (rows, name) in cases.items()
    }


def _select_outside_fleet(supernovae: pl.DataFrame, table: pl.DataFrame) -> pl.DataFrame:
    """Select the ``supernovae`` that FLEET lacks, with their folds in ``table``. Those that it lacks too get fold 0."""
    supernovae = supernovae.filter(match_rows(supernovae, table.filter(sample="fleet"), SAME_TRANSIENT_ARCSEC) < 0)
    match_index = match_rows(supernovae, table, _FOLD_MATCH_ARCSEC)
    return supernovae.with_columns(fold=np.where(match_index >= 0, table["fold"].to_numpy()[match_index], 0))


def _predict_folds(classify: _Classify, table: pl.DataFrame, fold_models: Sequence[DefaultModel]) -> pl.DataFrame:
    """Classify each fold of ``table`` with its model. The result has ``true_class``, and is ordered by fold."""
    return pl.concat(
        classify(fold_models[fold], rows).with_columns(rows["true_class"])
        for (fold,), rows in table.sort("fold").partition_by("fold", as_dict=True).items()
    )


def _classify_given_hosts(model: DefaultModel, table: pl.DataFrame) -> pl.DataFrame:
    hosts = read_labeled_transients(table).hosts
    priors = SurveyPriors(model.rate_model).build_for_depth(SURVEY_DEPTHS[SURVEY], len(hosts))
    return pl.DataFrame(model.infer_classes(hosts, priors).probabilities.T, PROBABILITY_COLUMNS, orient="row")


def _classify_positions(model: DefaultModel, table: pl.DataFrame) -> pl.DataFrame:
    results = Classifier(model=LoadedModel(model, "scored"), survey=SURVEY).classify(table.select("ra", "dec"))
    typed = load_embedded_catalog().galaxies.drop_nulls("morphology")
    morphology = pl.col("host_id").replace_strict(
        typed["id"], format_morphology(typed["morphology"].to_numpy()), default=None
    )
    return results.select(*PROBABILITY_COLUMNS, cataloged_morphology=morphology)


def _score_classes(results: pl.DataFrame) -> Scores:
    probabilities, labels = results.select(PROBABILITY_COLUMNS).to_numpy().astype(float), encode_classes(results)
    return {
        "rows": len(results),
        "auc": compute_auc(probabilities[:, 0], labels == 0),
        "log_loss": compute_log_loss(probabilities, labels),
        "mean_p_ia": float(probabilities[:, 0].mean()),
        "share_ia": float(np.mean(labels == 0)),
    }
