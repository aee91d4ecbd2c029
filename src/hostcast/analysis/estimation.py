"""Estimate the class fractions of rows whose likelihoods are known, overall and in bins."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from hostcast.analysis.mixture import MixtureData, MixtureFit, fit_mixture, measure_misfit
from hostcast.inputs.transients import Transients
from hostcast.models.default import DefaultModel
from hostcast.numerics.arrays import Array
from hostcast.pipeline.depth_evidence import collect_depth_evidence
from hostcast.pipeline.inference import Pipeline
from hostcast.surveys.depth_likelihood import TRIAL_DEPTH, DepthLikelihood
from hostcast.transients.rates import RateModel

#: The error of the absolute magnitudes of Ia relative to those of the other classes. It matters where rows have
#: magnitudes; otherwise it is degenerate with the offsets of ``fit_mixture``.
_IA_ABS_MAG_ERR = 0.1
#: The error of the host term's log ratio of Ia to the rest in another sample: a constant, and a term for each
#: magnitude between that sample's depth and the training sample's. Hosts at other redshifts are selected and measured
#: differently: between FLEET's nearest and farthest supernovae alone, the mean log ratio drifts by about ±0.3.
_HOST_TERM_ERR, _HOST_TERM_ERR_PER_MAG = 0.03, 0.075
#: The largest spacing of the values of that error that are tried.
_MAX_HOST_TERM_STEP = 0.1
#: The factor on the rate model's selection width, so that a fitted selection can be sharper than the training sample's.
_SHARPENING_FACTOR = 0.5
#: The probability that a row is unrelated to its class and depth, as with a wrong redshift.
_OUTLIER_FRACTION = 0.002
#: Named depths that round to the same multiple of this are one survey.
_SURVEY_STEP_MAG = 0.5
#: A bin's calibration is smoothed with this many rows that follow the model.
_CALIBRATION_ROW_COUNT = 5
#: The reference rows at a redshift represent a sample's only if its depth is within this many magnitudes of theirs.
_MAX_CALIBRATED_DEPTH_OFFSET = 1.0


@dataclass(frozen=True, kw_only=True)
class RowLikelihoods:
    """The per-row inputs of the fit.

    Attributes
    ----------
    likelihood : ndarray, shape (2, 2, class_count, row_count, TRIAL_DEPTH.size)
        p(row | class, depth). The first axis is the rate model: as fitted, and with Ia fainter by their error. The
        second is with and without the host's evidence of class.
    has_magnitude : ndarray of bool, shape (row_count,)
    named_depth, redshift : ndarray, shape (row_count,)
        As given, or NaN.
    """

    likelihood: Array
    has_magnitude: Array
    named_depth: Array
    redshift: Array

    def take(self, rows: Array) -> Self:
        """Select the rows at the indices ``rows``."""
        return type(self)(
            likelihood=self.likelihood.take(rows, axis=-2),
            has_magnitude=self.has_magnitude[rows],
            named_depth=self.named_depth[rows],
            redshift=self.redshift[rows],
        )

    @classmethod
    def concatenate(cls, batches: Sequence[Self]) -> Self:
        """Join the rows of ``batches``."""
        return cls(
            likelihood=np.concatenate([batch.likelihood for batch in batches], axis=-2),
            has_magnitude=np.concatenate([batch.has_magnitude for batch in batches]),
            named_depth=np.concatenate([batch.named_depth for batch in batches]),
            redshift=np.concatenate([batch.redshift for batch in batches]),
        )

    @property
    def redshift_range(self) -> tuple[float, float]:
        """The interval that the rows may have been cut to. It is unbounded unless every row has a redshift."""
        if np.isnan(self.redshift).any():
            return 0, np.inf
        # The margin is the expected gap to a cut, and at least half a node of ln z.
        ln_redshift = np.log(self.redshift)
        margin = np.exp(max(np.ptp(ln_redshift) / max(len(ln_redshift) - 1, 1), 0.025))
        return float(self.redshift.min() / margin), float(self.redshift.max() * margin)


@dataclass(frozen=True, kw_only=True)
class Reference:
    """The labeled supernovae that a model was trained on, classified at its training depth.

    Attributes
    ----------
    probabilities : ndarray, shape (row_count, class_count)
    labels, bin_index : ndarray of int, shape (row_count,)
        ``bin_index`` is -1 outside every bin.
    redshift : ndarray, shape (row_count,)
    """

    probabilities: Array
    redshift: Array
    labels: Array
    bin_index: Array


@dataclass(frozen=True, kw_only=True)
class SampleFit:
    """The fit of a sample without bins.

    Attributes
    ----------
    mixture : MixtureFit
    named_depths, row_counts : ndarray, shape (survey_count,)
    misfit : float
        From ``measure_misfit``. Above 1 the sample misfits.
    """

    mixture: MixtureFit
    named_depths: Array
    row_counts: Array
    misfit: float


def compute_row_likelihoods(pipeline: Pipeline, model: DefaultModel, transients: Transients) -> RowLikelihoods:
    """Evaluate the rows of a batch that are neither invalid nor vetoed.

    Parameters
    ----------
    pipeline, model, transients
        As for ``collect_depth_evidence``. The depth of ``pipeline`` takes precedence over the rows'.

    Returns
    -------
    RowLikelihoods
    """
    evidence, rates = collect_depth_evidence(pipeline, model, transients), _sharpen_selection(model.rate_model)
    is_ia = np.array(rates.templates)[:, None] == "Ia"
    variants = [rates, replace(rates, abs_mags=rates.abs_mags + _IA_ABS_MAG_ERR * is_ia)]
    pair = evidence, evidence.average_host_classes()
    likelihood = np.array([[part.compute_likelihood(variant) for part in pair] for variant in variants], np.float32)
    return RowLikelihoods(
        likelihood=_add_outliers(likelihood),
        has_magnitude=evidence.has_magnitude,
        named_depth=transients.depth if pipeline.depth is None else np.full(len(transients.depth), pipeline.depth),
        redshift=transients.hosts.redshift,
    ).take(np.flatnonzero(evidence.is_valid))


def _sharpen_selection(rate_model: RateModel) -> RateModel:
    return replace(rate_model, selection_width_mag=_SHARPENING_FACTOR * rate_model.selection_width_mag)


def _add_outliers(densities: Array) -> Array:
    """Mix in the mean over the class and depth axes of ``densities``, whose shape is (..., class, any, depth)."""
    return densities + _OUTLIER_FRACTION * densities.mean(axis=(-3, -1), keepdims=True)


class FractionEstimator:
    """Fits samples that one model classifies.

    Parameters
    ----------
    model : DefaultModel
    """

    def __init__(self, model: DefaultModel) -> None:
        self._tables, self._training_depth = DepthLikelihood(_sharpen_selection(model.rate_model)), model.training_depth
        self._training_tables = DepthLikelihood(model.rate_model)
        # The variance of a logistic distribution is π² / 3 times its squared scale.
        self._training_width_mag = (
            model.rate_model.selection_width_mag * np.pi * ((1 - _SHARPENING_FACTOR**2) / 3) ** 0.5
        )
        self._is_ia = np.array(model.rate_model.templates) == "Ia"
        self._training_index = int(TRIAL_DEPTH.find_nearest(np.array(model.training_depth)))

    def fit_sample(self, rows: RowLikelihoods, class_counts: Array) -> SampleFit:
        """Fit the depths and fractions of a sample, and test the fit.

        Parameters
        ----------
        rows : RowLikelihoods
        class_counts : ndarray, shape (class_count,)
            Of the training set.

        Returns
        -------
        SampleFit
        """
        window = _integrate_bin(self._tables, *rows.redshift_range)[:, None]
        data = self._build_data(rows, np.zeros(len(rows.redshift), np.intp), window, class_counts[None])
        mixture = fit_mixture(data)
        misfit, row_counts = measure_misfit(data, mixture), np.bincount(data.survey_index)
        return SampleFit(mixture=mixture, named_depths=data.named_depths, row_counts=row_counts, misfit=misfit)

    def fit_bins(
        self,
        rows: RowLikelihoods,
        bin_index: Array,
        reference: Reference,
        sample_fit: SampleFit,
        redshift_edges: Sequence[float] = (),
    ) -> MixtureFit:
        """Fit the fractions of each bin, free of the training set's trend.

        Parameters
        ----------
        rows : RowLikelihoods
        bin_index : ndarray of int, shape (row_count,)
            -1 outside every bin.
        reference : Reference
        sample_fit : SampleFit
            The result of ``fit_sample`` for the same table.
        redshift_edges : sequence of float
            The edges, if the bins are of redshift.

        Returns
        -------
        MixtureFit
            With one bin for each distinct value of ``bin_index``, in increasing order.
        """
        indices, inverse = np.unique(bin_index, return_inverse=True)
        depth = float(sample_fit.mixture.depths[sample_fit.row_counts.argmax()])
        bins = [self._describe_bin(index, rows, reference, redshift_edges, depth) for index in indices]
        probabilities, training_counts = np.stack([pair[0] for pair in bins], 1), np.array([pair[1] for pair in bins])
        data = self._build_data(rows, inverse, probabilities, training_counts)
        ln_err = float(np.hypot(_HOST_TERM_ERR, _HOST_TERM_ERR_PER_MAG * (depth - self._training_depth)))
        fit, central_fit = _marginalize_host_error(data, ln_err)
        if sample_fit.misfit > 1:
            # Neither selection describes the sample, so the whole difference between their results is an error.
            free_fit = _marginalize_host_error(replace(data, is_misfit=True), ln_err)[0]
            fit = _add_systematic_error(
                _average_fits([fit, free_fit], np.full(2, 0.5)), free_fit.fractions - fit.fractions
            )
        if not rows.has_magnitude.any():
            return fit
        fainter = replace(data, likelihood=rows.likelihood[1, 0], selection_likelihood=rows.likelihood[1, 1])
        return _add_systematic_error(fit, fit_mixture(fainter).fractions - central_fit.fractions)

    def _describe_bin(
        self, index: int, rows: RowLikelihoods, reference: Reference, redshift_edges: Sequence[float], depth: float
    ) -> tuple[Array, Array]:
        """Return p(bin | class, depth) up to a factor, and the training counts of its likelihoods."""
        low, high = rows.redshift_range
        probabilities = _integrate_bin(self._tables, low, high, redshift_edges, index)
        class_count, is_near = len(probabilities), abs(depth - self._training_depth) < _MAX_CALIBRATED_DEPTH_OFFSET
        if redshift_edges and not is_near and np.isnan(rows.redshift).mean() < 0.5:
            class_counts = np.bincount(reference.labels, minlength=class_count)
            return probabilities, class_counts * probabilities[:, TRIAL_DEPTH.find_nearest(np.array(depth))]
        low, high = (low, high) if is_near else (0, np.inf)
        in_bin = (reference.bin_index == index) & ~((reference.redshift < low) | (reference.redshift > high))
        tables = self._training_tables
        prior = (tables.class_fractions * _integrate_bin(tables, low, high, redshift_edges, index))[
            :, self._training_index
        ]
        training_counts = np.bincount(reference.labels[in_bin], minlength=class_count)
        factors = _calibrate_bin(reference.probabilities[in_bin], training_counts, prior / prior.sum())
        return probabilities * factors[:, None], training_counts

    def _build_data(
        self, rows: RowLikelihoods, bin_index: Array, bin_probabilities: Array, training_counts: Array
    ) -> MixtureData:
        _, survey_index = np.unique(np.rint(rows.named_depth / _SURVEY_STEP_MAG), return_inverse=True)
        return MixtureData(
            likelihood=rows.likelihood[0, 0],
            selection_likelihood=rows.likelihood[0, 1],
            window_probabilities=_integrate_bin(self._tables, *rows.redshift_range)[:, None],
            is_ia=self._is_ia,
            has_magnitudes=bool(rows.has_magnitude.mean() > 0.5),
            survey_index=survey_index,
            bin_index=bin_index,
            named_depths=np.bincount(survey_index, rows.named_depth) / np.bincount(survey_index),
            bin_probabilities=bin_probabilities,
            training_counts=training_counts,
            training_depth=self._training_depth,
            training_width_mag=self._training_width_mag,
        )


def _marginalize_host_error(data: MixtureData, ln_err: float) -> tuple[MixtureFit, MixtureFit]:
    """Average fits over an error of standard deviation ``ln_err`` in the host term, and also return the one at 0.

    Each is weighted by how well its fractions describe the evidence other than the hosts. A linear estimate of the
    error would vanish where a fraction is near 0 or 1.
    """
    sigmas = np.linspace(-2, 2, 1 + 4 * int(np.ceil(ln_err / _MAX_HOST_TERM_STEP)))
    factors = np.exp(ln_err * sigmas[:, None] * data.is_ia)[..., None, None]
    fits = [fit_mixture(replace(data, bin_probabilities=data.bin_probabilities * factor)) for factor in factors]
    # The fits have already used that evidence once, so it gets half its weight.
    ln_weights = (np.array([fit.ln_posterior for fit in fits]) - sigmas**2) / 2
    return _average_fits(fits, np.exp(ln_weights - np.logaddexp.reduce(ln_weights))), fits[len(fits) // 2]


def _average_fits(fits: Sequence[MixtureFit], weights: Array) -> MixtureFit:
    """Compute the mean and covariance of a mixture of ``fits``. The other fields are those of the likeliest."""
    fractions = np.average([fit.fractions for fit in fits], axis=0, weights=weights)
    covariances = [_add_systematic_error(fit, fit.fractions - fractions).covariance for fit in fits]
    return replace(
        fits[int(weights.argmax())],
        fractions=fractions,
        covariance=np.average(covariances, axis=0, weights=weights),
        converged=bool(weights @ [fit.converged for fit in fits] > 0.9),
    )


def _add_systematic_error(fit: MixtureFit, shift: Array) -> MixtureFit:
    return replace(fit, covariance=fit.covariance + np.multiply.outer(shift, shift))


def _integrate_bin(
    tables: DepthLikelihood, low: float, high: float, edges: Sequence[float] = (), index: int = -1
) -> Array:
    """Compute p(low < z < high | class, depth), within bin ``index`` of the redshift ``edges`` or outside them all."""
    probabilities = tables.integrate_redshifts(low, high)
    if edges:
        bounds = np.clip(edges[index : index + 2] if index >= 0 else edges, low, high)
        inside = tables.integrate_redshifts(bounds[0], bounds[-1])
        probabilities = inside if index >= 0 else np.maximum(probabilities - inside, 1e-12)
    return _add_outliers(probabilities[:, None])[:, 0]


def _calibrate_bin(probabilities: Array, class_counts: Array, prior: Array) -> Array:
    """Find the divisor of each class's likelihood with which a fit to a labeled bin returns its ``class_counts``.

    ``probabilities`` are those of its rows, under the class fractions ``prior``. With few rows the divisors tend to
    be equal. Without them a fit would return the training set's trend.
    """
    probabilities = np.vstack([probabilities, np.tile(prior, (_CALIBRATION_ROW_COUNT, 1))])
    counts, weights = class_counts + _CALIBRATION_ROW_COUNT * prior, np.ones(len(prior))
    for _ in range(100):
        weights = counts / ((1 / (probabilities @ weights)) @ probabilities)
    return counts / (weights * prior) / counts.sum()
