"""The classifier of Villar et al. (2025): a network on observed host features, trained with WHXE."""

from dataclasses import dataclass, field

import numpy as np

from hostcast.association.priors import AssociationPriors
from hostcast.galaxies.hosts import Hosts, Photometry
from hostcast.galaxies.number_counts import compute_chance_count
from hostcast.lightcurves.events import Curves
from hostcast.models.base import Inference
from hostcast.models.published.base import PublishedModel
from hostcast.models.published.curve_shapes import build_shape_features, compute_peak_abs_mag, fit_shapes
from hostcast.models.published.imputer import impute_missing
from hostcast.numerics.arrays import Array, clamp_values
from hostcast.numerics.mlp import Network
from hostcast.sky.cosmology import compute_distance_modulus
from hostcast.surveys.priors import RowPriors

_SOFTENING_ARCSEC = 0.1
_TYPICAL_REDSHIFT = 0.055
#: The approximate center and width of each observed feature, so that imputation weights them equally.
_FEATURE_CENTERS = np.array([18.5, 18.0, 17.7, 0.4, 0.3], np.float32)[:, None]
_FEATURE_WIDTHS = np.array([2.0, 2.0, 2.0, 0.3, 0.6], np.float32)[:, None]


def build_observed_features(hosts: Hosts) -> Array:
    """Standardize g, r, i, log radius and log offset.

    Parameters
    ----------
    hosts : Hosts
        For a host with none of g, r and i, r is estimated from its other bands.

    Returns
    -------
    ndarray, shape (5, row_count)
        NaN where unknown.
    """
    gri_mags = hosts.mags[:3].copy()
    gri_mags[1] = np.where(np.isnan(gri_mags).all(axis=0), Photometry.from_hosts(hosts).mag, gri_mags[1])
    log_sizes = np.log10(np.array([hosts.radius_arcsec, hosts.offset_arcsec]) + _SOFTENING_ARCSEC)
    return (np.vstack([gri_mags, log_sizes]) - _FEATURE_CENTERS) / _FEATURE_WIDTHS


def build_imputed_inputs(hosts: Hosts, donors: Array) -> Array:
    """Build the host inputs of the networks.

    Parameters
    ----------
    hosts : Hosts
    donors : ndarray, shape (5, donor_count)
        Complete rows of ``build_observed_features``, from which missing values are imputed.

    Returns
    -------
    ndarray, shape (9, row_count)
        The observed features, g − r, r − i, the log offset in radii, and the log of the expected number of chance
        coincidences; each near unit scale.
    """
    imputed = impute_missing(build_observed_features(hosts), donors)
    g, r, i, log_radius, log_offset = imputed * _FEATURE_WIDTHS + _FEATURE_CENTERS
    log_chance_count = np.log10(compute_chance_count(10**log_offset, 10**log_radius, r))
    derived = [(g - r - 0.55) * 4, (r - i - 0.3) * 6, (log_offset - log_radius) * 2, (log_chance_count + 2.3) * 2]
    return clamp_values(np.vstack([imputed, *derived]), -3, 3)


def build_redshift_inputs(host_inputs: Array, redshift: Array) -> Array:
    """Build the additional inputs of the networks that take a redshift.

    Parameters
    ----------
    host_inputs : ndarray, shape (9, row_count)
        From ``build_imputed_inputs``.
    redshift : ndarray, shape (row_count,)

    Returns
    -------
    ndarray, shape (2, row_count)
        ln z and the host's absolute r, each near unit scale.
    """
    abs_r = host_inputs[1] * _FEATURE_WIDTHS[1] + _FEATURE_CENTERS[1] - compute_distance_modulus(redshift)
    return clamp_values(np.array([np.log(redshift / _TYPICAL_REDSHIFT) * 1.5, (abs_r + 19.5) / 2]), -4, 4)


def build_curve_inputs(host_inputs: Array, has_host: Array, curves: Curves, redshift: Array | None) -> Array:
    """Build the inputs of the networks that take a light curve.

    Parameters
    ----------
    host_inputs : ndarray, shape (9, row_count)
        From ``build_imputed_inputs``.
    has_host : ndarray of bool, shape (row_count,)
        Where False, the host's inputs are set to 0.
    curves : Curves
        Every row must have at least one point.
    redshift : ndarray, shape (row_count,), or None
        With None, the curves are fitted at z = 0.055 and the redshift inputs are omitted.

    Returns
    -------
    ndarray, shape (feature_count, row_count)
        The host's inputs, the curve's shape and peak luminosity, and the redshift inputs.
    """
    fit_redshift = np.full(len(has_host), _TYPICAL_REDSHIFT) if redshift is None else redshift
    shapes = fit_shapes(curves, fit_redshift)
    features = [
        host_inputs * has_host,
        has_host,
        *build_shape_features(shapes, curves),
        clamp_values((compute_peak_abs_mag(shapes, fit_redshift) + 18.5) / 1.2, -4, 4),
    ]
    if redshift is not None:
        ln_redshift, abs_r = build_redshift_inputs(host_inputs, redshift)
        features += [ln_redshift, abs_r * has_host]
    return np.vstack(features)


@dataclass(frozen=True, kw_only=True)
class WhxeModel(PublishedModel):
    """One network for each combination of redshift and light curve. The class implements ``Model``.

    Attributes
    ----------
    donors : ndarray, shape (5, donor_count)
        The argument of ``build_imputed_inputs``.
    weights : ndarray, shape (class_count,)
        The class weights of the WHXE loss, which are divided out of the predictions.
    with_redshift : Network or None
    without_redshift : Network
        The paper's two networks, for rows without a light curve.
    curve_with_redshift, curve_without_redshift : Network or None
        The networks for rows with a light curve.
    """

    donors: Array = field(metadata={"key": "donors"})
    weights: Array = field(metadata={"key": "weights"})
    with_redshift: Network | None = field(metadata={"key": "with_redshift"})
    without_redshift: Network = field(metadata={"key": "without_redshift"})
    curve_with_redshift: Network | None = field(default=None, metadata={"key": "curve_with_redshift"})
    curve_without_redshift: Network | None = field(default=None, metadata={"key": "curve_without_redshift"})

    @property
    def association_priors(self) -> AssociationPriors:
        """The association priors of ``base``."""
        return self.base.association_priors

    @property
    def supports_light_curves(self) -> bool:
        """Whether the model has networks for light curves."""
        return self.curve_without_redshift is not None

    def build_host_inputs(self, hosts: Hosts) -> Array:
        """Call ``build_imputed_inputs`` with the model's donors.

        Parameters
        ----------
        hosts : Hosts

        Returns
        -------
        ndarray, shape (9, row_count)
        """
        return build_imputed_inputs(hosts, self.donors)

    def infer_classes(self, hosts: Hosts, priors: RowPriors, curves: Curves | None = None) -> Inference:
        """Compute class probabilities with the network that matches each row's evidence.

        Parameters
        ----------
        hosts : Hosts
        priors : RowPriors
            Only the class fractions are used. A row with no evidence gets these fractions.
        curves : Curves, optional

        Returns
        -------
        Inference
            The host properties are those of ``base``.
        """
        has_evidence = hosts.is_known() | ~np.isnan(hosts.redshift)
        if curves:
            has_evidence |= curves.point_count > 0
        logits = self._compute_logits(hosts, curves)
        unweighted = self.taxonomy.compute_leaf_probabilities(logits) / self.weights[:, None]
        probabilities = self.apply_class_prior(priors, np.where(has_evidence, unweighted, self.fractions[:, None]))
        base_inference = self.infer_host_properties(hosts)
        # The redshift estimate uses only the host's photometry, so a row without photometry has none.
        means = np.where(hosts.has_photometry(), base_inference.means, np.nan)
        return base_inference.replace(probabilities=probabilities, means=means)

    def _compute_logits(self, hosts: Hosts, curves: Curves | None) -> Array:
        """Compute one logit per taxonomy node and row, with the most specific network that the model has."""
        inputs, has_redshift = self.build_host_inputs(hosts), ~np.isnan(hosts.redshift)
        logits = self.without_redshift([inputs])
        rows = np.flatnonzero(has_redshift)
        if len(rows) and self.with_redshift:
            redshift_inputs = build_redshift_inputs(inputs[:, rows], hosts.redshift[rows])
            logits[:, rows] = self.with_redshift([inputs[:, rows], redshift_inputs])
        if curves:
            for network, uses_redshift in ((self.curve_with_redshift, True), (self.curve_without_redshift, False)):
                rows = np.flatnonzero((curves.point_count > 0) & (has_redshift == uses_redshift))
                if network and len(rows):
                    redshift = hosts.redshift[rows] if uses_redshift else None
                    features = build_curve_inputs(
                        inputs[:, rows], hosts.is_measured()[rows], curves.take(rows), redshift
                    )
                    logits[:, rows] = network([features])
        return logits
