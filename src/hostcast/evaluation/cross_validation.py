"""Fitting of every model and baseline to training folds, and prediction of test folds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from hostcast.catalogs.embedded import load_embedded_catalog
from hostcast.classifier import Classifier
from hostcast.evaluation.study import HOST, HOST_AND_REDSHIFT, Predictions
from hostcast.inputs.labels import encode_classes
from hostcast.io.result_schema import PROBABILITY_COLUMNS
from hostcast.models.base import Model
from hostcast.models.default import DefaultModel
from hostcast.models.published.splash import SplashModel
from hostcast.models.published.whxe import WhxeModel
from hostcast.models.storage import LoadedModel, load_bundled_model
from hostcast.numerics.arrays import Array
from hostcast.training.fit_default import PretrainedComponents, fit_default
from hostcast.training.fit_splash import fit_splash
from hostcast.training.fit_whxe import fit_weighted, fit_whxe
from hostcast.training.losses import encode_labels
from hostcast.training.samples import build_sample
from hostcast.transients.taxonomy import CLASSES, SUPERNOVAE, Taxonomy

SURVEY = "ztf-bts"
#: Number of random initializations of the WHXE model.
START_COUNT = 5
_FLAT_TAXONOMY = Taxonomy({"SN": CLASSES})


@dataclass(frozen=True, kw_only=True)
class FoldModels:
    """The models fitted to one set of training folds.

    Attributes
    ----------
    default : DefaultModel
    splash : SplashModel
    feature_importances : ndarray, shape (4,)
        Gini importances of the forest of ``splash``.
    whxe_starts : list of WhxeModel
        One model per random initialization.
    flat_whxe : WhxeModel
        The same architecture, trained with non-hierarchical weighted cross-entropy.
    """

    default: DefaultModel
    splash: SplashModel
    feature_importances: Array
    whxe_starts: list[WhxeModel]
    flat_whxe: WhxeModel

    @property
    def main_models(self) -> dict[str, Model]:
        """One model of each kind, by name."""
        return {"default": self.default, "splash": self.splash, "whxe": self.whxe_starts[0]}


def refit_default_model(table: pl.DataFrame, rng: np.random.Generator) -> DefaultModel:
    """Fit the default model, including its photometric-redshift network, since the bundled one saw every host.

    Parameters
    ----------
    table : polars.DataFrame
        Training rows of ``shipped_labels``.
    rng : numpy.random.Generator

    Returns
    -------
    DefaultModel
    """
    components = PretrainedComponents.from_model(load_bundled_model("default", DefaultModel), load_embedded_catalog())
    return fit_default(table, replace(components, photoz_network=None), rng)


def fit_fold_models(
    table: pl.DataFrame, rng: np.random.Generator, host_table: pl.DataFrame | None = None
) -> FoldModels:
    """Fit every model.

    Parameters
    ----------
    table : polars.DataFrame
        Training rows of ``shipped_labels``. The published models use only the FLEET rows.
    rng : numpy.random.Generator
    host_table : polars.DataFrame, optional
        Training rows of ``load_host_training_table``, which the default model then takes in place of ``table``.

    Returns
    -------
    FoldModels
    """
    bundled, default = (
        load_bundled_model("splash", SplashModel),
        refit_default_model(table if host_table is None else host_table, rng),
    )
    fleet = table.filter(sample="fleet")
    sample = build_sample(fleet, SUPERNOVAE, load_embedded_catalog(), default)
    splash, importances = fit_splash(sample, SUPERNOVAE, default, bundled.donors, bundled.properties, rng)
    flat_sample = replace(sample, label=encode_labels(_FLAT_TAXONOMY, fleet["true_class"].to_list()))
    (flat_whxe,) = fit_whxe(flat_sample, _FLAT_TAXONOMY, default, rng)
    return FoldModels(
        default=default,
        splash=splash,
        feature_importances=importances,
        whxe_starts=fit_whxe(sample, SUPERNOVAE, default, rng, starts=START_COUNT),
        flat_whxe=flat_whxe,
    )


def classify_with_evidence(model: Model, table: pl.DataFrame, evidence: str, **options: Any) -> pl.DataFrame:
    """Classify a table using only some of its inputs.

    Parameters
    ----------
    model : Model
    table : polars.DataFrame
        Dereddened transients.
    evidence : str
        The inputs to keep: any of ``curve``, ``host`` and ``redshift``, joined by ``+``.
    **options
        Options of ``Classifier``.

    Returns
    -------
    polars.DataFrame
        Output of ``classify``.
    """
    if "curve" not in evidence:
        table = table.drop("mjd", "light_curve", "discovery_mag", strict=False)
    if "host" not in evidence:
        table = table.drop(pl.selectors.matches("^(host_.*|offset_arcsec|ra|dec)$"))
    if "redshift" not in evidence:
        table = table.with_columns(redshift=pl.lit(None, pl.Float64))
    return Classifier(model=LoadedModel(model, "scored"), dereddened=True, **options).classify(table)


def predict_probabilities(model: Model, table: pl.DataFrame, evidence: str, **options: Any) -> Array:
    """Predict the class probabilities of every row.

    Parameters
    ----------
    model, table, evidence, **options
        As for ``classify_with_evidence``.

    Returns
    -------
    ndarray, shape (row_count, 5)
        A declined row gets the model's prior, so that every model is scored on the same rows.
    """
    return fill_declined_rows(model, classify_with_evidence(model, table, evidence, **options))


def fill_declined_rows(model: Model, results: pl.DataFrame) -> Array:
    """Get the probabilities of ``results``, with the prior of ``model`` where it gave none: (row_count, 5)."""
    probabilities = results.select(PROBABILITY_COLUMNS).to_numpy().astype(float)
    unknown = np.full(1, np.nan)
    prior = model.build_priors(np.full(len(CLASSES), np.nan)).build_for_rows(unknown, unknown).compute_fractions().T
    return np.where(np.isnan(probabilities), prior, probabilities)


def predict_baselines(training: pl.DataFrame, test: pl.DataFrame, rng: np.random.Generator) -> Predictions:
    """Fit the two baselines and predict with them.

    Parameters
    ----------
    training, test : polars.DataFrame
        Labeled rows to fit, and rows to predict.
    rng : numpy.random.Generator

    Returns
    -------
    Predictions
        ``always_ia`` is the class fractions of ``training``. ``redshift_alone`` is a small network on ln z, and equals
        ``always_ia`` for a row without a redshift.
    """

    def build_features(table: pl.DataFrame) -> Array:
        return np.log(table["redshift"].to_numpy() / 0.055)[None] * 1.5

    labels = encode_classes(training)
    (network,) = fit_weighted(build_features(training), labels, np.ones(len(CLASSES)), _FLAT_TAXONOMY, rng, 1)
    constant = np.tile(np.bincount(labels, minlength=len(CLASSES)) / len(labels), (len(test), 1))
    from_redshift = _FLAT_TAXONOMY.compute_leaf_probabilities(network([np.nan_to_num(build_features(test))])).T
    lacks_redshift = test["redshift"].is_null().to_numpy()
    return {
        ("always_ia", HOST): constant,
        ("always_ia", HOST_AND_REDSHIFT): constant,
        ("redshift_alone", HOST_AND_REDSHIFT): np.where(lacks_redshift[:, None], constant, from_redshift),
    }


def predict_models(
    models: Mapping[str, Model],
    table: pl.DataFrame,
    depth_options: Mapping[str, Any],
    evidence_sets: Sequence[str] = (HOST_AND_REDSHIFT, HOST),
    **options: Any,
) -> Predictions:
    """Predict with every combination of model and evidence.

    Parameters
    ----------
    models : mapping of str to Model
    table : polars.DataFrame
        Dereddened transients.
    depth_options : mapping
        ``survey`` or ``depth``, passed only to the models that use a survey depth.
    evidence_sets : sequence of str
        Values of ``evidence``, as for ``classify_with_evidence``.
    **options
        Options of ``Classifier`` for every model.

    Returns
    -------
    Predictions
    """
    return {
        (name, evidence): predict_probabilities(
            model, table, evidence, **options, **(depth_options if model.uses_survey_depth else {})
        )
        for evidence in evidence_sets
        for name, model in models.items()
    }


def merge_fold_predictions(fold_predictions: Sequence[Predictions], fold_index: Array) -> Predictions:
    """Merge the predictions of the test folds into the row order of the table.

    Parameters
    ----------
    fold_predictions : sequence of Predictions
        Predictions for the rows of each fold.
    fold_index : ndarray, shape (row_count,)
        Fold of each row.

    Returns
    -------
    Predictions
    """
    order = np.argsort(np.argsort(fold_index, kind="stable"))
    return {key: np.concatenate([fold[key] for fold in fold_predictions])[order] for key in fold_predictions[0]}
