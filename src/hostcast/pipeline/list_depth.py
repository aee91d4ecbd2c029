"""Fit the depth of a list to a sample of its rows, and apply it to a pipeline."""

from dataclasses import dataclass, field, fields, replace
from functools import cached_property

import numpy as np

from hostcast.inputs.transients import Transients
from hostcast.lightcurves.points import convert_to_mag
from hostcast.models.default import DefaultModel
from hostcast.numerics.arrays import Array, fill_nan
from hostcast.pipeline.depth_evidence import DepthEvidence, collect_depth_evidence
from hostcast.pipeline.inference import Pipeline, PipelineResult
from hostcast.pipeline.type_evidence import TypeEvidence
from hostcast.surveys.depth_fit import DepthFit, fit_depths
from hostcast.surveys.depth_likelihood import DepthLikelihood
from hostcast.surveys.priors import DEFAULT_DEPTH_PRIOR, RowPriors, SurveyPriors, round_depth
from hostcast.transients.rates import LN_REDSHIFT

#: Upper bound on the rows that a fit reads. They measure one depth to about 0.03 mag.
SAMPLE_ROW_COUNT = 1000
#: A named depth is tested against this many rows or more.
MIN_TESTED_ROW_COUNT = 20
#: Upper bound on the named depths that are tested, most frequent first.
_MAX_TESTED_DEPTH_COUNT = 4
#: The shift in mean ln z that a depth about 1.3 mag off causes.
_SCREEN_LN_REDSHIFT = 0.5


@dataclass(frozen=True, kw_only=True)
class ListDepth:
    """The depths inferred from a list. It is small, so it can be pickled for a worker.

    Attributes
    ----------
    name_depths : tuple of float
        The values of ``Transients.depth_from_name`` that the list does not contradict.
    fit : DepthFit or None
        Of the other rows that name no depth. None if there are fewer than two, which keep the default prior.
    notes : tuple of str
        Sentences for the user on the depths that were inferred.
    warnings : tuple of str
        A sentence for each named depth that ``DepthFit.rejects_depth`` rejects.
    """

    name_depths: tuple[float, ...] = ()
    fit: DepthFit | None = None
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()

    def apply(self, pipeline: Pipeline) -> Pipeline:
        """Copy ``pipeline``, so that a row that names no depth gets that of its name, or else the fitted one."""
        if not (self.fit or self.name_depths) or not isinstance(pipeline.priors, SurveyPriors):
            return pipeline
        components = {entry.name: getattr(pipeline, entry.name) for entry in fields(Pipeline)}
        if self.fit and self.fit.depth is None:
            components["priors"] = pipeline.priors.replace_depth_weights(self.fit.weights)
        return _ListPipeline(**components, list_depth=self)

    def fill_depths(self, transients: Transients) -> Array:
        """Give each row that names no depth that of its name, or else the single fitted depth, or else NaN."""
        depth = transients.depth
        if self.name_depths:
            name_depth = transients.depth_from_name
            depth = fill_nan(depth, np.where(np.isin(name_depth, self.name_depths), name_depth, np.nan))
        return fill_nan(depth, self.fit.depth) if self.fit and self.fit.depth else depth


@dataclass(frozen=True, kw_only=True)
class _ListPipeline(Pipeline):
    """Treats an inferred depth as if the row had named it, so that one row can be reproduced."""

    list_depth: ListDepth

    def build_row_priors(self, transients: Transients) -> tuple[RowPriors, TypeEvidence]:
        return super().build_row_priors(replace(transients, depth=self.list_depth.fill_depths(transients)))


def report_row_depths(pipeline: Pipeline, result: PipelineResult) -> Array:
    """Compute the output column ``depth_used``.

    Parameters
    ----------
    pipeline : Pipeline
    result : PipelineResult
        Of ``pipeline``.

    Returns
    -------
    ndarray, shape (row_count,)
        A value of ``round_depth`` for a row that was classified at one depth, and NaN under the default prior. A row
        that was averaged over fitted weights has its posterior mean plus 0.01, which is no such value: no single depth
        reproduces that row, so a later run must fit the list again.
    """
    priors = pipeline.priors
    if not isinstance(priors, SurveyPriors) or priors.depth_weights is DEFAULT_DEPTH_PRIOR:
        return result.depth
    mag, curves = result.transients.discovery_mag, result.transients.curves
    if curves is not None:
        mag = fill_nan(mag, convert_to_mag(np.where(curves.point_count > 0, curves.peak_flux, np.nan)))
    return fill_nan(result.depth, (priors.estimate_depths(result.inference.means[2], mag) + 0.01).round(2))


def fit_list_depth(pipeline: Pipeline, sample: Transients, *, is_screened: bool = False) -> ListDepth:
    """Infer the depth of the rows that name none, and test the depths that are named.

    Parameters
    ----------
    pipeline : Pipeline
        With the default prior over depths.
    sample : Transients
        At most ``SAMPLE_ROW_COUNT`` rows.
    is_screened : bool
        Whether to test a named depth only if the given redshifts are unusual for it, which saves a fit.

    Returns
    -------
    ListDepth
        Empty for a model that uses no depth.
    """
    model, priors = pipeline.model, pipeline.priors
    if not isinstance(model, DefaultModel) or not isinstance(priors, SurveyPriors):
        return ListDepth()
    named_depth = round_depth(sample.depth if pipeline.depth is None else np.full(len(sample.depth), pipeline.depth))
    is_unnamed, fitter = np.isnan(named_depth), _SampleFitter(pipeline, model, priors, sample)
    warnings = tuple(
        f"A depth of {depth:g} does not fit these rows, which have {_format_depths(fit)}: "
        "check the survey or depth, or give neither."
        for depth in _list_tested_depths(named_depth)
        if not is_screened or _has_unusual_redshifts(priors, depth, sample.hosts.redshift[named_depth == depth])
        if (fit := fitter.fit_rows(named_depth == depth)) and fit.rejects_depth(depth)
    )
    if not is_unnamed.any():
        return ListDepth(warnings=warnings)
    name_depth = np.where(is_unnamed, sample.depth_from_name, np.nan)
    # A long list measures its depth better than its names do: ZTF's names are also those of its bright survey.
    contradicted_depths = [
        depth
        for depth in _list_tested_depths(name_depth)
        if (fit := fitter.fit_rows(name_depth == depth)) and (fit.depth is not None or fit.rejects_depth(depth))
    ]
    name_depths = np.setdiff1d(name_depth[~np.isnan(name_depth)], contradicted_depths).tolist()
    notes = [f"The form of the names gives a depth of {depth:g}." for depth in name_depths]
    if fit := fitter.fit_rows(is_unnamed & ~np.isin(name_depth, name_depths)):
        notes.append(f"No survey was named. A fit to {fit.row_count:,} rows gives {_format_depths(fit)}.")
    return ListDepth(name_depths=tuple(name_depths), fit=fit, notes=tuple(notes), warnings=warnings)


@dataclass(frozen=True)
class _SampleFitter:
    """Fits depths to subsets of ``sample``, whose likelihood it computes once, when it is first needed."""

    pipeline: Pipeline
    model: DefaultModel
    priors: SurveyPriors
    sample: Transients
    _fits: dict[bytes, DepthFit] = field(default_factory=dict)

    @cached_property
    def _evidence(self) -> tuple[DepthEvidence, Array]:
        evidence = collect_depth_evidence(self.pipeline, self.model, self.sample)
        return evidence, evidence.compute_likelihood(self.model.rate_model)

    def fit_rows(self, is_member: Array) -> DepthFit | None:
        """Fit the members that are valid and probably supernovae, or return None if there are fewer than two."""
        if is_member.sum() < 2:
            return None
        evidence, likelihood = self._evidence
        rows = np.flatnonzero(is_member & evidence.is_valid & (evidence.result.types.probabilities[0] > 0.5))
        if len(rows) >= 2 and rows.tobytes() not in self._fits:
            tables = DepthLikelihood(self.model.rate_model)
            fractions = self.priors.complete_class_fractions(tables.class_fractions)
            self._fits[rows.tobytes()] = fit_depths(
                likelihood[:, rows], tables, fractions, self.sample.hosts.redshift[rows], evidence.has_magnitude[rows]
            )
        return self._fits.get(rows.tobytes())


def _list_tested_depths(depth: Array) -> list[float]:
    """List the commonest values of ``depth`` that enough rows have to be tested."""
    if len(depth) < MIN_TESTED_ROW_COUNT:
        return []
    depths, row_counts = np.unique_counts(depth[~np.isnan(depth)])
    order = np.argsort(-row_counts, kind="stable")[:_MAX_TESTED_DEPTH_COUNT]
    return list(depths[order][row_counts[order] >= MIN_TESTED_ROW_COUNT].tolist())


def _has_unusual_redshifts(priors: SurveyPriors, depth: float, redshift: Array) -> bool:
    """Test whether the mean ln z of the given redshifts is far from that of a survey of ``depth``."""
    if len(redshift := redshift[redshift > 0]) < MIN_TESTED_ROW_COUNT:
        return False
    expected = np.average(LN_REDSHIFT.nodes, weights=priors.build_for_depth(depth).get_tables().sum(axis=(0, 1)))
    return bool(abs(np.log(redshift).mean() - expected) > _SCREEN_LN_REDSHIFT)


def _format_depths(fit: DepthFit) -> str:
    low, high = fit.depth_range
    if fit.depth is not None:
        return f"a depth of {fit.depth:g}"
    return f"depths mostly near {low:g}" if low == high else f"depths mostly from {low:g} to {high:g}"
