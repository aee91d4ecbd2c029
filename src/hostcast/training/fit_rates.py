"""Fit rates, luminosity functions and a sample's depth to classes, redshifts and peak magnitudes."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
import polars as pl
from jax.flatten_util import ravel_pytree
from jax.typing import ArrayLike
from scipy.optimize import minimize

from hostcast.numerics.arrays import Array
from hostcast.surveys.selection import DISCOVERY_MAG, compute_discovery_likelihood
from hostcast.transients.rates import LN_REDSHIFT, PEAK_MAG, RateModel, compute_effective_volume, compute_peak_moduli

type _Parameters = dict[str, jax.Array]

# The initial values and prior means of each class's three Gaussians, in peak absolute r: a faint tail, the bulk and a
# bright tail. They follow the luminosity functions of Li et al. (2011) and Perley et al. (2020).
_PRIOR_ABS_MAGS = frozendict(
    Ia=(-17.0, -18.6, -19.2),
    Ibc=(-16.0, -17.3, -18.6),
    II=(-15.5, -16.9, -18.0),
    IIn=(-16.5, -18.2, -20.0),
    SLSN=(-19.5, -20.8, -21.6),
)
_PRIOR_ABS_MAG_SIGMA = 0.5
_PRIOR_WIDTH_MAG, _PRIOR_LN_WIDTH_SIGMA, _MIN_WIDTH_MAG = 0.6, 0.4, 0.15
#: The weight of the peak-magnitude likelihood. Peaks are noisy, and the model is used for p(class, redshift).
_PEAK_WEIGHT = 0.3
#: The integration grid of the luminosity functions.
_ABS_MAG_NODES = np.arange(-26.0, -9.0, 0.1)
#: Values of the absolute magnitude that corresponds to the survey's depth, at which the detected rate is tabulated.
_ABS_LIMIT_NODES = np.arange(-45.0, 5.0, 0.1)
_INITIAL_DISCOVERY_PARAMETERS = np.array([0.4, 0.4, 0.5, 1.2, 0.3])
_DISCOVERY_BOUNDS = ((0.01, 0.99), (0.05, 3), (0, 2), (0, 3), (0.1, 1))


class _SampleLikelihood:
    """The likelihood of a magnitude-limited sample's classes, redshifts and peak magnitudes."""

    def __init__(
        self, templates: tuple[str, ...], k_corrections: Array, label: Array, redshift: Array, peak_mag: Array
    ) -> None:
        grid = np.exp(LN_REDSHIFT.nodes)
        self.label = label
        self.grid_moduli = compute_peak_moduli(k_corrections, grid)
        self.grid_volumes = np.array([compute_effective_volume(name, grid) for name in templates]) * LN_REDSHIFT.step
        self.modulus = np.choose(label, compute_peak_moduli(k_corrections, redshift))
        self.volume = np.choose(label, [compute_effective_volume(name, redshift) for name in templates])
        self.has_peak = ~np.isnan(peak_mag)
        self.peak_mag = np.where(self.has_peak, peak_mag, self.modulus - 19)

    def compute_ln_likelihoods(self, parameters: _Parameters, widths: jax.Array) -> jax.Array:
        """Compute the log likelihood of each row, with ``widths`` those of the luminosity functions' Gaussians."""

        def compute_rate_density(abs_mag: Array, classes: Array | slice) -> jax.Array:
            gaussians = jax.scipy.stats.norm.pdf(abs_mag[..., None], parameters["abs_mags"][classes], widths[classes])
            return (gaussians * jnp.exp(parameters["ln_rates"])[classes]).sum(axis=-1) + 1e-30

        def compute_selection(limit_minus_mag: jax.Array | Array) -> jax.Array:
            return jax.nn.sigmoid(limit_minus_mag / jnp.exp(parameters["ln_selection_width"]))

        depth, interpolate_rows = parameters["depth"], jax.vmap(jnp.interp, (0, None, 0))
        selection = compute_selection(_ABS_LIMIT_NODES[:, None] - _ABS_MAG_NODES)
        ln_detected_rates = jnp.log(selection @ compute_rate_density(_ABS_MAG_NODES[:, None], slice(None)) * 0.1).T
        grid_rates = jnp.exp(interpolate_rows(depth - self.grid_moduli, _ABS_LIMIT_NODES, ln_detected_rates))
        total_count = (grid_rates * self.grid_volumes).sum()
        ln_rate = interpolate_rows(depth - self.modulus, _ABS_LIMIT_NODES, ln_detected_rates[self.label])
        peak_density = compute_rate_density(self.peak_mag - self.modulus, self.label)
        ln_p_peak = jnp.log(peak_density * compute_selection(depth - self.peak_mag)) - ln_rate
        # The floor of 0.002 per magnitude models the 1% of peaks that have a wrong redshift or measurement.
        return (
            ln_rate
            + np.log(self.volume)
            - jnp.log(total_count)
            + _PEAK_WEIGHT * self.has_peak * jnp.logaddexp(ln_p_peak, np.log(0.002))
        )


def fit_rate_model(
    templates: tuple[str, ...],
    k_corrections: Array,
    label: Array,
    redshift: Array,
    peak_mag: Array,
    depth: float | None = None,
) -> tuple[RateModel, float]:
    """Find the maximum a posteriori rate model and depth of a magnitude-limited sample.

    Parameters
    ----------
    templates : tuple of str
        For each class, the one of the five built-in classes whose rate evolution it takes.
    k_corrections : ndarray, shape (len(templates), LN_REDSHIFT.size)
        See ``RateModel``.
    label : ndarray of int, shape (row_count,)
        Index into ``templates``.
    redshift, peak_mag : ndarray, shape (row_count,)
        ``peak_mag`` is the apparent r at peak, and may be NaN.
    depth : float, optional
        The magnitude of 50% completeness. If given, the fitted depth is constrained to it within 0.005 mag.

    Returns
    -------
    rate_model : RateModel
        Its ``discovery_parameters`` are initial values, to be replaced with those of ``fit_discovery``.
    depth : float
    """
    likelihood = _SampleLikelihood(templates, k_corrections, label, redshift, peak_mag)
    prior_abs_mags = np.array([_PRIOR_ABS_MAGS[name] for name in templates])
    fractions = (np.bincount(label, minlength=len(templates)) + 1) / len(label)
    prior_ln_rates = np.log(fractions)[:, None] + 0.6 * np.log(10) * (prior_abs_mags + 19)

    def compute_negative_log_posterior(parameters: _Parameters) -> jax.Array:
        widths = _MIN_WIDTH_MAG + jnp.exp(parameters["ln_widths"])
        ln_likelihoods = likelihood.compute_ln_likelihoods(parameters, widths)
        chi2 = (((parameters["abs_mags"] - prior_abs_mags) / _PRIOR_ABS_MAG_SIGMA) ** 2).sum()
        chi2 += ((jnp.log(widths / _PRIOR_WIDTH_MAG) / _PRIOR_LN_WIDTH_SIGMA) ** 2).sum()
        chi2 += (((parameters["ln_rates"] - prior_ln_rates) / 3) ** 2).sum()
        chi2 += 0 if depth is None else ((parameters["depth"] - depth) / 0.005) ** 2
        return (chi2 / 2 - ln_likelihoods.sum()) / len(label)

    initial_parameters: dict[str, ArrayLike] = {
        "ln_rates": prior_ln_rates,
        "abs_mags": prior_abs_mags,
        "ln_widths": np.full(prior_abs_mags.shape, np.log(_PRIOR_WIDTH_MAG - _MIN_WIDTH_MAG)),
        "ln_selection_width": np.log(0.3),
        "depth": depth or np.median(likelihood.peak_mag) + 0.3,
    }
    fitted = _run_bfgs(compute_negative_log_posterior, initial_parameters)
    rate_model = RateModel(
        templates=templates,
        rates=np.exp(fitted["ln_rates"]),
        abs_mags=fitted["abs_mags"],
        abs_mag_widths=_MIN_WIDTH_MAG + np.exp(fitted["ln_widths"]),
        selection_width_mag=float(np.exp(fitted["ln_selection_width"])),
        discovery_parameters=_INITIAL_DISCOVERY_PARAMETERS,
        k_corrections=k_corrections,
    )
    return rate_model, float(fitted["depth"])


def _run_bfgs(
    objective: Callable[[_Parameters], jax.Array], initial_parameters: dict[str, ArrayLike]
) -> dict[str, Array]:
    """Minimize ``objective`` in double precision, with gradients from JAX."""
    with jax.enable_x64():
        initial_vector, unravel = ravel_pytree(initial_parameters)
        value_and_grad = jax.jit(jax.value_and_grad(lambda vector: objective(unravel(vector))))
        result = minimize(
            lambda vector: jax.tree.map(np.asarray, value_and_grad(vector)),
            initial_vector,
            jac=True,
            method="BFGS",
            tol=1e-4,
        )
        return jax.tree.map(np.asarray, unravel(result.x))


def fit_discovery(depth: float, detections: pl.DataFrame) -> Array:
    """Fit p(discovery magnitude | peak magnitude) by maximum likelihood.

    Parameters
    ----------
    depth : float
        The magnitude at which the sample is 50% complete.
    detections : polars.DataFrame
        With ``discovery_mag`` and ``peak_mag``.

    Returns
    -------
    ndarray, shape (5,)
        The parameters of ``compute_discovery_likelihood``.
    """
    discovery_index = DISCOVERY_MAG.find_nearest(detections["discovery_mag"].to_numpy())
    peak_index = PEAK_MAG.find_nearest(detections["peak_mag"].to_numpy())

    def compute_negative_log_likelihood(parameters: Array) -> float:
        return -np.log(compute_discovery_likelihood(parameters, depth)[discovery_index, peak_index]).mean()

    return minimize(compute_negative_log_likelihood, _INITIAL_DISCOVERY_PARAMETERS, bounds=_DISCOVERY_BOUNDS).x
