"""The network's forward pass."""

import numpy as np
import pytest

from hostcast.numerics.mlp import Network


def test_network_matches_double_precision():
    rng = np.random.default_rng(0)
    layers, inputs = [rng.normal(size=(7, 4)), rng.normal(size=(2, 8))], rng.normal(size=(3, 2500))
    hidden = np.maximum(layers[0][:, :-1] @ inputs + layers[0][:, -1:], 0)
    expected = layers[1][:, :-1] @ hidden + layers[1][:, -1:]
    assert Network(layers)([inputs[0], inputs[1:]]) == pytest.approx(expected, abs=1e-4)
