"""``train`` on a user's tables."""

import re
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from astropy.table import Table
from sklearn.metrics import roc_auc_score

import hostcast
from hostcast.models.storage import load_model
from hostcast.sky.cosmology import compute_distance_modulus
from hostcast.training.user_galaxies import read_training_galaxies

COLUMNS = ["name", "ra", "dec", "redshift", "host_g", "host_r", "host_i", "offset_arcsec", "peak_mag"]
TNS_TYPES = {"Ia": "SN Ia", "Ibc": "SN Ic", "II": "SN IIP", "IIn": "SN IIn", "SLSN": "SLSN-I"}


def load_labeled_table(*folds):
    rows = hostcast.shipped_labels().filter(pl.col("fold").is_in(folds), sample="fleet")
    return rows.select(*COLUMNS, Type=pl.col("true_class").replace(TNS_TYPES))


def compute_auc(results):
    return roc_auc_score(results["Type"] == "SN Ia", results["p_ia"])


def compute_auc_at_fixed_redshift(results):
    """Average the AUC over redshift bins of 100 rows that have at least five Ia and five others."""
    bins = results.sort("redshift", "name").iter_slices(100)
    return np.mean([compute_auc(rows) for rows in bins if 5 <= (rows["Type"] == "SN Ia").sum() <= len(rows) - 5])


@pytest.mark.parametrize("model", ["default", "splash", "whxe"])
def test_trained_model_uses_the_host_to_classify_held_out_supernovae(command, tmp_path, model):
    table = load_labeled_table(0, 1)
    table.with_columns(table["Type"].scatter([0, 1], ["TDE", "core-collapse"])).write_csv(tmp_path / "labeled.csv")
    exit_code, _, stderr = command("train", "labeled.csv", "-o", "model", "--model", model, "--dereddened")
    assert exit_code == 0
    scores = re.search(r"your model has an AUC of (\S+) .* shipped \w+ model has an AUC of (\S+) .*trained on", stderr)
    # In sample, the forest of the shipped SPLASH scores near 1.
    assert 0.74 < float(scores[1]) < 0.88
    assert float(scores[2]) > (0.95 if model == "splash" else 0.78)
    assert "1 of type 'TDE'" in stderr

    held_out = load_labeled_table(2, 3, 4).drop("ra", "dec").drop_nulls("host_r").sort("redshift", "name")
    # Each supernova gets the host of the previous one in redshift, so only its redshift is informative.
    wrong_hosts = held_out.with_columns(pl.col("^host_.*$", "offset_arcsec").shift())
    classifier = hostcast.Classifier(model=tmp_path / "model", dereddened=True)
    results, redshift_only, host_only = (
        classifier.classify(rows).filter(status="ok") for rows in (held_out, wrong_hosts, held_out.drop("redshift"))
    )
    assert results["model_version"][0].startswith(model)
    # Redshift alone has an AUC of 0.80, so the host's contribution is measured between rows of similar redshift.
    assert compute_auc_at_fixed_redshift(results) > compute_auc_at_fixed_redshift(redshift_only) + 0.05
    assert compute_auc(results) > 0.76
    assert compute_auc(host_only) > 0.68


def test_custom_tree_determines_the_output_columns(tmp_path):
    options = {"survey": "ztf-bts", "dereddened": True}
    model = hostcast.train(load_labeled_table(0), tmp_path / "model", tree={"SN": ["Ia", "CC"]}, score=False, **options)
    assert "Out of fold" not in model.summary
    assert load_model(model).model.type_term is not None
    results = hostcast.classify(load_labeled_table(1), model=model, **options)
    assert results.columns[3:6] == ["p_ia", "p_cc", "p_sn"]
    assert set(results["best_class"]) == {"Ia", "CC"}
    assert results["p_ia"].mean() == pytest.approx((results["Type"] == "SN Ia").mean(), abs=0.05)


@pytest.mark.parametrize(
    ("table", "options", "expected_message"),
    [
        ({"redshift": [0.1]}, {}, "name theirs type"),
        ({"redshift": [0.1], "type": ["SN Ia"]}, {}, "needs 30"),
        (None, {"tree": {"SN": ["Ia", "CC"], "CC": ["Ia", "II"]}}, "one parent"),
        (None, {"tree": {"SN": "Ia"}}, "two or more children.*got {'SN': 'Ia'}"),
        (None, {"model": "splash", "survey": "des"}, "model='splash' does not use a survey depth"),
        (None, {"tree": {"SN": ["Ia", "TDE", "AGN"]}}, "leaves TDE, AGN, which are no kind of supernova"),
        (None, {"model": "forest"}, "model='forest'"),
        (None, {"grid_search": True}, "give galaxies"),
        (None, {"galaxies": pl.DataFrame({"redshift": [0.1], "log_mass": [9.0]})}, "no column log_sfr"),
    ],
)
def test_train_rejects_invalid_input_and_writes_no_file(tmp_path, table, options, expected_message):
    with pytest.raises(hostcast.HostcastError, match=expected_message):
        hostcast.train(table, tmp_path / "model", **options)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "missing_modules", [["astropy_healpix", "jax", "optax", "pooch", "scipy", "sklearn"], ["sklearn"]], ids="+".join
)
def test_train_names_the_extra_if_a_library_is_missing(tmp_path, missing_modules):
    script = """
import sys

class ImportBlocker:
    def find_spec(self, name, path, target=None):
        if name in sys.argv[2:]:
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)

sys.meta_path.insert(0, ImportBlocker())
from hostcast import HostcastError
from hostcast.training.train import train

try:
    train("missing.csv", sys.argv[1])
except HostcastError as error:
    print(error)
"""
    arguments = [sys.executable, "-c", script, tmp_path / "model", *missing_modules]
    process = subprocess.run(arguments, capture_output=True, text=True, check=True)
    assert "'train' extra" in process.stdout


def simulate_galaxies(row_count, seed):
    """Simulate galaxies with an arbitrary mass-to-light relation, 1 dex from the real one."""
    rng = np.random.default_rng(seed)
    redshift = rng.uniform(0.02, 0.3, row_count)
    abs_r = rng.normal(-20, 1.3, row_count)
    color = rng.uniform(0.3, 1.5, row_count)
    color_slopes = {"g": 0.55, "r": 0, "i": -0.27, "z": -0.42, "y": -0.55}
    mags = {band: abs_r + compute_distance_modulus(redshift) + color * slope for band, slope in color_slopes.items()}
    labels = {"log_mass": 0.5 - 0.4 * abs_r + 0.5 * color, "log_sfr": -6 - 0.3 * abs_r - color}
    return pl.DataFrame(mags | {"redshift": redshift} | labels)


@pytest.mark.parametrize("model", ["default", "splash"])
def test_property_network_learns_the_masses_of_user_galaxies(tmp_path, model):
    trained_model = hostcast.train(
        load_labeled_table(0),
        tmp_path / "model",
        model=model,
        galaxies=simulate_galaxies(1500, 0),
        dereddened=True,
        score=False,
    )
    held_out = simulate_galaxies(300, 1)
    results = hostcast.classify(held_out, model=trained_model)
    assert (results["log_mass"] - held_out["log_mass"]).abs().median() < 0.1


def test_read_training_galaxies_joins_and_filters_zou_files(tmp_path):
    galaxies, ids = simulate_galaxies(400, 0), np.arange(400)
    mass = 10 ** galaxies["log_mass"].to_numpy()
    sed_columns = {
        "Tractor_ID": ids,
        "Mstar_best": mass,
        "Mstar_best_err": 0.23 * mass,
        "SFR_best": np.ones(400),
        "SFR_best_err": np.ones(400),
        "redshift": np.where(ids < 50, 1.5, galaxies["redshift"]),
        "ztype": np.where(ids < 300, "zspec", "zphot"),
    }
    Table(sed_columns).write(tmp_path / "es1.v1.fits")
    mag_columns = {f"mag_{band.upper()}_DES": galaxies[band].to_numpy().copy() for band in "grizy"}
    mag_columns["mag_Y_DES"][60] = np.nan
    Table({"Tractor_ID": ids} | mag_columns)[::-1].write(tmp_path / "es1_photcat.v1.fits")
    result = read_training_galaxies(sorted(tmp_path.iterdir()), dereddened=True)
    expected = galaxies[50:300]
    assert result.labels[0] == pytest.approx(expected["log_mass"].to_numpy())
    assert result.label_errs[0] == pytest.approx(0.1, abs=0.001)
    assert result.mags[4] == pytest.approx(expected["y"].to_numpy(), abs=0.3)
