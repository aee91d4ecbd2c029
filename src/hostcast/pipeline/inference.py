"""Process one batch of transients: associate hosts, classify under each host hypothesis, and marginalize."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import cast

import numpy as np

from hostcast.association.candidates import Association
from hostcast.association.hypotheses import HostHypotheses, build_host_hypotheses, match_given_hosts
from hostcast.association.posterior import HostPosterior
from hostcast.catalogs.schema import Catalog, GalaxySource
from hostcast.inputs.transients import Transients
from hostcast.lightcurves.network_inputs import build_curve_batches
from hostcast.models.base import Inference, Model, Priors
from hostcast.models.default import DefaultModel
from hostcast.models.storage import get_default_model, get_type_term
from hostcast.numerics.arrays import Array, create_nan_array, sum_by_group
from hostcast.pipeline.type_evidence import TypeEvidence, TypePosterior
from hostcast.surveys.priors import RowPriors, SurveyPriors, round_depth


@dataclass(frozen=True, kw_only=True)
class PipelineResult:
    """Everything that the pipeline computed for one batch.

    Attributes
    ----------
    transients : Transients
        The input, without the depth and discovery magnitude if the model uses neither.
    depth : ndarray, shape (row_count,)
        The survey depth used, or NaN if the prior averages over depths. ``Engine.classify_rows`` replaces it with the
        result of ``report_row_depths``.
    priors : RowPriors
    needs_association : ndarray of bool, shape (row_count,)
        Whether the host was searched for around the transient's position.
    catalog : Catalog or None
        The galaxies that were loaded; None if no row needed any.
    hypotheses : HostHypotheses
    inference : Inference
        For each row's selected host.
    probabilities : ndarray, shape (class_count, row_count)
        Marginalized over ``hypotheses``, and conditional on the transient being a supernova.
    types : TypePosterior
    """

    transients: Transients
    depth: Array
    priors: RowPriors
    needs_association: Array
    catalog: Catalog | None
    hypotheses: HostHypotheses
    inference: Inference
    probabilities: Array
    types: TypePosterior


@dataclass(frozen=True, kw_only=True)
class Pipeline:
    """The components that process a batch of transients.

    Attributes
    ----------
    model : Model
    priors : Priors
        From ``model.build_priors``.
    sn_fraction : float or None
        The prior fraction of supernovae. None selects each row's default.
    posterior : HostPosterior
    source : GalaxySource
    depth : float or None
        If set, it overrides the depth of every row.
    """

    model: Model
    priors: Priors
    sn_fraction: float | None
    posterior: HostPosterior
    source: GalaxySource
    depth: float | None

    def __call__(self, transients: Transients) -> PipelineResult:
        """Classify a batch.

        Parameters
        ----------
        transients : Transients
            Invalid and vetoed rows are processed too, and masked by ``ResultColumnBuilder``.

        Returns
        -------
        PipelineResult
            With one result for each transient.
        """
        row_count = len(transients.depth)
        priors, evidence = self.build_row_priors(transients)
        depth = evidence.depth
        if not self.model.uses_survey_depth:
            depth = np.full(row_count, np.nan)
            transients = replace(transients, depth=depth, discovery_mag=create_nan_array(row_count))
        given_hosts = transients.hosts
        needs_host_lookup = transients.has_host_position & ~given_hosts.has_photometry()
        needs_association = transients.has_position & ~needs_host_lookup & ~given_hosts.is_known()
        catalog, hypotheses = self._build_hypotheses(needs_association, needs_host_lookup, priors, evidence)
        types = evidence.marginalize(hypotheses, priors, self.sn_fraction)
        weight, curves = types.supernova_weight, None
        if not self.model.marginalizes_over_hosts:
            hypotheses, weight, curves = hypotheses.keep_selected(), np.ones(row_count), transients.curves
        rows = hypotheses.weights.transient_index
        inference = self.model.infer_classes(hypotheses.hosts, priors.take(rows), curves)
        probabilities = inference.probabilities
        if catalog is not None:
            probabilities = sum_by_group(rows, probabilities * weight, row_count)
            probabilities /= probabilities.sum(axis=0)
            inference = inference.take(hypotheses.selected_index)
        return PipelineResult(
            transients=transients,
            depth=depth,
            priors=priors,
            needs_association=needs_association,
            catalog=catalog,
            hypotheses=hypotheses,
            inference=inference,
            probabilities=probabilities,
            types=types,
        )

    def build_row_priors(self, transients: Transients) -> tuple[RowPriors, TypeEvidence]:
        """Apply the evidence that needs no host: the depth, and the discovery magnitude or the light curve.

        Parameters
        ----------
        transients : Transients

        Returns
        -------
        priors : RowPriors
            p(class, redshift) of a supernova.
        evidence : TypeEvidence
        """
        depth = round_depth(transients.depth if self.depth is None else np.full(len(transients.depth), self.depth))
        priors = survey_priors = self._survey_priors.build_for_rows(depth, transients.discovery_mag)
        curves = build_curve_batches(transients.curves) if transients.curves else []
        evidence = TypeEvidence.from_transients(get_type_term(self.model), transients, curves, depth, survey_priors)
        if not isinstance(self.model, DefaultModel):
            priors = self.priors.build_for_rows(depth, transients.discovery_mag)
        elif curves:
            weights = evidence.default_weights
            priors = self.model.condition_priors(
                self._survey_priors, priors, depth, curves, weights[0] / weights.sum(axis=0)
            )
        return priors, evidence

    @cached_property
    def _survey_priors(self) -> SurveyPriors:
        """The priors of the types. A published model's own ignore the survey, and would call distant supernovae AGN."""
        is_shared = isinstance(self.priors, SurveyPriors)
        return cast(SurveyPriors, self.priors) if is_shared else SurveyPriors(get_default_model(self.model).rate_model)

    def associate(
        self,
        transients: Transients,
        rows: Array,
        catalog: Catalog,
        priors: RowPriors,
        evidence: TypeEvidence | None = None,
    ) -> Association:
        """Compute the host posterior of some rows of a batch.

        Parameters
        ----------
        transients : Transients
            The batch.
        rows : ndarray of int
            The indices of the rows to associate, which must have positions.
        catalog : Catalog
            The galaxies around them.
        priors : RowPriors
        evidence : TypeEvidence, optional
            Both are from ``build_row_priors``, for the whole batch.

        Returns
        -------
        Association
            Its transient indices refer to ``rows``.
        """
        positions, hosts = transients.positions, transients.hosts
        association = self.posterior.associate(
            catalog,
            positions.ra[rows],
            positions.dec[rows],
            hosts.redshift[rows],
            hosts.redshift_err[rows],
            priors.take(rows),
        )
        return (evidence or self.build_row_priors(transients)[1]).add_novae(association, rows, catalog, priors)

    def _build_hypotheses(
        self, needs_association: Array, needs_host_lookup: Array, priors: RowPriors, evidence: TypeEvidence
    ) -> tuple[Catalog | None, HostHypotheses]:
        """Search around the transient where ``needs_association``, and at the host where ``needs_host_lookup``."""
        transients = evidence.transients
        if not (needs_association | needs_host_lookup).any():
            return None, HostHypotheses.from_given_hosts(transients.hosts)
        rows, lookup_rows = np.flatnonzero(needs_association), np.flatnonzero(needs_host_lookup)
        positions = transients.positions
        host_ra, host_dec = positions.host_ra[lookup_rows], positions.host_dec[lookup_rows]
        catalog = self.source.load_near(
            np.concatenate([positions.ra[rows], host_ra]), np.concatenate([positions.dec[rows], host_dec])
        )
        searches = [(rows, self.associate(transients, rows, catalog, priors, evidence))] if len(rows) else []
        if len(lookup_rows):
            matches = match_given_hosts(catalog, host_ra, host_dec, positions.offset_arcsec[lookup_rows])
            searches.append((lookup_rows, matches))
        return catalog, build_host_hypotheses(transients.hosts, catalog, searches, transients.neighbors)
