"""Fit the networks of the type term: to simulated curves, and to the hosts and positions of ZTF's typed transients."""

import jax
import numpy as np
import optax
import polars as pl

from hostcast.catalogs.schema import Catalog
from hostcast.datasets.cache import DataCache
from hostcast.datasets.typed_transients import load_transients_of_every_type
from hostcast.inputs.labels import encode_classes
from hostcast.models.default import DefaultModel
from hostcast.models.type_term import TypeTerm, build_context_features, build_latitude_features
from hostcast.numerics.arrays import Array
from hostcast.numerics.mlp import Network
from hostcast.simulation.sources import SIMULATED_CLASSES
from hostcast.simulation.survey import SurveySimulator
from hostcast.sky.geometry import compute_sin_galactic_latitude
from hostcast.training.curve_examples import simulate_examples
from hostcast.training.fit_light_curve_term import compute_whitening
from hostcast.training.optimizer import Batch, Schedule, fit_network, stack_feature_rows
from hostcast.training.samples import build_sample
from hostcast.transients.taxonomy import Taxonomy
from hostcast.transients.types import OTHER_TYPES, STAR, TYPES

#: How often each of ``SIMULATED_CLASSES`` is drawn. Variables are often never detected, and then give no example.
SIMULATED_TYPE_FRACTIONS = np.array([0.2, 0.035, 0.075, 0.04, 0.02, 0.13, 0.04, 0.26, 0.2])
TYPE_OF_CLASS = np.array([TYPES.index(name) if name in TYPES else 0 for name in SIMULATED_CLASSES])
_CURVE_COUNT = 1_200_000
_CURVE_SCHEDULE = Schedule((192, 128), step_count=9000, batch_size=512, learning_rate=3e-3, weight_decay=0.05)
_HOST_SCHEDULE = Schedule((8,), step_count=2500, batch_size=512, learning_rate=1e-2, weight_decay=0.1, member_count=3)
_LATITUDE_SCHEDULE = Schedule((8,), step_count=600, batch_size=1024, learning_rate=2e-2, weight_decay=0.01)
_VIEW_COUNT = 16


def fit_likelihoods(
    features: Array, label: Array, group: Array, schedule: Schedule, rng: np.random.Generator
) -> Network:
    """Fit a network whose outputs are the log-likelihood of each label, up to a constant.

    Parameters
    ----------
    features : ndarray, shape (row_count, feature_count)
    label, group : ndarray of int, shape (row_count,)
        The frequency of each label in each group is added to the logits, so that the network learns neither.
    schedule : Schedule
    rng : numpy.random.Generator

    Returns
    -------
    Network
    """
    counts = np.full((group.max() + 1, label.max() + 1), 1e-3)
    np.add.at(counts, (group, label), 1)

    def compute_loss(logits: jax.Array, batch: Batch, _: jax.Array) -> jax.Array:
        return optax.softmax_cross_entropy_with_integer_labels(logits + batch["ln_count"], batch["label"]).mean()

    data = {"features": features, "label": label, "ln_count": np.log(counts[group]).astype(np.float32)}
    return fit_network(data, counts.shape[1], compute_loss, schedule, rng)[0]


def fit_curve_network(simulator: SurveySimulator, rng: np.random.Generator) -> Network:
    """Fit the curve network to simulations alone, since among real curves the survey leaks the type.

    No template comes from a supernova that is scored, so every real curve is out of sample.
    """
    examples = simulate_examples(simulator, _CURVE_COUNT, -1, rng, SIMULATED_TYPE_FRACTIONS)
    mean, whitening = (values.astype(np.float32) for values in compute_whitening(examples))
    chunks = np.array_split(examples.inputs.T, len(examples) // 50_000 + 1)
    features = np.concatenate([((chunk - mean) @ whitening).astype(np.float16) for chunk in chunks])
    network = fit_likelihoods(features, TYPE_OF_CLASS[examples.label], examples.survey_index, _CURVE_SCHEDULE, rng)
    first, *rest = network.layers
    weights = first[:, :-1] @ whitening
    return Network([np.column_stack([weights, first[:, -1] - weights @ mean]), *rest])


def fit_context_networks(
    table: pl.DataFrame, catalog: Catalog, model: DefaultModel, rng: np.random.Generator
) -> dict[str, Network]:
    """Fit the host and latitude networks, and return them by their field names in ``TypeTerm``.

    Parameters
    ----------
    table : polars.DataFrame
        From ``load_transients_of_every_type``.
    catalog : Catalog
        Supplies hosts, as it does for a row that has only a position.
    model : DefaultModel
        Supplies the priors of association.
    rng : numpy.random.Generator
    """
    table = table.filter(pl.col("true_class") != "nova")
    sample = build_sample(table, Taxonomy({"transient": TYPES[:-1]}), catalog, model)
    views, label = sample.augment_rows(_VIEW_COUNT, rng), encode_classes(table, TYPES)
    features = stack_feature_rows(build_context_features(views.hosts))
    sin_latitude = compute_sin_galactic_latitude(table["ra"].to_numpy(), table["dec"].to_numpy())
    latitudes = stack_feature_rows(build_latitude_features(sin_latitude))
    return {
        "host_network": fit_likelihoods(features, np.tile(label, _VIEW_COUNT), views.sample_index, _HOST_SCHEDULE, rng),
        "latitude_network": fit_likelihoods(
            latitudes, (label == STAR).astype(np.intp), sample.sample_index, _LATITUDE_SCHEDULE, rng
        ),
    }


def fit_type_term(
    cache: DataCache, simulator: SurveySimulator, catalog: Catalog, model: DefaultModel, rng: np.random.Generator
) -> TypeTerm:
    """Fit every network, with the data in ``cache``. The other parameters are as for ``fit_context_networks``."""
    networks = fit_context_networks(load_transients_of_every_type(cache), catalog, model, rng)
    return TypeTerm(records=OTHER_TYPES, curve_network=fit_curve_network(simulator, rng), **networks)
