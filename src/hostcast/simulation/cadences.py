"""Libraries of real observing sequences."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hostcast.lightcurves.points import FIRM_SNR, convert_to_mag, expand_runs
from hostcast.numerics.arrays import Array

#: Sequences are concatenated on one time axis, this many days apart.
SEQUENCE_SPACING_DAYS = 100_000.0


@dataclass(frozen=True, kw_only=True)
class Cadence:
    """The epochs of many fields of one survey.

    Attributes
    ----------
    time : ndarray, shape (epoch_count,)
        Ascending: days, plus ``SEQUENCE_SPACING_DAYS`` times the index of the field.
    band : ndarray of str, shape (epoch_count,)
        The letter of each epoch's band.
    sky_noise : ndarray, shape (epoch_count,)
        The flux error of a faint source, at ``ZERO_POINT``.
    """

    time: Array
    band: Array
    sky_noise: Array

    @cached_property
    def limit_mag(self) -> float:
        """The 5σ limit that is reached by the deepest quarter of the epochs."""
        return float(convert_to_mag(FIRM_SNR * np.quantile(self.sky_noise, 0.25)))

    def select_epochs(self, start_time: Array, end_time: Array) -> tuple[Array, Array]:
        """List the epochs in each interval from ``start_time`` to ``end_time``, both of shape (interval_count,).

        Returns
        -------
        interval_index, epoch_index : ndarray of int, shape (point_count,)
        """
        first = self.time.searchsorted(start_time)
        return expand_runs(first, self.time.searchsorted(end_time) - first)
