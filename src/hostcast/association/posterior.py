"""The posterior probability that each galaxy is a transient's host.

The rate of transients on the sky is a sum: a profile about every cataloged galaxy, and uniform terms for uncataloged
galaxies and for hostless transients, which gain from the faint companions of each cataloged galaxy.
The posterior of each term is its fraction of the sum at the transient's position and redshift. A cataloged galaxy
contributes

    offset density × ∫ p(z | galaxy) · p(transient's redshift | z) · rate(M at z) · prior(z) / volume(z) dz.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from hostcast.association.candidates import Association, Candidates, compute_light_radii
from hostcast.association.priors import AssociationPriors, evaluate_density
from hostcast.catalogs.schema import SEARCH_RADII, SPECTROSCOPIC_ERR, Catalog
from hostcast.galaxies.number_counts import compute_galaxies_per_mpc3_mag
from hostcast.numerics.arrays import Array, Grid, compute_sigmoid, fill_nan
from hostcast.sky.cosmology import HUBBLE_DISTANCE_MPC, compute_distance_modulus, compute_volume_per_ln_redshift
from hostcast.sky.geometry import ARCSEC_PER_RADIAN
from hostcast.surveys.priors import RowPriors
from hostcast.transients.rates import LN_REDSHIFT

_ABS_MAG = Grid(-30.0, 0.1, 221)
_APPARENT_MAG = Grid(0.0, 0.2, 161)
#: The logistic width of a catalog's completeness about its limit.
_INCOMPLETENESS_WIDTH_MAG = 0.6
#: The apparent r at which half of ``bright_stretch`` applies.
_BRIGHT_MAG = 14.5
#: The lower bound on offsets, since a profile may diverge at the center.
_MIN_OFFSET_DLR = 0.05
#: The start of ``LN_REDSHIFT``. A survey finds the same number of supernovae per volume at any smaller distance.
_MIN_REDSHIFT = float(np.exp(LN_REDSHIFT.start))
#: The scatter between the redshift of a supernova's spectrum and that of its host's center.
_ROTATION_REDSHIFT = 0.002
_WRONG_REDSHIFT_FRACTION = 0.02
#: A broader redshift is integrated on ``LN_REDSHIFT``.
_MAX_HERMITE_RELATIVE_ERR = 0.05
#: The factor on a knot's rate, and the cap on that rate as a fraction of the total rate of the other candidates.
_KNOT_WEIGHT, _MAX_KNOT_FRACTION = 0.001, 0.1
_NEAR_STAR_ARCSEC = 2.0
#: The slope of the projected correlation function of galaxies.
_COMPANION_SLOPE = -0.8
_HERMITE_NODES = np.array([[-(3**0.5)], [0], [3**0.5]], np.float32)
_HERMITE_WEIGHTS = np.array([[1 / 6], [2 / 3], [1 / 6]], np.float32)
_UNIT_TABLE = np.ones((_APPARENT_MAG.size, LN_REDSHIFT.size), np.float32)


class HostPosterior:
    """Tabulates the terms that depend only on the priors, then associates any number of transients.

    Parameters
    ----------
    priors : AssociationPriors
    """

    def __init__(self, priors: AssociationPriors) -> None:
        self._priors = priors
        offset_dlr = np.geomspace(1e-3, SEARCH_RADII, 400)
        offset_integral = np.trapezoid(self._compute_radial_density(offset_dlr), offset_dlr)
        self._offset_norm = float(offset_integral * 2 * np.pi / ARCSEC_PER_RADIAN**2)

        # A galaxy's rate, normalized so that the rates in one Mpc³ sum to the fraction of transients with a host.
        abs_mag, redshift = _ABS_MAG.nodes, np.exp(LN_REDSHIFT.nodes)
        rate = evaluate_density(priors.absmag_prior, abs_mag) * evaluate_density(priors.absmag_likelihood, abs_mag)
        rate = rate / (rate @ compute_galaxies_per_mpc3_mag(abs_mag) * _ABS_MAG.step) * (1 - priors.hostless_share)
        self._rate_mpc3 = rate.astype(np.float32)

        # Tables over (apparent r, ln z): the rate of one galaxy with no redshift, and of all galaxies beyond a limit.
        abs_mag = _APPARENT_MAG.nodes[:, None] - compute_distance_modulus(redshift)
        galaxy_density = compute_galaxies_per_mpc3_mag(abs_mag)
        host_density = galaxy_density * np.interp(abs_mag, _ABS_MAG.nodes, rate, left=0, right=0)
        galaxies_per_steradian_mag = galaxy_density @ compute_volume_per_ln_redshift(redshift) * LN_REDSHIFT.step
        self._rate_by_mag = (host_density / galaxies_per_steradian_mag[:, None]).astype(np.float32)
        p_missed = compute_sigmoid((_APPARENT_MAG.nodes - _APPARENT_MAG.nodes[:, None]) / _INCOMPLETENESS_WIDTH_MAG)
        cataloged_fraction = (1 - p_missed) @ host_density * _APPARENT_MAG.step
        self._uncataloged_by_limit = np.maximum(1 - priors.hostless_share - cataloged_fraction, 1e-4).astype(np.float32)

        self._redshift_prior = None
        if priors.redshift_prior is not None:
            density = evaluate_density(priors.redshift_prior, redshift) * redshift + 1e-18
            self._redshift_prior = (density / density.sum() / LN_REDSHIFT.step).astype(np.float32)

    def associate(
        self, catalog: Catalog, ra: Array, dec: Array, redshift: Array, redshift_err: Array, priors: RowPriors
    ) -> Association:
        """Compute the posterior of every galaxy within ``SEARCH_RADII`` light radii of each transient.

        Parameters
        ----------
        catalog : Catalog
        ra, dec : ndarray, shape (transient_count,)
            Finite positions, in degrees.
        redshift, redshift_err : ndarray, shape (transient_count,)
            The transients' own redshifts and 1σ errors. NaN where unknown.
        priors : RowPriors
            Each transient's redshift prior. Ignored if the association priors have a ``redshift_prior``.

        Returns
        -------
        Association
        """
        row_count = len(ra)
        if self._redshift_prior is not None:
            priors = RowPriors(self._redshift_prior[None], self._redshift_prior, np.zeros(row_count, np.intp))
        pairs = catalog.index.find_pairs(ra, dec)
        is_star = catalog.get_mask("is_star", pairs.disc_index)
        near_star = np.zeros(row_count, bool)
        near_star[pairs.point_index[is_star & (pairs.separation_arcsec < _NEAR_STAR_ARCSEC)]] = True
        offset_dlr, axis_product = compute_light_radii(catalog, pairs)
        pair_index = np.flatnonzero((offset_dlr <= SEARCH_RADII) & ~is_star)
        rows, galaxy_index = pairs.point_index[pair_index], pairs.disc_index[pair_index]
        offset_dlr, axis_product = offset_dlr[pair_index], axis_product[pair_index]

        weights, r_mag = (
            _RedshiftWeights.from_priors(priors, redshift, redshift_err),
            catalog.get_values("r_mag", galaxy_index),
        )
        rate = self._compute_galaxy_rate(catalog, galaxy_index, redshift[rows], redshift_err[rows], priors.take(rows))
        rate_without_redshift = weights.integrate_table(self._rate_by_mag, r_mag, rows)
        rate = fill_nan(rate + _WRONG_REDSHIFT_FRACTION * (rate_without_redshift - rate), rate_without_redshift)
        limit_mag, all_rows = catalog.depth.get_limit_mag(ra, dec), np.arange(row_count)
        companion_rate = (
            rate * self._compute_companion_density(catalog, galaxy_index, limit_mag[rows], offset_dlr) / axis_product
        )
        rate *= self._compute_surface_density(offset_dlr, axis_product, r_mag)
        rate = _reduce_knot_rates(rate, catalog.get_mask("is_knot", galaxy_index), rows, weights.redshift)
        # A NaN limit excludes no host.
        uncataloged_rate = weights.integrate_table(self._uncataloged_by_limit, fill_nan(limit_mag, 0), all_rows)
        uncataloged_rate += np.bincount(rows, companion_rate, row_count)
        mean_rate = weights.integrate_table(_UNIT_TABLE, np.zeros(row_count), all_rows)
        hostless_rate = self._priors.hostless_share * mean_rate
        total_rate = np.bincount(rows, rate, row_count) + uncataloged_rate + hostless_rate
        candidates = Candidates(
            transient_index=rows,
            galaxy_index=galaxy_index,
            offset_arcsec=pairs.separation_arcsec[pair_index],
            offset_dlr=offset_dlr,
            p_host=rate / total_rate[rows],
        )
        return Association(
            candidates=candidates,
            p_unlisted=uncataloged_rate / total_rate,
            p_hostless=hostless_rate / total_rate,
            limit_mag=limit_mag,
            near_star=near_star,
            overdensity=total_rate / mean_rate,
        )

    def _compute_surface_density(self, offset_dlr: Array, axis_product_arcsec2: Array, r_mag: Array) -> Array:
        """Compute the probability density per steradian of a galaxy's transients at ``offset_dlr``."""
        stretch = 1 + self._priors.bright_stretch * compute_sigmoid((_BRIGHT_MAG - r_mag) / 0.7)
        radius = np.maximum(offset_dlr / stretch, _MIN_OFFSET_DLR).astype(np.float64)
        return self._compute_radial_density(radius) / (radius * axis_product_arcsec2 * stretch**2 * self._offset_norm)

    def _compute_companion_density(
        self, catalog: Catalog, galaxy_index: Array, limit_mag: Array, offset_dlr: Array
    ) -> Array:
        """Compute the rate in uncataloged companions per steradian, relative to a galaxy's own, for 1″ light radii."""
        ln_redshift = np.log(fill_nan(catalog.get_values("redshift", galaxy_index), np.inf))
        mag_index = _APPARENT_MAG.find_nearest(fill_nan(limit_mag, _APPARENT_MAG.nodes[-1]))
        fraction = LN_REDSHIFT.interpolate(self._uncataloged_by_limit.ravel(), ln_redshift, mag_index)
        profile = np.maximum(offset_dlr, 1) ** _COMPANION_SLOPE * (ARCSEC_PER_RADIAN**2 / np.pi)
        has_companions = np.isfinite(ln_redshift) & ~catalog.get_mask("is_knot", galaxy_index)
        return self._priors.companion_rate * fraction * profile * has_companions

    def _compute_radial_density(self, offset_dlr: Array) -> Array:
        prior, likelihood = self._priors.offset_prior, self._priors.offset_likelihood
        return evaluate_density(prior, offset_dlr) * evaluate_density(likelihood, offset_dlr)

    def _compute_galaxy_rate(
        self, catalog: Catalog, galaxy_index: Array, redshift: Array, redshift_err: Array, priors: RowPriors
    ) -> Array:
        """Integrate each candidate's rate over z, if its cataloged redshift is right; NaN if it has none."""
        r_mag = catalog.get_values("r_mag", galaxy_index)
        galaxy_redshift = catalog.get_values("redshift", galaxy_index)
        galaxy_err = catalog.get_values("redshift_err", galaxy_index)
        variance = galaxy_err**2 + redshift_err**2 + _ROTATION_REDSHIFT**2
        gain, difference = galaxy_err**2 / variance, redshift - galaxy_redshift
        likelihood = fill_nan(_compute_redshift_likelihood(difference, variance), 1)
        combined_redshift = fill_nan(galaxy_redshift + gain * difference, galaxy_redshift)
        nodes = _build_hermite_nodes(combined_redshift, galaxy_err * np.sqrt(1 - fill_nan(gain, 0)), _MIN_REDSHIFT)
        direct_redshift = catalog.get_values("distance_mpc", galaxy_index) / HUBBLE_DISTANCE_MPC
        nodes = fill_nan(np.broadcast_to(direct_redshift, nodes.shape), nodes)
        abs_mag, nodes = r_mag - compute_distance_modulus(nodes), np.maximum(nodes, _MIN_REDSHIFT)
        rate_mpc3 = _ABS_MAG.interpolate(self._rate_mpc3, abs_mag)
        per_mpc3 = priors.compute_density(np.log(nodes)) / compute_volume_per_ln_redshift(nodes).astype(np.float64)
        rate = likelihood * (_HERMITE_WEIGHTS * rate_mpc3 * per_mpc3).sum(axis=0)
        return np.where(np.isnan(galaxy_redshift), np.nan, rate)


def _reduce_knot_rates(rate: Array, is_knot: Array, transient_index: Array, redshift: Array) -> Array:
    """Down-weight the candidates that are knots of a larger galaxy.

    Supernovae are concentrated in their own galaxy's knots, so proximity is no evidence that a knot is a background
    host. Its rate is therefore capped unless the transient has a precise redshift.
    """
    if not is_knot.any():
        return rate
    other_rate = np.bincount(transient_index, rate * ~is_knot, len(redshift))
    max_rate = np.where(np.isnan(redshift), _MAX_KNOT_FRACTION * other_rate, np.inf)
    return np.where(is_knot, np.minimum(_KNOT_WEIGHT * rate, max_rate[transient_index]), rate)


def _build_hermite_nodes(redshift: Array, redshift_err: Array, min_redshift: Array | float) -> Array:
    """Build Gauss–Hermite nodes of shape (3, row_count), clipped to at least ``min_redshift``."""
    return np.fmax(redshift + _HERMITE_NODES * redshift_err, min_redshift)


def _compute_redshift_likelihood(difference: Array, variance: Array) -> Array:
    """Evaluate Student's t with three degrees of freedom, since measured redshifts have long tails."""
    return 0.3676 / np.sqrt(variance) / (1 + difference**2 / (3 * variance)) ** 2


@dataclass(frozen=True)
class _RedshiftWeights:
    """prior(z) · p(transient's redshift | z) of each transient.

    A broad redshift is multiplied into the table in ``priors``, and is then NaN in ``redshift``.
    """

    priors: RowPriors
    redshift: Array
    redshift_err: Array

    @classmethod
    def from_priors(cls, priors: RowPriors, redshift: Array, redshift_err: Array) -> Self:
        is_broad = redshift_err > np.maximum(_MAX_HERMITE_RELATIVE_ERR * redshift, SPECTROSCOPIC_ERR)
        if not len(rows := np.flatnonzero(is_broad)):
            return cls(priors, redshift, redshift_err)
        tables, table_index = priors.total.reshape(-1, LN_REDSHIFT.size), priors.table_index.copy()
        difference = redshift[rows, None] - np.exp(LN_REDSHIFT.nodes, dtype=np.float32)
        likelihood = _compute_redshift_likelihood(difference, redshift_err[rows, None] ** 2 + _ROTATION_REDSHIFT**2)
        total = np.vstack([tables, tables[table_index[rows]] * likelihood]).ravel()
        table_index[rows] = len(tables) + np.arange(len(rows))
        return cls(RowPriors(total[None], total, table_index), np.where(is_broad, np.nan, redshift), redshift_err)

    def integrate_table(self, table: Array, mag: Array, rows: Array) -> Array:
        """Compute ∫ table(mag, z) · weight(z) dz, for each of ``mag`` with the weights of its transient in ``rows``."""
        priors, redshift = self.priors.take(rows), self.redshift[rows]
        marginal_tables = priors.total.reshape(-1, LN_REDSHIFT.size) @ table.T * LN_REDSHIFT.step
        integral = _APPARENT_MAG.interpolate(marginal_tables.ravel(), mag, priors.table_index).astype(np.float64)
        if len(index := np.flatnonzero(~np.isnan(redshift))):
            nodes = _build_hermite_nodes(redshift[index], self.redshift_err[rows[index]], redshift[index] / 4)
            ln_nodes = np.log(nodes)
            mag_index, fraction = _APPARENT_MAG.locate(mag[index])
            bracket_indices = np.array([mag_index, mag_index + 1])[:, None]
            brighter, fainter = LN_REDSHIFT.interpolate(table.ravel(), ln_nodes, bracket_indices)
            density = priors.take(index).compute_density(ln_nodes).astype(np.float64) / nodes
            integral[index] = (_HERMITE_WEIGHTS * (brighter + fraction * (fainter - brighter)) * density).sum(axis=0)
        return integral
