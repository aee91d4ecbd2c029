"""The held-out sets (DES, PTF, DELIGHT's odd rows, a third of LCS, and 50MGC), as tables that ``classify`` accepts.

No weight is fitted to them, but they are not blind: each was scored several times during development, and the
evolution of SFR with redshift and the prior over depths were set after the DES scores were known.
"""

import numpy as np
import polars as pl
from astropy.io import fits

from hostcast.datasets.cache import DataCache
from hostcast.io.value_parsing import parse_angles
from hostcast.numerics.arrays import Array

DES_FILE = "galaxies/DES-SN5YR_DES_HEAD.FITS.gz"
DELIGHT_FILE = "hosts/delight.csv"
PTF_FILE = "hosts/PTF_CCSN.fits"
LCS_FILE = "galaxies/LCS-GSWLC-X2.fits"
MGC50_FILE = "tables/catalogs/mgc50.parquet"
_DES_IA_CODE, _DES_NON_IA_CODES = 1, (23, 29, 32, 33, 39, 41, 66)  # values of SNTYPE


def _select_columns(table: fits.FITS_rec, **columns: str) -> pl.DataFrame:
    """Convert FITS columns to a frame. Each keyword is the output name of the FITS column that it is set to."""
    return pl.DataFrame({name: np.asarray(table[column]).tolist() for name, column in columns.items()})


def load_des_supernovae(cache: DataCache) -> pl.DataFrame:
    """Load the DES supernovae that have a spectroscopic type, a redshift, host gri and a host offset.

    Parameters
    ----------
    cache : DataCache

    Returns
    -------
    polars.DataFrame
        The input columns of ``classify``, the label ``is_ia``, and DES's own ``catalog_log_mass`` and
        ``catalog_log_sfr``.
    """
    photometry_columns: dict[str, str] = {}
    for band in "gri":
        photometry_columns |= {f"host_{band}": f"HOSTGAL_MAG_{band}", f"host_{band}_err": f"HOSTGAL_MAGERR_{band}"}
    table = _select_columns(
        fits.getdata(cache.get_path(DES_FILE), 1),
        ra="RA",
        dec="DEC",
        redshift="REDSHIFT_HELIO",
        offset_arcsec="HOSTGAL_SNSEP",
        code="SNTYPE",
        catalog_log_mass="HOSTGAL_LOGMASS",
        catalog_log_sfr="HOSTGAL_LOGSFR",
        **photometry_columns,
    )
    return table.filter(
        pl.col("code").is_in([_DES_IA_CODE, *_DES_NON_IA_CODES]),
        *[pl.col(f"host_{band}").is_between(5, 40) for band in "gri"],
        pl.col("redshift") > 0,
        pl.col("offset_arcsec") >= 0,
    ).with_columns(is_ia=pl.col("code") == _DES_IA_CODE)


def load_ptf_hosts(cache: DataCache) -> pl.DataFrame:
    """Load the PTF core-collapse hosts that have all of Pan-STARRS grizy.

    Parameters
    ----------
    cache : DataCache

    Returns
    -------
    polars.DataFrame
        The input columns of ``classify``, with ``true_log_mass`` and ``true_log_sfr`` from fits to the full spectral
        energy distributions.
    """
    mag_columns = {f"host_{band}": f"MAGOBS_PANSTARRS_{band.upper()}" for band in "grizy"}
    err_columns = {f"{name}_err": f"{column}_ERR" for name, column in mag_columns.items()}
    with fits.open(cache.get_path(PTF_FILE)) as file:
        positions = _parse_ptf_positions(file[1].data)
        mags = _select_columns(file[2].data, name="OBJECT", **mag_columns)
        properties = _select_columns(
            file[3].data,
            name="OBJECT",
            redshift="REDSHIFT",
            true_log_mass="MASS_MED",
            true_log_sfr="SFR_MED",
            **err_columns,
        )
    positions, mags, properties = (
        table.with_columns(pl.col("name").cast(pl.String).str.strip_chars()) for table in (positions, mags, properties)
    )
    hosts = mags.join(properties, on="name", maintain_order="left").join(positions, on="name", maintain_order="left")
    return hosts.filter(pl.col(name) > 0 for name in mag_columns)


def _parse_ptf_positions(table: fits.FITS_rec) -> pl.DataFrame:
    text = _select_columns(table, name="OBJECT", ra="HOST_RA_HMS", dec="HOST_DEC_DMS").cast(pl.String)
    return text.with_columns(ra=parse_angles(text["ra"], hours=True)[0], dec=parse_angles(text["dec"], hours=False)[0])


def load_held_out_host_positions(cache: DataCache) -> tuple[Array, Array]:
    """Load the host positions of the PTF sample and of every typed DES transient, to exclude them from training.

    Parameters
    ----------
    cache : DataCache

    Returns
    -------
    ra, dec : ndarray, shape (host_count,)
        In degrees.
    """
    des = _select_columns(fits.getdata(cache.get_path(DES_FILE), 1), ra="HOSTGAL_RA", dec="HOSTGAL_DEC", code="SNTYPE")
    tables = [des.filter(pl.col("code") != 0), _parse_ptf_positions(fits.getdata(cache.get_path(PTF_FILE), 1))]
    positions = pl.concat(table.select("ra", "dec") for table in tables).filter(
        pl.col("dec").abs() <= 90, pl.col("ra").is_between(0, 360)
    )
    return positions["ra"].to_numpy(), positions["dec"].to_numpy()


def load_lcs_galaxies(cache: DataCache) -> pl.DataFrame:
    """Load the galaxies of the Local Cluster Survey, half of which are passive.

    Parameters
    ----------
    cache : DataCache

    Returns
    -------
    polars.DataFrame
        ``ra``, ``dec``, GSWLC's ``true_log_mass`` and ``true_log_sfr``, and ``is_held_out``, which marks the third
        that no network is trained on.
    """
    table = _select_columns(
        fits.getdata(cache.get_path(LCS_FILE), 1),
        ra="RA_1",
        dec="DEC_1",
        true_log_mass="logMstar",
        true_log_sfr="logSFR",
    )
    return table.filter(pl.col("true_log_mass") > 0).with_columns(is_held_out=(pl.col("ra") * 100).floor() % 3 == 0)


def load_mgc50_galaxies(cache: DataCache) -> pl.DataFrame:
    """Load ``ra``, ``dec`` and ``true_log_mass`` of the galaxies of the 50 Mpc Galaxy Catalog that have a mass."""
    table = pl.read_parquet(cache.get_path(MGC50_FILE))
    return table.select("ra", "dec", true_log_mass="logmass").drop_nulls()


def load_delight(cache: DataCache, *, odd_rows: bool) -> pl.DataFrame:
    """Load half of the transients whose hosts DELIGHT's authors identified visually.

    Parameters
    ----------
    cache : DataCache
    odd_rows : bool
        True for the held-out half, False for the half to which the association priors are fitted.

    Returns
    -------
    polars.DataFrame
        Transient positions, and the host position as ``true_ra`` and ``true_dec``, in degrees.
    """
    table = pl.read_csv(cache.get_path(DELIGHT_FILE)).rename({"host_ra": "true_ra", "host_dec": "true_dec"})
    return table.gather_every(2, offset=int(odd_rows))
