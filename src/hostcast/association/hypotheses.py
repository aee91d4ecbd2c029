"""The possible hosts of each transient and their probabilities, over which the classification is marginalized."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from hostcast.association.candidates import Association, Candidates
from hostcast.catalogs.depth import DEEP_MAG
from hostcast.catalogs.hosts import apply_direct_distances, get_cataloged_hosts
from hostcast.catalogs.merge import is_redshift_conflict
from hostcast.catalogs.schema import SPECTROSCOPIC_ERR, Catalog
from hostcast.galaxies.hosts import Hosts
from hostcast.galaxies.redshifts import RedshiftSource
from hostcast.numerics.arrays import Array, ColumnBatch, create_nan_array, prune_weights, take_or_default

_MIN_HYPOTHESIS_PROBABILITY = 0.002
#: A row is ambiguous if its selected hypothesis is less probable than this.
_MIN_UNAMBIGUOUS_PROBABILITY = 0.8
_MATCH_RADIUS_ARCSEC, _MATCH_RADIUS_FRACTION = 3.0, 0.5


@dataclass(frozen=True, kw_only=True)
class HypothesisWeights(ColumnBatch):
    """The probability and the measured redshift of each host hypothesis.

    Attributes
    ----------
    transient_index : ndarray of int, shape (hypothesis_count,)
    weight : ndarray, shape (hypothesis_count,)
        The probability that the hypothesis is its transient's host, after pruning.
    redshift, redshift_err : ndarray, shape (hypothesis_count,)
        As measured: never replaced by a direct distance. NaN if unknown.
    redshift_source : ndarray of int, shape (hypothesis_count,)
        A ``RedshiftSource``.
    redshift_conflict : ndarray of bool, shape (hypothesis_count,)
        Whether the input and the catalog, or two catalogs, disagree on the redshift.
    is_cataloged : ndarray of bool, shape (hypothesis_count,)
    """

    transient_index: Array
    weight: Array
    redshift: Array
    redshift_err: Array
    redshift_source: Array
    redshift_conflict: Array
    is_cataloged: Array


@dataclass(frozen=True, kw_only=True)
class SearchResult(ColumnBatch):
    """A summary of each transient's catalog search.

    Attributes
    ----------
    galaxy_index : ndarray of int, shape (row_count,)
        The selected host's row in the catalog, or -1.
    p_host, offset_arcsec : ndarray, shape (row_count,)
        The selected host's probability and offset, or NaN.
    limit_mag, near_star, overdensity : ndarray, shape (row_count,)
        As in ``Association``.
    is_ambiguous : ndarray of bool, shape (row_count,)
        Whether the selected hypothesis has a probability below 0.8.
    """

    galaxy_index: Array
    p_host: Array
    offset_arcsec: Array
    limit_mag: Array
    is_ambiguous: Array
    near_star: Array
    overdensity: Array

    @classmethod
    def create_empty(cls, row_count: int) -> Self:
        """Create the result for rows that were not searched.

        Parameters
        ----------
        row_count : int

        Returns
        -------
        SearchResult
        """
        false_column, nan_column = np.zeros(row_count, bool), create_nan_array(row_count)
        return cls(
            galaxy_index=np.full(row_count, -1),
            p_host=nan_column,
            offset_arcsec=nan_column,
            limit_mag=nan_column,
            is_ambiguous=false_column,
            near_star=false_column,
            overdensity=nan_column,
        )


@dataclass(frozen=True)
class HostHypotheses:
    """One or more possible hosts for each transient.

    Attributes
    ----------
    hosts : Hosts
    weights : HypothesisWeights
        Both have one row per hypothesis.
    selected_index : ndarray of int, shape (row_count,)
        For each transient, the hypothesis that the output describes.
    search : SearchResult
        One row per transient.
    """

    hosts: Hosts
    weights: HypothesisWeights
    selected_index: Array
    search: SearchResult

    @classmethod
    def from_given_hosts(cls, hosts: Hosts) -> Self:
        """Take each transient's input host as its only hypothesis.

        Parameters
        ----------
        hosts : Hosts
            One row per transient.

        Returns
        -------
        HostHypotheses
        """
        weights = _build_input_weights(hosts, np.ones(len(hosts)))
        return cls(hosts, weights, weights.transient_index, SearchResult.create_empty(len(hosts)))

    def keep_selected(self) -> Self:
        """Keep only each transient's selected hypothesis, with the weight 1."""
        weights = self.weights.take(self.selected_index).replace(weight=np.ones(len(self.selected_index)))
        return type(self)(self.hosts.take(self.selected_index), weights, weights.transient_index, self.search)


def match_galaxies(catalog: Catalog, ra: Array, dec: Array) -> Array:
    """Find the galaxy centered on each position, within the larger of 3″ and half its half-light radius.

    Parameters
    ----------
    catalog : Catalog
        Its stars are ignored.
    ra, dec : ndarray, shape (row_count,)
        Finite positions, in degrees.

    Returns
    -------
    ndarray of int, shape (row_count,)
        The nearest match's row in ``catalog``, or -1.
    """
    pairs = catalog.index.find_pairs(ra, dec)
    size_arcsec = catalog.get_values("size_arcsec", pairs.disc_index)
    radius_arcsec = np.maximum(_MATCH_RADIUS_ARCSEC, _MATCH_RADIUS_FRACTION * size_arcsec)
    is_match = (pairs.separation_arcsec <= radius_arcsec) & ~catalog.get_mask("is_star", pairs.disc_index)
    return pairs.take(np.flatnonzero(is_match)).find_nearest_discs(len(ra))


def match_given_hosts(catalog: Catalog, ra: Array, dec: Array, offset_arcsec: Array) -> Association:
    """Look up hosts whose positions the user has given.

    Parameters
    ----------
    catalog : Catalog
    ra, dec : ndarray, shape (row_count,)
        The hosts' positions, in degrees.
    offset_arcsec : ndarray, shape (row_count,)
        Each transient's offset from its host.

    Returns
    -------
    Association
        ``p_host`` is 1 for a matched host, and ``p_unlisted`` is 1 for any other.
    """
    galaxy_index = match_galaxies(catalog, ra, dec)
    matched_rows = np.flatnonzero(galaxy_index >= 0)
    candidates = Candidates(
        transient_index=matched_rows,
        galaxy_index=galaxy_index[matched_rows],
        offset_arcsec=offset_arcsec[matched_rows].astype(np.float32),
        offset_dlr=create_nan_array(len(matched_rows)),
        p_host=np.ones(len(matched_rows)),
    )
    return Association(
        candidates=candidates,
        p_unlisted=(galaxy_index < 0).astype(np.float64),
        p_hostless=np.zeros(len(ra)),
        limit_mag=catalog.depth.get_limit_mag(ra, dec),
        near_star=np.zeros(len(ra), bool),
        overdensity=create_nan_array(len(ra)),
    )


def build_host_hypotheses(
    given_hosts: Hosts, catalog: Catalog, searches: list[tuple[Array, Association]], neighbors: Hosts | None
) -> HostHypotheses:
    """Build a hypothesis for each probable candidate, and one for a host that is not in the catalog.

    Parameters
    ----------
    given_hosts : Hosts
        The input host of each transient. A row that is in no search keeps it.
    catalog : Catalog
    searches : list of (ndarray of int, Association)
        At least one pair of row indices and the association of those rows with ``catalog``.
    neighbors : Hosts or None
        For each transient, a nearby source from its alert, which is used as the uncataloged host.

    Returns
    -------
    HostHypotheses
        The uncataloged hypotheses, then the candidates.
    """
    association = _merge_searches(searches, len(given_hosts))
    candidates = association.candidates.take(
        np.flatnonzero(association.candidates.p_host > _MIN_HYPOTHESIS_PROBABILITY)
    )
    association = replace(association, candidates=candidates)
    best_index = association.select_best_candidates()
    has_host, p_uncataloged = best_index >= 0, association.p_no_candidate

    # Where no candidate is selected, the uncataloged hypothesis is selected, so it is never pruned.
    uncataloged_rows = np.flatnonzero((p_uncataloged > _MIN_HYPOTHESIS_PROBABILITY) | ~has_host)
    uncataloged_hosts = _build_uncataloged_hosts(given_hosts, association.limit_mag, neighbors)
    uncataloged_weights = _build_input_weights(
        given_hosts, np.where(has_host, prune_weights(p_uncataloged, _MIN_HYPOTHESIS_PROBABILITY), p_uncataloged)
    )
    cataloged_hosts, cataloged_weights = _build_cataloged_hypotheses(given_hosts, catalog, candidates)
    selected_index = best_index + len(uncataloged_rows)
    selected_index[~has_host] = np.flatnonzero(~has_host[uncataloged_rows])
    return HostHypotheses(
        Hosts.concatenate([uncataloged_hosts.take(uncataloged_rows), cataloged_hosts]),
        HypothesisWeights.concatenate([uncataloged_weights.take(uncataloged_rows), cataloged_weights]),
        selected_index,
        _summarize_search(association, best_index),
    )


def _merge_searches(searches: list[tuple[Array, Association]], row_count: int) -> Association:
    """Combine associations of disjoint rows. A row that is in none of them gets ``p_unlisted`` = 1."""
    p_unlisted, p_hostless = np.ones(row_count), np.zeros(row_count)
    limit_mag, near_star = create_nan_array(row_count), np.zeros(row_count, bool)
    overdensity, candidate_batches = np.full(row_count, np.nan), []
    for rows, association in searches:
        p_unlisted[rows], p_hostless[rows] = association.p_unlisted, association.p_hostless
        limit_mag[rows], near_star[rows] = association.limit_mag, association.near_star
        overdensity[rows], candidates = association.overdensity, association.candidates
        candidate_batches.append(candidates.replace(transient_index=rows[candidates.transient_index]))
    return Association(
        candidates=Candidates.concatenate(candidate_batches),
        p_unlisted=p_unlisted,
        p_hostless=p_hostless,
        limit_mag=limit_mag,
        near_star=near_star,
        overdensity=overdensity,
    )


def _summarize_search(association: Association, best_index: Array) -> SearchResult:
    """Describe the candidate at ``best_index`` for each transient."""
    candidates = association.candidates
    p_host = take_or_default(candidates.p_host, best_index, np.nan)
    return SearchResult(
        galaxy_index=take_or_default(candidates.galaxy_index, best_index, -1),
        p_host=p_host,
        offset_arcsec=take_or_default(candidates.offset_arcsec, best_index, np.nan),
        limit_mag=association.limit_mag,
        is_ambiguous=np.fmax(p_host, association.p_no_candidate) < _MIN_UNAMBIGUOUS_PROBABILITY,
        near_star=association.near_star,
        overdensity=association.overdensity,
    )


def _build_input_weights(given_hosts: Hosts, weight: Array) -> HypothesisWeights:
    """Build one hypothesis per transient, with the input redshift."""
    return HypothesisWeights(
        transient_index=np.arange(len(given_hosts)),
        weight=weight,
        redshift=given_hosts.redshift,
        redshift_err=given_hosts.redshift_err,
        redshift_source=_get_input_source(given_hosts.redshift),
        redshift_conflict=np.zeros(len(given_hosts), bool),
        is_cataloged=np.zeros(len(given_hosts), bool),
    )


def _get_input_source(input_redshift: Array) -> Array:
    return np.where(np.isnan(input_redshift), RedshiftSource.NONE, RedshiftSource.INPUT)


def _build_uncataloged_hosts(given_hosts: Hosts, limit_mag: Array, neighbors: Hosts | None) -> Hosts:
    """Describe each transient's host on the hypothesis that it is not in the catalog."""
    # An undetected host is described by limit_mag alone, which is more informative than its offset.
    has_limit = ~np.isnan(limit_mag)
    hosts = given_hosts.replace(
        limit_mag=np.where(has_limit, limit_mag, given_hosts.limit_mag),
        offset_arcsec=np.where(has_limit, np.nan, given_hosts.offset_arcsec),
        radius_arcsec=np.where(has_limit, np.nan, given_hosts.radius_arcsec),
    )
    if neighbors is None:
        return hosts
    # A catalog that reaches DEEP_MAG would contain the neighbor, so there it is not an uncataloged host.
    rows = np.flatnonzero(neighbors.has_photometry() & ~given_hosts.is_known() & ~(limit_mag >= DEEP_MAG))
    neighbors = neighbors.replace(redshift=given_hosts.redshift, redshift_err=given_hosts.redshift_err)
    return hosts.put(rows, neighbors.take(rows))


def _build_cataloged_hypotheses(
    given_hosts: Hosts, catalog: Catalog, candidates: Candidates
) -> tuple[Hosts, HypothesisWeights]:
    """Build one hypothesis per candidate.

    The input redshift takes precedence, unless it is photometric and the catalog's is more precise.
    """
    transient_index, galaxy_index = candidates.transient_index, candidates.galaxy_index
    hosts = get_cataloged_hosts(catalog, galaxy_index, candidates.offset_arcsec)
    input_redshift, input_err = given_hosts.redshift[transient_index], given_hosts.redshift_err[transient_index]
    uses_catalog = ~np.isnan(hosts.redshift) & ~(input_err <= np.maximum(hosts.redshift_err, SPECTROSCOPIC_ERR))
    is_spectroscopic = hosts.redshift_err <= SPECTROSCOPIC_ERR
    catalog_source = np.where(is_spectroscopic, RedshiftSource.CATALOG_SPEC, RedshiftSource.CATALOG_PHOT)
    has_conflict = is_redshift_conflict(input_redshift, input_err, hosts.redshift, hosts.redshift_err)
    weights = HypothesisWeights(
        transient_index=transient_index,
        weight=prune_weights(candidates.p_host, _MIN_HYPOTHESIS_PROBABILITY),
        redshift=np.where(uses_catalog, hosts.redshift, input_redshift),
        redshift_err=np.where(uses_catalog, hosts.redshift_err, input_err),
        redshift_source=np.where(uses_catalog, catalog_source, _get_input_source(input_redshift)),
        redshift_conflict=has_conflict | catalog.get_mask("redshift_conflict", galaxy_index),
        is_cataloged=np.ones(len(candidates), bool),
    )
    hosts = hosts.replace(redshift=weights.redshift, redshift_err=weights.redshift_err)
    # A transient whose own redshift puts it behind a nearby galaxy is not at that galaxy's distance.
    distance_mpc = np.where(has_conflict & ~uses_catalog, np.nan, catalog.get_values("distance_mpc", galaxy_index))
    return apply_direct_distances(hosts, distance_mpc), weights
