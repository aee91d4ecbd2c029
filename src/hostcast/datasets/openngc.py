"""The galaxies of OpenNGC, which has Hubble types and total magnitudes for the nearby giants."""

import sqlite3
from contextlib import closing

import numpy as np
import polars as pl

from hostcast.catalogs.survey_formats import RADIUS_PER_DIAMETER
from hostcast.datasets.cache import DataCache
from hostcast.galaxies.morphology import encode_morphology
from hostcast.sky.dust import EXTINCTION_PER_EBV, lookup_ebv

_QUERY = "SELECT name, ra, dec, majax, minax, pa, bmag, vmag, kmag, hubble, redshift FROM objects WHERE type = 'G'"
_K_EXTINCTION_PER_EBV = 0.31
#: Only M31, M33 and the Magellanic Clouds exceed this diameter. The dust map includes their own dust, so they get a
#: fixed foreground reddening; and 2MASS subtracted their disks as sky, so their K is estimated from B and V.
_LOCAL_GROUP_DIAMETER_ARCMIN, _LOCAL_GROUP_EBV = 60.0, 0.06
#: The median V − K of the galaxies brighter than V = 12, as a constant and a slope with B − V.
_V_K_CONSTANT, _V_K_SLOPE = 2.2, 1.0
#: In the Galactic plane, galaxies lie in low-extinction windows that the dust map does not resolve.
_MAX_EBV = 1.0
#: Outside this range of B − K, the two magnitudes do not measure the same light.
_B_K_RANGE = (0.5, 5.5)


def load_openngc_galaxies(cache: DataCache) -> pl.DataFrame:
    """Load OpenNGC's single galaxies.

    Parameters
    ----------
    cache : DataCache
        Must contain the pyongc wheel.

    Returns
    -------
    polars.DataFrame
        In the galaxy schema, with the 2MASS magnitude ``K``. Both magnitudes are dereddened, and are null where they
        are inconsistent with each other.
    """
    with closing(sqlite3.connect(":memory:")) as database:
        database.deserialize(cache.read_wheel_member("pyongc", "pyongc/ongc.db"))
        table = pl.read_database(_QUERY, database, infer_schema_length=None)
    table = table.with_columns(pl.col("ra", "dec").degrees())
    map_ebv = np.minimum(lookup_ebv(table["ra"].to_numpy(), table["dec"].to_numpy()), _MAX_EBV)
    is_local_giant = pl.col("majax") > _LOCAL_GROUP_DIAMETER_ARCMIN
    ebv = pl.when(is_local_giant).then(_LOCAL_GROUP_EBV).otherwise(map_ebv)
    estimated_k = pl.col("vmag") - _V_K_CONSTANT - _V_K_SLOPE * (pl.col("bmag") - pl.col("vmag"))
    k_mag = pl.when(is_local_giant).then(estimated_k).otherwise("kmag") - _K_EXTINCTION_PER_EBV * ebv
    b_mag = pl.col("bmag") - EXTINCTION_PER_EBV["B"] * ebv
    is_consistent = (b_mag - k_mag).is_between(*_B_K_RANGE).fill_null(True)
    return table.select(
        "ra",
        "dec",
        "redshift",
        id=pl.col("name").str.replace_all(" ", ""),
        B=pl.when(is_consistent).then(b_mag),
        K=pl.when(is_consistent).then(k_mag),
        radius_arcsec=RADIUS_PER_DIAMETER * 60 * pl.col("majax"),
        axis_ratio=(pl.col("minax") / pl.col("majax")).clip(0.1, 1),
        position_angle_deg=pl.col("pa").cast(pl.Float64),
        morphology=pl.when(~pl.col("hubble").str.contains("?", literal=True)).then(encode_morphology(pl.col("hubble"))),
    )
