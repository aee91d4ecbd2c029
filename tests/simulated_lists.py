"""Lists of supernovae that are drawn from a rate model's counts."""

import numpy as np
import polars as pl

from hostcast.models.default import DefaultModel
from hostcast.models.storage import load_bundled_model
from hostcast.transients.rates import LN_REDSHIFT, PEAK_MAG
from hostcast.transients.taxonomy import CLASSES


def simulate_list(depth, row_count, rng):
    """Draw the class, redshift and peak magnitude of the supernovae that a survey of ``depth`` selects."""
    rates = load_bundled_model("default", DefaultModel).rate_model
    weights = rates.counts / (1 + np.exp((PEAK_MAG.nodes[:, None] - depth) / rates.selection_width_mag))
    cells = rng.choice(weights.size, row_count, p=weights.ravel() / weights.sum())
    label, peak_index, redshift_index = np.unravel_index(cells, weights.shape)
    jitter = LN_REDSHIFT.step * rng.uniform(-0.5, 0.5, row_count)
    return pl.DataFrame(
        {
            "redshift": np.exp(LN_REDSHIFT.nodes[redshift_index] + jitter),
            "peak_mag": PEAK_MAG.nodes[peak_index],
            "true_class": np.array(CLASSES)[label],
        }
    )
