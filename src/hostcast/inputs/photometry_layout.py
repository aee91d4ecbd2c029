"""Resolve the columns of a table of photometry, and the zero point of its fluxes."""

import re
from dataclasses import dataclass
from functools import lru_cache

from hostcast.errors import HostcastError
from hostcast.io.column_aliases import NO_OVERRIDES, ColumnOverrides, normalize_column_name, resolve_columns
from hostcast.io.column_roles import PHOTOMETRY, Role, Vocabulary
from hostcast.io.table_formats import PLAIN_LIGHT_CURVE, TableFormat
from hostcast.sky.magnitudes import NANOJANSKY_ZERO_POINT

#: The AB zero point that the name of a flux column implies.
_ZERO_POINTS_BY_PATTERN = frozendict(
    {"fluxcal$": 27.5, "(psf?(diff)?flux|njy)$": NANOJANSKY_ZERO_POINT, "ujy$": 23.9, "mjy$": 16.4, "fluxjy$": 8.9}
)
#: The roles that a user may give one value for every row.
_CONSTANT_ROLES = ("band", "zp", "mag_err", "mag_system")
#: A wide table has a column of magnitudes for each band.
_WIDE_BANDS = Vocabulary(
    frozendict({band: Role("* *mag mag* ztf* sdss* ps1*".replace("*", band.lower()), "") for band in "uBgcVwroizy"}),
    "(?!)",
    PHOTOMETRY.option,
)


@dataclass(frozen=True, kw_only=True)
class PhotometryLayout:
    """How to read a table of photometry.

    Attributes
    ----------
    columns : frozendict
        Maps each role of ``PHOTOMETRY`` that the table has to its column.
    constants : frozendict
        The roles that have one value for every row.
    wide_columns : frozendict
        In a table with no band column, maps each band, and ``<band>_err``, to its column.
    zero_point : float or None
        Of the flux column, if no column states it.
    table_format : TableFormat
    unused_columns : frozendict
        As in ``Resolution``.
    error : str or None
        As in ``Resolution``.
    """

    columns: frozendict[str, str]
    constants: frozendict[str, str]
    wide_columns: frozendict[str, str]
    zero_point: float | None
    table_format: TableFormat
    unused_columns: frozendict[str, str]
    error: str | None

    @property
    def is_long(self) -> bool:
        """Whether there is a time, a band or wavelength, and a magnitude or flux."""
        roles = {*self.columns, *self.constants}
        return "mjd" in roles and bool({"band", "wavelength_nm"} & roles) and bool({"mag", "flux"} & roles)

    @property
    def is_photometry(self) -> bool:
        """Whether the table is long or wide."""
        return self.is_long or bool(self.wide_columns)

    def check_columns(self, names: list[str]) -> None:
        """Raise a ``HostcastError`` unless the table, whose columns are ``names``, can be read."""
        if self.error:
            raise HostcastError(self.error)
        roles = {*self.columns, *self.constants}
        # A table of non-detections alone is valid beside others.
        if not (self.is_photometry or {"mjd", "band", "limit_mag"} <= roles):
            role = next((role for role in ("mjd", "band") if role not in roles), "mag")
            raise HostcastError(
                "light curves need mjd, band, and mag with mag_err or flux with flux_err and zp; the columns are "
                f"{', '.join(names[:12])}: give --light-curve-column {role}=NAME"
            )


@lru_cache(maxsize=64)
def resolve_photometry(
    names: tuple[str, ...], overrides: ColumnOverrides = NO_OVERRIDES, format_name: str | None = None
) -> PhotometryLayout:
    """Resolve the columns of a table of photometry.

    Fluxes take precedence over magnitudes if their errors and zero point are known, since fluxes can be negative.

    Parameters
    ----------
    names, overrides, format_name
        As for ``resolve_columns``. An override of ``_CONSTANT_ROLES`` that names no column is a value.

    Returns
    -------
    PhotometryLayout
    """
    constants = {role: text for role in _CONSTANT_ROLES if (text := overrides.get(role)) and text not in names}
    resolution = resolve_columns(names, PHOTOMETRY, overrides | dict.fromkeys(constants, ""), format_name)
    columns, unused, error = dict(resolution.columns), dict(resolution.unused_columns), resolution.error
    table_format = resolution.table_format or PLAIN_LIGHT_CURVE
    zero_point = _find_implied_zero_point(columns) if "zp" not in overrides else None
    if zero_point and "zp" in columns:  # It is each image's, which a calibrated flux already includes.
        unused[columns.pop("zp")] = "zp"
    zero_point = zero_point or table_format.zero_point
    is_calibrated = "flux_err" in columns and (zero_point or "zp" in columns or "zp" in constants)
    if "flux" in columns and "mag" in columns and "flux" not in overrides and ("mag" in overrides or not is_calibrated):
        unused[columns.pop("flux")] = "flux"
    wide_columns = {}
    if "mjd" in columns and not {"band", "wavelength_nm", "mag", "flux"} & {*columns, *constants}:
        wide_columns = dict(resolve_columns(names, _WIDE_BANDS).columns)
        unused = {name: role for name, role in unused.items() if name not in wide_columns.values()}
    for role in constants.keys() & {"zp", "mag_err"}:
        if not re.fullmatch(r"\d*\.?\d+", constants[role]):
            error = f"--light-curve-column {role}={constants[role]} is neither a column nor a number"
    return PhotometryLayout(
        columns=frozendict(columns),
        constants=frozendict(constants),
        wide_columns=frozendict(wide_columns),
        zero_point=zero_point,
        table_format=table_format,
        unused_columns=frozendict(unused),
        error=error,
    )


def _find_implied_zero_point(columns: dict[str, str]) -> float | None:
    """Find the zero point that the flux column's name implies, unless ``ZP_FLUXCAL`` states it."""
    if normalize_column_name(columns.get("zp", "")) == "zpfluxcal":
        return None
    alias = normalize_column_name(columns.get("flux", ""))
    return next((value for pattern, value in _ZERO_POINTS_BY_PATTERN.items() if re.search(pattern, alias)), None)
