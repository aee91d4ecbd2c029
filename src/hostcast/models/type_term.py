"""The evidence that a transient is a supernova, a tidal disruption, an active nucleus, a star or a nova.

Every factor is a likelihood ratio against a supernova, with one row for each of ``TYPES``.
"""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from hostcast.galaxies.hosts import BANDS, Hosts, Photometry
from hostcast.numerics.arrays import Array, Grid, clamp_values, compute_sigmoid, fill_nan
from hostcast.numerics.mlp import Network
from hostcast.surveys.priors import DEFAULT_DEPTH_PRIOR
from hostcast.transients.types import AGN, NOVA, STAR, TDE, TYPES, TransientType

#: From the Magellanic Clouds to z = 6.
_LN_REDSHIFT, _MAG = Grid(-11.6, 0.1, 135), Grid(8.0, 0.2, 101)
#: A transient is typically seen this much below its peak.
_BELOW_PEAK_MAG = 0.5
_SELECTION_WIDTH_MAG = 0.35
#: The probability that a curve is unlike any that was simulated, and so is uninformative.
_CURVE_OUTLIER_PROBABILITY = 0.003
#: Only a source that is in the reference image can fade below it, as a few supernovae in a hundred are.
_NEGATIVE_ONLY_RATIOS = np.array([1, 1, 5, 12, 1], np.float32)[:, None]
#: The counts of stars rise more slowly with magnitude than those of other types, by this much in ln per magnitude.
_STAR_LN_PER_MAG, _TYPICAL_MAG_ABOVE_DEPTH, _TYPICAL_DEPTH = 0.6, 0.5, 19.0
_SIN_LATITUDE = Grid(0.0, 0.01, 101)
_COLOR_INDICES, _B_INDEX = [BANDS.index("g"), BANDS.index("i")], BANDS.index("B")


def build_context_features(hosts: Hosts) -> list[Array]:
    """Build the inputs of the host network. None is a redshift, whose presence leaks the label in training lists."""
    photometry = Photometry.from_hosts(hosts)
    measures = np.array(
        [
            np.log(hosts.offset_arcsec + 0.1) - 0.7,
            np.log(hosts.radius_arcsec + 0.1) * 1.5 - 1,
            (np.minimum(photometry.mag, 23) - 18) / 2.5,
            (np.minimum(hosts.limit_mag, 23) - 20) / 2.5,
            3 * np.exp(-hosts.offset_arcsec / 0.4),
            3 * np.exp(-hosts.radius_arcsec),
        ]
    )
    colors = clamp_values(photometry.colors[_COLOR_INDICES] * 3, -2, 2)
    return [
        clamp_values(fill_nan(measures, 0), -4, 4),
        np.isnan(measures[:4]),
        colors,
        photometry.weights[_B_INDEX] > 0,
    ]


def build_latitude_features(sin_latitude: Array) -> list[Array]:
    """Build the input of the latitude network from ``sin_latitude``, of shape (row_count,)."""
    return [np.log(np.abs(sin_latitude) + 0.05) * 2 + 1]


@dataclass(frozen=True, kw_only=True)
class TypeTerm:
    """The records of the other types, and three networks whose outputs are log-likelihoods up to a constant.

    Attributes
    ----------
    records : tuple of TransientType
        In the order of ``TYPES[1:]``.
    curve_network : Network
        From ``build_network_inputs`` to every type.
    host_network : Network
        From ``build_context_features`` to every type but novae.
    latitude_network : Network
        From ``build_latitude_features`` to extragalactic transients, and stars.
    """

    records: tuple[TransientType, ...] = field(metadata={"key": "records"})
    curve_network: Network = field(metadata={"key": "curve_network"})
    host_network: Network = field(metadata={"key": "host_network"})
    latitude_network: Network = field(metadata={"key": "latitude_network"})

    def compute_priors(self, sn_fraction: Array, is_alert: Array) -> Array:
        """Compute p(type), shape (type_count, row_count), from ``sn_fraction`` and ``is_alert`` of each row."""
        return np.vstack([sn_fraction, (1 - sn_fraction) * self._type_fractions.take(is_alert, axis=1)])

    def compute_curve_ratios(self, inputs: Array) -> Array:
        """Evaluate the curves' network ``inputs``, of shape (row_count, input_count)."""
        logits = self.curve_network([inputs.T])
        likelihood = np.exp(logits - logits.max(axis=0))
        likelihood += _CURVE_OUTLIER_PROBABILITY * likelihood.mean(axis=0)
        return likelihood / likelihood[0]

    def compute_negative_ratios(self, is_negative_only: Array) -> Array:
        """Evaluate the mask ``is_negative_only`` of rows whose only detections are fainter than the reference."""
        return np.where(is_negative_only, _NEGATIVE_ONLY_RATIOS, 1)

    def compute_counterpart_ratios(self, counterpart_index: Array) -> Array:
        """Evaluate each row's ``counterpart_index``, an index into ``COUNTERPARTS`` or -1."""
        return self._counterpart_ratios.take(counterpart_index, axis=1)

    def compute_star_latitude_ratio(self, sin_latitude: Array) -> Array:
        """Evaluate ``sin_latitude``, which may be NaN, for stars alone."""
        return np.where(
            np.isnan(sin_latitude), 1, _SIN_LATITUDE.interpolate(self._latitude_ratios, np.abs(sin_latitude))
        )

    def compute_star_brightness_ratio(self, mag: Array, depth: Array) -> Array:
        """Evaluate the apparent ``mag`` in a survey of ``depth``, either of which may be NaN, for stars alone."""
        mag_above_depth = np.maximum(fill_nan(depth, _TYPICAL_DEPTH) - mag, 0)
        return fill_nan(np.exp(_STAR_LN_PER_MAG * (mag_above_depth - _TYPICAL_MAG_ABOVE_DEPTH)), 1)

    def compute_host_ratios(self, hosts: Hosts) -> Array:
        """Evaluate the offset, size, magnitude and colors of ``hosts``. An unknown host gives 1."""
        logits, ratios = self.host_network(build_context_features(hosts)), np.ones((len(TYPES), len(hosts)), np.float32)
        ratios[TDE : STAR + 1] = np.exp(clamp_values(logits[1:] - logits[0], -9, 9) * hosts.is_known())
        # Without a distance, a host's brightness shows whether it is near enough for its novae to be seen.
        rows = np.flatnonzero(np.isnan(hosts.redshift) & (hosts.has_photometry() | ~np.isnan(hosts.limit_mag)))
        ratios[NOVA, rows] = 0.05 + 30 * compute_sigmoid((11 - np.fmin.reduce(hosts.mags[:-1, rows])) / 0.7)
        return ratios

    def find_redshift_tables(self, mag: Array, depth: Array) -> Array:
        """Find each row's table for ``compute_redshift_density``: by ``mag``, else by ``depth``, else the last."""
        by_depth = np.where(np.isnan(depth), 2 * _MAG.size, _MAG.size + _MAG.find_nearest(depth))
        return np.where(np.isnan(mag), by_depth, _MAG.find_nearest(mag - _BELOW_PEAK_MAG))

    def compute_redshift_density(self, ln_redshift: Array, table_index: Array) -> Array:
        """Interpolate p(``ln_redshift``) in each row's table, for TDEs, AGN and novae: shape (3, ...)."""
        return _LN_REDSHIFT.interpolate(self._redshift_tables, ln_redshift, table_index)

    @cached_property
    def _type_fractions(self) -> Array:
        return np.array([record.shares for record in self.records], np.float32)

    @cached_property
    def _counterpart_ratios(self) -> Array:
        return np.pad([record.counterpart_ratios for record in self.records], ((1, 0), (0, 1)), constant_values=1)

    @cached_property
    def _latitude_ratios(self) -> Array:
        extragalactic, star = self.latitude_network(build_latitude_features(_SIN_LATITUDE.nodes))
        return np.exp(star - extragalactic)

    @cached_property
    def _redshift_tables(self) -> Array:
        redshift, mags = np.exp(_LN_REDSHIFT.nodes), _MAG.nodes
        by_mag = np.array([self.records[index - 1].compute_counts(mags, redshift) for index in (TDE, AGN, NOVA)])
        by_depth = compute_sigmoid((mags[:, None] - mags) / _SELECTION_WIDTH_MAG) @ by_mag
        tables = np.hstack([by_mag, by_depth])
        tables /= tables.sum(axis=2, keepdims=True) * _LN_REDSHIFT.step
        depths, weights = np.array(list(DEFAULT_DEPTH_PRIOR.items())).T
        unknown_depth = weights @ tables[:, _MAG.size + _MAG.find_nearest(depths)]
        return np.hstack([tables.reshape(3, -1), unknown_depth]).astype(np.float32)
