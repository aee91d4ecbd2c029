"""Fit SPLASH: the property network of its Figure 3, and its random forest."""

from dataclasses import dataclass
from itertools import pairwise, product

import jax
import jax.numpy as jnp
import numpy as np
import optax
from sklearn.ensemble import RandomForestClassifier

from hostcast.errors import HostcastError
from hostcast.models.default import DefaultModel
from hostcast.models.published.forest import FEATURE_COUNT, Forest, quantize_features
from hostcast.models.published.splash import PropertyNetwork, SplashHosts, SplashModel, build_network_inputs
from hostcast.numerics.arrays import Array, ColumnBatch
from hostcast.numerics.mlp import Network
from hostcast.training.optimizer import Layers, OptimizerState
from hostcast.training.samples import Sample
from hostcast.transients.taxonomy import Taxonomy

#: The errors in mass and SFR, in dex, of labels that state none: the means of the paper's Table 1.
DEFAULT_LABEL_ERRS = np.array([[0.14], [0.30]])
_TREE_COUNT = 1000
_MAX_EPOCH_COUNT, _EARLY_STOPPING_EPOCH_COUNT = 10_000, 100
#: All ReLUs of a three-unit layer often become inactive, so the best of several initializations is kept.
_START_COUNT = 8
_INPUT_COUNT, _OUTPUT_COUNT = 6, 2


@dataclass(frozen=True)
class TrainingGalaxies(ColumnBatch):
    """Galaxies with known mass and SFR.

    Attributes
    ----------
    mags : ndarray, shape (5, galaxy_count)
        Dereddened grizy, without missing values.
    redshift : ndarray, shape (galaxy_count,)
    labels, label_errs : ndarray, shape (2, galaxy_count)
        log mass and log SFR, which may be NaN, and their errors in dex.
    """

    mags: Array
    redshift: Array
    labels: Array
    label_errs: Array


@dataclass(frozen=True)
class _Hyperparameters:
    """The settings of the property network. The defaults are the paper's."""

    hidden_sizes: tuple[int, ...] = (6, 5, 4, 3)
    linear_layer_count: int = 2
    learning_rate: float = 0.01
    batch_size: int = 2048


_HYPERPARAMETER_GRID = tuple(
    _Hyperparameters(*values) for values in product([(6, 5, 4, 3), (16, 8)], [1, 2], [0.003, 0.01], [512, 2048])
)


def fit_splash_properties(
    galaxies: TrainingGalaxies, rng: np.random.Generator, *, grid_search: bool = False
) -> PropertyNetwork:
    """Fit the property network with AdamW on the error-weighted squared loss.

    Parameters
    ----------
    galaxies : TrainingGalaxies
        A random fifth is the validation set for early stopping and model selection.
    rng : numpy.random.Generator
    grid_search : bool
        Whether to search layer sizes, learning rate and batch size instead of using the paper's.

    Returns
    -------
    PropertyNetwork
    """
    inputs = build_network_inputs(galaxies.mags, galaxies.redshift)
    input_scale, output_scale = (
        np.array([np.nanmean(values, axis=1), np.nanstd(values, axis=1) + 1e-6], np.float32)[:, :, None]
        for values in (inputs, galaxies.labels)
    )
    targets = (galaxies.labels - output_scale[0]) / output_scale[1]
    columns = [
        (inputs - input_scale[0]) / input_scale[1],
        np.nan_to_num(targets),
        ~np.isnan(targets) / galaxies.label_errs,
    ]
    rows = np.vstack(columns).T[rng.permutation(len(galaxies))].astype(np.float32)
    validation_rows, training_rows = np.split(rows, [len(rows) // 5])
    trainers = map(_NetworkTrainer, _HYPERPARAMETER_GRID if grid_search else [_Hyperparameters()])
    results = (trainer.fit_best_network(training_rows, validation_rows, rng) for trainer in trainers)
    return PropertyNetwork(min(results, key=lambda result: result[0])[1], input_scale, output_scale)


class _NetworkTrainer:
    """Trains property networks with one set of hyperparameters, on rows of inputs, targets and loss weights."""

    def __init__(self, hyperparameters: _Hyperparameters) -> None:
        hidden_sizes = hyperparameters.hidden_sizes
        linear_sizes = hidden_sizes[-1:] * (hyperparameters.linear_layer_count - 1)
        self._layer_sizes = [_INPUT_COUNT, *hidden_sizes, *linear_sizes, _OUTPUT_COUNT]
        self._relu_layer_count = len(hidden_sizes)
        self._batch_size = hyperparameters.batch_size
        self._optimizer = optax.adamw(hyperparameters.learning_rate, weight_decay=0.01)
        self._compiled_epoch = jax.jit(self._run_epoch)

    def fit_best_network(
        self, training_rows: Array, validation_rows: Array, rng: np.random.Generator
    ) -> tuple[float, Network]:
        """Return the lowest validation loss among ``_START_COUNT`` initializations, and its network."""
        results = (self._fit_layers(training_rows, validation_rows, rng) for _ in range(_START_COUNT))
        validation_loss, layers = min(results, key=lambda result: result[0])
        matrices = [np.column_stack([np.asarray(weights).T, bias]) for weights, bias in layers]
        while len(matrices) > self._relu_layer_count + 1:  # compose consecutive linear layers into one
            last, previous = matrices.pop(), matrices.pop()
            matrices.append(last @ np.vstack([previous, np.eye(previous.shape[1])[-1]]))
        return validation_loss, Network(matrices)

    def _fit_layers(
        self, training_rows: Array, validation_rows: Array, rng: np.random.Generator
    ) -> tuple[float, Layers]:
        """Train from one random initialization, and return the validation loss and layers of the best epoch."""
        layers = [
            (jnp.float32(rng.normal(0, (2 / fan_in) ** 0.5, (fan_in, fan_out))), jnp.full(fan_out, 0.1, "float32"))
            for fan_in, fan_out in pairwise(self._layer_sizes)
        ]
        state = (layers, self._optimizer.init(layers))
        best_loss, best_layers, best_epoch = np.inf, layers, 0
        batch_size = min(self._batch_size, len(training_rows))
        for epoch in range(_MAX_EPOCH_COUNT):
            order = rng.permutation(len(training_rows))[: len(training_rows) // batch_size * batch_size]
            state, loss = self._compiled_epoch(state, training_rows[order.reshape(-1, batch_size)], validation_rows)
            if loss < best_loss - 1e-4:
                best_loss, best_layers, best_epoch = float(loss), state[0], epoch
            elif epoch - best_epoch >= _EARLY_STOPPING_EPOCH_COUNT:
                break
        return best_loss, best_layers

    def _run_epoch(
        self, state: OptimizerState, batches: jax.Array, validation_rows: jax.Array
    ) -> tuple[OptimizerState, jax.Array]:
        state = jax.lax.scan(self._run_step, state, batches)[0]
        return state, self._compute_loss(state[0], validation_rows)

    def _run_step(self, state: OptimizerState, rows: jax.Array) -> tuple[OptimizerState, None]:
        layers, moments = state
        updates, moments = self._optimizer.update(jax.grad(self._compute_loss)(layers, rows), moments, layers)
        return (optax.apply_updates(layers, updates), moments), None

    def _compute_loss(self, layers: Layers, rows: jax.Array) -> jax.Array:
        activations, targets, loss_weights = jnp.split(rows, [_INPUT_COUNT, _INPUT_COUNT + _OUTPUT_COUNT], axis=1)
        for index, (weights, bias) in enumerate(layers):
            activations = activations @ weights + bias
            activations = jax.nn.relu(activations) if index < self._relu_layer_count else activations
        return (loss_weights * (activations - targets) ** 2).sum(axis=1).mean()


def fit_random_forest(
    features: Array, label: Array, rng: np.random.Generator, tree_count: int
) -> RandomForestClassifier:
    """Fit a scikit-learn random forest on all cores.

    Parameters
    ----------
    features : ndarray, shape (feature_count, row_count)
    label : ndarray, shape (row_count,)
    rng : numpy.random.Generator
        Draws the forest's seed.
    tree_count : int

    Returns
    -------
    RandomForestClassifier
    """
    return RandomForestClassifier(tree_count, n_jobs=-1, random_state=rng.integers(2**31)).fit(features.T, label)


def convert_forest(classifier: RandomForestClassifier, bounds: Array, class_count: int) -> Forest:
    """Convert a scikit-learn forest to plain arrays, with the nodes of each tree in breadth-first order.

    Parameters
    ----------
    classifier : RandomForestClassifier
        Fitted to the output of ``quantize_features``.
    bounds : ndarray, shape (2, FEATURE_COUNT)
        The lower and upper bounds of that quantization.
    class_count : int
        Includes any classes that were absent from the training labels.

    Returns
    -------
    Forest
    """
    kinds, thresholds = [], []
    for estimator in classifier.estimators_:
        tree, levels = estimator.tree_, [np.zeros(1, np.intp)]
        children = np.column_stack([tree.children_left, tree.children_right])
        while len(levels[-1]):
            next_level = children[levels[-1]].ravel()
            levels.append(next_level[next_level >= 0])
        order = np.concatenate(levels)
        is_split = children[order, 0] >= 0
        majority_class = classifier.classes_[tree.value[order, 0].argmax(axis=1)]
        kinds.append(np.where(is_split, tree.feature[order], FEATURE_COUNT + majority_class))
        thresholds.append(np.floor(tree.threshold[order[is_split]]) + 1)
    return Forest(
        roots=np.cumsum([0, *map(len, kinds[:-1])]),
        kinds=np.concatenate(kinds).astype(np.uint8),
        thresholds=np.concatenate(thresholds).astype(np.uint16),
        bounds=bounds,
        class_count=class_count,
    )


def fit_splash(
    sample: Sample,
    taxonomy: Taxonomy,
    base: DefaultModel,
    donors: Array,
    properties: PropertyNetwork,
    rng: np.random.Generator,
) -> tuple[SplashModel, Array]:
    """Fit SPLASH's random forest.

    Parameters
    ----------
    sample : Sample
        Rows that are labeled with an inner node, or whose hosts SPLASH declines, are excluded.
    taxonomy : Taxonomy
    base : DefaultModel
        Stored in the model, for association and photometric redshifts.
    donors : ndarray, shape (5, donor_count)
        The grizy from which missing bands are imputed.
    properties : PropertyNetwork
    rng : numpy.random.Generator

    Returns
    -------
    model : SplashModel
    feature_importances : ndarray, shape (FEATURE_COUNT,)

    Raises
    ------
    HostcastError
        If the remaining rows have fewer than two classes.
    """
    sample = sample.take(np.flatnonzero(np.isin(sample.label, taxonomy.leaf_nodes)))
    class_count = len(taxonomy.leaves)
    offsets = sample.hosts.offset_arcsec[~np.isnan(sample.hosts.offset_arcsec)]
    median_offset_arcsec = float(np.median(offsets)) if len(offsets) else 1.0
    host_features = SplashHosts(
        taxonomy=taxonomy,
        fractions=np.full(class_count, 1 / class_count),
        base=base,
        donors=donors,
        properties=properties,
        median_offset_arcsec=median_offset_arcsec,
    ).compute_features(sample.hosts)
    is_accepted = host_features.decline_code == 0
    features = host_features.features[:, is_accepted]
    label = np.argmax(sample.label[is_accepted, None] == taxonomy.leaf_nodes, axis=1)
    if len(np.unique(label)) < 2:
        raise HostcastError(
            f"SPLASH declined {len(sample) - len(label):,} of {len(sample):,} hosts, which leaves fewer than two "
            "classes: each host needs at least two of host_g … host_y"
        )
    bounds = np.array([features.min(axis=1), features.max(axis=1) + 1e-6])
    classifier = fit_random_forest(quantize_features(features, bounds), label, rng, _TREE_COUNT)
    model = SplashModel(
        taxonomy=taxonomy,
        fractions=np.bincount(label, minlength=class_count) / len(label),
        base=base,
        donors=donors,
        properties=properties,
        median_offset_arcsec=median_offset_arcsec,
        forest=convert_forest(classifier, bounds, class_count),
    )
    return model, classifier.feature_importances_
