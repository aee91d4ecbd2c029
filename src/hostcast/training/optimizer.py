"""Fit multilayer perceptrons with JAX, and return them as NumPy arrays."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import jax
import jax.numpy as jnp
import numpy as np
import optax
from scipy.linalg import block_diag

from hostcast.numerics.arrays import Array
from hostcast.numerics.mlp import Network

type Batch = dict[str, jax.Array]
#: Takes the network outputs (batch_size, output_count), the batch and the extra parameters, and returns a scalar.
type Loss = Callable[[jax.Array, Batch, jax.Array], jax.Array]
#: The weights and bias of each layer.
type Layers = list[tuple[jax.Array, jax.Array]]
type OptimizerState = tuple[optax.Params, optax.OptState]


@dataclass(frozen=True)
class Schedule:
    """The architecture of a network and its AdamW settings.

    Attributes
    ----------
    hidden_sizes : tuple of int
        Number of ReLU units in each hidden layer.
    step_count, batch_size : int
        Number of updates, and of rows drawn with replacement for each.
    learning_rate : float
        Peak value, reached after a warm-up of 5% of the steps and followed by a cosine decay.
    weight_decay : float
        Applied to the weights, not to the biases or the extra parameters.
    member_count : int
        Number of ensemble members, each with its own initialization and batches.
    """

    hidden_sizes: tuple[int, ...]
    step_count: int
    batch_size: int = 512
    learning_rate: float = 4e-3
    weight_decay: float = 1e-3
    member_count: int = 1


def stack_feature_rows(features: Sequence[Array]) -> Array:
    """Convert the input list of a ``Network`` to a training matrix.

    Parameters
    ----------
    features : sequence of ndarray
        Each of shape (row_count,) or (k, row_count).

    Returns
    -------
    ndarray of float32, shape (row_count, feature_count)
    """
    return np.vstack(features).T.astype(np.float32)


def fit_network(
    data: dict[str, Array],
    output_count: int,
    loss: Loss,
    schedule: Schedule,
    rng: np.random.Generator,
    extra_shape: tuple[int, ...] = (),
) -> tuple[Network, Array]:
    """Fit an ensemble and average its members.

    Parameters
    ----------
    data, output_count, loss, schedule, rng, extra_shape
        As for ``fit_members``.

    Returns
    -------
    network : Network
        One wide network whose output is the mean of the members' outputs.
    extra_parameters : ndarray, shape extra_shape
        The mean over members.
    """
    members, extra_parameters = fit_members(data, output_count, loss, schedule, rng, extra_shape)
    return _merge_members(members), extra_parameters.mean(axis=0)


def fit_members(
    data: dict[str, Array],
    output_count: int,
    loss: Loss,
    schedule: Schedule,
    rng: np.random.Generator,
    extra_shape: tuple[int, ...] = (),
) -> tuple[list[Network], Array]:
    """Fit the members of an ensemble by minimizing ``loss`` over ``data``.

    Parameters
    ----------
    data : dict of ndarray
        The first axis of every array runs over rows. ``data["features"]`` is the network's input.
    output_count : int
        Number of network outputs.
    loss : Loss
    schedule : Schedule
    rng : numpy.random.Generator
        Draws the initial weights, then the rows of every batch.
    extra_shape : tuple of int
        Shape of additional free parameters, which start at zero and are passed to ``loss``.

    Returns
    -------
    members : list of Network
    extra_parameters : ndarray, shape (member_count, *extra_shape)
    """
    member_count = schedule.member_count
    layer_sizes = [data["features"].shape[1], *schedule.hidden_sizes, output_count]
    layers = [
        (rng.normal(0, fan_in**-0.5, (member_count, fan_in, fan_out)), np.zeros((member_count, fan_out)))
        for fan_in, fan_out in pairwise(layer_sizes)
    ]
    # An input that is always 0 gets no gradient, so a random initial weight would persist into predictions.
    layers[0][0][:, ~data["features"].any(axis=0)] = 0
    layers[-1] = (0.1 * layers[-1][0], layers[-1][1])
    initial_parameters = jax.tree.map(jnp.float32, (layers, np.zeros((member_count, *extra_shape))))
    batch_shape = (schedule.step_count, member_count, schedule.batch_size)
    batch_rows = rng.integers(len(data["features"]), size=batch_shape, dtype=np.int32)
    layers, extra_parameters = jax.tree.map(
        np.asarray, _run_adamw(initial_parameters, data, batch_rows, loss, schedule)
    )
    matrices = [np.concatenate([weights, bias[:, None]], axis=1).transpose(0, 2, 1) for weights, bias in layers]
    return [Network(member) for member in zip(*matrices, strict=True)], extra_parameters


def _run_adamw(
    initial_parameters: optax.Params, data: dict[str, Array], batch_rows: Array, loss: Loss, schedule: Schedule
) -> optax.Params:
    """Run one AdamW step for each entry of ``batch_rows``, of shape (step_count, member_count, batch_size)."""
    optimizer = optax.chain(
        optax.clip_by_global_norm(2.0),
        optax.adamw(
            optax.warmup_cosine_decay_schedule(
                0, schedule.learning_rate, schedule.step_count // 20, schedule.step_count
            ),
            weight_decay=schedule.weight_decay,
            mask=([(True, False)] * (len(schedule.hidden_sizes) + 1), False),
        ),
    )

    def compute_member_loss(parameters: tuple[Layers, jax.Array], batch: Batch) -> jax.Array:
        layers, extra_parameters = parameters
        activations = batch["features"]
        for weights, bias in layers[:-1]:
            activations = jax.nn.relu(activations @ weights + bias)
        weights, bias = layers[-1]
        return loss(activations @ weights + bias, batch, extra_parameters)

    @jax.jit
    def run_steps(columns: Batch, rows_by_step: jax.Array) -> optax.Params:
        def run_step(state: OptimizerState, rows: jax.Array) -> tuple[OptimizerState, None]:
            parameters, moments = state
            batch = {name: column[rows] for name, column in columns.items()}
            gradients = jax.vmap(jax.grad(compute_member_loss))(parameters, batch)
            updates, moments = optimizer.update(gradients, moments, parameters)
            return (optax.apply_updates(parameters, updates), moments), None

        return jax.lax.scan(run_step, (initial_parameters, optimizer.init(initial_parameters)), rows_by_step)[0][0]

    return run_steps(jax.tree.map(jnp.asarray, data), batch_rows)


def _merge_members(members: list[Network]) -> Network:
    """Build one network with block-diagonal hidden layers that outputs the mean of ``members``."""
    first, *middle, last = (np.array(layer) for layer in zip(*(member.layers for member in members), strict=True))
    hidden_layers = [np.column_stack([block_diag(*layer[..., :-1]), layer[..., -1].ravel()]) for layer in middle]
    output_layer = np.column_stack([np.hstack(list(last[..., :-1])) / len(last), last[..., -1].mean(axis=0)])
    return Network([np.vstack(list(first)), *hidden_layers, output_layer])
