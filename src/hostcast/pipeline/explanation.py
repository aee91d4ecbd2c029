"""Describe a transient in words: its host, the effect of each piece of evidence, and the inputs that are missing."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from hostcast.catalogs.depth import DEEP_MAG
from hostcast.galaxies.hosts import OPTICAL_BANDS, Hosts
from hostcast.io.result_schema import as_frame
from hostcast.io.table_adapters import wrap_row
from hostcast.numerics.arrays import Array, create_nan_array
from hostcast.pipeline.engine import Engine
from hostcast.pipeline.inference import Pipeline, PipelineResult
from hostcast.pipeline.list_sampling import fit_depth_to_rows
from hostcast.pipeline.options import TimeLike
from hostcast.pipeline.type_evidence import TypePosterior
from hostcast.transients.types import TYPES

_FLAG_DESCRIPTIONS = frozendict(
    nuclear="It lies on its host's centre, where active nuclei and tidal disruptions are common.",
    near_star="A catalogued star lies within 2″.",
    low_galactic_latitude="It lies near the Galactic plane, where most transients are stars.",
    ambiguous_host="Its host is in doubt, so the answer averages over the candidates.",
    high_extinction="Milky Way dust is thick here, and the correction for it is rough.",
    outside_training="Its host is unlike any that the model was trained on.",
    redshift_conflict="Two sources disagree on its redshift.",
)
_REDSHIFT_SOURCE_DESCRIPTIONS = frozendict(
    input="as given",
    catalog_spec="from a catalogued spectrum",
    catalog_phot="a catalogued photometric estimate",
    estimated="estimated from photometry",
)
_EVIDENCE_LABELS = frozendict(discovery_mag="discovery magnitude", curve="light curve")
_TYPE_DESCRIPTIONS = ("a supernova", "a tidal disruption", "an active nucleus", "a star", "a nova")
_TYPE_EVIDENCE_LABELS = frozendict(
    distance="Its distance, with its brightness if that is known,",
    host="Its host, with its offset from the nucleus,",
    latitude="Its Galactic latitude",
    counterpart="The catalogued source at its position",
    curve="Its light curve",
)
_NEGLIGIBLE_LOG_ODDS, _MIN_UNEXPLAINED_P_SN = 0.1, 0.9


@dataclass(frozen=True)
class Explanation:
    """Why one transient has its probabilities.

    Attributes
    ----------
    text : str
        Paragraphs for a reader; also the value of ``str``.
    log_odds : dict
        Maps each piece of evidence to its increment of ln(P(Ia) / P(not Ia)), given the pieces before it. The
        first is the prior, and they sum to the final log-odds. Empty if the row was not classified.
    probabilities : dict
        Maps each piece of evidence to every class's probability after it.
    type_log_odds : dict
        Likewise for ln(P(supernova) / P(the likeliest other type)), from ``prior``, ``distance``, ``host``, and any of
        ``latitude``, ``counterpart`` and ``curve``.
    result : dict
        The row that ``classify`` returns.
    """

    text: str
    log_odds: dict[str, float]
    probabilities: dict[str, dict[str, float]]
    type_log_odds: dict[str, float]
    result: dict[str, Any]

    def __str__(self) -> str:
        return self.text


def explain_transient(engine: Engine, row: Any, light_curves: Any, as_of: TimeLike | None) -> Explanation:
    """Classify and explain one transient.

    Parameters
    ----------
    engine : Engine
        The model and catalogues.
    row, light_curves, as_of
        As for ``Classifier.explain``.

    Returns
    -------
    Explanation
        Of that transient.
    """
    rows = wrap_row(row)
    reader = engine.create_reader(rows.column_names, light_curves, as_of)
    engine = fit_depth_to_rows(engine, reader, rows)
    result, columns = engine.classify_rows(reader, rows)
    return next(build_explanations(engine.pipeline, result, as_frame(columns)))


def build_explanations(pipeline: Pipeline, result: PipelineResult, table: pl.DataFrame) -> Iterator[Explanation]:
    """Explain every row of a classified batch.

    Parameters
    ----------
    pipeline : Pipeline
        The pipeline that produced ``result``.
    result : PipelineResult
        The batch.
    table : polars.DataFrame
        The output columns of ``result``.

    Yields
    ------
    Explanation
        One for each row, in order.
    """
    classes, batch_steps = pipeline.model.taxonomy.leaves, _compute_evidence_steps(pipeline, result)
    for index, (row, details) in enumerate(zip(table.iter_rows(named=True), _collect_row_details(result), strict=True)):
        if row["status"] != "ok":
            yield Explanation(f"Not classified: {row['message']}.", {}, {}, {}, row)
            continue
        steps = {
            name: dict(zip(classes, probabilities[:, index].tolist(), strict=True))
            for name, (probabilities, has_evidence) in batch_steps.items()
            if has_evidence[index]
        }
        log_odds = _compute_increments(steps, classes[0])
        other_type, type_log_odds = _compare_types(result.types, index)
        ranking = sorted(list(steps.values())[-1].items(), key=lambda item: -item[1])
        paragraphs = [
            [
                f"The chance that it is a supernova: {_format_percent(row['p_sn'])}.",
                "If it is: " + ", ".join(f"{name} {_format_percent(p)}" for name, p in ranking) + ".",
            ],
            _format_type_evidence(result.types.probabilities[:, index], other_type, type_log_odds),
            _format_host_summary(details, row),
            _format_evidence_steps(steps, ranking[0][0], row),
            [_FLAG_DESCRIPTIONS[flag] for flag in row["flags"].split(";") if flag],
            _list_missing_inputs(details, row) if pipeline.model.uses_survey_depth else [],
        ]
        yield Explanation(
            "\n\n".join("\n".join(lines) for lines in paragraphs if lines), log_odds, steps, type_log_odds, row
        )


def _compute_logit(probability: float) -> float:
    return math.log(max(probability, 1e-9) / max(1 - probability, 1e-9))


def _compute_increments(steps: dict[str, dict[str, float]], class_name: str) -> dict[str, float]:
    totals = [_compute_logit(step[class_name]) for step in steps.values()]
    return {name: total - previous for name, total, previous in zip(steps, totals, [0, *totals], strict=False)}


def _compare_types(types: TypePosterior, row: int) -> tuple[int, dict[str, float]]:
    """Find the likeliest type but a supernova, and the log-odds for a supernova against it from each factor."""
    other_type = 1 + int(types.probabilities[1:, row].argmax())
    return other_type, {
        name: math.log(max(factor[0, row], 1e-30) / max(factor[other_type, row], 1e-30))
        for name, factor in types.factors.items()
    }


def _format_type_evidence(probabilities: Array, other_type: int, log_odds: dict[str, float]) -> list[str]:
    if probabilities[0] >= _MIN_UNEXPLAINED_P_SN:
        return []
    others = sorted(zip(probabilities[1:].tolist(), TYPES[1:], strict=True), reverse=True)
    lines = [
        "Otherwise: " + ", ".join(f"{name} {_format_percent(p)}" for p, name in others if p >= 0.005) + ".",
        f"Before any evidence, the odds of {_TYPE_DESCRIPTIONS[other_type]} against a supernova are "
        f"{_format_factor(-log_odds['prior'])} to 1.",
    ]
    return lines + [
        f"{_TYPE_EVIDENCE_LABELS[name]} {_format_effect(-value)}."
        for name, value in sorted(log_odds.items(), key=lambda item: item[1])
        if name != "prior" and abs(value) >= _NEGLIGIBLE_LOG_ODDS
    ]


def _format_factor(log_odds: float) -> str:
    factor = math.exp(log_odds)
    return f"{factor:.1f}" if 1 <= factor < 10 else f"{float(f'{factor:.2g}'):,.10g}"


def _format_effect(log_odds: float) -> str:
    if abs(log_odds) < _NEGLIGIBLE_LOG_ODDS:
        return "barely moves the odds"
    return f"{'multiplies' if log_odds > 0 else 'divides'} the odds by {_format_factor(abs(log_odds))}"


def _compute_evidence_steps(pipeline: Pipeline, result: PipelineResult) -> dict[str, tuple[Array, Array]]:
    """Map each piece of evidence to the class probabilities after it, and to a mask of the rows that have it."""
    row_count, curves, final_probabilities = len(result.depth), result.transients.curves, result.probabilities
    all_rows = np.ones(row_count, bool)
    prior = pipeline.priors.build_for_rows(result.depth, create_nan_array(row_count)).compute_fractions()
    if not pipeline.model.uses_survey_depth:  # such a model cannot be evaluated on partial evidence
        return {"prior": (prior, all_rows), "evidence": (final_probabilities, all_rows)}
    if curves:
        result = pipeline(replace(result.transients, curves=None))
    hypotheses = result.hypotheses
    hosts = hypotheses.hosts.take(hypotheses.selected_index)
    redshift_only = Hosts.create_unknown(row_count).replace(redshift=hosts.redshift, redshift_err=hosts.redshift_err)
    has_host = np.bincount(hypotheses.weights.transient_index, hypotheses.hosts.is_known(), row_count) > 0
    return {
        "prior": (prior, all_rows),
        "discovery_mag": (result.priors.compute_fractions(), ~np.isnan(result.transients.discovery_mag)),
        "redshift": (
            pipeline.model.infer_classes(redshift_only, result.priors).probabilities,
            ~np.isnan(hosts.redshift),
        ),
        "host": (result.probabilities, has_host),
        "curve": (final_probabilities, curves.point_count > 0 if curves else ~all_rows),
    }


def _collect_row_details(result: PipelineResult) -> Iterator[dict[str, Any]]:
    """Collect, for each row, the values that the text needs and the output columns lack."""
    hypotheses, curves, row_count = result.hypotheses, result.transients.curves, len(result.depth)
    hosts, galaxy_index = hypotheses.hosts.take(hypotheses.selected_index), hypotheses.search.galaxy_index
    distance_mpc = create_nan_array(row_count)
    if result.catalog:
        distance_mpc[galaxy_index >= 0] = result.catalog.get_values("distance_mpc", galaxy_index[galaxy_index >= 0])
    details = {
        "limit_mag": hosts.limit_mag,
        "is_measured": hosts.is_measured(),
        "band_count": (~np.isnan(hosts.mags[: len(OPTICAL_BANDS)])).sum(axis=0),
        "distance_mpc": distance_mpc,
        "point_count": curves.point_count if curves else np.zeros(row_count),
        "is_past_peak": curves.is_past_peak if curves else np.zeros(row_count),
    }
    return pl.DataFrame(details).iter_rows(named=True)


def _format_host_status(details: dict[str, Any], row: dict[str, Any]) -> str:
    offset = "" if row["offset_arcsec"] is None else f", {row['offset_arcsec']:.1f}″ away"
    match row["host_status"]:
        case "found":
            return f"Host: {row['host_id']}{offset}, with probability {_format_percent(row['p_host'])}."
        case "given":
            return f"Host: {row['host_id'] or 'as given'}{offset}."
        case "no_position":
            return "Host: not looked for, since there is no position."
        case "lookup_failed":
            return "Host: unknown."
    if details["is_measured"]:
        return "Host: not in the catalogue, so the alert's nearest Pan-STARRS galaxy stands in for it."
    if math.isnan(details["limit_mag"]):
        return "Host: none in the catalogue, which says nothing of how faint it is."
    return f"Host: none listed, so it is probably fainter than r = {details['limit_mag']:.1f}."


def _format_host_summary(details: dict[str, Any], row: dict[str, Any]) -> list[str]:
    lines = [_format_host_status(details, row)]
    if row["message"]:
        lines.append(f"{row['message']}.")
    if row["redshift_source"]:
        source = _REDSHIFT_SOURCE_DESCRIPTIONS[row["redshift_source"]]
        lines.append(f"Redshift: {row['redshift_used']:.4f} ± {row['redshift_used_err']:.4f}, {source}.")
    if details["distance_mpc"] > 0:
        lines.append(f"Distance: {details['distance_mpc']:.1f} Mpc, from the catalogue.")
    if row["log_mass"] is not None:
        lines.append(
            f"Stellar mass: log M = {row['log_mass']:.2f} ± {row['log_mass_err']:.2f}. "
            f"Star formation: log SFR = {row['log_sfr']:.2f} ± {row['log_sfr_err']:.2f}."
        )
    return lines


def _format_evidence_steps(steps: dict[str, dict[str, float]], class_name: str, row: dict[str, Any]) -> list[str]:
    survey = "no survey named" if row["depth_used"] is None else f"a survey of depth {row['depth_used']:g}"
    lines = [f"With {survey}, {class_name} starts at {_format_percent(steps['prior'][class_name])}."]
    for evidence, increment in list(_compute_increments(steps, class_name).items())[1:]:
        label = _EVIDENCE_LABELS.get(evidence, evidence)
        lines.append(f"The {label} {_format_effect(increment)}, to {_format_percent(steps[evidence][class_name])}.")
    return lines


def _list_missing_inputs(details: dict[str, Any], row: dict[str, Any]) -> list[str]:
    is_missing = {
        "a spectroscopic redshift": row["redshift_source"] not in ("input", "catalog_spec"),
        "the survey's name or depth": row["depth_used"] is None,
        "the host's g, r and i magnitudes": details["band_count"] < 2 and details["is_measured"],
        "a deeper catalogue": not details["is_measured"] and not details["limit_mag"] >= DEEP_MAG,
        "its magnitude": (row["p_nova"] or 0) > 0.1
        and not {"curve", "discovery_mag"} & set(row["evidence"].split("+")),
        "a light curve": not details["point_count"],
        "points after the peak": details["point_count"] and not details["is_past_peak"],
    }
    missing_inputs = [description for description in is_missing if is_missing[description]]
    return [f"What would sharpen it: {'; '.join(missing_inputs)}."] if missing_inputs else []


def _format_percent(probability: float) -> str:
    return "over 99%" if probability > 0.995 else "under 1%" if probability < 0.005 else f"{probability:.0%}"
