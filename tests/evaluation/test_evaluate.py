"""``evaluate``, on a user's table and as cross-validation."""

import json
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from factories import get_probabilities
from simulated_lists import simulate_list
from sklearn.metrics import roc_auc_score

import hostcast
from hostcast.datasets import real_light_curves, typed_transients
from hostcast.evaluation import (
    cross_validation,
    curve_sets,
    depth_study,
    experiments,
    inputs_study,
    light_curve_study,
    scoring,
    type_study,
)
from hostcast.evaluation.user_table import score_labeled_table
from hostcast.inputs.labels import encode_classes
from hostcast.models.default import DefaultModel
from hostcast.models.storage import load_bundled_model
from hostcast.numerics.mlp import Network
from hostcast.training import curve_training, fit_splash, fit_type_term, fit_whxe, fit_whxe_curves, optimizer
from hostcast.training.fit_splash import fit_random_forest

INPUT_COLUMNS = ["name", "ra", "dec", "redshift", "host_g", "host_r", "host_i", "offset_arcsec", "peak_mag"]
TYPE_NAMES = {"Ia": "SN Ia", "Ibc": "SN Ic", "II": "SN IIP", "IIn": "SN IIn", "SLSN": "SLSN-I"}


def assert_scores_match_predictions(scores, predictions):
    for record in scores:
        rows = predictions.filter(model=record["model"], evidence=record["evidence"])
        assert record["auc"] == pytest.approx(roc_auc_score(rows["true_class"] == "Ia", rows["p_ia"]), abs=1e-4)


def test_evaluate_scores_a_users_table(command, tmp_path):
    table = hostcast.shipped_labels().filter(fold=3, sample="fleet").head(300)
    table.select(*INPUT_COLUMNS, Type=pl.col("true_class").replace(TYPE_NAMES)).write_csv("labeled.csv")
    exit_code, stdout, stderr = command("evaluate", "labeled.csv", "-o", "out", "--survey", "ztf-bts", "--dereddened")
    assert (exit_code, stdout) == (0, "")
    assert "default on 300, splash on 300, whxe on 300" in stderr
    assert "cannot rank the models" in stderr
    predictions = pl.read_parquet("out/predictions.parquet")
    assert predictions.columns[:5] == ["name", "model", "evidence", "fold", "true_class"]
    assert predictions.columns[5:] == ["p_ia", "p_ibc", "p_ii", "p_iin", "p_slsn"]
    metrics = json.loads((tmp_path / "out" / "metrics.json").read_text())
    scores = metrics["scores"]
    assert {record["sample"] for record in scores} == {"in-sample"}
    assert all(record["first"].split()[0] == record["second"].split()[0] for record in metrics["differences"])
    assert {record["model"] for record in scores} == {"default", "splash", "whxe", "always_ia", "redshift_alone"}
    assert_scores_match_predictions(scores, predictions)
    page = (tmp_path / "out" / "report.html").read_text()
    assert page.count('src="data:image/png') == page.count("src=") > 5


def test_evaluate_leaves_out_training_rows_and_uses_the_evidence_of_classify(split):
    rng = np.random.default_rng(0)
    unseen = simulate_list(18.6, 60, rng).with_columns(discovery_mag=pl.col("peak_mag") + 0.5)
    parts = [split.training.head(20), pl.DataFrame({"true_class": ["TDE"]}), unseen, split.test.head(30)]
    table = pl.concat(parts, how="diagonal_relaxed")
    study = score_labeled_table(table, split.model_path, {"survey": "ztf-bts", "dereddened": True})
    assert study.metrics["training_rows"] == {"default": 50, "splash": 50, "whxe": 50, "yours": 20}
    assert not study.is_in_sample
    assert study.labels.tolist() == encode_classes(unseen).tolist()
    expected = get_probabilities(hostcast.classify(unseen, survey="ztf-bts"))
    assert study.predictions["default", "all"] == pytest.approx(expected, abs=1e-5)
    assert np.abs(study.predictions["default", "host+redshift"] - expected).max() > 0.1


def create_untrained_members(data, output_count, loss, schedule, rng, extra_shape=()):
    """Replace ``fit_members``: return one small random network, without compiling anything."""
    shapes = [(4, data["features"].shape[1] + 1), (output_count, 5)]
    return [Network([rng.normal(0, 0.1, shape) for shape in shapes])], np.zeros((1, *extra_shape))


@pytest.mark.usefixtures("cache")
def test_cross_validation_runs_every_study_and_holds_out_each_fold(monkeypatch, tmp_path):
    table = hostcast.shipped_labels().gather_every(10).with_columns(fold=pl.col("fold") % 3)
    training_folds, curve_training_folds = [], []

    def record_default_fit(training, components, rng):
        assert components.photoz_network is None  # The bundled network saw every host.
        training_folds.append(set(training["fold"]))
        return load_bundled_model("default", DefaultModel)

    def use_three_folds(load_table):
        return lambda *arguments: load_table(*arguments).with_columns(pl.col("fold") % 3)

    def record_curve_fit(pretrained, example_sets, *_):
        curve_training_folds.append({fold for examples in example_sets for fold in examples.fold.tolist()})
        return pretrained

    for module, name, value in [
        (experiments, "shipped_labels", lambda: table),
        (experiments, "FOLD_COUNT", 3),
        (experiments, "START_COUNT", 1),
        (cross_validation, "START_COUNT", 1),
        (depth_study, "_RESAMPLE_COUNT", 2),
        (scoring, "_RESAMPLE_COUNT", 5),
        (inputs_study, "_TREE_COUNT", 10),
        (light_curve_study, "_ZTF_AGES_DAYS", (0, 30, np.inf)),
        (light_curve_study, "shipped_labels", lambda: table),
        (real_light_curves, "FOLD_COUNT", 3),
        (curve_sets, "_RESAMPLE_COUNT", 3),
        (curve_training, "_TUNING_CURVE_COUNTS", (800, 200, 200)),
        (curve_training, "fit_curve_weights", record_curve_fit),
        (type_study, "FOLD_COUNT", 3),
        (typed_transients, "FOLD_COUNT", 3),
        (type_study, "load_transients_of_every_type", use_three_folds(type_study.load_transients_of_every_type)),
        (experiments, "load_host_training_table", use_three_folds(experiments.load_host_training_table)),
        (type_study, "_AGES_DAYS", (7,)),
        (type_study, "_SAMPLING_CURVE_COUNT", 200),
        (fit_type_term, "_VIEW_COUNT", 1),
        (fit_whxe_curves, "_VIEW_COUNT", 500),
        (cross_validation, "fit_default", record_default_fit),
        (fit_splash, "fit_random_forest", lambda *arguments: fit_random_forest(*arguments[:3], 20)),
        (optimizer, "fit_members", create_untrained_members),
        (fit_whxe, "fit_members", create_untrained_members),
    ]:
        monkeypatch.setattr(module, name, value)
    metrics = hostcast.evaluate(output=tmp_path)

    assert training_folds[:3] == [{1, 2}, {0, 2}, {0, 1}]
    assert [fold in folds for fold, folds in enumerate(curve_training_folds)] == [False] * 3
    assert metrics == json.loads((tmp_path / "metrics.json").read_text())
    assert metrics["skipped"] == []
    assert set(metrics) == {
        *("rows", "scores", "differences", "selection", "splash_on_accepted_rows", "feature_importances", "skipped"),
        *(
            "curve_rows",
            "curve_scores",
            "curve_scores_by_age",
            "curve_validation_sets",
            "curve_test_sets",
            "gain_from_hosts",
        ),
        *("later_half_auc", "shuffled_labels_auc", "population_recovery"),
        *("unnamed_lists", "population_depths", "hosts", "catalog_properties"),
        *("night_targets", "night_magnitudes", "forecast_coefficients"),
        *(
            "type_lists",
            "type_supernovae",
            "type_novae",
            "type_tde",
            "type_sampling_auc",
            "type_alerts",
            "type_mallorn",
        ),
        *("ptf", "des", "des_forest_auc", "delight"),
    }
    predictions = pl.read_parquet(tmp_path / "predictions.parquet")
    curve_scores = [record for record in metrics["curve_scores"] if "curve" in record["evidence"]]
    main_scores = [record for record in metrics["scores"] if "," not in record["model"]]
    assert_scores_match_predictions(main_scores + curve_scores, predictions)
    # Every fold has the bundled default model, so the merged predictions must equal its own, row for row.
    expected = hostcast.classify(table.filter(sample="fleet"), survey="ztf-bts", dereddened=True)
    merged = predictions.filter(model="default", evidence="host+redshift")
    assert merged["name"].to_list() == expected["name"].to_list()
    assert merged["p_ia"].to_list() == pytest.approx(expected["p_ia"].to_list(), abs=1e-5)
    # A forest scored on its own training rows would have an AUC near 1.
    assert metrics["splash_on_accepted_rows"]["auc"] < 0.9
    assert "Scores against age" in (tmp_path / "report.html").read_text()


def test_cross_validation_rejects_options():
    with pytest.raises(hostcast.HostcastError, match="give a table, or omit model, survey"):
        hostcast.evaluate(model="splash", survey="ztf")


def test_evaluate_imports_without_its_extra_and_names_it_when_called():
    script = (
        "import sys; sys.modules.update(dict.fromkeys('jax jinja2 matplotlib optax pooch scipy sklearn'.split()))\n"
        "from hostcast import evaluate\n"
        "print('imported'); evaluate()"
    )
    completed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert completed.stdout == "imported\n"
    assert "HostcastError" in completed.stderr.splitlines()[-1]
    assert "pip install '.[train]'" in completed.stderr.splitlines()[-1]
