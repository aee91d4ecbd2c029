"""``population``."""

import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from factories import get_probabilities
from simulated_curves import DAYS, make_light_curve
from simulated_lists import simulate_list

import hostcast
from hostcast.analysis import class_fractions
from hostcast.transients.taxonomy import CLASSES

OPTIONS = {"survey": "ztf-bts", "dereddened": True}
IS_IA = pl.col("true_class") == "Ia"


@pytest.fixture(scope="module")
def fleet():
    return hostcast.shipped_labels().filter(sample="fleet")


def simulate_labels(table, copy_count, rng):
    """Repeat ``table``, and draw each ``true_class`` from the model, which is then calibrated by construction."""
    results = hostcast.classify(table, **OPTIONS)
    cumulative = np.tile(get_probabilities(results).cumsum(axis=1)[:, :-1], (copy_count, 1))
    labels = (rng.random((len(cumulative), 1)) > cumulative).sum(axis=1)
    table = table.drop("type", strict=False).with_columns(bin_log_mass=results["log_mass"], bin_redshift="redshift")
    return pl.concat([table] * copy_count).with_columns(true_class=np.array(CLASSES)[labels])


@pytest.mark.parametrize(("by", "edges"), [("log_mass", [5, 10, 13]), ("redshift", [0.001, 0.0505, 0.5])])
def test_population_recovers_a_trend_opposite_to_that_of_the_training_set(fleet, by, edges):
    rng = np.random.default_rng(0)
    reference, pool = simulate_labels(fleet, 5, rng), simulate_labels(fleet, 20, rng)
    samples = []
    for index, ia_count in enumerate((5100, 2400)):
        rows = pool.filter(pl.col(f"bin_{by}").is_between(*edges[index : index + 2]))
        samples += [rows.filter(IS_IA).sample(ia_count, seed=0), rows.filter(~IS_IA).sample(6000 - ia_count, seed=0)]
    fractions = hostcast.population(pl.concat(samples), by=by, bins=edges, reference=reference, **OPTIONS).fractions
    ia_fractions, ia_errs = fractions.filter(pl.col("class") == "Ia").select("fraction", "fraction_err").to_numpy().T
    # Equal counts in two bins of redshift are no survey's, so that sample misfits and its depth is less certain.
    assert ia_fractions == pytest.approx([0.625, 0.85, 0.4], abs=0.08 if by == "redshift" else 0.04)
    assert (np.abs(ia_fractions - [0.625, 0.85, 0.4]) < 2 * ia_errs).all()


def test_population_recovers_every_class_of_held_out_rows_in_bins_of_mass(split):
    # Dropping three quarters of the Ia makes the mean probability of Ia too high by about 0.2.
    table = pl.concat([split.test.filter(IS_IA).gather_every(4), split.test.filter(~IS_IA)])
    options = OPTIONS | {"model": split.model_path}
    results = hostcast.classify(table, **options)
    fractions = hostcast.population(
        table, by="log_mass", bins=[5, 9.8, 13], reference=split.training, **options
    ).fractions
    assert len(fractions) == 3 * len(CLASSES)
    for low, high, row_count, name, fraction, fraction_err in fractions.rows():
        rows = results if low is None else results.filter(pl.col("log_mass").is_between(low, high))
        assert row_count == len(rows)
        # The tolerances are fixed. They are wider for the core-collapse classes, which hosts barely separate.
        tolerance = {"Ia": 0.08, "SLSN": 0.02}.get(name, 0.13)
        assert fraction == pytest.approx((rows["true_class"] == name).mean(), abs=tolerance)
        if name == "Ia":
            assert 0.02 < fraction_err < 0.15


def get_ia_fraction(result):
    return result.fractions.filter(pl.col("class") == "Ia").select("fraction", "fraction_err").row(0)


@pytest.mark.parametrize("options", [{"survey": "ztf"}, {"depth": 17.6}, {}], ids=str)
def test_a_wrong_or_missing_depth_is_fitted(options):
    bts = hostcast.shipped_labels().filter(sample="bts")
    result = hostcast.population(bts, dereddened=True, **options)
    fraction, fraction_err = get_ia_fraction(result)
    assert fraction == pytest.approx(bts.select(IS_IA.mean()).item(), abs=0.08)
    assert 0.01 < fraction_err < 0.06
    assert result.depths["depth"].item() == pytest.approx(18.6, abs=0.2)
    assert ("does not fit these rows" in str(result)) == bool(options)


def test_a_cut_on_redshift_is_not_taken_for_a_shallow_survey_of_ia():
    nearby = hostcast.shipped_labels().filter(pl.col("redshift") < 0.04, sample="bts")
    result = hostcast.population(nearby, dereddened=True)
    fraction, fraction_err = get_ia_fraction(result)
    assert fraction == pytest.approx(nearby.select(IS_IA.mean()).item(), abs=min(2 * fraction_err, 0.3))
    assert result.depths["depth"].item() > 18.2


def test_a_mixture_of_surveys_misfits_unless_a_column_names_them():
    rng = np.random.default_rng(0)
    table = pl.concat(simulate_list(depth, 200, rng).with_columns(depth=depth) for depth in (18.6, 23.3))
    unnamed, named = hostcast.population(table.drop("depth")), hostcast.population(table)
    assert not unnamed.fits_model
    assert "does not fit the model" in str(unnamed)
    assert "resembles" not in str(unnamed)
    assert named.fits_model
    assert named.depths["depth"].to_list() == pytest.approx([18.6, 23.3], abs=0.5)


def test_light_curves_decide_the_fractions(fleet):
    table = fleet.filter(pl.col("redshift").is_between(0.03, 0.04)).head(40)
    plateau = make_light_curve(np.maximum(-DAYS - 5, 0) / 6 + DAYS / 200, 0.02 * DAYS + 0.2, 18.5)
    curves = pl.concat(plateau.with_columns(name=pl.lit(name)) for name in table["name"])
    assert get_ia_fraction(hostcast.population(table, **OPTIONS))[0] > 0.2
    assert get_ia_fraction(hostcast.population(table, light_curves=curves, **OPTIONS))[0] < 0.05


def test_a_long_table_is_counted_whole_and_fitted_on_a_sample(fleet, monkeypatch):
    expected = hostcast.population(fleet, by="log_mass", bins=2, **OPTIONS).fractions
    monkeypatch.setattr(class_fractions, "_SAMPLE_ROW_COUNT", 1000)
    fractions = hostcast.population(fleet, by="log_mass", bins=2, **OPTIONS).fractions
    assert fractions["count"][0] == len(fleet)
    assert fractions["count"].gather_every(5)[1:].sum() == expected["count"].gather_every(5)[1:].sum()
    assert fractions["fraction"][0] == pytest.approx(expected["fraction"][0], abs=0.08)


def test_purity_reads_the_labels_only_of_rows_that_the_model_was_not_trained_on(split):
    def estimate_with_shuffled_labels(reference):
        options = OPTIONS | {"model": split.model_path, "method": "purity"}
        references = reference, reference.with_columns(pl.col("true_class").shuffle(0))
        table = split.test.filter(~IS_IA).head(200)
        return [get_ia_fraction(hostcast.population(table, reference=rows, **options))[0] for rows in references]

    original, shuffled = estimate_with_shuffled_labels(split.training)
    assert original == shuffled
    original, shuffled = estimate_with_shuffled_labels(split.test)
    assert shuffled > original + 0.1


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"redshift": ["text"]}, {}, "none of the 1 rows"),
        ({"redshift": [0.03, 0.05, 0.08]}, {"by": "redshift"}, "needs more than redshifts"),
    ],
)
def test_population_rejects_rows_that_cannot_answer(columns, options, message):
    with pytest.raises(hostcast.HostcastError, match=message):
        hostcast.population(columns, **options)


def test_resemblance_names_only_the_quantities_that_differ(split):
    options = OPTIONS | {"model": split.model_path, "reference": split.training}
    assert str(hostcast.population(split.test, **options)).endswith("\nThe sample resembles the training set.")
    distant = split.test.filter(pl.col("redshift") > 0.08)
    assert "unlike the training set in redshift" in str(hostcast.population(distant, **options))


def test_population_command_writes_fractions_and_a_plot(command, tmp_path, fleet):
    fleet.head(1500).write_csv("in.csv")
    assert "with no survey named" in command("population", "in.csv")[2]
    options = ["--survey", "ztf-bts", "--by", "log_sfr", "--method", "purity", "--plot", "fractions.png"]
    exit_code, stdout, stderr = command("population", "in.csv", *options)
    assert exit_code == 0
    fractions = pl.read_csv(stdout.encode())
    assert len(fractions) == 5 * len(CLASSES)
    assert fractions.group_by("low").agg(pl.sum("fraction"))["fraction"].to_list() == pytest.approx([1] * 5, abs=1e-3)
    assert "the training set" in stderr
    assert (tmp_path / "fractions.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "color"}, "by='color'"),
        ({"method": "mean"}, "method='mean'"),
        ({"bins": 3}, "bins=3 needs a quantity"),
        ({"prior": "balanced"}, "prior='balanced'"),
        ({"model": "splash"}, "model='splash'"),
        ({"by": "redshift", "bins": [0.2, 0.1]}, r"bins=\[0.2, 0.1\]"),
    ],
)
def test_population_rejects_invalid_options(fleet, options, message):
    with pytest.raises(hostcast.HostcastError, match=message):
        hostcast.population(fleet.head(20), **OPTIONS, **options)


def test_population_imports_without_its_extra_and_names_it_when_called():
    script = (
        "import sys; sys.modules.update(scipy=None, matplotlib=None)\n"
        "from hostcast import population\n"
        "print('imported'); population({'redshift': [0.1]}, survey='ztf')"
    )
    completed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert completed.stdout == "imported\n"
    assert "HostcastError" in completed.stderr.splitlines()[-1]
    assert "pip install '.[analysis]'" in completed.stderr.splitlines()[-1]
