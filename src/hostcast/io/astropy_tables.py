"""Convert Astropy tables, with their units and masks, to and from Polars."""

import re
from collections.abc import Mapping

import numpy as np
import polars as pl
from astropy import units
from astropy.coordinates import SkyCoord
from astropy.table import Column, MaskedColumn, Table

from hostcast.errors import HostcastError
from hostcast.io.column_aliases import NO_OVERRIDES, ColumnOverrides, is_in_hours, resolve_columns
from hostcast.io.column_roles import PHOTOMETRY, TRANSIENTS, Vocabulary
from hostcast.io.value_parsing import as_polars
from hostcast.numerics.arrays import Array

#: The standard unit, in which hostcast reads and writes each angle and distance.
UNITS = frozendict(
    dict.fromkeys(("ra", "dec", "host_ra", "host_dec", "position_angle_deg"), "deg")
    | dict.fromkeys(("offset_arcsec", "host_radius_arcsec", "radius_arcsec"), "arcsec")
    | {"distance_mpc": "Mpc", "cz": "km/s", "cz_err": "km/s"}
)
_PROBED_ROW_COUNT = 1000
_UNIT_ALIASES = frozendict(h="hourangle", hour="hourangle", hours="hourangle", degree="deg", degrees="deg")
_MAGNITUDE_OR_REDSHIFT_ROLE = re.compile(r"((host|neighbor)_)?[grizyB](_err)?|.*_mag|.*redshift.*")


def compute_unit_factor(role: str, column_name: str, unit: object) -> float:
    """Compute the factor that converts a column from ``unit`` to the standard unit of ``role``.

    Parameters
    ----------
    role : str
        The standard name of the column, such as ``ra``.
    column_name : str
        The column's name in the table. If the name implies hours, the factor converts to hours.
    unit : str or astropy.units.Unit or None
        The unit that the table declares.

    Returns
    -------
    float
        1 if ``unit`` is missing, dimensionless or unrecognized.

    Raises
    ------
    HostcastError
        If ``unit`` is incompatible with ``role``, such as a flux for a magnitude or a velocity for a redshift.
    """
    unit_name = _UNIT_ALIASES.get(str(unit).lower(), unit)
    parsed = units.Unit(unit_name, parse_strict="silent") if isinstance(unit_name, str) else unit_name
    if not isinstance(parsed, units.UnitBase) or isinstance(parsed, units.UnrecognizedUnit) or parsed == units.one:
        return 1.0
    if role in UNITS and parsed.is_equivalent(UNITS[role]):
        return parsed.to(UNITS[role]) / (15 if is_in_hours(column_name) else 1)
    if role not in UNITS and (parsed == units.mag or not _MAGNITUDE_OR_REDSHIFT_ROLE.fullmatch(role)):
        return 1.0
    expected = UNITS.get(role, "a dimensionless redshift" if "redshift" in role else "AB magnitudes")
    raise HostcastError(f"the column {column_name} is in {unit}: convert it to {expected}, or rename it")


def convert_to_standard_units(
    table: Table, vocabulary: Vocabulary = TRANSIENTS, overrides: ColumnOverrides = NO_OVERRIDES
) -> Table:
    """Convert angles and distances to ``UNITS``, and add ``ra`` and ``dec`` for each ``SkyCoord`` column.

    Parameters
    ----------
    table : astropy.table.Table
        Not modified.
    vocabulary, overrides
        As for ``resolve_columns``.

    Returns
    -------
    astropy.table.Table
        A shallow copy of ``table``.
    """
    converted = Table(table, copy=False)
    for name in converted.colnames:
        if isinstance(converted[name], SkyCoord):
            icrs, prefix = converted[name].icrs, "host_" if "host" in name.lower() else ""
            if f"{prefix}ra" not in converted.colnames:
                converted[f"{prefix}ra"], converted[f"{prefix}dec"] = icrs.ra.deg, icrs.dec.deg
    if (zero_point := _find_flux_zero_point(converted)) is not None:
        converted["zp"] = np.full(len(converted), zero_point)
    for role, name in resolve_columns(tuple(converted.colnames), vocabulary, overrides).columns.items():
        column = converted[name]
        if isinstance(column, Column) and column.dtype.kind in "fiu":
            factor = compute_unit_factor(role, name, column.unit)
            if abs(factor - 1) > 1e-12:
                scaled = np.ma.masked_array(column.data, dtype=float) * factor
                converted[name] = MaskedColumn(scaled, unit=None if is_in_hours(name) else UNITS[role])
    return converted


def _find_flux_zero_point(table: Table) -> float | None:
    """Convert the unit of a light curve's ``flux`` column, such as µJy, to an AB zero point, if it states none."""
    columns = resolve_columns(tuple(table.colnames), PHOTOMETRY).columns
    unit = table[columns["flux"]].unit if {"mjd", "flux"} <= columns.keys() and "zp" not in columns else None
    return (1 * unit).to_value(units.ABmag) if unit is not None and unit.is_equivalent(units.Jy) else None


def to_series(column: Column) -> pl.Series:
    """Convert an Astropy column to Polars.

    Parameters
    ----------
    column : astropy.table.Column
        A mixin column, such as ``Time``, is converted to strings.

    Returns
    -------
    polars.Series
        Null where ``column`` is masked.
    """
    if not isinstance(column, Column):
        return pl.Series([str(item) for item in column], dtype=pl.String)
    data = np.asarray(column)
    if data.dtype.kind == "O" and len(data) and isinstance(data[0], np.ndarray):
        return pl.Series([_to_native_byte_order(np.asarray(item)) for item in data])
    series = as_polars(_to_native_byte_order(data))
    if data.dtype.kind == "S":
        series = series.str.strip_chars_end()  # FITS pads strings with spaces.
    mask = np.ma.getmask(column)
    return series.scatter(np.flatnonzero(mask), None) if mask.ndim == 1 and mask.any() else series


def _to_native_byte_order(data: Array) -> Array:
    return data.astype(data.dtype.newbyteorder("="), copy=False)


def to_table(frame: pl.DataFrame, column_units: Mapping[str, str] = UNITS) -> Table:
    """Convert a Polars table to Astropy.

    Parameters
    ----------
    frame : polars.DataFrame
        The table to convert.
    column_units : mapping of str to str
        The unit of each numeric column, by name.

    Returns
    -------
    astropy.table.Table
        Masked where ``frame`` is null.
    """
    return Table([to_column(series, column_units.get(series.name)) for series in frame], copy=False)


def to_column(series: pl.Series, unit: str | None) -> Column:
    """Convert ``series`` to Astropy, masked where it is null, and in ``unit`` if it is numeric."""
    if series.dtype == pl.String:
        data = _to_unicode_array(series.fill_null("") if series.has_nulls() else series)
    elif series.has_nulls() and (series.dtype.is_integer() or series.dtype == pl.Boolean):
        data = series.fill_null(strategy="zero").to_numpy(writable=True)
    else:
        data = series.to_numpy(writable=True)
    unit = unit if series.dtype.is_numeric() else None
    if series.has_nulls():
        return MaskedColumn(data, series.name, mask=series.is_null().to_numpy(writable=True), unit=unit, copy=False)
    return Column(data, series.name, unit=unit, copy=False)


def _to_unicode_array(texts: pl.Series) -> Array:
    """Convert ``texts``, which have no nulls. Most result columns repeat a few values, which are converted once."""
    if len(texts) > _PROBED_ROW_COUNT and texts.head(_PROBED_ROW_COUNT).n_unique() < _PROBED_ROW_COUNT // 10:
        distinct = texts.unique()
        return np.array(distinct.to_list(), str)[texts.cast(pl.Enum(distinct)).to_physical().to_numpy()]
    return np.array(texts.to_list(), str)
