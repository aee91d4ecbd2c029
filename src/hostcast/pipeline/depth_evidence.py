"""Each row's likelihood for every class and trial depth, from all the evidence that the pipeline uses."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from hostcast.galaxies.hosts import Hosts, Photometry
from hostcast.galaxies.redshifts import (
    TRIAL_LN_REDSHIFT,
    QuadratureNodes,
    build_grid_nodes,
    build_measured_nodes,
    needs_redshift_grid,
)
from hostcast.inputs.transients import Transients
from hostcast.lightcurves.network_inputs import CurveInputs, build_curve_batches
from hostcast.models.curve_redshifts import TRIAL_INTERPOLATION
from hostcast.models.default import DefaultModel
from hostcast.models.host_term import compute_fraction_fainter
from hostcast.models.light_curve_term import combine_with_prior
from hostcast.numerics.arrays import Array, sum_by_group
from hostcast.pipeline.inference import Pipeline, PipelineResult
from hostcast.sky.cosmology import compute_distance_modulus
from hostcast.surveys.depth_likelihood import DepthLikelihood
from hostcast.surveys.priors import tabulate_curve_prior
from hostcast.transients.rates import LN_REDSHIFT, RateModel


@dataclass(frozen=True, kw_only=True)
class DepthEvidence:
    """A batch's evidence on class and depth, before any rate model is applied.

    Attributes
    ----------
    result : PipelineResult
        The batch, classified with no depth.
    redshift_likelihood : ndarray, shape (class_count, row_count, LN_REDSHIFT.size)
        p(host and measured redshift | class, z), summed over the host hypotheses, up to a factor for each row.
    curves : list of (CurveInputs, ndarray)
        Batches of the light curves that the model reads, each with the outputs of its network.
    """

    result: PipelineResult
    redshift_likelihood: Array
    curves: list[tuple[CurveInputs, Array]]

    @property
    def is_valid(self) -> Array:
        """Whether each row is neither invalid nor vetoed."""
        transients = self.result.transients
        return ~np.isin(np.arange(len(transients.depth)), [*transients.row_errors, *transients.vetoes])

    @property
    def has_magnitude(self) -> Array:
        """Whether each row has a discovery magnitude or a light curve."""
        has_magnitude = ~np.isnan(self.result.transients.discovery_mag)
        for inputs, _ in self.curves:
            has_magnitude[inputs.rows] = True
        return has_magnitude

    def average_host_classes(self) -> Self:
        """Average ``redshift_likelihood`` over classes, so that the hosts constrain only the redshift."""
        prior = self.result.priors.get_tables()
        average = np.einsum("crz,crz->rz", self.redshift_likelihood, prior / prior.sum(axis=0))
        return replace(self, redshift_likelihood=np.broadcast_to(average, prior.shape))

    def compute_likelihood(self, rate_model: RateModel) -> Array:
        """Compute p(row | class, depth).

        Parameters
        ----------
        rate_model : RateModel
            The model's, or a perturbation of it.

        Returns
        -------
        ndarray, shape (class_count, row_count, TRIAL_DEPTH.size)
            Scaled to a maximum of 1 for each row.
        """
        tables, transients = DepthLikelihood(rate_model), self.result.transients
        likelihood = tables.evaluate_rows(self.redshift_likelihood, transients.discovery_mag)
        for inputs, outputs in self.curves:
            likelihood[:, inputs.rows] = tables.evaluate_curves(self._compute_peak_weight(rate_model, inputs, outputs))
        likelihood += 1e-300
        return likelihood / likelihood.max(axis=(0, 2), keepdims=True)

    def _compute_peak_weight(self, rate_model: RateModel, inputs: CurveInputs, outputs: Array) -> Array:
        """Compute p(class, peak | curve, host) before selection: (class_count, curve_count, CURVE_PEAK_MAG.size)."""
        ln_counts, redshift_prior = tabulate_curve_prior(rate_model)
        density, mag_weight = combine_with_prior(outputs, inputs.brightest_mag, ln_counts[:, None], redshift_prior)
        # ``density`` is a function of z times ``mag_weight @ redshift_prior``. Sum over z instead of over the peak.
        by_redshift = self.redshift_likelihood[:, inputs.rows] * density / (mag_weight @ redshift_prior)
        return mag_weight * (by_redshift @ redshift_prior.mT)


def collect_depth_evidence(pipeline: Pipeline, model: DefaultModel, transients: Transients) -> DepthEvidence:
    """Find each row's hosts without assuming a depth, and evaluate the host and light-curve terms.

    Parameters
    ----------
    pipeline : Pipeline
        Its ``depth`` and ``sn_fraction`` are ignored.
    model : DefaultModel
        That of ``pipeline``.
    transients : Transients
        A few thousand rows at most, since each takes about 20 kB. Their depths are ignored.

    Returns
    -------
    DepthEvidence
    """
    row_count = len(transients.depth)
    result = replace(pipeline, depth=None, sn_fraction=None)(replace(transients, depth=np.full(row_count, np.nan)))
    weights = result.hypotheses.weights
    likelihood = _compute_host_likelihood(model, result.hypotheses.hosts)
    # A hypothesis's weight is its posterior under ``result.priors``. Dividing by its marginal removes that prior.
    marginal = np.einsum("chz,chz->h", likelihood, result.priors.take(weights.transient_index).get_tables())
    likelihood *= (result.types.supernova_weight / (marginal + 1e-100))[:, None]
    redshift_likelihood = np.zeros((len(likelihood), row_count, LN_REDSHIFT.size))
    for by_row, by_hypothesis in zip(redshift_likelihood, likelihood, strict=True):
        np.add.at(by_row, weights.transient_index, by_hypothesis)
    curves = []
    if transients.curves is not None and model.light_curve_term is not None:
        batches = build_curve_batches(transients.curves)
        curves = [(batch, model.light_curve_term.compute_outputs(batch)) for batch in batches]
    return DepthEvidence(result=result, redshift_likelihood=redshift_likelihood, curves=curves)


def _compute_host_likelihood(model: DefaultModel, hosts: Hosts) -> Array:
    """Compute p(host, its redshift | class, z) on ``LN_REDSHIFT``, up to a factor for each of ``hosts``."""
    photometry = Photometry.from_hosts(hosts)
    nodes = QuadratureNodes.concatenate(build_measured_nodes(hosts))
    values = _evaluate_nodes(model, hosts, photometry, nodes)
    lower_index, fraction = LN_REDSHIFT.locate(np.log(nodes.redshift))
    cell_index = np.concatenate([nodes.host_index * LN_REDSHIFT.size + lower_index + step for step in (0, 1)])
    likelihood = sum_by_group(
        cell_index, np.hstack([values * (1 - fraction), values * fraction]), len(hosts) * LN_REDSHIFT.size
    ).reshape(len(values), len(hosts), LN_REDSHIFT.size)
    if len(rows := np.flatnonzero(needs_redshift_grid(hosts))):
        hosts, photometry = hosts.take(rows), photometry.take(rows)
        nodes = build_grid_nodes(model.photoz_network, hosts, photometry, np.ones((TRIAL_LN_REDSHIFT.size, len(rows))))
        coarse = np.zeros((len(likelihood), len(rows), TRIAL_LN_REDSHIFT.size))
        node_index = TRIAL_LN_REDSHIFT.find_nearest(np.log(nodes.redshift))
        coarse[:, nodes.host_index, node_index] = _evaluate_nodes(model, hosts, photometry, nodes)
        likelihood[:, rows] = coarse @ TRIAL_INTERPOLATION
    return likelihood


def _evaluate_nodes(model: DefaultModel, hosts: Hosts, photometry: Photometry, nodes: QuadratureNodes) -> Array:
    """Compute the weight times the host term at each of ``nodes``, with shape (class_count, node_count)."""
    term, node_hosts = model.host_term, hosts.take(nodes.host_index)
    likelihood = nodes.weight * term(node_hosts, photometry.take(nodes.host_index), nodes.redshift)[1]
    # The host term is a ratio between classes. That a host was not detected is also evidence of distance.
    rows = np.flatnonzero(~np.isnan(node_hosts.limit_mag) & ~node_hosts.is_known())
    limit_abs_mag = node_hosts.limit_mag[rows] - compute_distance_modulus(nodes.redshift[rows])
    likelihood[:, rows] *= term.fractions @ compute_fraction_fainter(
        term.host_luminosity_parameters[..., None], limit_abs_mag
    )
    return likelihood
