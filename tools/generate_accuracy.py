"""Write the manual's tables and figures from the output of hostcast evaluate: python tools/generate_accuracy.py DIR

Each table replaces the text between the comments ``table: NAME`` and ``end`` in README.md or a page of docs.
"""

import json
import re
import sys
from pathlib import Path

import numpy as np
import polars as pl

from hostcast.evaluation.figures import plot_confusion_matrices, plot_reliability_diagrams
from hostcast.inputs.labels import encode_classes
from hostcast.io.result_schema import PROBABILITY_COLUMNS
from hostcast.models.storage import load_model
from hostcast.reports.figures import COLORS, create_panels

ROOT = Path(__file__).parents[1]
CLASS_SCORES = {
    "auc": "AUC:.3f",
    "log_loss": "Log loss:.3f",
    "f1_5": "Five-class F1:.2f",
    "calibration_error": "Calibration error:.3f",
}
SHARES = {"mean_p_ia": "Mean `p_ia`:.2f", "share_ia": "True share:.2f"}
ROW_COUNT = {"rows": "Rows:,"}


def format_table(records, columns):
    """Format ``records``: a list, or a dict by ``name``. ``columns`` maps each key to ``heading:format``."""
    if isinstance(records, dict):
        records = [{"name": name} | record for name, record in records.items()]
    headings, formats = zip(*(column.partition(":")[::2] for column in columns.values()), strict=True)

    def format_cell(record, key, number_format):
        if (value := record.get(key)) is None:
            return "whole" if key == "days" else ""
        return format(value, number_format)

    rows = [[format_cell(record, *column) for column in zip(columns, formats, strict=True)] for record in records]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (headings, ["---"] * len(headings), *rows))


def select_records(records, **conditions):
    """Keep the records whose every key in ``conditions`` has one of its values."""
    return [record for record in records if all(record[key] in values for key, values in conditions.items())]


def format_curve_table(records):
    rows = [record | {"redshift": "yes" if "redshift" in record["evidence"] else "no"} for record in records]
    rows.sort(key=lambda row: (row["set"], row["redshift"] == "no"))
    gain = {"auc_gain": "Gain in AUC over redshift alone:+.3f", "auc_gain_err": "Its error:.3f"}
    return format_table(rows, {"set": "Set", "redshift": "Redshift", "days": "Days"} | CLASS_SCORES | gain)


def format_headline_table(metrics):
    def find_auc(key, evidence, **conditions):
        return select_records(metrics[key], evidence=[evidence], **conditions)[0]["auc"]

    def compare_hosts(model):
        return [find_auc("scores", evidence, model=[model]) for evidence in ("host", "host+redshift")]

    def compare_curves(key, name, evidence, days):
        return [find_auc(key, evidence + suffix, set=[name], days=[days]) for suffix in ("", "+redshift")]

    rows = {
        "Baseline: no host or curve": [0.5, find_auc("scores", "host+redshift", model=["redshift_alone"])],
        "Baseline: SPLASH's method, host given": compare_hosts("splash"),
        "A position": compare_hosts("default, from the position"),
        "The host's photometry": compare_hosts("default"),
        "The host and 7 days of ZTF light curve": compare_curves("curve_validation_sets", "ZTF", "curve+host", 7),
        "The host and the whole curve": compare_curves("curve_validation_sets", "ZTF", "curve+host", None),
        "15 days of a simulated Rubin curve (MALLORN)": compare_curves("curve_test_sets", "MALLORN", "curve", 15),
        "A whole simulated Rubin curve": compare_curves("curve_test_sets", "MALLORN", "curve", None),
    }
    records = {name: dict(enumerate(values)) for name, values in rows.items()}
    return format_table(records, {"name": "Evidence", 0: "AUC without a redshift:.2f", 1: "With one:.2f"})


def format_parameter_table():
    model = load_model("default").model
    rates, host_parameters = model.rate_model, model.host_term.host_luminosity_parameters

    def join_numbers(values, number_format=".2f"):
        return ", ".join(format(value, number_format) for value in values).replace("-", "−")

    by_class = [
        {
            "name": name,
            "rates": join_numbers(rates.rates[index], ".2g"),
            "means": join_numbers(rates.abs_mags[index], ".1f"),
            "widths": join_numbers(rates.abs_mag_widths[index]),
            "hosts": join_numbers(host_parameters[:, index]),
        }
        for index, name in enumerate(model.taxonomy.leaves)
    ]
    columns = {"name": "Class", "rates": "φ, relative rates", "means": "φ, means", "widths": "φ, widths"}
    others = {
        "w, the width of the selection": ([rates.selection_width_mag], "FLEET and BTS"),
        "Discovery near the peak: its share and scale": (rates.discovery_parameters[:2], "ZTF's first detections"),
        "Discovery on the rise: slope, limit less d, width": (rates.discovery_parameters[2:], "The same"),
        "ρ₀, α, β, γ": (model.association_parameters[:4], "Hosts from DELIGHT's even rows and ALeRCE"),
        "The stretch of ρ in bright galaxies; the companions' rate": (model.association_parameters[4:], "The same"),
    }
    records = {name: {"value": join_numbers(values, ".3g"), "data": data} for name, (values, data) in others.items()}
    return "\n\n".join(
        [
            format_table(by_class, columns | {"hosts": "M_c, s_c, f"}),
            format_table(records, {"name": "Fitted", "value": "Value", "data": "To"}),
        ]
    )


def build_tables(metrics):
    validation, tests = metrics["curve_validation_sets"], metrics["curve_test_sets"]
    whole_curves = select_records(validation + tests, days=[None], evidence=["curve", "curve+host"])
    one_class_sets = select_records(validation + tests, set=["SLSNe outside FLEET", "DES 3-year"], days=[15, None])
    property_columns = {
        "rmse": "RMSE, dex:.2f",
        "median_offset": "Median offset:+.2f",
        "within_1_sigma": "Within 1σ:.0%",
    }
    p_sn_columns = ROW_COUNT | {
        "share_sn": "Supernovae:.0%",
        "auc": "AUC:.3f",
        "calibration_error": "Calibration error:.3f",
    }
    ia_columns = {"true_ia": "True share of Ia:.2f", "measured_ia": "Measured:.2f"}
    return {
        "headline": format_headline_table(metrics),
        "parameters": format_parameter_table(),
        "fleet": format_table(
            [row for row in metrics["scores"] if not row["model"].startswith(("whxe,", "splash,"))],
            {"evidence": "Evidence", "model": "Model"} | CLASS_SCORES,
        ),
        "hosts": format_table(
            {name: record for name, record in metrics["hosts"].items() if not name.startswith("FLEET,")},
            {"name": "Sample"} | ROW_COUNT | {"auc": "AUC:.3f"} | SHARES,
        ),
        "des": format_table(metrics["des"], {"name": "Model", "auc": "AUC:.3f", "log_loss": "Log loss:.3f"} | SHARES),
        "unnamed_lists": format_table(
            metrics["unnamed_lists"], {"list": "List", "depth": "Depth", "auc": "AUC:.3f", "log_loss": "Log loss:.3f"}
        ),
        "ztf_curves": format_curve_table(select_records(validation, set=["ZTF"], days=[0, 3, 7, 15, 30, None])),
        "alert_window": format_curve_table(select_records(validation, set=["ZTF, 30-day window"], days=[60, None])),
        "test_curves": format_curve_table(select_records(tests, set=["MALLORN", "YSE"], days=[7, 15, None])),
        "one_class": format_table(
            one_class_sets,
            {"set": "Set"} | ROW_COUNT | {"days": "Days", "evidence": "Evidence", "accuracy": "Right class:.0%"},
        ),
        "redshifts": format_table(
            [row for row in whole_curves if "," not in row["set"]],
            {"set": "Set", "redshift_scatter": "Scatter:.3f", "redshift_within_1_sigma": "Within 1σ:.0%"},
        ),
        "type_lists": format_table(metrics["type_lists"], {"name": "List"} | p_sn_columns),
        "type_mallorn": format_table(
            metrics["type_mallorn"], {"days": "Days"} | p_sn_columns | {"tde_auc": "AUC of `p_tde`:.3f"}
        ),
        "type_alerts": format_table(
            metrics["type_alerts"],
            {"name": "Evidence", "variables": "Variables", "variables_under_half": "With `p_sn` under 0.5:.0%"}
            | {"supernovae": "Supernovae", "supernovae_lost": "With `p_sn` under 0.5"},
        ),
        "type_supernovae": format_table(
            select_records(metrics["type_supernovae"], evidence=["curve+host"], days=[0, 3, 7, 30, None]),
            {"days": "Days", "share_under_half": "ZTF's supernovae with `p_sn` under 0.5:.1%"},
        ),
        "type_tde": format_table(
            metrics["type_tde"], {"name": "Hosts", "tdes": "TDEs", "supernovae": "Supernovae:,", "purity": "Purity:.0%"}
        ),
        "type_novae": format_table(
            [metrics["type_novae"]],
            {
                "rows": "Novae",
                "with_host": "With a host",
                "called_nova": "Called novae",
                "median_p_sn": "Median `p_sn`:.5f",
            },
        ),
        "type_sampling": format_table(
            [metrics["type_sampling_auc"]], {name: f"{name}:.2f" for name in metrics["type_sampling_auc"]}
        ),
        "population_recovery": format_table(
            metrics["population_recovery"],
            {"sample": "Sample"} | ia_columns | {"stated_err": "Stated error:.2f", "within_1_sigma": "Within 1σ:.0%"},
        ),
        "population_depths": format_table(
            metrics["population_depths"],
            {"survey": "Sample", "named_depth": "Named depth:.1f", "fitted_depth": "Fitted:.1f"}
            | ia_columns
            | {"measured_ia_err": "Error:.2f"},
        ),
        "ptf": format_table(metrics["ptf"], {"name": "Model and quantity"} | property_columns),
        "catalog_properties": format_table(
            metrics["catalog_properties"], {"name": "Set and quantity"} | ROW_COUNT | property_columns
        ),
        "night_targets": format_table(
            select_records(metrics["night_targets"], max_age_days=[7]),
            {"evidence": "Evidence", "young_cc_share": "Truly core collapse:.0%", "young_cc_share_err": "Error:.0%"}
            | {"random_share": "Young ones at random:.0%", "best_possible_share": "Best possible:.0%"},
        ),
        "night_magnitudes": format_table(
            metrics["night_magnitudes"],
            {
                "age": "Age",
                "rmse": "RMS error of `predicted_mag`:.2f",
                "latest_mag_rmse": "Of the latest magnitude:.2f",
            },
        ),
    }


def plot_auc_against_age(metrics):
    figure, axes = create_panels(1, 2, (4.2, 3.0), sharey=True)
    sets = (
        ("Real ZTF supernovae, out of fold", select_records(metrics["curve_validation_sets"], set=["ZTF"])),
        ("Simulated Rubin supernovae (MALLORN)", select_records(metrics["curve_test_sets"], set=["MALLORN"])),
    )
    for panel, (title, records) in zip(axes[0], sets, strict=True):
        for color, has_redshift in zip(COLORS, (True, False), strict=False):
            rows = [row for row in records if ("redshift" in row["evidence"]) == has_redshift]
            positions = np.sqrt([100 if row["days"] is None else row["days"] for row in rows])
            label = "with a redshift" if has_redshift else "without"
            panel.plot(positions, [row["auc"] for row in rows], marker="o", color=color, label=label)
        panel.axhline(rows[0]["auc"] - rows[0]["auc_gain"], color="0.5", linestyle=":", label="redshift alone")
        panel.set_xticks(positions, ["all" if row["days"] is None else row["days"] for row in rows])
        panel.set(title=title, xlabel="days of light curve")
    axes[0, 0].set_ylabel("AUC, Ia against the rest")
    axes[0, 0].legend(frameon=False, loc="lower right")
    return figure


def build_figures(metrics, predictions):
    def select_rows(evidence):
        rows = predictions.filter(model="default", evidence=evidence)
        return rows.select(PROBABILITY_COLUMNS).to_numpy(), encode_classes(rows)

    by_host, by_curve = ("host", "host+redshift"), ("curve+host", "curve+host+redshift")
    figures = {"accuracy-by-age": plot_auc_against_age(metrics)}
    for name, evidence_sets in (("host", by_host), ("curve", by_curve)):
        probabilities = {evidence: select_rows(evidence)[0] for evidence in evidence_sets}
        labels = select_rows(evidence_sets[0])[1]
        figures[f"reliability-{name}"] = plot_reliability_diagrams({name: probabilities}, labels)
        figures[f"confusion-{name}"] = plot_confusion_matrices(probabilities, labels)
    return figures


def main(evaluation_directory):
    metrics = json.loads((evaluation_directory / "metrics.json").read_text())
    tables = build_tables(metrics)
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        pattern = r"(?s)(<!-- table: (\w+) -->).*?(<!-- end -->)"
        page.write_text(
            re.sub(pattern, lambda match: f"{match[1]}\n\n{tables[match[2]]}\n\n{match[3]}", page.read_text())
        )
    for name, figure in build_figures(metrics, pl.read_parquet(evaluation_directory / "predictions.parquet")).items():
        figure.savefig(ROOT / "docs" / "figures" / f"{name}.png", dpi=100)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
