"""A multilayer perceptron's forward pass, in NumPy."""

from collections.abc import Sequence

import numpy as np

from hostcast.numerics.arrays import Array

_BATCH_ROW_COUNT = 2048  # small enough for the activations to stay in the CPU cache
# BLAS rounds a partial block of a product differently. Padding makes a row's output independent of its batch.
ROW_COUNT_MULTIPLE = 16


def apply_relu(activations: Array) -> Array:
    """Set the negative ``activations`` to 0 in place. With a scalar, ``clip`` is faster than ``maximum``."""
    return activations.clip(0, np.inf, out=activations)


class Network:
    """Dense layers with ReLU between them.

    Parameters
    ----------
    layers : sequence of ndarray, each of shape (output_count, input_count + 1)
        The weights, with the bias as the last column. They are converted to single precision.
    """

    def __init__(self, layers: Sequence[Array]) -> None:
        self.layers = [np.ascontiguousarray(layer, np.float32) for layer in layers]
        # An extra unit with the constant value 1 carries the bias, which saves a pass over the activations.
        self._hidden_layers = [
            np.vstack([layer, np.eye(layer.shape[1], dtype=np.float32)[-1]]) for layer in self.layers[:-1]
        ]

    def __call__(self, features: Sequence[Array]) -> Array:
        """Run the forward pass.

        Parameters
        ----------
        features : sequence of ndarray, each of shape (row_count,) or (feature_count, row_count)
            Stacked in order to form the inputs.

        Returns
        -------
        ndarray of float32, shape (output_count, row_count)
        """
        row_count = features[0].shape[-1]
        inputs = np.zeros((self.layers[0].shape[1], row_count + -row_count % ROW_COUNT_MULTIPLE), np.float32)
        inputs[-1] = 1
        start = 0
        for feature in features:
            stop = start + (len(feature) if feature.ndim == 2 else 1)
            inputs[start:stop, :row_count] = feature
            start = stop
        if start != len(inputs) - 1:
            raise ValueError(f"the network takes {len(inputs) - 1} features, but features has {start}")
        outputs = np.empty((len(self.layers[-1]), inputs.shape[1]), np.float32)
        for start in range(0, row_count, _BATCH_ROW_COUNT):
            activations = inputs[:, start : start + _BATCH_ROW_COUNT]
            for layer in self._hidden_layers:
                activations = layer @ activations
                apply_relu(activations)
            outputs[:, start : start + _BATCH_ROW_COUNT] = self.layers[-1] @ activations
        return outputs[:, :row_count]
