"""Transients whose hosts were identified visually, for fitting association. DELIGHT's odd rows are not among them."""

import polars as pl

from hostcast.datasets.cache import DataCache
from hostcast.datasets.held_out import DELIGHT_FILE, load_delight
from hostcast.datasets.real_light_curves import read_table


def has_identified_hosts(cache: DataCache) -> bool:
    """Test whether ``cache`` has every file that ``load_identified_hosts`` reads."""
    names = (DELIGHT_FILE, "tables/alerce_reports/objects.parquet", "tables/ztf_labels/objects.parquet")
    return all(map(cache.has_file, names))


def load_identified_hosts(cache: DataCache) -> pl.DataFrame:
    """Load DELIGHT's even rows and ALeRCE's other reports from ``cache``, with any spectroscopic ``redshift``."""
    reports = read_table(cache, "alerce_reports/objects").filter(pl.col("delight_row").is_null()).drop_nulls("host_ra")
    reports = reports.select("name", "ra", "dec", true_ra="host_ra", true_dec="host_dec")
    redshifts = (
        read_table(cache, "ztf_labels/objects").filter(pl.col("redshift") > 0).select("redshift", name="ztf_name")
    )
    table = pl.concat([load_delight(cache, odd_rows=False), reports])
    return table.join(redshifts.unique("name", keep="first"), on="name", how="left", maintain_order="left")
