"""Classification metrics."""

import numpy as np
import pytest
from sklearn import metrics as reference

from hostcast.analysis.metrics import compute_scores


def test_scores_match_scikit_learn():
    rng = np.random.default_rng(0)
    probabilities = rng.dirichlet([6, 2, 3, 2, 2], 500).round(2) + 0.002
    probabilities /= probabilities.sum(axis=1, keepdims=True)
    labels = np.array([rng.choice(5, p=row) for row in probabilities])
    # These are FLEET's class counts. The scored labels, which have other frequencies, do not enter the decision.
    predicted = np.argmax(probabilities / np.sqrt([2940, 227, 812, 178, 80]), axis=1)
    scores = compute_scores(probabilities, labels)
    assert scores["auc"] == pytest.approx(reference.roc_auc_score(labels == 0, probabilities[:, 0]))
    assert scores["log_loss"] == pytest.approx(reference.log_loss(labels, probabilities))
    assert scores["f1_5"] == pytest.approx(reference.f1_score(labels, predicted, average="macro"))
    assert scores["weighted_f1_5"] == pytest.approx(reference.f1_score(labels, predicted, average="weighted"))
