"""The number of supernovae of each class that a survey of a given depth finds at each redshift.

    N(class, z) = rate × volume × ∫ luminosity function × selection d(peak magnitude)

This factor does not depend on the host, so a host term trained on a shallow survey also applies to a deep one.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from hostcast.numerics.arrays import Array, Grid, compute_sigmoid
from hostcast.sky.cosmology import compute_distance_modulus, compute_volume_per_ln_redshift

LN_REDSHIFT = Grid(-7.2, 0.05, 165)
PEAK_MAG = Grid(4.0, 0.1, 301)
#: The median peak absolute r of each of the five classes in a magnitude-limited sample.
TYPICAL_ABS_MAGS = np.array([-19.1, -17.6, -17.3, -18.8, -21.3])
#: The Ia rate rises as in Dilday et al. (2008) up to z = 1. Core collapse follows Madau & Dickinson (2014).
_IA_EVOLUTION, _CORE_COLLAPSE_EVOLUTION = (1.5, 2, np.inf, 1), (2.7, np.inf, 2.9, 5.6)


def compute_peak_moduli(k_corrections: Array, redshift: Array) -> Array:
    """Compute the distance modulus plus each class's K-correction at peak.

    Parameters
    ----------
    k_corrections : ndarray, shape (class_count, LN_REDSHIFT.size)
        See ``RateModel``.
    redshift : ndarray, shape (row_count,)

    Returns
    -------
    ndarray, shape (class_count, row_count)
        The observed peak r minus the rest-frame absolute r.
    """
    corrections = [np.interp(np.log(redshift), LN_REDSHIFT.nodes, table) for table in k_corrections]
    return compute_distance_modulus(redshift) + np.array(corrections)


def compute_evolving_volume(evolution: Sequence[float], redshift: Array) -> Array:
    """Compute the comoving volume element, times a rate's evolution, divided by time dilation.

    Parameters
    ----------
    evolution : sequence of float
        (a, b, c, d), for a rate of min(1 + z, b)^a / (1 + ((1 + z) / c)^d).
    redshift : ndarray

    Returns
    -------
    ndarray
        Mpc³ per steradian and per unit of ln z.
    """
    (power, max_stretch, turnover, decline_power), stretch = evolution, 1 + redshift
    rate = np.minimum(stretch, max_stretch) ** power / (1 + (stretch / turnover) ** decline_power)
    return compute_volume_per_ln_redshift(redshift) * rate / stretch


def compute_effective_volume(template: str, redshift: Array) -> Array:
    """Call ``compute_evolving_volume`` at ``redshift`` for the supernova class ``template``."""
    return compute_evolving_volume(_IA_EVOLUTION if template == "Ia" else _CORE_COLLAPSE_EVOLUTION, redshift)


def compute_luminosity_function(
    abs_mag: Array, rates: Iterable[float], means: Iterable[float], widths: Iterable[float]
) -> Array:
    """Evaluate at ``abs_mag`` the unnormalized Gaussian mixture with these ``rates``, ``means`` and ``widths``."""
    density = np.zeros(abs_mag.shape)
    for rate, mean, width in zip(rates, means, widths, strict=True):
        density += rate / width * np.exp(-0.5 * np.minimum(((abs_mag - mean) / width) ** 2, 400))
    return density


@dataclass(frozen=True, kw_only=True)
class RateModel:
    """Rates and luminosity functions: for each class, a Gaussian mixture in peak absolute r, host dust included.

    Attributes
    ----------
    templates : tuple of str
        For each class, the member of ``CLASSES`` whose rate evolution it uses.
    rates, abs_mags, abs_mag_widths : ndarray, shape (class_count, component_count)
        The relative volumetric rate, the mean and the standard deviation of each Gaussian.
    selection_width_mag : float
        The scale of the logistic selection function.
    discovery_parameters : ndarray, shape (5,)
        The parameters of ``compute_discovery_likelihood``.
    k_corrections : ndarray, shape (class_count, LN_REDSHIFT.size)
        The observed peak r, less the absolute r and the distance modulus.
    """

    templates: tuple[str, ...] = field(metadata={"key": "templates"})
    rates: Array = field(metadata={"key": "rates"})
    abs_mags: Array = field(metadata={"key": "abs_mags"})
    abs_mag_widths: Array = field(metadata={"key": "abs_mag_widths"})
    selection_width_mag: float = field(metadata={"key": "selection_width_mag"})
    discovery_parameters: Array = field(metadata={"key": "discovery"})
    k_corrections: Array = field(metadata={"key": "k_corrections"})

    @cached_property
    def counts(self) -> Array:
        """Relative counts per ln z and peak magnitude before selection: (class_count, PEAK_MAG, LN_REDSHIFT)."""
        redshift = np.exp(LN_REDSHIFT.nodes)
        counts = np.zeros((len(self.templates), PEAK_MAG.size, LN_REDSHIFT.size))
        moduli = compute_peak_moduli(self.k_corrections, redshift)
        for index, template in enumerate(self.templates):
            abs_mag = PEAK_MAG.nodes[:, None] - moduli[index]
            components = self.rates[index], self.abs_mags[index], self.abs_mag_widths[index]
            counts[index] = compute_luminosity_function(abs_mag, *components)
            counts[index] *= compute_effective_volume(template, redshift)
        return counts

    def compute_selection(self, depth: float | Array) -> Array:
        """Compute the probability that a supernova enters a sample.

        Parameters
        ----------
        depth : float, or ndarray of shape (row_count, 1)
            The peak r magnitude at which the sample is half complete.

        Returns
        -------
        ndarray, shape (PEAK_MAG.size,) or (row_count, PEAK_MAG.size)
        """
        return compute_sigmoid((depth - PEAK_MAG.nodes) / self.selection_width_mag)
