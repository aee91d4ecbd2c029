"""Sum over hosts and types together.

Association weights each host by one redshift density, the proposal, which allows for every type. Each type then
replaces the proposal by its own density, and multiplies in what the host says of it. The proposal uses the default
fraction of supernovae, so another ``sn_fraction`` rescales the odds exactly.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from hostcast.association.candidates import Association
from hostcast.association.hypotheses import HostHypotheses
from hostcast.catalogs.schema import SPECTROSCOPIC_ERR, Catalog
from hostcast.galaxies.hosts import Hosts
from hostcast.inputs.transients import Transients
from hostcast.lightcurves.network_inputs import CurveInputs
from hostcast.models.type_term import TypeTerm
from hostcast.numerics.arrays import Array, sum_by_group
from hostcast.sky.cosmology import HUBBLE_DISTANCE_MPC
from hostcast.surveys.priors import RowPriors
from hostcast.transients.counterparts import COUNTERPARTS
from hostcast.transients.rates import LN_REDSHIFT
from hostcast.transients.types import AGN, DEFAULT_SN_FRACTIONS, NOVA, STAR, TDE, TYPES

#: A transient's own spectroscopic redshift above this rules out a star, unless it was copied from a neighbor.
_DISTANT_REDSHIFT, _COPIED_REDSHIFT_FRACTION = 0.01, 0.03
#: The probability that a curve gives a supernova the wrong redshift.
_WRONG_CURVE_REDSHIFT_FRACTION = 0.02
#: The density per ln z of redshifts that no type explains. It is flat from z = 0.1 to 1, and falls beyond.
_OUTLIER_DENSITY, _OUTLIER_LN_REDSHIFTS = 1e-4, (-2.3, 0.0)
#: Within this offset a cataloged galaxy may be the star itself.
_COINCIDENT_ARCSEC = 1.0
#: A broader redshift is averaged over five nodes of equal probability.
_MAX_POINT_RELATIVE_ERR = 0.11
_ERROR_NODES = np.array([[-1.28], [-0.52], [0], [0.52], [1.28]], np.float32)


@dataclass(frozen=True, kw_only=True)
class TypePosterior:
    """The result of ``TypeEvidence.marginalize``.

    Attributes
    ----------
    probabilities : ndarray, shape (type_count, row_count)
    factors : dict of str to ndarray, shape (type_count, row_count)
        The prior, and each piece of evidence. Their product is proportional to ``probabilities``.
    supernova_weight : ndarray, shape (hypothesis_count,)
        The weight of each host, given that the transient is a supernova.
    """

    probabilities: Array
    factors: dict[str, Array]
    supernova_weight: Array


@dataclass(frozen=True, kw_only=True)
class TypeEvidence:
    """The evidence on each row's type, before a host is chosen.

    Attributes
    ----------
    term : TypeTerm
    transients : Transients
    curve_ratios : ndarray, shape (type_count, row_count), or None
    mag, depth : ndarray, shape (row_count,)
        The brightest magnitude so far and the survey's depth, or NaN.
    survey_priors : RowPriors
        p(ln z) of supernovae, without light curves.
    """

    term: TypeTerm
    transients: Transients
    curve_ratios: Array | None
    mag: Array
    depth: Array
    survey_priors: RowPriors

    @classmethod
    def from_transients(
        cls, term: TypeTerm, transients: Transients, curves: list[CurveInputs], depth: Array, survey_priors: RowPriors
    ) -> Self:
        """Evaluate ``curves``, the inputs of the light curves of ``transients``. The rest are attributes."""
        mag, ratios = transients.discovery_mag.copy(), None
        if transients.curves:
            ratios = term.compute_negative_ratios(transients.curves.is_negative_only)
            for batch in curves:
                mag[batch.rows], ratios[:, batch.rows] = batch.brightest_mag, term.compute_curve_ratios(batch.values)
        return cls(
            term=term, transients=transients, curve_ratios=ratios, mag=mag, depth=depth, survey_priors=survey_priors
        )

    @cached_property
    def default_weights(self) -> Array:
        """Unnormalized p(type | curve) at the default ``sn_fraction``, with shape (type_count, row_count)."""
        priors = self._compute_priors(None)
        return priors if self.curve_ratios is None else priors * self.curve_ratios

    def add_novae(self, association: Association, rows: Array, catalog: Catalog, priors: RowPriors) -> Association:
        """Add novae to the rates of the nearest galaxies, in the ``association`` of ``rows`` under ``priors``."""
        galaxy_index, row = association.candidates.galaxy_index, rows[association.candidates.transient_index]
        redshift = catalog.get_values("distance_mpc", galaxy_index) / HUBBLE_DISTANCE_MPC
        pairs = np.flatnonzero(~np.isnan(redshift) & ~(self.transients.hosts.redshift[row] > _DISTANT_REDSHIFT))
        if not len(pairs):
            return association
        factor, ln_redshift = np.ones(len(row)), np.log(redshift[pairs])
        factor[pairs] = self._compute_nova_factor(row[pairs], ln_redshift, priors)
        return association.scale_candidates(factor)

    def marginalize(self, hypotheses: HostHypotheses, priors: RowPriors, sn_fraction: float | None) -> TypePosterior:
        """Sum over ``hypotheses``, which association weighted under ``priors``, with the prior ``sn_fraction``."""
        transients, search, hosts = self.transients, hypotheses.search, hypotheses.hosts
        rows, weight, row_count = hypotheses.weights.transient_index, hypotheses.weights.weight, len(self.mag)
        by_redshift, by_host = self._compute_redshift_ratios(hosts, rows, priors), self._compute_host_ratios(hypotheses)
        by_redshift *= weight
        with_redshift, with_host = by_redshift, by_redshift * by_host
        if len(rows) > row_count or search.galaxy_index.max(initial=-1) >= 0:
            with_redshift, with_host = (sum_by_group(rows, terms, row_count) for terms in (with_redshift, with_host))
        factors = {"prior": self._compute_priors(sn_fraction), "distance": with_redshift}
        factors |= {"host": with_host / with_redshift} | self._compute_row_factors(search.near_star)
        given = transients.hosts
        is_distant = (given.redshift > _DISTANT_REDSHIFT) & (given.redshift_err <= SPECTROSCOPIC_ERR)
        with_redshift[STAR] *= np.where(is_distant, _COPIED_REDSHIFT_FRACTION, 1)
        with_redshift[STAR] *= self.term.compute_star_brightness_ratio(self.mag, self.depth)
        joint = np.ones((len(TYPES), row_count))
        for factor in factors.values():
            joint *= factor
        return TypePosterior(probabilities=joint / joint.sum(axis=0), factors=factors, supernova_weight=by_redshift[0])

    def _compute_host_ratios(self, hypotheses: HostHypotheses) -> Array:
        hosts, rows = hypotheses.hosts, hypotheses.weights.transient_index
        if self.transients.has_host_position.any():
            # A given host that the catalog lacks has only a limit, but its offset says more of the type.
            is_given = self.transients.has_host_position[rows] & self.transients.has_position[rows]
            offset_arcsec = np.where(is_given, self.transients.hosts.offset_arcsec[rows], hosts.offset_arcsec)
            hosts = hosts.replace(offset_arcsec=offset_arcsec, limit_mag=np.where(is_given, np.nan, hosts.limit_mag))
        ratios, overdensity = self.term.compute_host_ratios(hosts), hypotheses.search.overdensity[rows]
        if (is_chance := ~np.isnan(overdensity) & ~(hosts.offset_arcsec < _COINCIDENT_ARCSEC)).any():
            # A star is a chance coincidence. The network's ratio is kept only for a galaxy that was not in the search.
            is_chance &= hypotheses.weights.is_cataloged | ~hosts.is_measured()
            ratios[STAR] = np.where(is_chance, 1 / overdensity, ratios[STAR])
        return ratios

    def _compute_priors(self, sn_fraction: float | None) -> Array:
        fractions, is_alert = (
            np.array(DEFAULT_SN_FRACTIONS if sn_fraction is None else [sn_fraction] * 2),
            self.transients.is_alert,
        )
        priors = self.term.compute_priors(fractions, np.arange(2))
        return (
            np.where(is_alert, priors[:, 1:], priors[:, :1])
            if is_alert.any()
            else priors[:, :1].repeat(len(is_alert), axis=1)
        )

    def _compute_row_factors(self, near_star: Array) -> dict[str, Array]:
        """Compute the evidence that is the same for every host, omitting any that no row has."""
        transients, factors = self.transients, {}
        if not np.isnan(transients.sin_latitude).all():
            factors["latitude"] = np.ones((len(TYPES), len(near_star)), np.float32)
            factors["latitude"][STAR] = self.term.compute_star_latitude_ratio(transients.sin_latitude)
        index = transients.counterpart_index
        index = np.where(near_star & (index < 0), COUNTERPARTS.index("point_source"), index)
        if index.max(initial=-1) >= 0:
            factors["counterpart"] = self.term.compute_counterpart_ratios(index)
        return factors if self.curve_ratios is None else factors | {"curve": self.curve_ratios}

    @cached_property
    def _nova_weight(self) -> Array:
        return (self.default_weights[NOVA] / self.default_weights.sum(axis=0)).astype(np.float32)

    @cached_property
    def _table_index(self) -> Array:
        return self.term.find_redshift_tables(self.mag, self.depth)

    def _compute_nova_factor(self, rows: Array, ln_redshift: Array, priors: RowPriors) -> Array:
        """Compute the proposal with novae, relative to the density of ``priors``."""
        nova_density = self.term.compute_redshift_density(ln_redshift, self._table_index[rows])[-1]
        density = _extend_density(priors.take(rows).compute_density(ln_redshift), ln_redshift)
        return 1 + self._nova_weight[rows] * nova_density / density

    def _compute_redshift_ratios(self, hosts: Hosts, rows: Array, priors: RowPriors) -> Array:
        """Compute each type's density at the redshift of ``hosts``, relative to the proposal; or 1 without one."""
        ratios, relative_err = np.ones((len(TYPES), len(rows))), hosts.redshift_err / hosts.redshift
        is_precise, is_broad = relative_err <= _MAX_POINT_RELATIVE_ERR, relative_err > _MAX_POINT_RELATIVE_ERR
        for is_selected, nodes in ((is_precise, _ERROR_NODES[2:3]), (is_broad, _ERROR_NODES)):
            if len(index := np.flatnonzero(is_selected)):
                ln_redshift = np.log(hosts.redshift[index]) + nodes * np.log1p(relative_err[index])
                *densities, proposal = self._compute_densities(rows[index], ln_redshift, priors).mean(axis=1)
                for type_index, density in zip((0, TDE, AGN, NOVA), densities, strict=True):
                    ratios[type_index][index] = density / proposal
        return ratios

    def _compute_densities(self, rows: Array, ln_redshift: Array, priors: RowPriors) -> Array:
        """Compute p(ln z) of supernovae, TDEs, AGN and novae, and the proposal: shape (5, *ln_redshift.shape)."""
        supernova = proposal = priors.take(rows).compute_density(ln_redshift)
        if priors is not self.survey_priors:
            supernova = self.survey_priors.take(rows).compute_density(ln_redshift)
        if priors.first_curve_table is not None:
            with_curve = priors.take(rows).compute_class_density(ln_redshift).sum(axis=0)
            supernova = with_curve + _WRONG_CURVE_REDSHIFT_FRACTION * (supernova - with_curve)
        others = self.term.compute_redshift_density(ln_redshift, self._table_index[rows])
        supernova, proposal = _extend_density(np.array([supernova, proposal]), ln_redshift)
        proposal += self._nova_weight[rows] * others[-1]
        return np.array([supernova, *(others + _compute_outlier_density(ln_redshift)), proposal])


def _compute_outlier_density(ln_redshift: Array) -> Array:
    low, high = _OUTLIER_LN_REDSHIFTS
    return _OUTLIER_DENSITY * np.exp(np.minimum(3 * (ln_redshift - low), 5 * (high - ln_redshift)).clip(-np.inf, 0))


def _extend_density(density: Array, ln_redshift: Array) -> Array:
    """Continue a density from ``RowPriors`` beyond its grid, and add the outliers."""
    below, above = LN_REDSHIFT.start - ln_redshift, ln_redshift - float(LN_REDSHIFT.nodes[-1])
    return density * np.exp(np.minimum(-3 * below, -12 * above).clip(-np.inf, 0)) + _compute_outlier_density(
        ln_redshift
    )
