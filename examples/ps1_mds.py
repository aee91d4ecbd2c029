"""Classify the 1,138 PS1-MDS light curves of Jones et al. (2017), and compare with their P(Ia).

    python examples/ps1_mds.py DIRECTORY OUTPUT

DIRECTORY holds ps1_mds_objects.csv and ps1_mds_photometry.parquet. This is a Type Ia cosmology sample, and not
the 4,400 supernovae of Villar et al. (2025). No model was trained or tuned on it.
"""

import sys
from pathlib import Path

import numpy as np
import polars as pl
from matplotlib.figure import Figure

import hostcast

IS_IA = pl.col("type") == "SN Ia"


def main(data_directory, output_directory):
    """Print the scores, and write the catalog and two figures."""
    output_directory.mkdir(parents=True, exist_ok=True)
    objects = pl.read_csv(data_directory / "ps1_mds_objects.csv", infer_schema_length=None).drop("host_ra", "host_dec")
    curves = hostcast.LightCurves(data_directory / "ps1_mds_photometry.parquet")
    classifier = hostcast.Classifier(survey="ps1-mds")
    results = classifier.classify(objects, light_curves=curves)
    results.write_csv(output_directory / "catalogue.csv")
    without_redshifts = classifier.classify(objects.drop("redshift"), light_curves=curves)
    for case, rows in (
        ("with a redshift", results.filter(IS_IA, pl.col("redshift") > 0)),
        ("with it withheld", without_redshifts.filter(IS_IA)),
    ):
        print(f"Of {len(rows)} spectroscopic Ia {case}, {(rows['best_class'] == 'Ia').mean():.1%} are called Ia.")

    population = hostcast.population(objects, survey="ps1-mds", light_curves=curves)
    predicted = results["best_class"].value_counts(normalize=True, name="predicted")
    fractions = population.fractions.join(
        predicted, left_on="class", right_on="best_class", how="left", maintain_order="left"
    )
    for name, predicted_fraction, fraction, err in fractions.select(
        "class", pl.col("predicted").fill_null(0), "fraction", "fraction_err"
    ).rows():
        print(f"{name}: {predicted_fraction:.1%} as called, {fraction:.1%} ± {err:.1%} corrected")
    population.plot(output_directory / "fractions.png")

    plot_comparison(results, output_directory / "comparison.png")


def plot_comparison(results, path):
    """Plot hostcast's P(Ia) against the published one, and its histogram."""
    figure = Figure((9, 3.8), layout="constrained")
    left, right = figure.subplots(1, 2)
    for label, rows in (
        ("photometric", results.filter(~IS_IA.fill_null(False))),
        ("spectroscopic Ia", results.filter(IS_IA)),
    ):
        left.scatter(rows["published_p_ia"], rows["p_ia"], s=9, alpha=0.5, linewidths=0, label=label)
        right.hist(rows["p_ia"], np.linspace(0, 1, 21), histtype="step", log=True, label=label, linewidth=1.5)
    left.set(xlabel="published P(Ia)", ylabel="hostcast P(Ia)")
    right.set(xlabel="hostcast P(Ia)", ylabel="supernovae")
    right.legend(frameon=False, loc="upper left")
    figure.savefig(path, dpi=130)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*map(Path, sys.argv[1:]))
