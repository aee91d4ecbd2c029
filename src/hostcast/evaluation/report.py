"""The evaluation report, as one self-contained HTML page."""

import base64
import io
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader
from matplotlib.figure import Figure

from hostcast.evaluation import figures
from hostcast.evaluation.study import HOST, HOST_AND_REDSHIFT, Study
from hostcast.transients.taxonomy import CLASSES

_COLUMN_LABELS = frozendict(
    {
        "auc": "AUC",
        "f1_2": "F1, 2 classes",
        "f1_3": "F1, 3 classes",
        "f1_5": "F1, 5 classes",
        "weighted_f1_2": "weighted F1, 2 classes",
        "weighted_f1_3": "weighted F1, 3 classes",
        "weighted_f1_5": "weighted F1, 5 classes",
        "best_class_f1": "best_class F1",
        "accuracy_2": "accuracy, 2 classes",
        "rmse": "RMSE",
        "young_cc_share": "young CC share",
        "latest_mag_rmse": "RMSE of the latest magnitude (baseline)",
        "random_share": "random share (baseline)",
    }
)
_BASELINE_LABELS = frozendict(always_ia="always Ia (baseline)", redshift_alone="redshift alone (baseline)")
_GLOSSARY = frozendict(
    {
        "default, splash, whxe": "hostcast's model, and those of Boesky et al. (2025) and Villar et al. (2025).",
        "baseline": "What a model must beat. Always Ia gives every row the training set's class fractions. Redshift "
        "alone is a small network that sees nothing else.",
        "evidence": "What a model was given: any of the light curve, the host and the redshift.",
        "Ia, CC": "Thermonuclear supernovae, and core collapse: the other four classes together.",
        "2, 3 and 5 classes": "Two are Ia and CC. Three are Ia, H-poor (Ibc and SLSN) and H-rich (II and IIn). "
        "Five are Ia, Ibc, II, IIn and SLSN.",
        "purity, completeness": "The share of a selection that is of the class, and the share of the class selected.",
        "F1": "The harmonic mean of purity and completeness, averaged over classes. Weighted F1 counts their sizes.",
        "AUC": "The chance that a random Ia gets a higher probability of Ia than a random other supernova. Guessing "
        "scores 0.5.",
        "log loss": "The mean of −ln of the probability given to the true class. Lower is better.",
        "calibration error": "The mean gap between predicted probabilities and observed fractions. Lower is better.",
        "RMSE": "The root mean square error.",
        "±": "One standard deviation over bootstrap resamples.",
    }
)
#: Title and caption of each optional table, by its key in ``metrics.json``.
_CHECK_CAPTIONS = frozendict(
    {
        "ptf": ("Errors of mass and SFR", "PTF hosts, in dex, with the statistics of SPLASH's Table 1."),
        "des": (
            "A deep survey",
            "The shipped models on DES's typed supernovae, a validation set. Log loss is over two classes.",
        ),
        "des_forest_auc": (
            "Photometry, inferred properties or a catalogue's",
            "AUC on DES of forests fitted to FLEET's rest-frame features, with no redshift. Nothing is fitted "
            "to DES's typed supernovae.",
        ),
        "delight": (
            "Host association",
            "Odd rows of DELIGHT (Förster et al. 2022) against the embedded catalogue.",
        ),
        "later_half_auc": (
            "Training on the past",
            "The default model's AUC on the later half of the supernovae.",
        ),
        "shuffled_labels_auc": (
            "Shuffled labels",
            "AUC with randomly permuted labels. The expected value is 0.5 ± 0.015.",
        ),
        "night_targets": (
            "Choosing targets",
            "Replayed nights at Palomar: the share of plan's top five for core collapse that truly are, and are under "
            "7 days old. Random draws are from the rows that pass the same cuts. A blank age limit is none.",
        ),
        "night_magnitudes": (
            "Predicting magnitudes",
            "Errors of predicted_mag on the same nights, out of fold, three nights after the last one used.",
        ),
        "hosts": ("Other hosts", "The default model out of fold, on further samples and by the host's morphology."),
        "catalog_properties": ("Masses and SFRs by position", "From the embedded catalogue, in dex."),
        "unnamed_lists": ("Lists that name no survey", "With the depth fitted to the list, and with --survey unknown."),
        "population_depths": ("Populations under a wrong depth", "The Ia fraction, with the named depth 1 mag off."),
        "type_lists": ("Is it a supernova?", "p_sn out of fold without a curve, at each list's share of supernovae."),
        "type_supernovae": ("Supernovae that are lost", "The share of ZTF's supernovae whose p_sn is under 0.5."),
        "type_tde": (
            "Tidal disruptions",
            "Purity at 40% completeness, 20 days after the first detection, at FLEET's ratio to supernovae.",
        ),
        "type_novae": ("Novae", "The Bright Transient Survey's, with their curves."),
        "type_alerts": ("Variables in alerts", "The test rows of ZTF's alert histories, with --sn-fraction 0.5."),
        "type_mallorn": ("Types in MALLORN", "Simulated Rubin curves without redshifts. Blank days are a whole curve."),
        "type_sampling_auc": (
            "Sampling alone",
            "AUC of boosted trees that see only the simulator's epochs, bands and noise. Chance is 0.5.",
        ),
        "population_recovery": (
            "Recovering a population",
            "Held-out samples of up to 300, resampled to a chosen Ia fraction. In the last two rows the trend "
            "with mass is reversed.",
        ),
    }
)
_OMITTED_CURVE_SCORES = ("accuracy_2", "f1_2", "f1_3", "weighted_f1_2", "weighted_f1_3", "weighted_f1_5")


@dataclass(frozen=True)
class Section:
    """One figure or table of the report.

    Attributes
    ----------
    title, caption : str
    image : str
        Base64-encoded PNG; empty for a table.
    column_labels, rows : sequence
        Header and formatted cells of a table.
    """

    title: str
    caption: str
    image: str = ""
    column_labels: Sequence[str] = ()
    rows: Sequence[Sequence[str]] = ()


def render_report(study: Study) -> str:
    """Render the report.

    Parameters
    ----------
    study : Study
        With ``metrics`` complete.

    Returns
    -------
    str
        HTML with embedded images.
    """
    by_evidence = {
        evidence: {
            _BASELINE_LABELS.get(model, model): probabilities
            for (model, model_evidence), probabilities in study.predictions.items()
            if model_evidence == evidence and model != "always_ia"
        }
        for evidence in (HOST_AND_REDSHIFT, HOST)
    }
    sections = [
        *_build_score_sections(study, by_evidence),
        *_build_threshold_sections(study, by_evidence),
        *_build_diagnostic_sections(study, by_evidence),
        *_build_light_curve_sections(study),
        *_build_host_sections(study),
        *_build_check_sections(study),
    ]
    environment = Environment(loader=PackageLoader("hostcast.evaluation", "."), autoescape=True)
    template = environment.get_template("evaluation.html")
    return template.render(description=study.description, skipped=study.skipped, glossary=_GLOSSARY, sections=sections)


def _exclude_baseline(predictions: figures.NamedProbabilities) -> figures.NamedProbabilities:
    return {
        model: probabilities for model, probabilities in predictions.items() if model not in _BASELINE_LABELS.values()
    }


def _build_score_sections(study: Study, by_evidence: Mapping[str, figures.NamedProbabilities]) -> Iterator[Section]:
    labels, metrics = study.labels, study.metrics
    yield _build_table_section(
        "Scores",
        "AUC is Ia against the rest, and log loss is over five classes. F1 predicts the class with the largest "
        "probability over the square root of its frequency; accuracy and best_class F1 predict the most probable. "
        "Errors are from a bootstrap. A row that SPLASH declines gets its prior.",
        metrics["scores"],
    )
    yield _build_table_section(
        "Differences",
        "The first minus the second, with paired bootstrap errors. A lower log loss is better.",
        metrics["differences"],
    )
    yield _build_figure_section(
        "Reliability",
        "Ten equal-frequency bins, with binomial errors. A calibrated model lies on the dotted line.",
        figures.plot_reliability_diagrams(by_evidence, labels),
    )
    for evidence, predictions in by_evidence.items():
        yield _build_figure_section(
            f"Confusion matrices: {evidence}",
            "Each cell has its fraction of the column, which on the diagonal is the purity, and its count.",
            figures.plot_confusion_matrices(_exclude_baseline(predictions), labels),
        )


def _build_threshold_sections(study: Study, by_evidence: Mapping[str, figures.NamedProbabilities]) -> Iterator[Section]:
    labels, metrics = study.labels, study.metrics
    yield _build_figure_section(
        "Confident predictions",
        "Host and redshift, for the supernovae whose likeliest class passes a threshold.",
        figures.plot_thresholded_confusion_matrices(_exclude_baseline(by_evidence[HOST_AND_REDSHIFT]), labels),
    )
    yield _build_figure_section(
        "Purity against completeness",
        "Supernovae are selected in order of decreasing probability. The dotted line is a random order.",
        figures.plot_purity_against_completeness(by_evidence, labels),
    )
    yield _build_table_section(
        "Selection",
        "A sample chosen to be 90% pure Ia, and the purity of the top of each ranking: as far as a tenth of "
        "the class, or its first 20.",
        metrics["selection"],
    )
    starts = {f"default · {evidence}": [predictions["default"]] for evidence, predictions in by_evidence.items()}
    for evidence, predictions in by_evidence.items():
        starts[f"whxe · {evidence}"] = study.whxe_starts.get(evidence, [predictions["whxe"]])
    yield _build_figure_section(
        "Purity, completeness and F1 against threshold",
        "A class is predicted where its probability passes the threshold. Bands are the spread over random "
        "starts, where models were fitted.",
        figures.plot_threshold_curves(starts, labels),
    )


def _build_diagnostic_sections(
    study: Study, by_evidence: Mapping[str, figures.NamedProbabilities]
) -> Iterator[Section]:
    quantities = {
        "redshift": study.rows["redshift"].to_numpy(),
        "host r magnitude": study.rows["host_r"].to_numpy(),
    }
    yield _build_figure_section(
        "Scores by redshift and host brightness",
        "Host and redshift, in equal-frequency bins.",
        figures.plot_binned_scores(by_evidence[HOST_AND_REDSHIFT], study.labels, quantities),
    )
    if len(study.feature_importances):
        yield _build_figure_section(
            "Feature importances", "Of SPLASH's forest.", figures.plot_feature_importances(study.feature_importances)
        )


def _build_light_curve_sections(study: Study) -> Iterator[Section]:
    if not (curves := study.light_curves):
        return
    metrics = study.metrics
    yield _build_table_section(
        "Light curves",
        f"Complete ZTF curves of {len(curves.labels):,} of the same supernovae, in the same folds.",
        metrics["curve_scores"],
    )
    yield _build_table_section(
        "The gain from hosts",
        "The first minus the second, with paired bootstrap errors.",
        metrics["gain_from_hosts"],
    )
    without_curves = [
        row for row in metrics["curve_scores"] if row["model"] == "default" and "curve" not in row["evidence"]
    ]
    yield _build_figure_section(
        "Scores against age",
        "The default model, using nothing after each day. Dotted lines are the host alone.",
        figures.plot_scores_against_age(curves.scores_by_age, without_curves),
    )
    for model in ("default", "whxe"):
        predictions = {
            evidence: probabilities
            for (name, evidence), probabilities in curves.predictions.items()
            if name == model and "curve" in evidence
        }
        yield _build_figure_section(
            f"Confusion matrices with light curves: {model}",
            "As above.",
            figures.plot_confusion_matrices(predictions, curves.labels),
        )
    starts = {
        evidence: [probabilities] for (name, evidence), probabilities in curves.predictions.items() if name == "whxe"
    }
    yield _build_figure_section(
        "Feature sets against threshold",
        "The whxe model with each set of features.",
        figures.plot_threshold_curves(starts, curves.labels),
    )
    for title, records in (("out of fold", curves.validation_scores), ("test sets", curves.test_scores)):
        yield _build_table_section(
            f"Light curves by age: {title}",
            "The default model. Days count from the first 5σ point, and are blank for the whole curve. Gains are over "
            "the same model given the redshift alone, with paired bootstrap errors. MALLORN is simulated.",
            [{name: value for name, value in row.items() if name not in _OMITTED_CURVE_SCORES} for row in records],
        )


def _build_host_sections(study: Study) -> Iterator[Section]:
    by_class = {name: study.rows.filter(true_class=name) for name in CLASSES}
    yield _build_figure_section(
        "Hosts by class", "Masses and SFRs are the default model's.", figures.plot_host_distributions(by_class)
    )
    yield _build_figure_section(
        "Hosts by sample",
        "The scored supernovae beside other samples.",
        figures.plot_host_distributions({"scored": study.rows} | study.comparison_samples),
    )
    if study.ptf_results:
        yield _build_figure_section(
            "True against inferred properties",
            "PTF hosts (Schulze et al. 2021), which no model was trained on.",
            figures.plot_inferred_properties(study.ptf_results),
        )


def _build_check_sections(study: Study) -> Iterator[Section]:
    for key, (title, caption) in _CHECK_CAPTIONS.items():
        if key in study.metrics:
            yield _build_table_section(title, caption, study.metrics[key])


def _build_figure_section(title: str, caption: str, figure: Figure) -> Section:
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=110)
    return Section(title, caption, base64.b64encode(image.getvalue()).decode())


def _build_table_section(title: str, caption: str, content: Sequence[Mapping[str, Any]] | Mapping[str, Any]) -> Section:
    """Tabulate a list of records, a mapping of named records, or one record. ``X_err`` is merged into column ``X``."""
    if isinstance(content, Mapping):
        has_named_records = isinstance(next(iter(content.values())), Mapping)
        content = [{"": name, **record} for name, record in content.items()] if has_named_records else [content]
    keys = [key for key in content[0] if not (key.endswith("_err") and key.removesuffix("_err") in content[0])]
    return Section(
        title,
        caption,
        column_labels=[_COLUMN_LABELS.get(key, key.replace("_", " ")) for key in keys],
        rows=[[_format_cell(record, key) for key in keys] for record in content],
    )


def _label_baselines(text: str) -> str:
    for name, label in _BASELINE_LABELS.items():
        text = text.replace(name, label)
    return text


def _format_cell(record: Mapping[str, Any], key: str) -> str:
    value = record[key]
    if isinstance(value, str | int):
        return _label_baselines(str(value))
    if np.isnan(value):
        return ""
    return f"{value:.3f} ± {record[f'{key}_err']:.3f}" if f"{key}_err" in record else f"{value:.3f}"
