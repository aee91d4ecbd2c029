"""The published models, against manual calculations and scikit-learn."""

import numpy as np
import optax
import polars as pl
import pytest
from factories import HOST, classify_one, get_probabilities, make_mixed_rows
from sklearn.impute import KNNImputer

import hostcast
from hostcast.models.published.forest import quantize_features
from hostcast.models.published.imputer import impute_missing
from hostcast.training.fit_splash import convert_forest, fit_random_forest
from hostcast.training.losses import compute_class_weights, encode_labels, whxe
from hostcast.transients.taxonomy import Taxonomy


def test_whxe_matches_manual_calculation():
    tree = Taxonomy({"SN": ["Ia", "CC"], "CC": ["II", "Ibc"]})
    labels = encode_labels(tree, ["Ia", "Ia", "II", "CC"])
    logits = np.log([[3.0, 1, 1, 4]] * 4)  # p(Ia) = 3/4, and p(II | CC) = 1/5
    weights = compute_class_weights(tree, labels)
    assert weights[labels] == pytest.approx([4 / 6, 4 / 6, 4 / 3, 4 / 6])
    level_1_weight, level_2_weight = np.exp(-0.5), np.exp(-1.0)
    expected_sum = (
        2 * 4 / 6 * level_1_weight * np.log(4 / 3)
        + 4 / 3 * (level_1_weight * np.log(4) + level_2_weight * np.log(5))
        + 4 / 6 * level_1_weight * np.log(4)
    )
    assert whxe(logits, labels, tree, weights=weights) == pytest.approx(expected_sum / 4, rel=1e-5)


def test_whxe_on_a_flat_tree_is_cross_entropy():
    rng, flat = np.random.default_rng(0), Taxonomy({"all": ["a", "b", "c"]})
    logits, labels = rng.normal(size=(50, 3)), rng.integers(3, size=50)
    expected = optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()
    assert whxe(logits, labels, flat, alpha=0) == pytest.approx(float(expected), rel=1e-5)


@pytest.mark.parametrize("row_count", [1, 3000])
def test_forest_probabilities_match_scikit_learn(row_count):
    rng, bounds = np.random.default_rng(0), np.array([[-3.0] * 4, [3.0] * 4])
    features, test_features = rng.normal(size=(4, 800)), rng.normal(0, 1.5, (4, row_count))
    reference_forest = fit_random_forest(
        quantize_features(features, bounds), np.digitize(features[0] + rng.normal(size=800), [-1, 1]) * 2, rng, 40
    )
    result = convert_forest(reference_forest, bounds, 5).predict_probabilities(test_features)
    assert pytest.approx(reference_forest.predict_proba(quantize_features(test_features, bounds).T)) == result[::2].T


def test_imputation_matches_scikit_learn():
    rng = np.random.default_rng(0)
    donors, values = (
        rng.normal(size=(5, 300)),
        np.where(rng.random((5, 600)) < 0.4, np.nan, rng.normal(size=(5, 600))),
    )
    assert (
        pytest.approx(KNNImputer(n_neighbors=5).fit(donors.T).transform(values.T)) == impute_missing(values, donors).T
    )


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"ra": 10.0, "dec": -60.0, "redshift": 0.1}, "needs a host"),
        ({"host_r": 17.0, "redshift": 0.05}, "two of"),
        (HOST | {"redshift": 1.2}, "redshift 1"),
        ({"host_g": 30.0, "host_r": 30.0, "host_i": 30.0, "redshift": 0.002}, "4 sigma"),
    ],
)
def test_splash_declines_unsupported_rows(row, message):
    result = classify_one(row, model="splash")
    assert (result["status"], result["p_ia"], result["best_class"]) == ("declined", None, None)
    assert message in result["message"]


@pytest.mark.parametrize("model", ["splash", "whxe"])
def test_published_model_works_with_classifier_interface(model):
    classifier, table = hostcast.Classifier(model=model), make_mixed_rows(200)
    result = classifier.classify(table)
    assert result.select(classifier.schema.names()).schema == hostcast.Classifier().schema
    assert get_probabilities(result.filter(status="ok")).sum(axis=1) == pytest.approx(1, abs=1e-5)
    single_row_results = pl.concat([classifier.classify(table[row]) for row in range(40)])
    assert get_probabilities(single_row_results) == pytest.approx(
        get_probabilities(result.head(40)), abs=0.003, nan_ok=True
    )
    assert classify_one(HOST, model=model, prior="Ia=0.1")["p_ia"] < classify_one(HOST, model=model)["p_ia"]
    assert "If it is: Ia" in classifier.explain(HOST).text
    with pytest.raises(hostcast.HostcastError, match="depth"):
        hostcast.Classifier(model=model, survey="des")
