"""The positions of an output table, in degrees and as sexagesimal text."""

import numpy as np
import polars as pl

from hostcast.io.column_parser import is_on_sky
from hostcast.io.table_adapters import TableAdapter
from hostcast.io.value_parsing import parse_angles
from hostcast.numerics.arrays import Array


def read_positions(table: TableAdapter) -> tuple[Array, Array]:
    """Read the columns ``ra`` and ``dec`` of ``table`` in degrees, as NaN where they are missing or out of range."""
    if not {"ra", "dec"} <= set(table.column_names):
        return np.full(table.row_count, np.nan), np.full(table.row_count, np.nan)
    ra, dec = (parse_angles(table.get_column(axis), hours=axis == "ra")[0] for axis in ("ra", "dec"))
    is_valid = is_on_sky(ra, dec)
    return np.where(is_valid, ra, np.nan), np.where(is_valid, dec, np.nan)


def format_positions(ra: Array, dec: Array, separator: str = ":") -> pl.Series:
    """Format positions as ``14:03:38.560 +54:18:42.00``.

    Parameters
    ----------
    ra, dec : ndarray, shape (row_count,)
        In degrees.
    separator : str
        Between the fields of each angle.

    Returns
    -------
    polars.Series of str
        Null where a coordinate is NaN.
    """

    def format_angle(ticks: pl.Expr, decimal_count: int) -> pl.Expr:
        seconds = ticks // 10**decimal_count
        fields = [field.cast(pl.String).str.zfill(2) for field in (seconds // 3600, seconds // 60 % 60, seconds % 60)]
        fraction = (ticks % 10**decimal_count).cast(pl.String).str.zfill(decimal_count)
        return pl.concat_str(fields, separator=separator) + "." + fraction

    # Rounding to an integer first lets 59.9996 seconds carry into the minutes.
    ra_ticks = (pl.col("ra") * 240_000).round().cast(pl.Int64) % 86_400_000
    dec_ticks = (pl.col("dec").abs() * 360_000).round().cast(pl.Int64)
    sign = pl.when(pl.col("dec") < 0).then(pl.lit(" -")).otherwise(pl.lit(" +"))
    positions = pl.DataFrame({"ra": ra, "dec": dec}, nan_to_null=True)
    return positions.select(format_angle(ra_ticks, 3) + sign + format_angle(dec_ticks, 2)).to_series()
