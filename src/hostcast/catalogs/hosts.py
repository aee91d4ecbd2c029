"""Convert catalog galaxies to hosts."""

import numpy as np

from hostcast.catalogs.schema import Catalog
from hostcast.galaxies.hosts import BANDS, OPTIONAL_FIELDS, Hosts
from hostcast.numerics.arrays import Array, create_nan_array
from hostcast.sky.cosmology import HUBBLE_DISTANCE_MPC

_DIRECT_DISTANCE_RELATIVE_ERR = 0.1


def get_cataloged_hosts(catalog: Catalog, galaxy_index: Array, offset_arcsec: Array) -> Hosts:
    """Get the photometry, size, type and redshift of galaxies in a catalog.

    Parameters
    ----------
    catalog : Catalog
        The catalog to read.
    galaxy_index : ndarray of int, shape (host_count,)
        Row indices into ``catalog``.
    offset_arcsec : ndarray, shape (host_count,)
        The separation of each transient from its galaxy.

    Returns
    -------
    Hosts
        With the cataloged redshifts, ignoring direct distances.
    """
    return Hosts(
        mags=np.array([catalog.get_values(band, galaxy_index) for band in BANDS]),
        mag_errs=np.array([catalog.get_values(f"{band}_err", galaxy_index) for band in BANDS]),
        radius_arcsec=catalog.get_values("radius_arcsec", galaxy_index),
        offset_arcsec=offset_arcsec,
        limit_mag=create_nan_array(len(galaxy_index)),
        redshift=catalog.get_values("redshift", galaxy_index),
        redshift_err=catalog.get_values("redshift_err", galaxy_index),
        **{name: catalog.get_values(name, galaxy_index) for name in OPTIONAL_FIELDS},
    )


def apply_direct_distances(hosts: Hosts, distance_mpc: Array) -> Hosts:
    """Replace redshifts by their Hubble-flow equivalent where a distance was measured directly.

    Parameters
    ----------
    hosts : Hosts
        Not modified.
    distance_mpc : ndarray, shape (host_count,)
        Redshift-independent distances, NaN where there is none.

    Returns
    -------
    Hosts
        With a 10% error on each replaced redshift.
    """
    redshift, is_missing = distance_mpc / HUBBLE_DISTANCE_MPC, np.isnan(distance_mpc)
    return hosts.replace(
        redshift=np.where(is_missing, hosts.redshift, redshift),
        redshift_err=np.where(is_missing, hosts.redshift_err, _DIRECT_DISTANCE_RELATIVE_ERR * redshift),
    )
