"""Upgrade the stored fields of a model file to the current format."""

from typing import Any

import numpy as np

from hostcast.numerics.arrays import Array
from hostcast.transients.rates import LN_REDSHIFT

# The peak colors that format 1 assumed: AB magnitudes less that in r, at each rest wavelength. Its rates and
# luminosity functions were fitted with them.
_VERSION_1_WAVELENGTHS_NM = (200, 250, 300, 350, 400, 470, 620)
_VERSION_1_PEAK_COLORS = frozendict(
    Ia=(5.5, 3.8, 1.9, 0.45, -0.2, -0.15, 0),
    Ibc=(5.5, 4.2, 2.7, 1.5, 0.7, 0.35, 0),
    II=(1.8, 1.0, 0.5, 0.2, 0.05, -0.03, 0),
    IIn=(1.5, 0.9, 0.45, 0.2, 0.05, 0, 0),
    SLSN=(1.2, 0.5, 0, -0.15, -0.2, -0.15, 0),
)


def migrate_version_1(stored_fields: dict[str, Any], arrays: dict[str, Array]) -> bool:
    """Upgrade format 1 in place: store its K-corrections, and remove its light-curve term.

    Parameters
    ----------
    stored_fields : dict
        The header's ``fields``.
    arrays : dict of str to ndarray
        The file's tensors.

    Returns
    -------
    bool
        Whether this is a default model that had a light-curve term, which was always a copy of the bundled one.
    """
    default_fields = stored_fields.get("base", stored_fields)
    stretch = 1 + np.exp(LN_REDSHIFT.nodes)
    colors = [
        np.interp(620 / stretch, _VERSION_1_WAVELENGTHS_NM, _VERSION_1_PEAK_COLORS[template])
        for template in default_fields["population"]["templates"]
    ]
    arrays["k_corrections"] = np.array(colors) - 2.5 * np.log10(stretch)
    default_fields["population"]["k_corrections"] = "k_corrections"
    arrays[default_fields["association"]] = np.append(arrays[default_fields["association"]], 0)  # no companions
    return default_fields.pop("curve_term", None) is not None and default_fields is stored_fields
