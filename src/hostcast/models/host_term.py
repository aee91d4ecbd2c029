"""The host's likelihood for each class, from rest-frame quantities so that it is independent of the survey."""

from dataclasses import dataclass, field

import numpy as np

from hostcast.galaxies.hosts import BANDS, Hosts, Photometry, mask_features
from hostcast.galaxies.properties import Properties, compute_sfr_evolution_dex, infer_properties
from hostcast.numerics.arrays import Array, ColumnBatch, compute_sigmoid
from hostcast.numerics.mlp import Network
from hostcast.sky.cosmology import compute_distance_modulus, compute_log10_kpc_per_arcsec
from hostcast.transients.taxonomy import Taxonomy

#: Added to half-light radii and offsets, since ground-based images do not resolve smaller scales.
_SOFTENING_KPC = 0.4
_B_BAND_INDEX = BANDS.index("B")
#: Rows are evaluated in blocks whose intermediate arrays stay in the CPU cache.
_BLOCK_ROW_COUNT = 16384


@dataclass(frozen=True, kw_only=True)
class HostTerm:
    """The likelihood ratio p(class | host at z) / p(class).

    Attributes
    ----------
    taxonomy : Taxonomy
    property_network : Network
        The network of ``infer_properties``.
    network : Network
        Maps ``build_host_features`` to one logit per node of ``taxonomy``.
    fractions : ndarray, shape (class_count,)
        p(class) in the sample on which ``network`` was trained.
    host_luminosity_parameters : ndarray, shape (3, class_count)
        The parameters of ``compute_fraction_fainter``, which replaces ``network`` for an undetected host.
    """

    taxonomy: Taxonomy = field(metadata={"key": "taxonomy"})
    property_network: Network = field(metadata={"key": "property_network"})
    network: Network = field(metadata={"key": "network"})
    fractions: Array = field(metadata={"key": "fractions"})
    host_luminosity_parameters: Array = field(metadata={"key": "luminosities"})

    def __call__(self, hosts: Hosts, photometry: Photometry, redshift: Array) -> tuple[Properties, Array]:
        """Evaluate each host at one redshift.

        Parameters
        ----------
        hosts : Hosts
        photometry : Photometry
            Of ``hosts``.
        redshift : ndarray, shape (row_count,)

        Returns
        -------
        properties : Properties
        likelihood_ratio : ndarray, shape (class_count, row_count)
            1 where nothing is known of the host.
        """
        if len(redshift) <= _BLOCK_ROW_COUNT:
            return self._evaluate_block(hosts, photometry, redshift)
        blocks = (slice(start, start + _BLOCK_ROW_COUNT) for start in range(0, len(redshift), _BLOCK_ROW_COUNT))
        results = [
            self._evaluate_block(_slice_rows(hosts, rows), _slice_rows(photometry, rows), redshift[rows])
            for rows in blocks
        ]
        return Properties.concatenate([result[0] for result in results]), np.hstack([result[1] for result in results])

    def _evaluate_block(self, hosts: Hosts, photometry: Photometry, redshift: Array) -> tuple[Properties, Array]:
        modulus = compute_distance_modulus(redshift)
        properties = infer_properties(self.property_network, photometry, redshift, modulus)
        features = build_host_features(hosts, photometry, properties, redshift, modulus)
        posterior = self.taxonomy.compute_leaf_probabilities(self.network(features))
        has_morphology = ~np.isnan(hosts.morphology)
        likelihood_ratio = np.where(features[1].any(axis=0) | has_morphology, posterior / self.fractions[:, None], 1)
        undetected_rows = np.flatnonzero(features[1][3])
        if len(undetected_rows):
            limit_abs_mag = hosts.limit_mag[undetected_rows] - modulus[undetected_rows]
            p_fainter = compute_fraction_fainter(self.host_luminosity_parameters[..., None], limit_abs_mag)
            likelihood_ratio[:, undetected_rows] = p_fainter / (self.fractions[:, None] * p_fainter).sum(axis=0)
        return properties, likelihood_ratio


def _slice_rows[Batch: ColumnBatch](batch: Batch, rows: slice) -> Batch:
    return type(batch)(**{name: column[..., rows] for name, column in vars(batch).items()})


def compute_fraction_fainter(parameters: Array, abs_mag: Array) -> Array:
    """Compute the fraction of a class's hosts that are fainter than an absolute magnitude.

    Parameters
    ----------
    parameters : ndarray, shape (3, ...)
        The midpoint and the width of a logistic function in absolute r, and the fraction of hostless supernovae,
        which is its lower asymptote.
    abs_mag : ndarray
        Absolute r, broadcast against each parameter.

    Returns
    -------
    ndarray
    """
    midpoint_mag, width_mag, hostless_fraction = parameters
    return hostless_fraction + (1 - hostless_fraction) * compute_sigmoid((midpoint_mag - abs_mag) / width_mag)


def build_host_features(
    hosts: Hosts, photometry: Photometry, properties: Properties, redshift: Array, modulus: Array
) -> list[Array]:
    """Build the inputs of the class network. None of them is a redshift.

    Parameters
    ----------
    hosts : Hosts
    photometry : Photometry
    properties : Properties
        Of ``hosts`` at ``redshift``.
    redshift, modulus : ndarray, shape (row_count,)
        The trial redshift and its distance modulus.

    Returns
    -------
    list of ndarray
        The features (11, row_count), near unit scale and 0 where unknown; a mask (4, row_count) of whether the
        luminosity, radius, offset and limit are known; a mask (row_count,) of whether there is a B magnitude; the type
        flags; and the structure features. A host with a morphology was detected, so its limit is ignored.
    """
    log_mass, log_sfr, abs_r, g_r, r_i = properties.values
    kpc_per_arcsec = np.exp(float(np.log(10)) * compute_log10_kpc_per_arcsec(redshift, modulus))
    log_radius = np.log10(hosts.radius_arcsec * kpc_per_arcsec + _SOFTENING_KPC)
    log_offset = np.log10(hosts.offset_arcsec * kpc_per_arcsec + _SOFTENING_KPC)
    features = np.array(
        [
            (abs_r + 19.5) / 2,
            (log_radius - 0.4) * 4,
            (log_offset - 0.5) * 2.5,
            (hosts.limit_mag - modulus + 18) / 3,
            (g_r - 0.55) * 6,
            (r_i - 0.27) * 10,
            log_mass - 9.8,
            (log_sfr - compute_sfr_evolution_dex(redshift) - log_mass + 10) * 2,
            properties.errs[3] * 10,
            (log_offset - log_radius) * 3,
            (abs_r + 5 * log_radius + 17.5) * 0.8,
        ]
    )
    values, is_known = mask_features(features, 4)
    is_known[3] &= np.isnan(hosts.morphology)
    values[3] *= is_known[3]
    has_b_mag = photometry.weights[_B_BAND_INDEX] > 0
    return [values, is_known[:4], has_b_mag, photometry.type_flags, *hosts.build_structure_features()]
