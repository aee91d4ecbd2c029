"""The likelihood of an observed magnitude, given the peak magnitude and the survey's depth."""

import numpy as np

from hostcast.numerics.arrays import Array, Grid, compute_sigmoid
from hostcast.transients.rates import PEAK_MAG

DISCOVERY_MAG = Grid(8.0, 0.1, 201)
_OUTLIER_FRACTION = 0.002
#: Outliers follow the counts of transients up to the detection limit, and are uniform at this level beyond it.
_FAINT_OUTLIER_WEIGHT = 0.1


def compute_discovery_likelihood(parameters: Array | tuple[float, ...], depth: float) -> Array:
    """Tabulate p(discovery magnitude | peak magnitude).

    It is a mixture of transients discovered near their peak, and of those discovered on the rise as they cross the
    detection limit. One magnitude in 500 is taken to be that of another transient, which keeps a wrong one from
    deciding the class.

    Parameters
    ----------
    parameters : ndarray, shape (5,)
        The fraction discovered near peak; the exponential scale of their discovery minus peak magnitude; the slope
        per magnitude of the others' log density; the detection limit minus ``depth``; and the logistic width of that
        limit in magnitudes.
    depth : float
        The peak r magnitude at which the survey is half complete.

    Returns
    -------
    ndarray, shape (DISCOVERY_MAG.size, PEAK_MAG.size)
        Each column sums to 1.
    """
    near_peak_fraction, near_peak_scale_mag, rise_slope, limit_offset_mag, limit_width_mag = parameters
    discovery_mag = DISCOVERY_MAG.nodes[:, None]
    mag_from_peak = discovery_mag - PEAK_MAG.nodes
    p_fainter_than_peak = compute_sigmoid(mag_from_peak / 0.07)
    p_detected = compute_sigmoid((depth + limit_offset_mag - discovery_mag) / limit_width_mag)
    near_peak = p_fainter_than_peak * np.exp(-np.maximum(mag_from_peak, 0) / near_peak_scale_mag)
    rising = p_fainter_than_peak * np.exp(rise_slope * mag_from_peak) * p_detected
    mixture = near_peak_fraction * near_peak / near_peak.sum(axis=0)
    mixture += (1 - near_peak_fraction) * rising / rising.sum(axis=0)
    outliers = 10 ** (0.5 * discovery_mag) * p_detected + 10 ** (0.5 * depth) * _FAINT_OUTLIER_WEIGHT * (1 - p_detected)
    return (1 - _OUTLIER_FRACTION) * mixture + _OUTLIER_FRACTION * outliers / outliers.sum()
