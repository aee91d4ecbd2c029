"""Synthetic magnitudes of a galaxy at any redshift, from the templates of kcorrect (Blanton & Roweis 2007)."""

import io

import numpy as np
from astropy.io import ascii, fits
from scipy.optimize import nnls

from hostcast.datasets.cache import DataCache
from hostcast.numerics.arrays import Array, Grid

SDSS_FILTERS = ("sdss_u0", "sdss_g0", "sdss_r0", "sdss_i0", "sdss_z0")
DECAM_FILTERS = ("decam_u", "decam_g", "decam_r", "decam_i", "decam_z")
JOHNSON_B_FILTER = "bessell_B"
_LN_ONE_PLUS_REDSHIFT = Grid(0.0, 0.005, 280)
_RELATIVE_FLUX_ERRS = np.array([0.1, 0.02, 0.02, 0.02, 0.03])[:, None]  # in ugriz


class GalaxyTemplates:
    """Five spectra whose non-negative combinations span real galaxies.

    All magnitudes exclude the distance modulus.

    Parameters
    ----------
    cache : DataCache
        Must contain the kcorrect wheel.
    """

    def __init__(self, cache: DataCache) -> None:
        content = cache.read_wheel_member("kcorrect", "kcorrect/data/templates/kcorrect-default-v4.fits")
        table = fits.getdata(io.BytesIO(content), 1)
        wavelength, flux = table["wave"][0].astype(float), table["flux"][0].astype(float)
        flux_nu = flux * wavelength**2
        flux_nu /= flux_nu[:, [wavelength.searchsorted(6200)]]
        scale = np.exp(_LN_ONE_PLUS_REDSHIFT.nodes)
        self._fluxes = {}
        for name in (*SDSS_FILTERS, *DECAM_FILTERS, JOHNSON_B_FILTER):
            text = cache.read_wheel_member("kcorrect", f"kcorrect/data/responses/{name}.dat").decode()
            response = ascii.read(text, format="fixed_width")
            weights = np.interp(np.outer(scale, wavelength), response["lambda"], response["pass"], left=0, right=0)
            weights *= np.gradient(np.log(wavelength))
            self._fluxes[name] = flux_nu @ weights.T / weights.sum(axis=1) * scale

    def fit_coefficients(self, filters: tuple[str, ...], mags: Array, redshift: Array) -> Array:
        """Fit the template coefficients of each galaxy by non-negative least squares.

        Parameters
        ----------
        filters : tuple of str
            ``SDSS_FILTERS`` or ``DECAM_FILTERS``.
        mags : ndarray, shape (5, galaxy_count)
            ugriz magnitudes. Any band but r may be NaN.
        redshift : ndarray, shape (galaxy_count,)

        Returns
        -------
        ndarray, shape (5, galaxy_count)
        """
        bases = np.array([self._interpolate_fluxes(name, redshift) for name in filters])
        r_mag = mags[2]
        precision = np.nan_to_num(10 ** (0.4 * (mags - r_mag)) / _RELATIVE_FLUX_ERRS)
        targets = ~np.isnan(mags) / _RELATIVE_FLUX_ERRS
        # Four bands do not determine five coefficients. A weak ridge penalty selects the smoothest solution.
        coefficients = [
            nnls(
                np.vstack([bases[..., index] * precision[:, [index]], np.eye(5)]),
                np.append(targets[:, index], np.zeros(5)),
            )[0]
            for index in range(len(redshift))
        ]
        return np.array(coefficients).T * 10 ** (-0.4 * r_mag)

    def compute_mags(self, filters: tuple[str, ...], coefficients: Array, redshift: Array) -> Array:
        """Compute the observer-frame magnitudes of template combinations.

        Parameters
        ----------
        filters : tuple of str
            Names from ``SDSS_FILTERS``, ``DECAM_FILTERS`` and ``JOHNSON_B_FILTER``.
        coefficients : ndarray, shape (5, galaxy_count)
            From ``fit_coefficients``.
        redshift : ndarray, shape (galaxy_count,)

        Returns
        -------
        ndarray, shape (len(filters), galaxy_count)
        """
        fluxes = [(self._interpolate_fluxes(name, redshift) * coefficients).sum(axis=0) for name in filters]
        return -2.5 * np.log10(fluxes)

    def _interpolate_fluxes(self, filter_name: str, redshift: Array) -> Array:
        return _LN_ONE_PLUS_REDSHIFT.interpolate(self._fluxes[filter_name], np.log1p(redshift))
