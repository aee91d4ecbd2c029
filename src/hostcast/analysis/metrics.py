"""Classification metrics.

Throughout, ``probabilities`` has shape (row_count, class_count), and ``labels`` has shape (row_count,) and holds the
index of each row's true class.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np
import polars as pl

from hostcast.inputs.labels import encode_classes, shipped_labels
from hostcast.numerics.arrays import Array
from hostcast.transients.taxonomy import CLASSES

_PROBABILITY_FLOOR = 0.001
#: Keyed by group count: the group names, and the group index of each of ``CLASSES``.
GROUPINGS = frozendict(
    {
        2: (("Ia", "CC"), (0, 1, 1, 1, 1)),
        3: (("Ia", "H-poor", "H-rich"), (0, 1, 2, 2, 1)),
        5: (CLASSES, (0, 1, 2, 3, 4)),
    }
)


def compute_auc(scores: Array, is_positive: Array) -> float:
    """Compute the area under the ROC curve.

    Parameters
    ----------
    scores, is_positive : ndarray, shape (row_count,)
        Score and boolean label of each row.

    Returns
    -------
    float
        Probability that a positive row scores above a negative row; NaN if either kind is absent.
    """
    positive_count, negative_count = int(is_positive.sum()), int((~is_positive).sum())
    rank_sum = pl.Series(scores).rank().to_numpy()[is_positive].sum()
    return float((rank_sum - positive_count * (positive_count + 1) / 2) / (positive_count * negative_count or np.nan))


def compute_log_loss(probabilities: Array, labels: Array) -> float:
    """Compute the mean negative log probability of the true class.

    Parameters
    ----------
    probabilities, labels : ndarray
        Class probabilities, which are floored at 0.001, and true class indices.

    Returns
    -------
    float
        Log loss in nats.
    """
    return float(-np.log(np.maximum(probabilities[np.arange(len(labels)), labels], _PROBABILITY_FLOOR)).mean())


def compute_reliability(probability: Array, is_positive: Array, bin_count: int = 10) -> Array:
    """Compute the points of a reliability diagram.

    Parameters
    ----------
    probability, is_positive : ndarray, shape (row_count,)
        Predicted probability and boolean label of each row.
    bin_count : int
        Number of equal-frequency bins; at most ``row_count`` are used.

    Returns
    -------
    ndarray, shape (3, bin_count)
        Mean probability, observed positive fraction and row count of each bin.
    """
    bins = np.array_split(np.argsort(probability, kind="stable"), min(bin_count, len(probability)))
    return np.array([(probability[rows].mean(), is_positive[rows].mean(), len(rows)) for rows in bins]).T


def compute_calibration_error(probability: Array, is_positive: Array) -> float:
    """Compute the expected calibration error over ten equal-frequency bins.

    Parameters
    ----------
    probability, is_positive : ndarray, shape (row_count,)
        Predicted probability and boolean label of each row.

    Returns
    -------
    float
        Mean absolute difference between the predicted and the observed fraction.
    """
    predicted, observed, _ = compute_reliability(probability, is_positive)
    return float(np.abs(predicted - observed).mean())


def group_classes(probabilities: Array, labels: Array, group_indices: Sequence[int]) -> tuple[Array, Array]:
    """Merge classes into groups.

    Parameters
    ----------
    probabilities, labels : ndarray
        Class probabilities and true class indices.
    group_indices : sequence of int
        Group index of each class.

    Returns
    -------
    probabilities : ndarray, shape (row_count, group_count)
    labels : ndarray, shape (row_count,)
    """
    return probabilities @ np.eye(max(group_indices) + 1)[list(group_indices)], np.asarray(group_indices)[labels]


def predict_classes(probabilities: Array) -> Array:
    """Choose the class that maximizes ``probability / sqrt(class frequency)``.

    The frequencies are FLEET's, since those of the rows being scored would leak into the decision.

    Parameters
    ----------
    probabilities : ndarray
        Of the groups of one of ``GROUPINGS``.

    Returns
    -------
    ndarray, shape (row_count,)
        Predicted group indices.
    """
    group_count = probabilities.shape[1]
    labels = np.take(GROUPINGS[group_count][1], _load_training_labels())
    counts = np.bincount(labels, minlength=group_count)
    return np.argmax(probabilities / np.sqrt(np.where(counts > 0, counts, np.inf)), axis=1)


@cache
def _load_training_labels() -> Array:
    return encode_classes(shipped_labels().filter(sample="fleet"))


def compute_confusion_matrix(predicted: Array, labels: Array, class_count: int) -> Array:
    """Count the rows of each pair of true and predicted class.

    Parameters
    ----------
    predicted, labels : ndarray, shape (row_count,)
        Predicted and true class indices.
    class_count : int
        Number of classes.

    Returns
    -------
    ndarray, shape (class_count, class_count)
        Counts, indexed by [true class, predicted class].
    """
    return np.bincount(labels * class_count + predicted, minlength=class_count**2).reshape(class_count, class_count)


def compute_f1(confusion_matrix: Array, *, weighted: bool = False) -> float:
    """Compute the mean F1 score over the classes that occur or are predicted.

    Parameters
    ----------
    confusion_matrix : ndarray, shape (class_count, class_count)
        Counts, indexed by [true class, predicted class].
    weighted : bool
        Weight each class by its true count, instead of equally.

    Returns
    -------
    float
    """
    true_counts = confusion_matrix.sum(axis=1)
    totals = true_counts + confusion_matrix.sum(axis=0)
    f1_by_class = 2 * np.diag(confusion_matrix) / np.maximum(totals, 1)
    return float(np.average(f1_by_class, weights=true_counts if weighted else totals > 0))


def compute_scores(probabilities: Array, labels: Array) -> dict[str, float]:
    """Compute every reported metric of a five-class prediction.

    Parameters
    ----------
    probabilities, labels : ndarray
        Probabilities of ``CLASSES`` and true class indices.

    Returns
    -------
    dict of str to float
        Metrics under their ``metrics.json`` keys. ``auc`` and ``calibration_error`` are for Ia against the rest, and a
        numeric suffix is a key of ``GROUPINGS``.
    """
    best_class = probabilities.argmax(axis=1)
    scores = {
        "auc": compute_auc(probabilities[:, 0], labels == 0),
        "log_loss": compute_log_loss(probabilities, labels),
        "calibration_error": compute_calibration_error(probabilities[:, 0], labels == 0),
        "accuracy": float((best_class == labels).mean()),
        "best_class_f1": compute_f1(compute_confusion_matrix(best_class, labels, len(CLASSES))),
    }
    for group_count, (_, group_indices) in GROUPINGS.items():
        group_probabilities, group_labels = group_classes(probabilities, labels, group_indices)
        matrix = compute_confusion_matrix(predict_classes(group_probabilities), group_labels, group_count)
        if group_count == 2:
            scores["accuracy_2"] = float((group_probabilities.argmax(axis=1) == group_labels).mean())
        scores[f"f1_{group_count}"] = compute_f1(matrix)
        scores[f"weighted_f1_{group_count}"] = compute_f1(matrix, weighted=True)
    return scores
