"""Transients of every type, with their hosts, positions and light curves."""

import polars as pl

from hostcast.datasets.cache import DataCache
from hostcast.datasets.real_light_curves import (
    LabeledCurves,
    assign_nearby_folds,
    join_photometry,
    lookup_table_ebv,
    match_rows,
    read_table,
    read_ztf_photometry,
)
from hostcast.datasets.supernovae import FOLD_COUNT, load_typed_transients
from hostcast.inputs.labels import shipped_labels
from hostcast.lightcurves.points import FIRM_SNR
from hostcast.transients.taxonomy import CLASSES, parse_class

_TYPE_BY_LABEL = frozendict(
    {"AGN": "AGN", "TDE": "TDE"}
    | dict.fromkeys(CLASSES, "SN")
    | dict.fromkeys(("CV", "Varstar", "star"), "star")
    | dict.fromkeys(("nova", "Nova", "LBV", "ILRT", "LRN"), "nova")
)
#: A tidal disruption's curve starts at its first detection within this long before its peak.
_TDE_RISE_DAYS = 150


def _add_types(table: pl.DataFrame, column_name: str) -> pl.DataFrame:
    """Set ``true_class`` to the member of ``TYPES`` that ``column_name`` names, and drop the other rows."""
    names = table[column_name].drop_nulls().unique()
    types = {name: _TYPE_BY_LABEL.get(parse_class(name) or name) for name in names}
    true_class = pl.col(column_name).replace_strict(types, default=None, return_dtype=pl.String)
    return table.with_columns(true_class=true_class).drop_nulls("true_class")


def load_transients_of_every_type(cache: DataCache) -> pl.DataFrame:
    """Load FLEET's transients with their hosts, and ZTF's other typed transients with positions alone.

    Parameters
    ----------
    cache : DataCache

    Returns
    -------
    polars.DataFrame
        Without redshifts, whose presence would leak the type. ``true_class`` is one of ``TYPES``. No row is a
        test row of ``ztf_alerts``.
    """
    fleet = load_typed_transients(cache).filter(sample="fleet").drop("on_star")
    others = read_table(cache, "ztf_labels/objects").filter(pl.col("fleet_name").is_null()).drop_nulls("ra")
    others = others.select("name", "ztf_name", "ra", "dec", "type", sample=pl.lit("ztf"))
    table = _add_types(pl.concat([fleet, others], how="diagonal_relaxed"), "type")
    test_rows = read_table(cache, "ztf_alerts/objects").filter(split="test")
    test_index = match_rows(table, test_rows, 2)
    table = table.filter(test_index < 0).with_columns(redshift=pl.lit(None, pl.Float64))
    return assign_nearby_folds(table, shipped_labels())


def load_tidal_disruptions(cache: DataCache) -> LabeledCurves:
    """Load the TDEs in ``cache`` whose rise ZTF covered, in the form of its alerts: g and r detections of 5σ."""
    table = read_table(cache, "tde/objects").select("name", "ra", "dec", "peak_mjd", true_class=pl.lit("TDE"))
    forced = read_table(cache, "tde/photometry").filter(pl.col("band").is_in(["g", "r"]), survey="ztf")
    photometry = forced.join(table, on="name", maintain_order="left").filter(
        pl.col("mjd").min().over("name") < pl.col("peak_mjd"),
        pl.col("mjd") > pl.col("peak_mjd") - _TDE_RISE_DAYS,
        pl.col("flux") >= FIRM_SNR * pl.col("flux_err"),
    )
    table = assign_nearby_folds(table.drop("peak_mjd"), shipped_labels())
    return join_photometry(table, photometry, lookup_table_ebv(table))


def load_novae(cache: DataCache) -> LabeledCurves:
    """Load the Bright Transient Survey's novae from ``cache``, with their positions and ZTF alert curves."""
    table = load_typed_transients(cache).filter(type="nova").select("name", "ztf_name", "ra", "dec")
    table = table.with_columns(true_class=pl.lit("nova"), fold=(pl.col("ra") // 1).cast(pl.Int64) % FOLD_COUNT)
    return join_photometry(table, read_ztf_photometry(cache, table), lookup_table_ebv(table))


def load_alert_histories(cache: DataCache, split: str) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Load the typed objects of ``ztf_alerts`` whose split is ``split``, and their photometry as observed."""
    table = _add_types(read_table(cache, "ztf_alerts/objects").filter(split=split), "class")
    return table, read_table(cache, "ztf_alerts/photometry").join(table, on="name", how="semi", maintain_order="left")


def load_mallorn_types(cache: DataCache) -> LabeledCurves:
    """Load MALLORN's simulated transients of every type from ``cache``, dereddened. It is a test set."""
    table = _add_types(read_table(cache, "mallorn/objects"), "class")
    ebv = table["ebv"].to_numpy()
    return join_photometry(table.select("name", "true_class"), read_table(cache, "mallorn/photometry"), ebv)
