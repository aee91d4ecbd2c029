"""The purity correction of predicted class counts."""

import numpy as np

from hostcast.numerics.arrays import Array


def correct_with_purity(predicted_counts: Array, confusion_matrix: Array) -> tuple[Array, Array]:
    """Apply the purity correction of Villar et al. (2025).

    The count of each predicted class is divided among the true classes in the proportions of a labeled sample.

    Parameters
    ----------
    predicted_counts : ndarray, shape (class_count,)
        The number of rows for which each class is the most probable.
    confusion_matrix : ndarray, shape (class_count, class_count)
        Counts in the labeled sample, indexed by [true class, predicted class].

    Returns
    -------
    fractions : ndarray, shape (class_count,)
    covariance : ndarray, shape (class_count, class_count)
    """
    class_count, reference_counts = len(confusion_matrix), confusion_matrix.sum(axis=0)
    purity = (confusion_matrix + np.eye(class_count) * 1e-9) / (reference_counts + 1e-9)
    row_count = predicted_counts.sum()
    covariance = sum(
        (np.diag(column) - np.outer(column, column)) * predicted_count * (1 + predicted_count / max(reference_count, 1))
        for column, predicted_count, reference_count in zip(purity.T, predicted_counts, reference_counts, strict=True)
    )
    return purity @ predicted_counts / row_count, np.asarray(covariance) / row_count**2
