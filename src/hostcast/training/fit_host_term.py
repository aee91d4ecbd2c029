"""Fit the host term: the evidence of a host for each class, conditional on redshift."""

import jax
import numpy as np
from scipy.optimize import minimize

from hostcast.galaxies.hosts import Photometry
from hostcast.galaxies.properties import infer_properties
from hostcast.models.host_term import build_host_features, compute_fraction_fainter
from hostcast.numerics.arrays import Array, clamp_values, compute_sigmoid, fill_nan
from hostcast.numerics.mlp import Network
from hostcast.sky.cosmology import compute_distance_modulus
from hostcast.training.losses import compute_class_weights, reweight_logits, whxe
from hostcast.training.optimizer import Batch, Schedule, fit_network, stack_feature_rows
from hostcast.training.samples import Sample
from hostcast.transients.taxonomy import Taxonomy

_SCHEDULE = Schedule((19,), step_count=2500, batch_size=256, learning_rate=1e-2, weight_decay=0.15, member_count=5)
_COPY_COUNT = 24
_TYPICAL_REDSHIFT = 0.04
#: The exponent applied to the WHXE weights. At 1, a few dozen supernovae of rare classes would dominate the loss.
_WEIGHT_EXPONENT = 0.25
# Gaussian priors on the host luminosity distribution: its midpoint in absolute r, ln of its width, and the logit of
# its floor. The widths are the expected differences between classes.
_LUMINOSITY_PRIOR_MEANS, _LUMINOSITY_PRIOR_WIDTHS = np.array([-20.0, 0.0, -4.0]), np.array([1.0, 0.2, 0.5])


def fit_host_network(
    sample: Sample,
    ln_odds: Array,
    taxonomy: Taxonomy,
    property_network: Network,
    rng: np.random.Generator,
    *,
    is_auxiliary: Array | None = None,
    alpha: float = 0.5,
) -> Network:
    """Fit the network from rest-frame host features to class logits.

    The loss multiplies the network's probabilities by ``exp(ln_odds)`` and the class weights, so that the network
    learns neither.

    Parameters
    ----------
    sample : Sample
    ln_odds : ndarray, shape (class_count, row_count)
        ln of the factor by which each supernova's redshift and survey change the probability of each class.
    taxonomy : Taxonomy
    property_network : Network
        Infers the host properties that are among the features.
    rng : numpy.random.Generator
    is_auxiliary : ndarray of bool, shape (row_count,), optional
        Marks the rows of samples whose selection is not a magnitude limit. For each such sample and class, a quadratic
        in ln z is added to ``ln_odds`` and fitted with the network.
    alpha : float
        As for ``whxe``.

    Returns
    -------
    Network
        With one output per node of ``taxonomy``.
    """
    augmented = sample.augment_rows(_COPY_COUNT, rng)
    hosts, photometry = augmented.hosts, Photometry.from_hosts(augmented.hosts)
    modulus = compute_distance_modulus(hosts.redshift)
    properties = infer_properties(property_network, photometry, hosts.redshift, modulus)
    weights = compute_class_weights(taxonomy, sample.label) ** _WEIGHT_EXPONENT
    weights /= weights[sample.label].mean()
    data = {
        "features": stack_feature_rows(build_host_features(hosts, photometry, properties, hosts.redshift, modulus)),
        "label": augmented.label,
        "ln_factors": np.tile(ln_odds, _COPY_COUNT).T + np.log(weights[taxonomy.leaf_nodes]),
        "sample_index": augmented.sample_index,
        "selection_terms": np.tile(_build_selection_terms(sample, is_auxiliary), _COPY_COUNT).T,
    }

    def compute_loss(logits: jax.Array, batch: Batch, selections: jax.Array) -> jax.Array:
        ln_selection = (selections[batch["sample_index"]] * batch["selection_terms"][:, None]).sum(axis=2)
        reweighted_logits = reweight_logits(logits, batch["ln_factors"] + ln_selection, taxonomy)
        return whxe(reweighted_logits, batch["label"], taxonomy, weights=weights, alpha=alpha)

    selections_shape = (sample.sample_index.max() + 1, len(taxonomy.leaves), data["selection_terms"].shape[1])
    return fit_network(data, len(taxonomy.nodes), compute_loss, _SCHEDULE, rng, selections_shape)[0]


def _build_selection_terms(sample: Sample, is_auxiliary: Array | None) -> Array:
    """Build 1, ln z and its square, centered and near unit scale, for the auxiliary rows, and 0 for the others."""
    ln_redshift = clamp_values(np.log(sample.hosts.redshift / _TYPICAL_REDSHIFT), -2.5, 2.5)
    terms = np.array([np.ones_like(ln_redshift), ln_redshift, ln_redshift**2 / 2])
    return terms * (0 if is_auxiliary is None else is_auxiliary)


def fit_host_luminosities(sample: Sample, taxonomy: Taxonomy) -> Array:
    """Fit the host luminosity distribution of each class, with undetected hosts as censored values.

    Each class has a prior centered on the fit to all classes, which dominates for a class with few supernovae.

    Parameters
    ----------
    sample : Sample
    taxonomy : Taxonomy

    Returns
    -------
    ndarray of float32, shape (3, class_count)
        The parameters of ``compute_fraction_fainter``.
    """
    hosts = sample.hosts
    r_mag = Photometry.from_hosts(hosts).mag
    abs_mag = (fill_nan(r_mag, hosts.limit_mag) - compute_distance_modulus(hosts.redshift)).astype(float)
    is_limit, is_valid = np.isnan(r_mag), ~np.isnan(abs_mag)
    pooled = _fit_luminosity_distribution(abs_mag[is_valid], is_limit[is_valid], _LUMINOSITY_PRIOR_MEANS)
    class_masks = [is_valid & (sample.label == leaf) for leaf in taxonomy.leaf_nodes]
    by_class = [_fit_luminosity_distribution(abs_mag[mask], is_limit[mask], pooled) for mask in class_masks]
    return _transform_luminosity_parameters(np.array(by_class).T).astype(np.float32)


def _fit_luminosity_distribution(abs_mag: Array, is_limit: Array, prior_means: Array) -> Array:
    """Find the maximum a posteriori unconstrained parameters, with a bin of 0.1 mag around each detection."""

    def compute_negative_log_posterior(unconstrained: Array) -> float:
        parameters = _transform_luminosity_parameters(unconstrained)
        at_faint_edge, at_bright_edge = (compute_fraction_fainter(parameters, abs_mag + step) for step in (0.05, -0.05))
        probability = np.where(is_limit, at_faint_edge, at_bright_edge - at_faint_edge)
        chi2 = (((unconstrained - prior_means) / _LUMINOSITY_PRIOR_WIDTHS) ** 2).sum()
        return -np.log(probability + 1e-6).sum() + 0.5 * chi2

    return minimize(compute_negative_log_posterior, prior_means, method="Nelder-Mead").x


def _transform_luminosity_parameters(unconstrained: Array) -> Array:
    """Convert (midpoint, ln width, logit of floor) to (midpoint, width, floor)."""
    return np.array([unconstrained[0], np.exp(unconstrained[1]), compute_sigmoid(unconstrained[2])])
