"""Scores of ``p_sn`` and the other types, through the interface that users call."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from sklearn.ensemble import HistGradientBoostingClassifier

from hostcast.analysis.metrics import compute_auc, compute_calibration_error
from hostcast.catalogs.embedded import load_embedded_catalog
from hostcast.classifier import Classifier
from hostcast.datasets.cache import DataCache
from hostcast.datasets.real_light_curves import LabeledCurves, match_rows
from hostcast.datasets.supernovae import FOLD_COUNT
from hostcast.datasets.typed_transients import (
    load_alert_histories,
    load_mallorn_types,
    load_novae,
    load_tidal_disruptions,
    load_transients_of_every_type,
)
from hostcast.evaluation.cross_validation import SURVEY
from hostcast.evaluation.curve_sets import CurveSet, attach_light_curves
from hostcast.models.default import DefaultModel
from hostcast.models.storage import LoadedModel, get_type_term
from hostcast.numerics.arrays import Array
from hostcast.simulation.alert_views import cut_at_age
from hostcast.simulation.survey import SurveySimulator
from hostcast.surveys.definitions import SURVEYS
from hostcast.training.curve_training import CurveData
from hostcast.training.fit_type_term import SIMULATED_TYPE_FRACTIONS, TYPE_OF_CLASS, fit_context_networks
from hostcast.transients.types import TYPES

type Scores = dict[str, Any]

_AGES_DAYS = (0, 1, 3, 7, 15, 30, 60, np.inf)
_TDE_AGE_DAYS, _TDE_COMPLETENESS = 20, 0.4
_SAMPLING_CURVE_COUNT = 6000
_HOST_COLUMNS = pl.selectors.matches("^(host_.*|offset_arcsec)$")


def evaluate_types(cache: DataCache, data: CurveData, model: DefaultModel, rng: np.random.Generator) -> Scores:
    """Score the types on real transients out of fold, and on the test sets.

    Parameters
    ----------
    cache : DataCache
    data : CurveData
    model : DefaultModel
        Its host and latitude networks are fitted again for each fold. Its curve network saw no real curve.
    rng : numpy.random.Generator
    """
    table, term = load_transients_of_every_type(cache), get_type_term(model)
    folds = [table.filter(pl.col("fold") != fold) for fold in range(FOLD_COUNT)]
    networks = [fit_context_networks(rows, load_embedded_catalog(), model, rng) for rows in folds]
    fold_models = [replace(model, type_term=replace(term, **fitted)) for fitted in networks]  # type: ignore[arg-type]
    return score_validation_types(cache, data.real.ztf, fold_models) | {
        "type_sampling_auc": score_sampling_alone(data.create_simulator(model.rate_model), rng),
        "type_alerts": score_alert_histories(cache, "test", model),
        "type_mallorn": score_mallorn(cache, model),
    }


def _classify_at_age(curve_set: CurveSet, age_days: float, evidence: str) -> pl.DataFrame:
    curves = curve_set.curves
    points, _ = cut_at_age(curves.points, np.full(len(curves.table), age_days))
    return curve_set.classify_rows(attach_light_curves(curves.table, points), evidence)


def _summarize_p_sn(results: pl.DataFrame) -> Scores:
    p_sn, is_supernova = results["p_sn"].to_numpy(), (results["true_class"] == "SN").to_numpy()
    return {
        "rows": len(results),
        "share_sn": float(is_supernova.mean()),
        "auc": compute_auc(p_sn, is_supernova),
        "calibration_error": compute_calibration_error(p_sn, is_supernova),
    }


def score_validation_types(cache: DataCache, ztf: LabeledCurves, fold_models: Sequence[DefaultModel]) -> Scores:
    """Score the real transients of ``cache``, and the supernovae ``ztf``, with a model for each fold."""
    table = load_transients_of_every_type(cache)
    supernovae = CurveSet(name="ZTF", curves=ztf, models=fold_models, options={"survey": SURVEY})
    novae = replace(supernovae, curves=load_novae(cache))
    with_curve, without_curve = (_classify_at_age(novae, np.inf, f"{prefix}host") for prefix in ("curve+", ""))
    unvetted = table.filter(sample="ztf")
    at_own_fraction = replace(supernovae, options={"sn_fraction": (unvetted["true_class"] == "SN").mean()})
    return {
        "type_lists": {
            "FLEET, with hosts": _summarize_p_sn(supernovae.classify_rows(table.filter(sample="fleet"), "host")),
            "ZTF, from positions": _summarize_p_sn(at_own_fraction.classify_rows(unvetted, "host")),
        },
        "type_supernovae": [
            {
                "days": age if np.isfinite(age) else np.nan,
                "evidence": evidence,
                "share_under_half": (_classify_at_age(supernovae, age, evidence)["p_sn"] < 0.5).mean(),
            }
            for age in _AGES_DAYS
            for evidence in ("curve+host", "curve+host+redshift")
        ],
        "type_novae": {
            "rows": len(with_curve),
            "with_host": with_curve["host_id"].count(),
            "with_host_without_curve": without_curve["host_id"].count(),
            "median_p_sn": with_curve["p_sn"].median(),
            "called_nova": (with_curve["best_type"] == "nova").sum(),
        },
        "type_tde": _score_tidal_disruptions(cache, supernovae, table.filter(sample="fleet")),
    }


def _score_tidal_disruptions(cache: DataCache, supernovae: CurveSet, fleet: pl.DataFrame) -> Scores:
    """Measure the purity of a TDE sample at FLEET's ratio to supernovae: with FLEET's hosts, and from positions."""
    curves, ratio = (
        load_tidal_disruptions(cache),
        len(fleet.filter(true_class="TDE")) / len(fleet.filter(true_class="SN")),
    )
    index = match_rows(curves.table, fleet, 3)
    in_fleet, sn_curves = curves.take(np.flatnonzero(index >= 0)), supernovae.curves
    cases = {
        "with FLEET's hosts": (
            replace(in_fleet, table=fleet[index[index >= 0]]),
            sn_curves.filter_by(pl.col("sample") == "fleet"),
        ),
        "from positions": (curves, replace(sn_curves, table=sn_curves.table.drop(_HOST_COLUMNS))),
    }
    scores = {}
    for case, pair in cases.items():
        p_true, p_false = (
            _classify_at_age(replace(supernovae, curves=part), _TDE_AGE_DAYS, "curve+host")["p_tde"].to_numpy()
            for part in pair
        )
        threshold = np.quantile(p_true, 1 - _TDE_COMPLETENESS, method="lower")
        tdes_per_supernova, false_count = ratio * np.mean(p_true >= threshold), np.sum(p_false >= threshold)
        purity = tdes_per_supernova / (tdes_per_supernova + false_count / len(p_false))
        scores[case] = {"tdes": len(p_true), "supernovae": len(p_false), "false": int(false_count), "purity": purity}
    return scores


def score_alert_histories(cache: DataCache, split: str, model: DefaultModel) -> Scores:
    """Score ``model`` on one ``split`` of the ZTF alert histories in ``cache``, as plain tables with even odds."""
    table, photometry = load_alert_histories(cache, split)
    classifier = Classifier(model=LoadedModel(model, "scored"), survey="ztf", sn_fraction=0.5)
    is_supernova, scores = table["true_class"] == "SN", {}
    for case, columns in {"position and curve": [], "and the first detection": ["jdstarthist"]}.items():
        is_low = classifier.classify(table.select("name", "ra", "dec", *columns), light_curves=photometry)["p_sn"] < 0.5
        variables = is_low.filter(table["true_class"].is_in(["star", "AGN"]))
        scores[case] = {
            "variables": len(variables),
            "variables_under_half": variables.mean(),
            "supernovae": is_supernova.sum(),
            "supernovae_lost": is_low.filter(is_supernova).sum(),
        }
    return scores


def score_mallorn(cache: DataCache, model: DefaultModel) -> list[Scores]:
    """Score ``model`` on MALLORN in ``cache``, without redshifts and at the set's own fraction of supernovae."""
    curves = load_mallorn_types(cache)
    options = {"survey": "rubin", "sn_fraction": (curves.table["true_class"] == "SN").mean()}
    curve_set, records = CurveSet(name="MALLORN", curves=curves, models=[model], options=options), []
    for age_days in (15, np.inf):
        results = _classify_at_age(curve_set, age_days, "curve")
        tde_auc = compute_auc(results["p_tde"].to_numpy(), (results["true_class"] == "TDE").to_numpy())
        records.append(
            {"days": age_days if np.isfinite(age_days) else np.nan, "tde_auc": tde_auc} | _summarize_p_sn(results)
        )
    return records


def score_sampling_alone(simulator: SurveySimulator, rng: np.random.Generator) -> dict[str, float]:
    """Compute each type's AUC for boosted trees that see only the epochs, bands and noise that ``simulator`` gives."""
    features, labels = [], []
    for name in ("ztf", "rubin-wfd", "des"):
        labels.append(rng.choice(len(TYPE_OF_CLASS), _SAMPLING_CURVE_COUNT, p=SIMULATED_TYPE_FRACTIONS))
        features.append(_describe_sampling(simulator, name, labels[-1], rng))
    inputs, types = np.vstack(features), TYPE_OF_CLASS[np.concatenate(labels)]
    trees = HistGradientBoostingClassifier(max_iter=30, random_state=0).fit(inputs[::2], types[::2])
    probabilities = trees.predict_proba(inputs[1::2])
    return {name: compute_auc(probabilities[:, index], types[1::2] == index) for index, name in enumerate(TYPES)}


def _describe_sampling(simulator: SurveySimulator, survey_name: str, label: Array, rng: np.random.Generator) -> Array:
    """Describe each source's epochs by their number, span, bands and lowest error."""
    points = simulator.simulate_photometry(SURVEYS[survey_name], label, rng)[1]
    columns = {"row": points.transient_index, "mjd": points.mjd, "nm": points.wavelength_nm, "err": points.flux_err}
    by_source = (
        pl.DataFrame(columns)
        .group_by("row")
        .agg(
            count=pl.len(),
            span=pl.col("mjd").max() - pl.col("mjd").min(),
            gap=pl.col("mjd").sort().diff().median(),
            band_count=pl.col("nm").n_unique(),
            mean_nm=pl.col("nm").mean(),
            noise=pl.col("err").min(),
        )
    )
    return (
        pl.DataFrame({"row": np.arange(len(label))})
        .join(by_source, on="row", how="left", maintain_order="left")
        .drop("row")
        .to_numpy()
    )
