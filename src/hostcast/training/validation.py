"""Score a user's model out of fold, beside the bundled model of its kind."""

from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl
from sklearn.metrics import roc_auc_score

from hostcast.classifier import Classifier
from hostcast.datasets.supernovae import assign_folds
from hostcast.io.result_schema import get_probability_column
from hostcast.models.base import Model
from hostcast.models.storage import LoadedModel, load_model
from hostcast.pipeline.training_rows import find_training_rows
from hostcast.transients.taxonomy import Taxonomy

#: The folds that are held out together, in turn, until ``_SCORED_ROW_COUNT`` rows have been scored.
_HELD_OUT_FOLDS = ((0, 1), (2, 3), (4,))
_SCORED_ROW_COUNT, _MIN_ROW_COUNT = 300, 20


def summarize_validation(
    kind: str, table: pl.DataFrame, taxonomy: Taxonomy, fit_model: Callable[[pl.DataFrame], Model], **options: Any
) -> str:
    """Refit a model without some rows, and score it and the bundled model on those.

    Parameters
    ----------
    kind : str
        The name of the bundled model.
    table : polars.DataFrame
        From ``read_labeled_table``.
    taxonomy : Taxonomy
        Of the labels.
    fit_model : callable
        Fits a model to some rows of ``table``.
    **options
        Options of ``Classifier`` for both models.

    Returns
    -------
    str
        Both scores, on rows that neither model was trained on if there are enough.
    """
    fold, is_scored = assign_folds(table, np.random.default_rng(0)), np.zeros(len(table), bool)
    is_leaf = table["true_class"].is_in(taxonomy.leaves).to_numpy()
    is_training_row, parts = np.asarray(find_training_rows(kind, table)), []
    is_eligible = is_leaf & ~is_training_row if np.sum(is_leaf & ~is_training_row) >= _MIN_ROW_COUNT else is_leaf
    for folds in _HELD_OUT_FOLDS:
        is_held_out = np.isin(fold, folds)
        can_train = table["true_class"].filter(is_leaf & ~is_held_out).n_unique() > 1
        if is_scored.sum() < _SCORED_ROW_COUNT and can_train and (is_held_out & is_eligible).any():
            rows, models = (
                table.filter(is_held_out & is_eligible),
                (fit_model(table.filter(~is_held_out)), load_model(kind).model),
            )
            parts.append([_predict_rows(model, rows, taxonomy, options) for model in models])
            is_scored |= is_held_out & is_eligible
    if not parts:
        return "There is no out-of-fold score: the supernovae cannot be split into folds with different hosts."
    own, bundled = (_format_scores(pl.concat(predictions)) for predictions in zip(*parts, strict=True))
    training_row_count = np.sum(is_training_row & is_scored)
    caveat = (
        f", but it was trained on {training_row_count:,} of them, so the two cannot be compared"
        if training_row_count
        else ""
    )
    return (
        f"Out of fold, on {is_scored.sum():,} supernovae, your model has {own}. "
        f"The shipped {kind} model has {bundled}{caveat}."
    )


def _predict_rows(model: Model, rows: pl.DataFrame, taxonomy: Taxonomy, options: dict[str, Any]) -> pl.DataFrame:
    """Tabulate each row's P(Ia), whether it is Ia, and whether its likeliest class in ``taxonomy`` is correct."""
    rows = rows.drop("light_curve", strict=False)  # No model's light-curve term is refitted.
    results = Classifier(model=LoadedModel(model, "scored"), dereddened=True, **options).classify(rows)
    leaves, templates = model.taxonomy.leaves, np.array(model.taxonomy.templates)
    # A declined row has no probabilities, and gets uniform ones.
    probabilities = results.select(map(get_probability_column, leaves)).fill_null(1 / len(leaves)).to_numpy()
    nodes = np.array([taxonomy.find_node(leaf) for leaf in leaves], object)
    by_class = probabilities @ (nodes[:, None] == np.array(taxonomy.leaves, object))
    labels = np.array([taxonomy.leaves.index(name) for name in rows["true_class"]])
    return pl.DataFrame(
        {
            "p_ia": probabilities[:, templates == "Ia"].sum(axis=1),
            "is_ia": np.array(taxonomy.templates)[labels] == "Ia",
            "is_correct": by_class.argmax(axis=1) == labels,
        }
    )


def _format_scores(predictions: pl.DataFrame) -> str:
    accuracy = f"an accuracy of {predictions['is_correct'].to_numpy().mean():.3f}"
    if predictions["is_ia"].n_unique() < 2:
        return accuracy
    return f"an AUC of {roc_auc_score(predictions['is_ia'], predictions['p_ia']):.3f} for Ia and {accuracy}"
