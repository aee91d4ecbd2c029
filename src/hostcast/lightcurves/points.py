"""Photometric points, in flux."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from hostcast.numerics.arrays import Array, ColumnBatch, create_nan_array
from hostcast.sky.dust import compute_extinction_per_ebv
from hostcast.sky.magnitudes import MAG_PER_LN_FLUX

#: The AB magnitude of a flux of 1.
ZERO_POINT = 27.5
#: The lowest signal-to-noise ratio of a detection, and that of a detection which needs no confirmation.
MIN_SNR, FIRM_SNR = 3.0, 5.0
#: An upper limit is stored as a flux of exactly 0, with an error of the limiting flux divided by this. The flux
#: may lie anywhere below a 5σ limit, so the error is twice the noise.
LIMIT_SIGMAS = 2.5
#: The nominal wavelength of each band, in any survey.
WAVELENGTHS_NM = frozendict(u=365, b=440, g=480, c=533, v=547, w=608, r=625, o=679, i=755, z=868, y=965)
#: In the Galactic plane the dust map implies corrections that would overflow single precision.
_MAX_EXTINCTION_MAG = 10.0


@dataclass(frozen=True, kw_only=True)
class Points(ColumnBatch):
    """Difference fluxes of any sign, and upper limits.

    Attributes
    ----------
    transient_index : ndarray of int, shape (point_count,)
        The row of the transient that each point belongs to.
    mjd : ndarray of float64, shape (point_count,)
    wavelength_nm : ndarray of float32, shape (point_count,)
        The nominal wavelength of the band.
    flux, flux_err : ndarray of float32, shape (point_count,)
        At ``ZERO_POINT``. See ``LIMIT_SIGMAS`` for upper limits.
    """

    transient_index: Array
    mjd: Array
    wavelength_nm: Array
    flux: Array
    flux_err: Array

    @classmethod
    def create_empty(cls) -> Self:
        """Create a batch with no points."""
        empty = create_nan_array(0)
        return cls(
            transient_index=np.zeros(0, np.intp), mjd=np.zeros(0), wavelength_nm=empty, flux=empty, flux_err=empty
        )

    @property
    def snr(self) -> Array:
        """The signal-to-noise ratio of each point."""
        return self.flux / self.flux_err

    @property
    def mag(self) -> Array:
        """The AB magnitude of each point, or NaN where its flux is not positive."""
        return convert_to_mag(self.flux)

    @property
    def mag_err(self) -> Array:
        """The error of ``mag``."""
        return MAG_PER_LN_FLUX * self.flux_err / np.where(self.flux > 0, self.flux, np.nan)

    def compute_extinction(self, ebv: Array) -> Array:
        """Compute each point's extinction in magnitudes from its transient's ``ebv``, of shape (row_count,)."""
        return np.minimum(
            compute_extinction_per_ebv(self.wavelength_nm) * ebv[self.transient_index], _MAX_EXTINCTION_MAG
        )

    def remove_extinction(self, ebv: Array) -> Self:
        """Correct the fluxes for each transient's Milky Way reddening ``ebv``, of shape (row_count,)."""
        if not ebv.any():
            return self
        return self.scale_flux(np.exp(self.compute_extinction(ebv) / MAG_PER_LN_FLUX))

    def filter_by(self, mask: Array) -> Self:
        """Keep the points where the Boolean array ``mask``, of shape (point_count,), is set."""
        return self if mask.all() else self.take(np.flatnonzero(mask))

    def scale_flux(self, factor: Array) -> Self:
        """Multiply each point's flux and error by ``factor``, of shape (point_count,)."""
        factor = factor.astype(np.float32, copy=False)
        return self.replace(flux=self.flux * factor, flux_err=self.flux_err * factor)


def convert_to_flux(mag: Array) -> Array:
    """Convert the AB magnitudes ``mag`` to fluxes at ``ZERO_POINT``."""
    return np.exp((ZERO_POINT - mag) / MAG_PER_LN_FLUX)


def convert_to_mag(flux: Array) -> Array:
    """Convert ``flux`` at ``ZERO_POINT`` to AB magnitudes, which are NaN where it is not positive."""
    return ZERO_POINT - MAG_PER_LN_FLUX * np.log(np.where(flux > 0, flux, np.nan))


def expand_runs(start_index: Array, length: Array) -> tuple[Array, Array]:
    """Enumerate the items of consecutive runs.

    Parameters
    ----------
    start_index, length : ndarray of int, shape (run_count,)
        The index of each run's first item, and its number of items.

    Returns
    -------
    run_index, item_index : ndarray of int, shape (length.sum(),)
    """
    run_index = np.repeat(np.arange(len(length)), length)
    return run_index, np.arange(len(run_index)) + (start_index - np.cumsum(length) + length)[run_index]
