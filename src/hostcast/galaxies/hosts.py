"""The measurements of a host, and its photometry in the form that the networks take."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from hostcast.galaxies.morphology import MORPHOLOGIES
from hostcast.numerics.arrays import Array, ColumnBatch, clamp_values, create_nan_array
from hostcast.sky.dust import EXTINCTION_PER_EBV

OPTICAL_BANDS = ("g", "r", "i", "z", "y")
#: ``mass_mag`` is a catalogue's stellar mass written as a magnitude, so that it holds at any distance.
BANDS = (*OPTICAL_BANDS, "B", "mass_mag")
#: Each band minus r, for a typical nearby host.
TYPICAL_COLORS = np.array([0.55, 0.0, -0.27, -0.42, -0.55, 1.0, 0.0], np.float32)[:, None]
EXTINCTION = np.array([EXTINCTION_PER_EBV.get(band, 0.0) for band in BANDS], np.float32)[:, None]
#: A band with this error has the weight 0.5. A missing band has the weight 0, as if its error were infinite.
_HALF_WEIGHT_ERR_MAG = 0.2
#: The optional fields of ``Hosts``, which are also columns of the galaxy schema.
OPTIONAL_FIELDS = ("morphology", "is_passive", "concentration", "color_gradient")
_OMITTED = create_nan_array(0)
_MORPHOLOGY_CODES = np.arange(len(MORPHOLOGIES), dtype=np.float32)[:, None]
_PASSIVE_CODES = np.array([[0], [1]], np.float32)


@dataclass(frozen=True, kw_only=True)
class Hosts(ColumnBatch):
    """One possible host per row. NaN means unknown in every field. Omitted fields share one array of NaN.

    Attributes
    ----------
    mags, mag_errs : ndarray, shape (len(BANDS), row_count)
        Dereddened magnitudes and their 1σ errors.
    radius_arcsec, offset_arcsec : ndarray, shape (row_count,)
        The half-light radius, and the transient's offset from the center.
    limit_mag : ndarray, shape (row_count,)
        Set only for a host that was searched for and not detected, which is fainter than this in r.
    redshift, redshift_err : ndarray, shape (row_count,)
        Used as a distance, so it is the Hubble-flow value where a distance was measured directly.
    morphology : ndarray, shape (row_count,), optional
        An index into ``MORPHOLOGIES``.
    is_passive : ndarray, shape (row_count,), optional
        1 if the host's mid-infrared color shows no star formation, and 0 if it shows some.
    concentration, color_gradient : ndarray, shape (row_count,), optional
        In magnitudes, as defined by ``build_structure_columns``.
    """

    mags: Array
    mag_errs: Array
    radius_arcsec: Array
    offset_arcsec: Array
    limit_mag: Array
    redshift: Array
    redshift_err: Array
    morphology: Array = field(default_factory=lambda: _OMITTED)
    is_passive: Array = field(default_factory=lambda: _OMITTED)
    concentration: Array = field(default_factory=lambda: _OMITTED)
    color_gradient: Array = field(default_factory=lambda: _OMITTED)

    def __post_init__(self) -> None:
        columns = vars(self)
        if omitted_fields := [name for name in OPTIONAL_FIELDS if columns[name] is _OMITTED]:
            columns.update(dict.fromkeys(omitted_fields, create_nan_array(len(self.redshift))))

    @classmethod
    def create_unknown(cls, row_count: int) -> Self:
        """Create hosts whose fields are all NaN.

        Parameters
        ----------
        row_count : int

        Returns
        -------
        Hosts
            The fields alias each other, so they must not be modified in place.
        """
        nan_bands, nan_column = create_nan_array(len(BANDS), row_count), create_nan_array(row_count)
        return cls(
            mags=nan_bands,
            mag_errs=nan_bands,
            radius_arcsec=nan_column,
            offset_arcsec=nan_column,
            limit_mag=nan_column,
            redshift=nan_column,
            redshift_err=nan_column,
            **dict.fromkeys(OPTIONAL_FIELDS, nan_column),
        )

    def has_photometry(self) -> Array:
        """Test whether each host has a magnitude in any band."""
        return ~np.isnan(np.fmax.reduce(self.mags))

    def is_measured(self) -> Array:
        """Test whether each host has a magnitude, a radius, an offset or a morphology."""
        return self._has_any_value(self.morphology)

    def is_known(self) -> Array:
        """Test whether each host has a magnitude, a radius, an offset or a limit, and so needs no catalog search."""
        return self._has_any_value(self.limit_mag)

    def _has_any_value(self, column: Array) -> Array:
        """Test whether each host has a magnitude, a radius, an offset or a value in ``column``."""
        angle_arcsec = np.fmax(self.radius_arcsec, self.offset_arcsec)
        return ~np.isnan(np.fmax(np.fmax.reduce(self.mags), np.fmax(angle_arcsec, column)))

    def build_structure_features(self) -> list[Array]:
        """Build the concentration and color gradient near unit scale, 0 where unknown, and a mask of the known ones."""
        return list(mask_features(np.array([self.concentration * 2, self.color_gradient * 4]), 3))


@dataclass(frozen=True)
class Photometry(ColumnBatch):
    """Any subset of bands, reduced to one r-like magnitude and colors relative to it.

    Attributes
    ----------
    mag, mag_err : ndarray, shape (row_count,)
        The weighted mean of ``mags - TYPICAL_COLORS``, and its 1σ error. NaN for a host with no band.
    colors : ndarray, shape (len(BANDS), row_count)
        Each band's residual from that mean, times its weight.
    weights : ndarray, shape (len(BANDS), row_count)
        From 1 for an exact magnitude to 0 for a missing band.
    type_flags : ndarray of bool, shape (len(MORPHOLOGIES) + 2, row_count)
        The morphology and then ``is_passive``, each one-hot, and all False where unknown.
    """

    mag: Array
    mag_err: Array
    colors: Array
    weights: Array
    type_flags: Array

    @classmethod
    def from_hosts(cls, hosts: Hosts) -> Self:
        """Reduce the magnitudes of each host.

        Parameters
        ----------
        hosts : Hosts
            Missing errors are taken from ``estimate_mag_error``.

        Returns
        -------
        Photometry
        """
        is_missing = np.isnan(hosts.mags)
        errs = hosts.mag_errs
        if (lacks_err := np.isnan(errs) > is_missing).any():
            errs = np.where(lacks_err, estimate_mag_error(hosts.mags), errs)
        weights = np.where(is_missing, 0, 1 / (1 + (errs / _HALF_WEIGHT_ERR_MAG) ** 2))
        residuals = np.where(is_missing, 0, hosts.mags - TYPICAL_COLORS)
        weight_sum = weights.sum(axis=0)
        total_weight = np.where(weight_sum > 0, weight_sum, np.nan)
        mag = (weights * residuals).sum(axis=0) / total_weight
        mag_err = _HALF_WEIGHT_ERR_MAG * np.sqrt((weights - weights * weights).sum(axis=0)) / total_weight
        type_flags = np.concatenate([hosts.morphology == _MORPHOLOGY_CODES, hosts.is_passive == _PASSIVE_CODES])
        return cls(mag, mag_err, clamp_values(residuals - mag, -4, 4) * weights, weights, type_flags)


def mask_features(features: Array, limit: float) -> tuple[Array, Array]:
    """Clamp network inputs to ±``limit`` and replace NaN with 0, in place.

    Parameters
    ----------
    features : ndarray
        Overwritten.
    limit : float

    Returns
    -------
    features : ndarray
    is_known : ndarray of bool
        False where ``features`` was NaN.
    """
    is_missing = np.isnan(features)
    np.copyto(features.clip(-limit, limit, out=features), 0, where=is_missing)
    return features, ~is_missing


def estimate_mag_error(mags: Array) -> Array:
    """Estimate the error of magnitudes from a wide survey such as Pan-STARRS.

    Parameters
    ----------
    mags : ndarray

    Returns
    -------
    ndarray
        1σ errors, from 0.04 to 0.25 mag.
    """
    return np.minimum(0.04 + 0.1 * np.exp(0.92 * (mags - 22)), 0.25)
