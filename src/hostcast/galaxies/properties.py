"""Stellar mass, star-formation rate (SFR) and rest-frame photometry of a host at a trial redshift."""

from dataclasses import dataclass

import numpy as np

from hostcast.galaxies.hosts import Photometry
from hostcast.numerics.arrays import Array, ColumnBatch, clamp_values
from hostcast.numerics.mlp import Network

#: The network outputs each target's offset from ``compute_luminosity_scaling``, then the log of each error.
TARGETS = ("log_mass", "log_sfr", "abs_r", "g_r", "r_i")
_SLOPES_PER_ABS_MAG = np.array([-0.4, -0.4, 1, 0, 0], np.float32)[:, None]
_ZERO_POINTS = np.array([2.0, -8.0, 0, 0.55, 0.27], np.float32)[:, None]
ABS_MAG_RANGE = (-25.0, -11.0)


@dataclass(frozen=True)
class Properties(ColumnBatch):
    """Inferred properties of hosts.

    Attributes
    ----------
    values, errs : ndarray, shape (len(TARGETS), row_count)
        The estimates of ``TARGETS`` and their 1σ errors. NaN for a host without photometry.
    """

    values: Array
    errs: Array


def build_property_features(photometry: Photometry, redshift: Array, abs_mag: Array) -> list[Array]:
    """Build the inputs of the property network.

    Parameters
    ----------
    photometry : Photometry
    redshift : ndarray, shape (row_count,)
    abs_mag : ndarray, shape (row_count,)
        ``photometry.mag`` minus the distance modulus.

    Returns
    -------
    list of ndarray
        Colors, band weights, luminosity, redshift and type flags, each near unit scale.
    """
    luminosity = (clamp_values(abs_mag, *ABS_MAG_RANGE) + 19) / 2
    scaled_redshift = 4 * np.log1p(np.minimum(redshift, 1.5))
    return [photometry.colors * 3, photometry.weights, luminosity, scaled_redshift, photometry.type_flags]


def compute_sfr_evolution_dex(redshift: Array) -> Array:
    """Compute the assumed increase in SFR with redshift, at fixed mass and color.

    Parameters
    ----------
    redshift : ndarray

    Returns
    -------
    ndarray
        log10 of (1 + z)^2.5.
    """
    return 2.5 * np.log10(1 + redshift)


def compute_luminosity_scaling(abs_mag: Array) -> Array:
    """Compute ``TARGETS`` for a typical galaxy of a given luminosity.

    Parameters
    ----------
    abs_mag : ndarray, shape (row_count,)

    Returns
    -------
    ndarray, shape (len(TARGETS), row_count)
    """
    return _ZERO_POINTS + _SLOPES_PER_ABS_MAG * abs_mag


def infer_properties(network: Network, photometry: Photometry, redshift: Array, modulus: Array) -> Properties:
    """Infer ``TARGETS`` for each host at one redshift.

    Parameters
    ----------
    network : Network
        Trained on ``build_property_features``.
    photometry : Photometry
    redshift, modulus : ndarray, shape (row_count,)
        The trial redshift and its distance modulus.

    Returns
    -------
    Properties
        The errors include that of ``photometry.mag``, but not that of the distance.
    """
    abs_mag = photometry.mag - modulus
    outputs = network(build_property_features(photometry, redshift, abs_mag))
    target_count = len(TARGETS)
    variance = np.exp(2 * clamp_values(outputs[target_count:], -6, 1)) + (_SLOPES_PER_ABS_MAG * photometry.mag_err) ** 2
    return Properties(compute_luminosity_scaling(abs_mag) + outputs[:target_count], np.sqrt(variance))
