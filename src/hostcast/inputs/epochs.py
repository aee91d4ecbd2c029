"""When each transient of an output table was first and last seen."""

from collections.abc import Sequence

import numpy as np

from hostcast.inputs.photometry import parse_mjd
from hostcast.io.column_aliases import find_columns, normalize_column_name
from hostcast.io.table_adapters import TableAdapter
from hostcast.io.value_parsing import as_polars, parse_numbers
from hostcast.numerics.arrays import Array, fill_nan
from hostcast.sky.magnitudes import VALID_MAG_RANGE

#: A bare ``date`` or ``mjd`` is not among these, since it may be the time of any observation.
DISCOVERY_TIME_ALIASES = ("discoverydate", "discoverydateut", "discdate", "discoverymjd", "discmjd", "firstmjd")
_FIRST_DETECTION_ALIASES = ("lcfirstdetectionmjd", "firstdetectionmjd", "jdstarthist", "firstdiasourcemjdtai")


def read_numbers(table: TableAdapter, name: str | None) -> Array:
    """Read the column ``name`` of ``table`` as floats, which are all NaN if it has no such column."""
    if name is None or name not in table.column_names:
        return np.full(table.row_count, np.nan)
    return parse_numbers(table.get_column(name))[0]


def list_epoch_columns(column_names: Sequence[str]) -> list[str]:
    """List those of ``column_names`` that describe a light curve, a first detection or a discovery."""
    mag_column = find_columns(tuple(column_names)).get("discovery_mag")
    aliases = DISCOVERY_TIME_ALIASES + _FIRST_DETECTION_ALIASES
    return [
        name
        for name in column_names
        if name.startswith("lc_") or name == mag_column or normalize_column_name(name) in aliases
    ]


def read_first_mjd(table: TableAdapter) -> Array:
    """Read the earliest of the first detections and discovery dates in each row of ``table``, or NaN."""
    return _read_earliest_mjd(table, DISCOVERY_TIME_ALIASES + _FIRST_DETECTION_ALIASES)


def read_latest_detection(table: TableAdapter) -> tuple[Array, Array]:
    """Read the MJD and magnitude of each row's latest detection in ``table``: its light curve's, or its discovery."""
    discovery_mag = read_numbers(table, find_columns(table.column_names).get("discovery_mag"))
    is_valid = (discovery_mag > VALID_MAG_RANGE[0]) & (discovery_mag < VALID_MAG_RANGE[1])
    discovery_mjd = _read_earliest_mjd(table, DISCOVERY_TIME_ALIASES)
    return (
        fill_nan(read_numbers(table, "lc_latest_mjd"), discovery_mjd),
        fill_nan(read_numbers(table, "lc_latest_mag"), np.where(is_valid, discovery_mag, np.nan)),
    )


def _read_earliest_mjd(table: TableAdapter, aliases: tuple[str, ...]) -> Array:
    earliest_mjd = np.full(table.row_count, np.nan)
    for name in table.column_names:
        if normalize_column_name(name) in aliases:
            mjd = parse_mjd(as_polars(table.get_column(name)))
            earliest_mjd = np.fmin(earliest_mjd, np.where((mjd > 15_000) & (mjd < 100_000), mjd, np.nan))
    return earliest_mjd
