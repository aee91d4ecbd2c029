"""The replaceable parts of the association posterior."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from hostcast.numerics.arrays import Array


class Distribution(Protocol):
    """An object with a probability density, such as a frozen SciPy distribution."""

    def pdf(self, values: Array, /) -> Array:
        """Evaluate the probability density at ``values``."""


#: A function of an array, or anything with a ``pdf``, such as a frozen SciPy distribution.
type Density = Callable[[Array], Array] | Distribution


def evaluate_density(density: Density, values: Array) -> Array:
    """Evaluate either form of ``Density``.

    Parameters
    ----------
    density : callable or Distribution
    values : ndarray

    Returns
    -------
    ndarray
        With the shape of ``values``.
    """
    return density(values) if callable(density) else density.pdf(values)


@dataclass(frozen=True)
class Uniform:
    """An unnormalized uniform density.

    Attributes
    ----------
    low, high : float
        The inclusive range in which the density is 1.
    """

    low: float
    high: float

    def __call__(self, values: Array) -> Array:
        """Evaluate the density at ``values``."""
        return ((values >= self.low) & (values <= self.high)).astype(np.float32)


@dataclass(frozen=True)
class Burr:
    """An unnormalized Burr density in offset, which describes a disc's light with a power-law tail for its halo.

    Attributes
    ----------
    scale : float
        The offset of the transition between the two power laws, in directional light radii.
    inner, outer : float
        The density rises as x^(inner − 1) and falls as x^(−outer − 1).
    """

    scale: float
    inner: float
    outer: float

    def __call__(self, offset_dlr: Array) -> Array:
        """Evaluate the density at ``offset_dlr``, which must be positive."""
        power = (offset_dlr / self.scale) ** self.inner
        return power / offset_dlr * (1 + power) ** (-self.outer / self.inner - 1)


@dataclass(frozen=True)
class LuminosityPower:
    """A supernova rate that is a power law in the host's luminosity.

    Attributes
    ----------
    power : float
        The exponent.
    """

    power: float

    def __call__(self, abs_mag: Array) -> Array:
        """Evaluate the rate at ``abs_mag``, relative to that at absolute r = −20."""
        return 10 ** (-0.4 * self.power * (abs_mag + 20))


@dataclass(frozen=True)
class AssociationPriors:
    """Priors and likelihoods of host association. None of them needs to be normalized.

    Each density is a function of an array, or an object with a ``pdf`` method.

    Attributes
    ----------
    offset_likelihood, offset_prior : Density
        Their product is the density in radius of offsets, in directional half-light radii.
    absmag_likelihood, absmag_prior : Density
        Their product is a galaxy's relative supernova rate, as a function of its absolute r.
    redshift_prior : Density or None
        A density in z. With None, it follows from each row's survey depth.
    hostless_share : float
        The fraction of transients that have no host at any depth.
    bright_stretch : float
        The fractional increase of offsets in bright galaxies, whose cores hide transients from surveys.
    companion_rate : float
        The rate in a galaxy's uncataloged companions, which share its redshift, relative to its own: within one
        light radius, where no host is cataloged. Its surface density falls as the offset to the power -0.8.
    """

    offset_likelihood: Density
    absmag_likelihood: Density
    offset_prior: Density = Uniform(0, 10)
    absmag_prior: Density = Uniform(-30, -10)
    redshift_prior: Density | None = None
    hostless_share: float = 0.015
    bright_stretch: float = 0.0
    companion_rate: float = 0.0


def _compute_gamma_density(offset_dlr: Array) -> Array:
    """Evaluate an unnormalized gamma density of shape 0.75."""
    return offset_dlr**-0.25 * np.exp(-offset_dlr)


def _compute_half_normal_density(redshift: Array) -> Array:
    """Evaluate an unnormalized half-normal density of location 0.0001 and scale 0.5."""
    return np.exp(-0.5 * ((redshift - 1e-4) / 0.5) ** 2)


#: The choices of Boesky et al. (2025), section 2.2.
SPLASH_PRIORS = AssociationPriors(
    _compute_gamma_density, LuminosityPower(1.0), redshift_prior=_compute_half_normal_density
)


def build_association_priors(parameters: Array) -> AssociationPriors:
    """Build the default family of priors from the parameters in a model file.

    Parameters
    ----------
    parameters : ndarray, shape (6,)
        ``scale``, ``inner`` and ``outer`` of ``Burr``; ``power`` of ``LuminosityPower``; ``bright_stretch``; and
        ``companion_rate``.

    Returns
    -------
    AssociationPriors
    """
    scale, inner, outer, power, stretch, companion_rate = parameters.tolist()
    return AssociationPriors(
        Burr(scale, inner, outer), LuminosityPower(power), bright_stretch=stretch, companion_rate=companion_rate
    )
