"""Galaxies that have only point-source (PSF) magnitudes, as in ZTF's alerts."""

import numpy as np

from hostcast.galaxies.hosts import Hosts, Photometry
from hostcast.numerics.arrays import Array

#: A galaxy's PSF magnitude minus its total magnitude, as a function of the former, in FLEET's Pan-STARRS table.
_PSF_MAGS, _APERTURE_CORRECTIONS_MAG = (17.0, 18.5, 20.0, 22.0), (1.7, 1.15, 0.9, 0.6)
_CORRECTION_ERR_MAG = 0.35


def from_psf_mags(psf_mags: Array, offset_arcsec: Array) -> Hosts:
    """Build hosts from PSF magnitudes, with an average aperture correction.

    Parameters
    ----------
    psf_mags : ndarray, shape (len(BANDS), row_count)
        NaN for a missing band.
    offset_arcsec : ndarray, shape (row_count,)

    Returns
    -------
    Hosts
        Every magnitude has the uncertainty of the correction, 0.35 mag.
    """
    hosts = Hosts.create_unknown(len(offset_arcsec)).replace(
        mags=psf_mags, mag_errs=np.full_like(psf_mags, _CORRECTION_ERR_MAG)
    )
    correction_mag = np.interp(Photometry.from_hosts(hosts).mag, _PSF_MAGS, _APERTURE_CORRECTIONS_MAG).astype(
        np.float32
    )
    return hosts.replace(mags=psf_mags - correction_mag, offset_arcsec=offset_arcsec.astype(np.float32))
