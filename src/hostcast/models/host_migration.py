"""Upgrade the host networks of a model file in format 1."""

from typing import Any

import numpy as np

from hostcast.numerics.arrays import Array

#: The number of inputs that format 2 appends to each network: six type flags, and four structure features.
_PROPERTY_INPUT_COUNT, _CLASS_INPUT_COUNT, _PHOTOZ_INPUT_COUNT = 6, 10, 4


def add_host_inputs(default_fields: dict[str, Any], arrays: dict[str, Array]) -> None:
    """Give zero weight, in place, to the inputs that format 1 lacks, so that every output is unchanged.

    Parameters
    ----------
    default_fields : dict
        The stored fields of a default model, or of a published model's base.
    arrays : dict of str to ndarray
        The file's tensors.
    """
    for layer_keys, input_count in (
        (default_fields["host_term"]["property_network"], _PROPERTY_INPUT_COUNT),
        (default_fields["host_term"]["network"], _CLASS_INPUT_COUNT),
        (default_fields["photoz_network"], _PHOTOZ_INPUT_COUNT),
    ):
        # The last column of a layer is its bias.
        arrays[layer_keys[0]] = np.insert(arrays[layer_keys[0]], [-1] * input_count, 0, axis=1)
