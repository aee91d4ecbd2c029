"""The likelihood of a light curve over class, redshift and peak magnitude.

One pass of a network gives, for each class, a function of redshift and a Gaussian in the peak r magnitude. Their
product is p(curve | class, z, peak), up to a factor that all share. The survey's term supplies the prior on all
three, so brightness counts once and the network holds no depth or class fraction.

The functions take ``xp``, which is NumPy, or JAX's in training.
"""

from dataclasses import dataclass, field
from types import ModuleType
from typing import Any

import numpy as np

from hostcast.lightcurves.network_inputs import CurveInputs
from hostcast.numerics.arrays import Array
from hostcast.numerics.mlp import ROW_COUNT_MULTIPLE
from hostcast.sky.cosmology import compute_distance_modulus
from hostcast.surveys.priors import CURVE_PEAK_MAG
from hostcast.transients.rates import LN_REDSHIFT, TYPICAL_ABS_MAGS
from hostcast.transients.taxonomy import CLASSES

_SPLINE_COUNT = 24
_OUTPUTS_PER_CLASS = _SPLINE_COUNT + 6
OUTPUT_COUNT = len(CLASSES) * _OUTPUTS_PER_CLASS
_LN_SCALE = np.log1p(np.exp(LN_REDSHIFT.nodes)).astype(np.float32)
_TYPICAL_ABS_MAGS = TYPICAL_ABS_MAGS.astype(np.float32)[:, None, None]
#: The range of ``brightest_mag`` over which the outputs are interpolated from the bright network to the faint one.
_BLEND_MAGS = (20.5, 21.2)
_PEAK_MAGS = CURVE_PEAK_MAG.nodes.astype(np.float32)


def _build_redshift_splines() -> tuple[Array, Array]:
    """Tabulate cubic B-splines on ``LN_REDSHIFT``, and the distance modulus at the center of each.

    They are closest together at high z, where colors change fastest.
    """
    warped = 0.25 * LN_REDSHIFT.nodes + np.log(np.exp(LN_REDSHIFT.nodes) + 0.1)
    position = np.interp(warped, warped[[0, -1]], [1, _SPLINE_COUNT - 2])
    distance = np.abs(position - np.arange(_SPLINE_COUNT)[:, None])
    splines = (np.maximum(2 - distance, 0) ** 3 - 4 * np.maximum(1 - distance, 0) ** 3) / 6
    redshift = np.exp(np.interp(np.arange(_SPLINE_COUNT), position, LN_REDSHIFT.nodes))
    return splines.astype(np.float32), compute_distance_modulus(redshift).astype(np.float32)


_REDSHIFT_SPLINES, _SPLINE_MODULI = _build_redshift_splines()


def run_network(weights: list[Any], biases: list[Any], inputs: Any, xp: ModuleType = np) -> Any:
    """Run a residual network with SiLU activations.

    Parameters
    ----------
    weights, biases : list of array
        Of each layer, with shapes (input_count, output_count) and (output_count,).
    inputs : array, shape (row_count, input_count)
    xp : module

    Returns
    -------
    array, shape (row_count, OUTPUT_COUNT)
    """
    hidden = inputs
    for index, (weight, bias) in enumerate(zip(weights[:-1], biases[:-1], strict=True)):
        half = 0.5 * (hidden @ weight + bias)
        activation = half + half * xp.tanh(half)
        hidden = hidden + activation if index else activation
    return hidden @ weights[-1] + biases[-1]


def combine_with_prior(
    outputs: Any, brightest_mag: Any, ln_mag_prior: Any, redshift_prior: Any, xp: ModuleType = np
) -> tuple[Any, Any]:
    """Multiply the likelihood by a prior, and sum over the peak magnitude.

    Parameters
    ----------
    outputs : array, shape (row_count, OUTPUT_COUNT)
    brightest_mag : array, shape (row_count,)
        The brightest detection so far.
    ln_mag_prior : array, shape (class_count, row_count, CURVE_PEAK_MAG.size)
        ln p(class, peak), up to a constant for each row.
    redshift_prior : array, shape (class_count, CURVE_PEAK_MAG.size, LN_REDSHIFT.size)
        p(ln z | class, peak).
    xp : module

    Returns
    -------
    density : array, shape (class_count, row_count, LN_REDSHIFT.size)
        p(class, ln z | curve), up to a factor for each row.
    mag_weight : array, shape (class_count, row_count, CURVE_PEAK_MAG.size)
        The factors that depend on the peak alone, with a maximum of 1.
    """
    by_class = outputs.reshape(len(outputs), len(CLASSES), -1).transpose(1, 0, 2)
    mag_shift, mag_spread, scale_center, ln_sharpness, abs_mag_shift, ln_precision = (
        by_class[..., index, None] for index in range(_SPLINE_COUNT, _OUTPUTS_PER_CLASS)
    )
    mag_width = 0.2 + 0.4 * xp.logaddexp(mag_spread, 0)
    peak_mag = brightest_mag[:, None] + 0.5 * mag_shift
    ln_mag_weight = ln_mag_prior - 0.5 * ((_PEAK_MAGS - peak_mag) / mag_width) ** 2
    highest = ln_mag_weight.max(axis=2, keepdims=True)
    mag_weight = xp.exp(xp.maximum(ln_mag_weight - highest, -30))
    # The splines sum to 1, so a constant can be added to their coefficients. Floors keep single precision finite.
    coefficients = by_class[..., :_SPLINE_COUNT] + highest - xp.log(mag_width)
    # A Gaussian in absolute magnitude lets the shape standardize the luminosity. The splines reproduce a quadratic.
    abs_mag_residual = peak_mag - _SPLINE_MODULI - (_TYPICAL_ABS_MAGS + abs_mag_shift)
    coefficients = coefficients - 0.2 * xp.exp(xp.minimum(2 * ln_precision, 4)) * abs_mag_residual**2
    coefficients = xp.maximum(coefficients - coefficients.max(axis=(0, 2), keepdims=True), -40)
    # A heavy-tailed peak in ln(1 + z) can be narrower than the splines.
    # NumPy does the augmented assignments in place, which avoids allocating these large arrays.
    tail = _LN_SCALE - 0.2 - 0.2 * scale_center
    tail *= 2 * xp.exp(xp.minimum(ln_sharpness, 3))
    tail *= tail
    tail += 1
    tail *= tail
    tail *= tail
    density = xp.exp(coefficients @ _REDSHIFT_SPLINES)
    density /= tail
    density *= mag_weight @ redshift_prior
    return density, mag_weight


@dataclass(frozen=True, kw_only=True)
class CurveNetwork:
    """The weights of one network.

    Attributes
    ----------
    input_layer, output_layer : ndarray, shape (input_count + 1, output_count)
    hidden_layers : ndarray, shape (layer_count, width + 1, width)
        The last row of each layer is its bias.
    """

    input_layer: Array = field(metadata={"key": "input_layer"})
    hidden_layers: Array = field(metadata={"key": "hidden_layers"})
    output_layer: Array = field(metadata={"key": "output_layer"})

    @property
    def layers(self) -> list[Array]:
        """Every layer, in order."""
        return [self.input_layer, *self.hidden_layers, self.output_layer]

    def compute_outputs(self, inputs: Array) -> Array:
        """Run the network on ``inputs``, of shape (row_count, input_count), with at least one row."""
        layers, row_count = self.layers, len(inputs)
        padded = inputs[np.arange(row_count + -row_count % ROW_COUNT_MULTIPLE) % row_count]
        return run_network([layer[:-1] for layer in layers], [layer[-1] for layer in layers], padded)[:row_count]

    def move_toward(self, other: CurveNetwork, fraction: float) -> CurveNetwork:
        """Interpolate linearly to the weights of ``other``, by ``fraction`` of the way."""
        return CurveNetwork(
            **{name: layer + fraction * (getattr(other, name) - layer) for name, layer in vars(self).items()}
        )


@dataclass(frozen=True, kw_only=True)
class LightCurveTerm:
    """Two sets of weights for one network. Real curves, which tune it, are nearly all bright.

    Attributes
    ----------
    bright, faint : CurveNetwork
        Fully tuned, and nearer to the weights from simulations alone. Their outputs are blended by ``_BLEND_MAGS``.
    """

    bright: CurveNetwork = field(metadata={"key": "bright"})
    faint: CurveNetwork = field(metadata={"key": "faint"})

    def compute_outputs(self, curves: CurveInputs) -> Array:
        """Run the network on ``curves``. The shape is (row_count, OUTPUT_COUNT)."""
        outputs = np.zeros((len(curves.rows), OUTPUT_COUNT), np.float32)
        faint_weight = np.interp(curves.brightest_mag, _BLEND_MAGS, (0, 1)).astype(np.float32)
        for network, weight in ((self.bright, 1 - faint_weight), (self.faint, faint_weight)):
            if len(rows := np.flatnonzero(weight)):
                outputs[rows] += weight[rows, None] * network.compute_outputs(curves.values[rows])
        return outputs

    def compute_posterior(self, curves: CurveInputs, ln_mag_prior: Array, redshift_prior: Array) -> Array:
        """Run the network, and apply a prior.

        Parameters
        ----------
        curves : CurveInputs
        ln_mag_prior, redshift_prior : ndarray
            See ``combine_with_prior``.

        Returns
        -------
        ndarray, shape (class_count, row_count, LN_REDSHIFT.size)
            p(class, ln z | curve) for a supernova, normalized.
        """
        outputs = self.compute_outputs(curves)
        density = combine_with_prior(outputs, curves.brightest_mag, ln_mag_prior, redshift_prior)[0]
        density *= (1 / LN_REDSHIFT.step / density.sum(axis=0).sum(axis=1))[:, None]
        return density
