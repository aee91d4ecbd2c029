"""Figures of the evaluation report."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl
from matplotlib.figure import Figure

from hostcast.analysis.metrics import (
    GROUPINGS,
    compute_auc,
    compute_confusion_matrix,
    compute_f1,
    compute_log_loss,
    compute_reliability,
    group_classes,
    predict_classes,
)
from hostcast.models.published.splash import FOREST_FEATURES
from hostcast.numerics.arrays import Array
from hostcast.reports.figures import AXIS_LABELS, COLORS, create_panels
from hostcast.transients.taxonomy import CLASSES

#: Class probabilities of shape (row_count, 5), keyed by legend label.
type NamedProbabilities = Mapping[str, Array]
_HISTOGRAM_EDGES = frozendict(
    redshift_used=np.geomspace(0.003, 1.2, 22),
    log_mass=np.linspace(6.5, 12, 20),
    log_sfr=np.linspace(-3, 2, 20),
    offset_arcsec=np.geomspace(0.03, 150, 20),
)
_THRESHOLDS = np.linspace(0.2, 0.95, 16)
#: Purity is not plotted for fewer selected rows than this.
_MIN_SELECTED_COUNT = 5


def plot_host_distributions(samples: Mapping[str, pl.DataFrame]) -> Figure:
    """Plot histograms of redshift, mass, SFR and offset.

    Parameters
    ----------
    samples : mapping of str to polars.DataFrame
        Outputs of ``classify``, keyed by legend label.

    Returns
    -------
    Figure
    """
    figure, axes = create_panels(1, len(_HISTOGRAM_EDGES))
    for panel, (column, edges) in zip(axes[0], _HISTOGRAM_EDGES.items(), strict=True):
        for color, (name, rows) in zip(COLORS, samples.items(), strict=False):
            if rows[column].null_count() > len(rows) / 2:  # The remaining rows would not be representative.
                continue
            counts = np.histogram(rows[column].drop_nulls(), edges)[0]
            panel.stairs(
                counts / max(int(counts.sum()), 1),
                edges,
                label=f"{name} ({len(rows):,})",
                color=color,
                linewidth=1.5,
            )
        panel.set(xlabel=AXIS_LABELS[column], xscale="linear" if column.startswith("log") else "log")
    axes[0, 0].set_ylabel("fraction")
    _add_legend(figure, axes[0, 0])
    return figure


def plot_inferred_properties(results: Mapping[str, pl.DataFrame]) -> Figure:
    """Plot inferred against true mass and SFR, with their histograms.

    Parameters
    ----------
    results : mapping of str to polars.DataFrame
        For each model, its output, with the columns ``true_log_mass`` and ``true_log_sfr``.

    Returns
    -------
    Figure
    """
    figure, axes = create_panels(2, 2 * len(results))
    cases = [(kind, name) for kind in results for name in ("log_mass", "log_sfr")]
    for (kind, name), (upper, lower) in zip(cases, axes.T, strict=True):
        edges = _HISTOGRAM_EDGES[name]
        truth, inferred = results[kind].select(f"true_{name}", name).drop_nulls().to_numpy().T
        upper.plot(edges, edges, color="0.6", linewidth=1)
        upper.scatter(truth, inferred, s=5, alpha=0.5, linewidths=0)
        upper.set(
            title=kind,
            xlabel=f"true {AXIS_LABELS[name]}",
            ylabel="inferred",
            xlim=edges[[0, -1]],
            ylim=edges[[0, -1]],
        )
        lower.hist([truth, inferred], edges, histtype="step", label=["true", "inferred"], linewidth=1.5)
        lower.set(xlabel=AXIS_LABELS[name], ylabel="hosts")
    _add_legend(figure, axes[1, 0])
    return figure


def plot_confusion_matrices(predictions: NamedProbabilities, labels: Array) -> Figure:
    """Plot confusion matrices for two, three and five classes.

    Parameters
    ----------
    predictions : NamedProbabilities
    labels : ndarray, shape (row_count,)
        True class indices.

    Returns
    -------
    Figure
    """
    figure, axes = create_panels(len(predictions), len(GROUPINGS), (3.7, 3.2))
    for row, (name, probabilities) in zip(axes, predictions.items(), strict=True):
        for panel, (classes, group_indices) in zip(row, GROUPINGS.values(), strict=True):
            group_probabilities, group_labels = group_classes(probabilities, labels, group_indices)
            predicted = predict_classes(group_probabilities)
            _draw_confusion_matrix(
                panel, compute_confusion_matrix(predicted, group_labels, len(classes)), classes, name
            )
    return figure


def plot_thresholded_confusion_matrices(predictions: NamedProbabilities, labels: Array) -> Figure:
    """Plot confusion matrices of the rows whose highest probability reaches 0.6, 0.7, 0.8 and 0.9.

    Parameters
    ----------
    predictions : NamedProbabilities
    labels : ndarray, shape (row_count,)
        True class indices.

    Returns
    -------
    Figure
    """
    thresholds = (0.6, 0.7, 0.8, 0.9)
    figure, axes = create_panels(len(predictions), len(thresholds), (3.4, 3.2))
    for row, (name, probabilities) in zip(axes, predictions.items(), strict=True):
        for panel, threshold in zip(row, thresholds, strict=True):
            is_confident = probabilities.max(axis=1) >= threshold
            counts = compute_confusion_matrix(
                probabilities[is_confident].argmax(axis=1), labels[is_confident], len(CLASSES)
            )
            _draw_confusion_matrix(panel, counts, CLASSES, f"{name}, p ≥ {threshold}")
    return figure


def _draw_confusion_matrix(panel: Any, counts: Array, classes: Sequence[str], title: str) -> None:
    purity = counts / np.maximum(counts.sum(axis=0), 1)
    panel.imshow(purity, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    for (row, column), row_count in np.ndenumerate(counts):
        if counts[:, column].any():
            color = "white" if purity[row, column] > 0.55 else "black"
            panel.text(
                column,
                row,
                f"{purity[row, column]:.0%}\n{row_count}",
                ha="center",
                va="center",
                color=color,
                size=8,
            )
    panel.set_xticks(range(len(classes)), classes)
    panel.set_yticks(range(len(classes)), classes)
    summary = (
        f"F1 {compute_f1(counts):.2f}, weighted {compute_f1(counts, weighted=True):.2f}"
        if counts.any()
        else "no rows above the threshold"
    )
    panel.set(xlabel="predicted", ylabel="true")
    panel.set_title(f"{title}\n{summary}", size=9)


def plot_purity_against_completeness(by_evidence: Mapping[str, NamedProbabilities], labels: Array) -> Figure:
    """Plot precision–recall curves for Ia, core collapse, II and SLSN.

    Parameters
    ----------
    by_evidence : mapping of str to NamedProbabilities
        One row of panels per evidence.
    labels : ndarray, shape (row_count,)
        True class indices.

    Returns
    -------
    Figure
    """
    members = {"Ia": [0], "core-collapse": [1, 2, 3, 4], "II": [2], "SLSN": [4]}
    figure, axes = create_panels(len(by_evidence), len(members), sharex=True, sharey=True)
    for row, (evidence, predictions) in zip(axes, by_evidence.items(), strict=True):
        for panel, (title, classes) in zip(row, members.items(), strict=True):
            is_member = np.isin(labels, classes)
            for name, probabilities in predictions.items():
                true_positives = np.cumsum(is_member[np.argsort(-probabilities[:, classes].sum(axis=1), kind="stable")])
                purity = true_positives / np.arange(1, len(true_positives) + 1)
                panel.plot(
                    true_positives[_MIN_SELECTED_COUNT:] / max(true_positives[-1], 1),
                    purity[_MIN_SELECTED_COUNT:],
                    label=name,
                )
            panel.axhline(is_member.mean(), color="0.6", linestyle=":", label="random ranking (baseline)")
            panel.set(
                title=f"{title} · {evidence}",
                xlabel="completeness",
                ylabel="purity",
                xlim=(0, 1),
                ylim=(0, 1.02),
            )
            panel.label_outer()
    _add_legend(figure, axes[0, 0])
    return figure


def plot_threshold_curves(starts: Mapping[str, Sequence[Array]], labels: Array) -> Figure:
    """Plot purity, completeness and F1 of each class against the probability threshold.

    Parameters
    ----------
    starts : mapping of str to sequence of ndarray
        For each legend label, the probabilities from each random initialization. Their mean curve is drawn in a band
        of one standard deviation.
    labels : ndarray, shape (row_count,)
        True class indices.

    Returns
    -------
    Figure
    """
    metric_labels = ("purity", "completeness", "F1")
    figure, axes = create_panels(len(metric_labels), len(CLASSES), (2.6, 2.2), sharex=True, sharey=True)
    for color, (name, runs) in zip(COLORS, starts.items(), strict=False):
        curves = np.ma.masked_invalid([_compute_threshold_curves(run, labels) for run in runs])
        for (row, column), panel in np.ndenumerate(axes):
            mean, spread = curves[:, row, column].mean(axis=0), curves[:, row, column].std(axis=0)
            panel.plot(_THRESHOLDS, mean, color=color, label=name)
            panel.fill_between(_THRESHOLDS, mean - spread, mean + spread, color=color, alpha=0.25, linewidth=0)
            panel.set(title=CLASSES[column] * (row == 0), xlabel="threshold", ylabel=metric_labels[row], ylim=(0, 1.02))
            panel.label_outer()
    _add_legend(figure, axes[0, 0])
    return figure


def _compute_threshold_curves(probabilities: Array, labels: Array) -> Array:
    """Return purity, completeness and F1: shape (3, class_count, threshold_count)."""
    is_selected = probabilities[:, :, None] >= _THRESHOLDS
    is_member = (labels[:, None] == np.arange(len(CLASSES)))[:, :, None]
    true_positives = (is_selected & is_member).sum(axis=0)
    selected_counts, member_counts = is_selected.sum(axis=0), np.maximum(is_member.sum(axis=0), 1)
    purity = true_positives / np.where(selected_counts >= _MIN_SELECTED_COUNT, selected_counts, np.nan)
    return np.array([purity, true_positives / member_counts, 2 * true_positives / (selected_counts + member_counts)])


def plot_feature_importances(by_fold: Array) -> Figure:
    """Plot the mean and standard deviation of the feature importances of the SPLASH forest.

    Parameters
    ----------
    by_fold : ndarray, shape (fold_count, 4)
        Gini importances.

    Returns
    -------
    Figure
    """
    figure, axes = create_panels(1, 1, (5, 2.2))
    axes[0, 0].barh(FOREST_FEATURES, by_fold.mean(axis=0), xerr=by_fold.std(axis=0))
    axes[0, 0].set_xlabel("Gini importance, with the spread over folds")
    return figure


def plot_reliability_diagrams(by_evidence: Mapping[str, NamedProbabilities], labels: Array) -> Figure:
    """Plot the observed fraction of each class against its predicted probability.

    Parameters
    ----------
    by_evidence : mapping of str to NamedProbabilities
        One row of panels per evidence.
    labels : ndarray, shape (row_count,)
        True class indices.

    Returns
    -------
    Figure
    """
    figure, axes = create_panels(len(by_evidence), len(CLASSES), (2.7, 2.7))
    for row, (evidence, predictions) in zip(axes, by_evidence.items(), strict=True):
        for index, panel in enumerate(row):
            for name, probabilities in predictions.items():
                predicted, observed, row_counts = compute_reliability(probabilities[:, index], labels == index)
                panel.errorbar(
                    predicted,
                    observed,
                    np.sqrt(observed * (1 - observed) / row_counts),
                    marker="o",
                    markersize=3,
                    linewidth=1,
                    label=name,
                )
            panel.axline((0, 0), slope=1, color="0.6", linestyle=":")
            axis_limit = min(max(panel.get_xlim()[1], panel.get_ylim()[1]), 1)
            panel.set(
                title=f"{CLASSES[index]} · {evidence}",
                xlabel="predicted probability",
                xlim=(0, axis_limit),
                ylim=(0, axis_limit),
            )
        row[0].set_ylabel("observed fraction")
    _add_legend(figure, axes[0, 0])
    return figure


def plot_binned_scores(predictions: NamedProbabilities, labels: Array, quantities: Mapping[str, Array]) -> Figure:
    """Plot AUC and log loss in up to six equal-frequency bins of each quantity.

    Parameters
    ----------
    predictions : NamedProbabilities
    labels : ndarray, shape (row_count,)
        True class indices.
    quantities : mapping of str to ndarray
        Values of shape (row_count,), keyed by axis label.

    Returns
    -------
    Figure
    """
    figure, axes = create_panels(2, len(quantities), (4.4, 2.5), sharex="col")
    for (title, values), (upper, lower) in zip(quantities.items(), axes.T, strict=True):
        order = np.argsort(values)[: np.isfinite(values).sum()]
        bins = [rows for rows in np.array_split(order, np.clip(len(order) // 40, 1, 6)) if len(rows)]
        centers = [np.median(values[rows]) for rows in bins]
        for name, probabilities in predictions.items():
            upper.plot(
                centers,
                [compute_auc(probabilities[rows, 0], labels[rows] == 0) for rows in bins],
                marker="o",
                label=name,
            )
            lower.plot(centers, [compute_log_loss(probabilities[rows], labels[rows]) for rows in bins], marker="o")
        upper.set_ylabel("AUC")
        lower.set(xlabel=title, ylabel="log loss")
    _add_legend(figure, axes[0, 0])
    return figure


def plot_scores_against_age(by_age: Sequence[Mapping[str, Any]], without_curves: Sequence[Mapping[str, Any]]) -> Figure:
    """Plot scores against the days since the first detection.

    Parameters
    ----------
    by_age, without_curves : sequence of mapping
        Score records with light curves, and without them. The latter are drawn as horizontal lines.

    Returns
    -------
    Figure
    """
    metric_labels = {
        "auc": "AUC",
        "log_loss": "log loss",
        "f1_5": "five-class F1",
        "calibration_error": "calibration error",
    }
    figure, axes = create_panels(1, len(metric_labels))
    for panel, (metric, title) in zip(axes[0], metric_labels.items(), strict=True):
        for color, host_scores in zip(COLORS, without_curves, strict=False):
            rows = [row for row in by_age if row["evidence"] == f"curve+{host_scores['evidence']}"]
            days = [row["days"] for row in rows]
            panel.plot(
                np.sqrt(days),
                [row[metric] for row in rows],
                marker="o",
                color=color,
                label=rows[0]["evidence"],
            )
            panel.axhline(host_scores[metric], color=color, linestyle=":")
            panel.set_xticks(np.sqrt(days), map(str, days))
        panel.set(xlabel="days since first detection", ylabel=title)
    _add_legend(figure, axes[0, 0])
    return figure


def _add_legend(figure: Figure, panel: Any) -> None:
    figure.legend(*panel.get_legend_handles_labels(), loc="outside upper center", ncols=6, frameon=False)
