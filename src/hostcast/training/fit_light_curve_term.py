"""Fit the light-curve network: first to simulations, and then to simulated and real curves together."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from hostcast.models.light_curve_term import (
    OUTPUT_COUNT,
    LightCurveTerm,
    combine_with_prior,
    run_network,
)
from hostcast.numerics.arrays import Array
from hostcast.surveys.priors import CURVE_PEAK_MAG, tabulate_curve_prior
from hostcast.training.curve_examples import CurveExamples
from hostcast.training.optimizer import Batch
from hostcast.transients.rates import LN_REDSHIFT, RateModel

type _Parameters = tuple[list[Any], list[Any]]

#: The weights of the log loss of: class and redshift; class given redshift; class; peak magnitude.
_LOSS_WEIGHTS = np.array([0.4, 0.5, 0.5, 0.1], np.float32)
_WEIGHT_DECAY, _WARMUP_STEP_COUNT = 0.03, 30
#: Added to the variance of each principal component of the inputs before they are whitened.
_WHITENING_VARIANCE = 0.01
#: Each step sums gradients in two threads, over microbatches that fit in the processor's cache. That is about three
#: times as fast as one large batch.
_SHARD_COUNT, MICROBATCH_SIZE = 2, 256


@dataclass(frozen=True)
class CurveSchedule:
    """A run of the Muon optimizer with a linear decay.

    Attributes
    ----------
    step_count : int
    learning_rate : float
    batch_sizes : tuple of int
        The number of examples that each step takes from each set. Each is even, and their sum is a multiple of
        twice ``MICROBATCH_SIZE``.
    """

    step_count: int
    learning_rate: float
    batch_sizes: tuple[int, ...]


def compute_whitening(examples: CurveExamples) -> tuple[Array, Array]:
    """Compute the mean of the inputs of ``examples``, and a symmetric matrix that decorrelates them."""
    inputs = examples.inputs[:, :: len(examples) // 50_000 + 1].astype(float)
    variances, axes = np.linalg.eigh(np.cov(inputs))
    return inputs.mean(axis=1), (axes * (variances + _WHITENING_VARIANCE) ** -0.5) @ axes.T


def initialize_term(examples: CurveExamples, widths: Sequence[int], rng: np.random.Generator) -> LightCurveTerm:
    """Draw random weights.

    Parameters
    ----------
    examples : CurveExamples
        Set the scale of the inputs.
    widths : sequence of int
        The width of each hidden layer. All must be equal.
    rng : numpy.random.Generator

    Returns
    -------
    LightCurveTerm
    """
    mean, whitening = compute_whitening(examples)
    weights = [rng.normal(0, size[0] ** -0.5, size) for size in pairwise([len(mean), *widths, OUTPUT_COUNT])]
    weights[-1] *= 0.1
    return _build_term((weights, [np.zeros(weight.shape[1]) for weight in weights]), mean, whitening)


def _build_term(parameters: _Parameters, mean: Array, whitening: Array) -> LightCurveTerm:
    """Fold the whitening into the first layer."""
    weights, biases = ([np.asarray(array) for array in arrays] for arrays in parameters)
    weights[0] = whitening @ weights[0]
    biases[0] = biases[0] - mean @ weights[0]
    first, *hidden, last = (np.vstack(pair).astype(np.float32) for pair in zip(weights, biases, strict=True))
    return LightCurveTerm(input_layer=first, hidden_layers=np.array(hidden), output_layer=last)


def compute_log_losses(outputs: jax.Array, batch: Batch, rate_model: RateModel) -> jax.Array:
    """Compute the terms of the loss, with the prior that each example was drawn from multiplied in.

    Parameters
    ----------
    outputs : jax.Array, shape (example_count, OUTPUT_COUNT)
    batch : Batch
        From ``convert_to_batch``.
    rate_model : RateModel

    Returns
    -------
    jax.Array, shape (4, example_count)
        Negative log probabilities, in the order of ``_LOSS_WEIGHTS``. A term that does not apply is 0.
    """
    ln_counts, redshift_prior = tabulate_curve_prior(rate_model)
    ln_selection = jax.nn.log_sigmoid((batch["depth"][:, None] - CURVE_PEAK_MAG.nodes) / rate_model.selection_width_mag)
    ln_mag_prior = ln_counts[:, None] + ln_selection + batch["ln_class_weight"].T[..., None]
    density, mag_weight = combine_with_prior(outputs, batch["brightest_mag"], ln_mag_prior, redshift_prior, jnp)
    rows, label = jnp.arange(len(outputs)), batch["label"]
    at_redshift, by_class = density[:, rows, batch["redshift_index"]] + 1e-30, density.sum(axis=2) + 1e-30
    ln_truth, ln_total = jnp.log(at_redshift[label, rows]), jnp.log(by_class.sum(axis=0))
    by_mag = mag_weight[label, rows] * jnp.asarray(redshift_prior)[label, :, batch["redshift_index"]]
    terms = [
        ln_total - ln_truth,
        jnp.log(at_redshift.sum(axis=0)) - ln_truth,
        ln_total - jnp.log(by_class[label, rows]),
        (jnp.log(by_mag.sum(axis=1)) - jnp.log(by_mag[rows, batch["mag_index"]])) * batch["is_simulated"],
    ]
    return jnp.array(terms)


def convert_to_batch(examples: CurveExamples) -> dict[str, Array]:
    """Convert ``examples`` to the arrays that the loss reads, whose first axis runs over examples."""
    return {
        "inputs": np.ascontiguousarray(examples.inputs.T),
        "brightest_mag": examples.brightest_mag.astype(np.float32),
        "label": examples.label.astype(np.int32),
        "redshift_index": LN_REDSHIFT.find_nearest(np.log(examples.redshift)).astype(np.int32),
        "mag_index": CURVE_PEAK_MAG.find_nearest(examples.peak_mag).astype(np.int32),
        "is_simulated": ~np.isnan(examples.peak_mag),
        "depth": examples.depth.astype(np.float32),
        "ln_class_weight": np.ascontiguousarray(examples.ln_class_weight.T, np.float32),
    }


def fit_term(
    start: LightCurveTerm,
    example_sets: Sequence[CurveExamples],
    rate_model: RateModel,
    schedule: CurveSchedule,
    rng: np.random.Generator,
) -> LightCurveTerm:
    """Train the network.

    Parameters
    ----------
    start : LightCurveTerm
        The initial weights.
    example_sets : sequence of CurveExamples
        One for each of ``schedule.batch_sizes``. The first sets the scale of the inputs.
    rate_model : RateModel
        The prior that the examples were drawn from.
    schedule : CurveSchedule
    rng : numpy.random.Generator

    Returns
    -------
    LightCurveTerm
    """
    mean, whitening = (values.astype(np.float32) for values in compute_whitening(example_sets[0]))
    weights, biases = [layer[:-1] for layer in start.layers], [layer[-1] for layer in start.layers]
    biases[0], weights[0] = biases[0] + mean @ weights[0], np.linalg.solve(whitening, weights[0])
    warmup = optax.linear_schedule(0, schedule.learning_rate, _WARMUP_STEP_COUNT)
    decay = optax.linear_schedule(schedule.learning_rate, 0, schedule.step_count - _WARMUP_STEP_COUNT)
    learning_rate = optax.join_schedules([warmup, decay], [_WARMUP_STEP_COUNT])
    optimizer = optax.chain(
        optax.zero_nans(),
        optax.clip_by_global_norm(1.0),
        optax.contrib.muon(learning_rate, ns_steps=4, weight_decay=_WEIGHT_DECAY),
    )

    def compute_loss(parameters: _Parameters, batch: Batch) -> jax.Array:
        (first, *rest), layer_biases = parameters
        outputs = run_network([whitening @ first, *rest], layer_biases, batch["inputs"] - mean, jnp)
        return compute_log_losses(outputs, batch, rate_model).mean(axis=1) @ _LOSS_WEIGHTS

    @jax.jit
    def sum_gradients(parameters: optax.Params, shard: Batch) -> optax.Updates:
        def add_gradient(total: optax.Updates, microbatch: Batch) -> tuple[optax.Updates, None]:
            return optax.tree.add(total, jax.grad(compute_loss)(parameters, microbatch)), None

        return jax.lax.scan(add_gradient, optax.tree.zeros_like(parameters), shard)[0]

    @partial(jax.jit, donate_argnums=(0, 1))
    def take_step(
        parameters: optax.Params, state: optax.OptState, sums: list[optax.Updates]
    ) -> tuple[optax.Params, optax.OptState]:
        gradients = optax.tree.scale(MICROBATCH_SIZE / sum(schedule.batch_sizes), optax.tree.add(*sums))
        updates, state = optimizer.update(gradients, state, parameters)
        return optax.apply_updates(parameters, updates), state

    def compute_shard(draws: list[Array]) -> optax.Updates:
        shard = {}
        for name in tables[0]:
            values = np.concatenate([table[name][rows] for table, rows in zip(tables, draws, strict=True)])
            shard[name] = values.reshape(-1, MICROBATCH_SIZE, *values.shape[1:])
        return jax.block_until_ready(sum_gradients(parameters, shard))  # type: ignore[no-untyped-call]

    parameters = jax.tree.map(jnp.float32, (weights, biases))
    state, tables = optimizer.init(parameters), [convert_to_batch(examples) for examples in example_sets]
    with ThreadPoolExecutor(_SHARD_COUNT) as executor:
        for _ in range(schedule.step_count):
            shard_draws = [
                [
                    rng.integers(len(examples), size=size // _SHARD_COUNT)
                    for examples, size in zip(example_sets, schedule.batch_sizes, strict=True)
                ]
                for _ in range(_SHARD_COUNT)
            ]
            parameters, state = take_step(parameters, state, list(executor.map(compute_shard, shard_draws)))
    return _build_term(parameters, mean, whitening)
