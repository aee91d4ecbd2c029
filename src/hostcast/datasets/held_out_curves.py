"""Light curves for testing. Nothing is trained or fitted on their fluxes or labels."""

import numpy as np
import polars as pl

from hostcast.datasets.cache import DataCache
from hostcast.datasets.host_supernovae import SAME_TRANSIENT_ARCSEC
from hostcast.datasets.real_light_curves import (
    LabeledCurves,
    join_photometry,
    lookup_table_ebv,
    match_rows,
    read_supernovae,
    read_table,
)
from hostcast.inputs.labels import shipped_labels

_LABEL_COLUMNS = ("name", "true_class", "redshift")


def load_mallorn(cache: DataCache) -> LabeledCurves:
    """Load MALLORN's simulated Rubin supernovae from ``cache``, dereddened."""
    table = read_supernovae(cache, "mallorn")
    photometry = read_table(cache, "mallorn/photometry")
    return join_photometry(table.select(_LABEL_COLUMNS), photometry, table["ebv"].to_numpy())


def load_yse(cache: DataCache) -> LabeledCurves:
    """Load from ``cache`` the YSE supernovae that the bundled labels lack, dereddened and with positions."""
    table = (
        read_supernovae(cache, "yse_dr1").filter(pl.col("fleet_name").is_null()).select(*_LABEL_COLUMNS, "ra", "dec")
    )
    table = table.filter(match_rows(table, shipped_labels(), SAME_TRANSIENT_ARCSEC) < 0)  # BTS has some
    return join_photometry(table, read_table(cache, "yse_dr1/photometry"), lookup_table_ebv(table))


def load_des_three_year(cache: DataCache) -> LabeledCurves:
    """Load the type Ia of DES's first three years from ``cache``, dereddened."""
    table = read_supernovae(cache, "des3yr")
    ebv = np.nan_to_num(table["ebv"].to_numpy())
    return join_photometry(table.select(_LABEL_COLUMNS), read_table(cache, "des3yr/photometry"), ebv)
