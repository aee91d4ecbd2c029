"""The default classifier: the survey's prior times the host's likelihood, summed over redshift."""

from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from hostcast.association.priors import AssociationPriors, build_association_priors
from hostcast.galaxies.hosts import Hosts, Photometry
from hostcast.galaxies.properties import ABS_MAG_RANGE
from hostcast.galaxies.redshifts import (
    TRIAL_LN_REDSHIFT,
    QuadratureNodes,
    build_grid_nodes,
    build_measured_nodes,
    compute_trial_likelihood,
    needs_redshift_grid,
    needs_single_node,
)
from hostcast.lightcurves.events import Curves
from hostcast.lightcurves.network_inputs import CurveInputs
from hostcast.models.base import Inference
from hostcast.models.curve_redshifts import CurveQuadrature
from hostcast.models.host_term import HostTerm
from hostcast.models.light_curve_term import LightCurveTerm
from hostcast.models.photometric_redshifts import merge_trial_nodes
from hostcast.models.type_term import TypeTerm
from hostcast.numerics.arrays import Array, sum_by_group
from hostcast.numerics.mlp import Network
from hostcast.surveys.priors import RowPriors, SurveyPriors
from hostcast.transients.rates import LN_REDSHIFT, RateModel
from hostcast.transients.taxonomy import Taxonomy

_DEX_PER_LN_REDSHIFT = 2 / float(np.log(10))
_MIN_DEDUPLICATED_ROW_COUNT = 16
#: The trial grids of this many rows stay in the CPU cache.
_BLOCK_ROW_COUNT = 4096
#: The probability that a curve is unlike any in training, and so is uninformative.
_CURVE_OUTLIER_PROBABILITY = 1e-4
_MAX_TRAINED_REDSHIFT = 1.2
_MAX_TRAINED_COLOR_MAG = 2.0
#: The indices, in (log mass, log SFR, absolute r, redshift), of the values that ``Inference`` reports.
_REPORTED_INDICES = [0, 1, 3]


@dataclass(frozen=True, kw_only=True)
class DefaultModel:
    """p(class | host) ∝ Σ_z p(class, z | survey) · p(host | z) · p(class | host at z) / p(class).

    A light curve replaces the first factor by p(class, z | survey, curve). The class implements ``Model``.

    Attributes
    ----------
    rate_model : RateModel
        Gives p(class, z | survey).
    host_term : HostTerm
        Gives p(class | host at z) / p(class).
    photoz_network : Network
        Gives p(host | z).
    association_parameters : ndarray, shape (6,)
        The argument of ``build_association_priors``.
    training_depth : float
        The depth of the labeled sample, as a peak r magnitude.
    light_curve_term : LightCurveTerm or None
        None for a model that takes no light curves.
    type_term : TypeTerm or None
        Separates supernovae from other types. None stands for the bundled one.
    redshift_quantiles : tuple of float
        See ``merge_trial_nodes``. If empty, the host term is evaluated at every trial redshift.
    """

    uses_survey_depth: ClassVar[bool] = True
    marginalizes_over_hosts: ClassVar[bool] = True
    decline_reasons: ClassVar[tuple[str, ...]] = ()

    rate_model: RateModel = field(metadata={"key": "population"})
    host_term: HostTerm = field(metadata={"key": "host_term"})
    photoz_network: Network = field(metadata={"key": "photoz_network"})
    association_parameters: Array = field(metadata={"key": "association"})
    training_depth: float = field(metadata={"key": "training_depth"})
    light_curve_term: LightCurveTerm | None = field(default=None, metadata={"key": "curve_term"})
    type_term: TypeTerm | None = field(default=None, metadata={"key": "type_term"})
    redshift_quantiles: tuple[float, ...] = field(default=(), metadata={"key": "redshift_quantiles"})

    @property
    def taxonomy(self) -> Taxonomy:
        """The host term's class tree."""
        return self.host_term.taxonomy

    @property
    def association_priors(self) -> AssociationPriors:
        """The fitted priors of host association."""
        return build_association_priors(self.association_parameters)

    @property
    def supports_light_curves(self) -> bool:
        """Whether the model has a light-curve term."""
        return self.light_curve_term is not None

    def build_priors(self, fractions: Array) -> SurveyPriors:
        """Build priors that depend on each row's depth and discovery magnitude.

        Parameters
        ----------
        fractions : ndarray, shape (class_count,)
            The sample's class fractions. NaN leaves a class to ``rate_model``.

        Returns
        -------
        SurveyPriors
        """
        return SurveyPriors(self.rate_model, fractions)

    def condition_priors(
        self, priors: SurveyPriors, row_priors: RowPriors, depth: Array, curves: list[CurveInputs], p_supernova: Array
    ) -> RowPriors:
        """Condition each row's prior on its light curve.

        Parameters
        ----------
        priors : SurveyPriors
        row_priors : RowPriors
            From ``priors.build_for_rows``.
        depth, p_supernova : ndarray, shape (row_count,)
            ``p_supernova`` is as for ``RowPriors.add_curve_tables``.
        curves : list of CurveInputs

        Returns
        -------
        RowPriors
            Rows without points keep their tables.
        """
        if self.light_curve_term is None or not curves:
            return row_priors
        rows = np.concatenate([batch.rows for batch in curves])
        density, start = np.empty((len(self.taxonomy.leaves), len(rows), LN_REDSHIFT.size), np.float32), 0
        for batch in curves:
            posterior = self.light_curve_term.compute_posterior(batch, *priors.build_for_curves(depth[batch.rows]))
            outliers = _CURVE_OUTLIER_PROBABILITY * row_priors.take(batch.rows).get_tables()
            np.add(posterior, outliers, out=density[:, start : (start := start + len(batch.rows))])
        return row_priors.add_curve_tables(rows, density, p_supernova[rows].astype(np.float32))

    def infer_classes(self, hosts: Hosts, priors: RowPriors, curves: Curves | None = None) -> Inference:
        """Compute class probabilities and host properties, marginalized over redshift.

        Parameters
        ----------
        hosts : Hosts
        priors : RowPriors
            From ``condition_priors``, for rows that have light curves.
        curves : None
            Unused.

        Returns
        -------
        Inference
            No row is declined.
        """
        # Deduplicate rows that have no host measurement or redshift: their result depends only on
        # (table_index, limit_mag), which is packed into one integer. Every other row gets a unique negative key.
        is_unmeasured = np.isnan(hosts.redshift) & ~hosts.is_measured()
        if np.count_nonzero(is_unmeasured) < _MIN_DEDUPLICATED_ROW_COUNT:
            return self._infer_rows(hosts, priors)
        packed_keys = priors.table_index << 32 | hosts.limit_mag.astype(np.float32).view(np.uint32)
        keys = np.where(is_unmeasured, packed_keys, -1 - np.arange(len(hosts)))
        _, rows, inverse = np.unique(keys, return_index=True, return_inverse=True)
        return self._infer_rows(hosts.take(rows), priors.take(rows)).take(inverse)

    def _infer_rows(self, hosts: Hosts, priors: RowPriors) -> Inference:
        """Integrate each row over redshift, by the method that suits what constrains it."""
        methods = self._integrate_nodes, self._integrate_intervals, self._integrate_curves
        method_index = needs_redshift_grid(hosts).view(np.int8) * bool(self.redshift_quantiles)
        if method_index.any():
            method_index &= hosts.is_measured()  # otherwise the posterior is too broad for a few intervals
        if priors.first_curve_table is not None:
            method_index[(priors.table_index >= priors.first_curve_table) & ~needs_single_node(hosts)] = 2
        if method_index.min(initial=2) >= (highest_index := method_index.max(initial=0)):
            return methods[highest_index](hosts, priors)
        groups = [(np.flatnonzero(method_index == index), method) for index, method in enumerate(methods)]
        parts = [integrate(hosts.take(rows), priors.take(rows)) for rows, integrate in groups if len(rows)]
        return Inference.concatenate(parts).take(np.argsort(np.argsort(method_index, kind="stable")))

    def _integrate_intervals(self, hosts: Hosts, priors: RowPriors) -> Inference:
        if len(hosts) > _BLOCK_ROW_COUNT:
            blocks = np.array_split(np.arange(len(hosts)), -(-len(hosts) // _BLOCK_ROW_COUNT))
            return Inference.concatenate(
                [self._integrate_intervals(hosts.take(rows), priors.take(rows)) for rows in blocks]
            )
        photometry = Photometry.from_hosts(hosts)
        nodes, class_mass = merge_trial_nodes(
            compute_trial_likelihood(self.photoz_network, hosts, photometry),
            priors.sample_classes_on_grid(TRIAL_LN_REDSHIFT.nodes),
            self.redshift_quantiles,
        )
        return self._apply_host_term(hosts, photometry, nodes, class_mass)[0]

    def _integrate_nodes(self, hosts: Hosts, priors: RowPriors) -> Inference:
        photometry = Photometry.from_hosts(hosts)
        nodes = self._build_redshift_nodes(hosts, photometry, priors)
        class_density = priors.take(nodes.host_index).compute_class_density(np.log(nodes.redshift))
        return self._apply_host_term(hosts, photometry, nodes, class_density)[0]

    def _integrate_curves(self, hosts: Hosts, priors: RowPriors) -> Inference:
        photometry = Photometry.from_hosts(hosts)
        quadrature = CurveQuadrature.from_density(priors.get_tables(), hosts, photometry, self.photoz_network)
        inference, joint = self._apply_host_term(hosts, photometry, quadrature.nodes, quadrature.class_mass)
        inference.means[2], inference.errs[2] = quadrature.estimate_redshifts(joint)
        return inference

    def _apply_host_term(
        self, hosts: Hosts, photometry: Photometry, nodes: QuadratureNodes, class_density: Array
    ) -> tuple[Inference, Array]:
        """Sum the host term times ``class_density`` over each row's ``nodes``, and also return those products."""
        host_index = nodes.host_index
        is_one_to_one = len(host_index) == len(hosts) and bool((host_index[1:] > host_index[:-1]).all())
        inputs = (hosts, photometry) if is_one_to_one else (hosts.take(host_index), photometry.take(host_index))
        properties, likelihood = self.host_term(*inputs, nodes.redshift)
        joint = class_density * likelihood * nodes.weight
        values = np.vstack([properties.values[:3], nodes.redshift])
        distance_err = _DEX_PER_LN_REDSHIFT * nodes.ln_spread
        variances = np.vstack([properties.errs[:2] ** 2 + distance_err**2, (nodes.ln_spread * nodes.redshift) ** 2])
        if is_one_to_one:
            probabilities, means = joint / joint.sum(axis=0, dtype=np.float64), values.astype(np.float64)
        else:
            probabilities, means, variances = _marginalize_nodes(host_index, len(hosts), joint, values, variances)
        abs_r, redshift = means[2], means[3]
        is_outside = (abs_r < ABS_MAG_RANGE[0]) | (abs_r > ABS_MAG_RANGE[1]) | (redshift > _MAX_TRAINED_REDSHIFT)
        is_outside |= np.abs(photometry.colors).max(axis=0) > _MAX_TRAINED_COLOR_MAG
        return Inference(
            probabilities=probabilities,
            means=means[_REPORTED_INDICES],
            errs=np.sqrt(variances),
            outside_training=is_outside,
            decline_code=np.zeros(len(hosts), int),
        ), joint

    def _build_redshift_nodes(self, hosts: Hosts, photometry: Photometry, priors: RowPriors) -> QuadratureNodes:
        """Place nodes about each precise redshift, and on the trial grid for the other rows."""
        node_batches = build_measured_nodes(hosts)
        grid_rows = np.flatnonzero(needs_redshift_grid(hosts))
        if len(grid_rows):
            prior = priors.take(grid_rows).sample_on_grid(TRIAL_LN_REDSHIFT.nodes)
            nodes = build_grid_nodes(self.photoz_network, hosts.take(grid_rows), photometry.take(grid_rows), prior)
            node_batches.append(nodes.replace(host_index=grid_rows[nodes.host_index]))
        return QuadratureNodes.concatenate(node_batches)


def _marginalize_nodes(
    host_index: Array, host_count: int, joint: Array, values: Array, variances: Array
) -> tuple[Array, Array, Array]:
    """Sum each host's nodes into class probabilities, the means of ``values``, and the reported values' variances."""
    weight = joint.sum(axis=0, dtype=np.float64)
    total = np.bincount(host_index, weight, host_count)
    weight = weight / total[host_index]
    means = sum_by_group(host_index, values * weight, host_count)
    variances += (values[_REPORTED_INDICES] - means[_REPORTED_INDICES].take(host_index, axis=1)) ** 2
    return (
        sum_by_group(host_index, joint, host_count) / total,
        means,
        sum_by_group(host_index, variances * weight, host_count),
    )
