"""Scores of the models on a user's labeled table, without the rows that they were trained on."""

from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from hostcast.catalogs.loading import open_catalogs
from hostcast.classifier import Classifier
from hostcast.errors import HostcastError
from hostcast.evaluation.cross_validation import (
    SURVEY,
    classify_with_evidence,
    fill_declined_rows,
    predict_baselines,
    predict_models,
)
from hostcast.evaluation.study import ALL_EVIDENCE, HOST_AND_REDSHIFT, Predictions, Study
from hostcast.inputs.labels import encode_classes, read_labeled_table, shipped_labels
from hostcast.inputs.transients import resolve_layout
from hostcast.io.table_reader import as_list
from hostcast.models.base import Model
from hostcast.models.storage import MODEL_KINDS, LoadedModel, load_model
from hostcast.numerics.arrays import Array
from hostcast.pipeline.engine import as_light_curves
from hostcast.pipeline.training_rows import find_training_rows
from hostcast.transients.taxonomy import CLASSES, SUPERNOVAE

_MIN_ROW_COUNT = 10


def score_labeled_table(table: pl.DataFrame, model: str | Path | None, options: dict[str, Any]) -> Study:
    """Predict a user's supernovae with the bundled models and the baselines.

    Parameters
    ----------
    table : polars.DataFrame
        Supernovae with a ``type`` column. Rows outside the five classes are ignored.
    model : str, Path or None
        A further model file, which is reported as ``yours``.
    options : dict
        Options of ``Classifier``, and ``light_curves``.

    Returns
    -------
    Study
        Of the rows that no model was trained on. If those are too few, of every row, and marked as in-sample.

    Raises
    ------
    HostcastError
        If ``table`` has too few supernovae to score, or ``model`` has other classes.
    """
    options = dict(options)
    dereddened, light_curves = options.pop("dereddened", False), as_light_curves(options.pop("light_curves", None))
    labeled, source_rows, summary = _read_supernovae(table, dereddened=dereddened)
    sources = {kind: kind for kind in MODEL_KINDS} | (
        {} if model is None or str(model) in MODEL_KINDS else {"yours": model}
    )
    models = {name: _load_five_class_model(source) for name, source in sources.items()}
    if as_list(options.get("catalog")):
        options["catalog"] = open_catalogs(as_list(options["catalog"]), dereddened=dereddened)
    depth_options: dict[str, Any] = {name: options.pop(name) for name in ("survey", "depth") if name in options}
    fleet = shipped_labels().filter(sample="fleet")
    predictions = predict_models(models, labeled, depth_options, **options)
    from_all: Predictions = {
        (name, ALL_EVIDENCE): _predict_as_classify(
            model,
            table,
            light_curves,
            dereddened=dereddened,
            **options,
            **depth_options if model.uses_survey_depth else {},
        )[source_rows]
        for name, model in models.items()
    }
    if any(
        not np.allclose(values, predictions[name, HOST_AND_REDSHIFT], atol=1e-3)
        for (name, _), values in from_all.items()
    ):
        predictions = from_all | predictions
    predictions |= predict_baselines(fleet, labeled, np.random.default_rng(0))
    is_trained = {name: find_training_rows(source, labeled) for name, source in sources.items()}
    is_held_out = ~np.any([mask for mask in is_trained.values() if mask is not None], axis=0)
    is_in_sample = not _has_enough_rows(labeled.filter(is_held_out))
    is_scored = is_held_out | is_in_sample
    counts = {name: None if mask is None else int(mask.sum()) for name, mask in is_trained.items()}
    results = classify_with_evidence(models["default"], labeled, HOST_AND_REDSHIFT, **depth_options, **options)
    description = f"{summary} {_describe_training_rows(counts, int(is_held_out.sum()), is_in_sample=is_in_sample)}"
    return Study(
        description=description,
        rows=results.filter(is_scored),
        labels=encode_classes(labeled)[is_scored],
        predictions={key: values[is_scored] for key, values in predictions.items()},
        is_in_sample=is_in_sample,
        comparison_samples={
            "FLEET": classify_with_evidence(models["default"], fleet, HOST_AND_REDSHIFT, survey=SURVEY)
        },
        metrics={"training_rows": counts, "in_sample": is_in_sample, "description": description},
        skipped=["The studies that fit models or use the test sets: run evaluate with no table for those."],
    )


def _read_supernovae(table: pl.DataFrame, *, dereddened: bool) -> tuple[pl.DataFrame, Array, str]:
    """Return the standardized rows of the five classes, their indices in ``table``, and a summary of the others."""
    labeled = read_labeled_table(table, SUPERNOVAE, dereddened=dereddened)
    # Naming each row by its index shows which rows are kept.
    name_column = resolve_layout(tuple(table.columns)).column_names.get("name", "name")
    numbered = table.with_columns(pl.int_range(pl.len()).cast(pl.String).alias(name_column))
    source_rows = read_labeled_table(numbered, SUPERNOVAE, dereddened=dereddened).table["name"].cast(pl.Int64)
    is_leaf = labeled.table["true_class"].is_in(CLASSES)
    rows = labeled.table.filter(is_leaf).with_columns(fold=pl.lit(None, pl.Int64))
    if not _has_enough_rows(rows):
        raise HostcastError(
            f"scores need {_MIN_ROW_COUNT} supernovae of the five classes, some Ia and some not, "
            f"but table has {len(rows):,}, of which {len(rows.filter(true_class='Ia')):,} are Ia. {labeled}"
        )
    return rows, source_rows.filter(is_leaf).to_numpy(), f"{labeled} {len(rows):,} are of the five classes."


def _has_enough_rows(rows: pl.DataFrame) -> bool:
    return len(rows) >= _MIN_ROW_COUNT and 0 < len(rows.filter(true_class="Ia")) < len(rows)


def _load_five_class_model(source: str | Path) -> Model:
    model = load_model(source).model
    if (leaves := model.taxonomy.leaves) != CLASSES:
        raise HostcastError(f"evaluate scores {', '.join(CLASSES)}, but model {source} has {', '.join(leaves)}")
    return model


def _predict_as_classify(model: Model, table: pl.DataFrame, light_curves: Any, **options: Any) -> Array:
    """Predict every row of the user's own table, with all the evidence that ``model`` can take."""
    if not model.supports_light_curves:
        table, light_curves = table.drop(resolve_layout(tuple(table.columns)).light_curve_columns), None
    results = Classifier(model=LoadedModel(model, "scored"), **options).classify(table, light_curves=light_curves)
    return fill_declined_rows(model, results)


def _describe_training_rows(counts: dict[str, int | None], held_out_count: int, *, is_in_sample: bool) -> str:
    """Say how many rows each model was trained on, by ``counts``, and which rows are scored."""
    known = ", ".join(f"{name} on {count:,}" for name, count in counts.items() if count is not None)
    sentences = [f"Of these rows, the models were trained: {known}."]
    if None in counts.values():
        sentences.append(
            "Your model's file does not record its training rows, so make sure that these are not among them."
        )
    if is_in_sample:
        sentences.append(
            f"Only {held_out_count:,} are new to every model, too few to score. All the figures are therefore "
            "in-sample, and cannot rank the models: give other supernovae, or no table for out-of-fold scores."
        )
    else:
        sentences.append(f"Only the {held_out_count:,} that no model was trained on are scored.")
    return " ".join(sentences)
