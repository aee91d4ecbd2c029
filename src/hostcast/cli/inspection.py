"""The report that ``hostcast inspect`` prints."""

from collections import Counter
from collections.abc import Iterator, Mapping

import polars as pl

from hostcast.catalogs.survey_formats import detect_survey_format
from hostcast.catalogs.tables import list_required_columns
from hostcast.galaxies.hosts import OPTICAL_BANDS
from hostcast.inputs.curve_tables import find_curve_layout, find_transient_columns
from hostcast.inputs.descriptions import format_file_kind, list_layout_warnings, list_photometry_warnings
from hostcast.inputs.layout import resolve_layout
from hostcast.inputs.photometry import format_dropped_counts, read_points
from hostcast.inputs.photometry_layout import PhotometryLayout, resolve_photometry
from hostcast.io.column_aliases import ColumnOverrides, is_in_hours, resolve_columns
from hostcast.io.column_roles import GALAXIES, LABELS, TRANSIENTS
from hostcast.io.table_reader import TableFile
from hostcast.lightcurves.points import MIN_SNR

#: The unit of each role that has one, by the end of its name.
_UNITS_BY_SUFFIX = frozendict(
    {
        ("ra", "dec", "coordinates"): "deg or sexagesimal",
        ("_arcsec",): "arcsec",
        ("_deg",): "deg",
        ("_mpc",): "Mpc",
        ("mjd",): "MJD, JD or date",
        ("cz",): "km/s",
        ("_nm",): "nm",
        ("mag", "depth", "zp", "zp_fluxcal", "_g", "_r", "_i", "_z", "_y"): "AB mag",
    }
)
_GALAXY_ROLES = frozenset({"axis_ratio", "position_angle_deg", "radius_arcsec", "is_star", "distance_mpc"})
_MAX_LISTED_COUNT = 200


def inspect_table(
    table: TableFile, overrides: ColumnOverrides, curve_overrides: ColumnOverrides, format_name: str | None
) -> Iterator[str]:
    """Describe how a table is read.

    Parameters
    ----------
    table : TableFile
    overrides, curve_overrides, format_name
        As for ``resolve_layout``.

    Yields
    ------
    str
        Lines of text.

    Raises
    ------
    HostcastError
        After the columns are listed, if ``classify`` would refuse the table.
    """
    names, rows = tuple(table.column_names), next(table.iterate_row_batches()).drop_invalid_rows()
    yield from table.notes
    if layout := find_curve_layout(rows, curve_overrides, format_name):
        yield from _inspect_light_curve(table, rows, layout, overrides)
        return
    survey, galaxy_columns = detect_survey_format(names), resolve_columns(names, GALAXIES).columns
    resolution = resolve_columns(names, TRANSIENTS, overrides, format_name)
    transient_names = {*resolution.columns.values(), *resolution.unused_columns}
    is_catalog = not resolution.inferred_columns and any(
        role in _GALAXY_ROLES or (role in OPTICAL_BANDS and name not in transient_names)
        for role, name in galaxy_columns.items()
    )
    if not (overrides or format_name) and (survey or is_catalog):
        yield f"Format: {survey.name if survey else 'a catalogue'} ({table.file_type}), one row per galaxy."
        roles = dict.fromkeys(list_required_columns(list(names), survey), "as the survey defines it")
        yield from _list_columns(table, roles if survey else _invert_columns(galaxy_columns))
        return
    kind = format_file_kind(resolution.table_format, table.file_type) if resolution.table_format else table.file_type
    yield f"Format: {kind}, one row per transient."
    roles = {name: f"{role}, to train" for role, name in resolve_columns(names, LABELS).columns.items()}
    if (photometry := resolve_photometry(names, curve_overrides)).is_long and rows[
        photometry.columns["mjd"]
    ].dtype == pl.List:
        roles = _invert_columns(photometry.columns) | roles
    roles |= {"light_curve": "light_curve"} | _invert_columns(resolution.columns)
    yield from _list_columns(table, roles, _format_flux_unit(photometry))
    transient_layout = resolve_layout(
        names, overrides=overrides, curve_overrides=curve_overrides, format_name=format_name
    )
    if transient_layout.table_format.survey:
        yield f"Survey: {transient_layout.table_format.survey}."
    yield from list_layout_warnings(transient_layout)


def _inspect_light_curve(
    table: TableFile, rows: pl.DataFrame, layout: PhotometryLayout, overrides: ColumnOverrides
) -> Iterator[str]:
    yield f"Format: {format_file_kind(layout.table_format, table.file_type)}, one row per observation."
    wide_columns = {f"mag_{role}": name for role, name in layout.wide_columns.items()}
    columns = find_transient_columns(rows.columns, layout, overrides) | layout.columns | wide_columns
    yield from _list_columns(table, _invert_columns(columns), _format_flux_unit(layout))
    if layout.table_format.survey:
        yield f"Survey: {layout.table_format.survey}."
    yield from list_photometry_warnings(layout)
    points = read_points(rows, layout, dropped_counts := Counter[str]())
    yield f"In the first {len(rows):,} rows: {len(points):,} points, {(points.snr >= MIN_SNR).sum():,} of them over 3σ."
    if dropped_counts:
        yield f"Left out: {format_dropped_counts(dropped_counts)}."


def _invert_columns(columns: Mapping[str, str]) -> dict[str, str]:
    return {name: role for role, name in columns.items()}


def _format_flux_unit(layout: PhotometryLayout) -> str:
    return f"zero point {layout.columns.get('zp') or layout.constants.get('zp') or layout.zero_point}"


def _find_unit(role: str, name: str, flux_unit: str) -> str:
    role = role.removesuffix("_err")
    if role == "flux":
        return flux_unit
    if role == "ra" and is_in_hours(name):
        return "hours"
    if "kron" in name.lower():
        return "Kron, converted"
    return next((unit for ends, unit in _UNITS_BY_SUFFIX.items() if f"_{role}".endswith(ends)), "")


def _list_columns(table: TableFile, role_by_name: Mapping[str, str], flux_unit: str = "") -> Iterator[str]:
    """Tabulate the columns that have a role, and then list the others."""
    cells = [("column", "role", "unit")] + [
        (name, role, table.units.get(name) or _find_unit(role, name, flux_unit))
        for name in table.column_names
        if (role := role_by_name.get(name))
    ]
    name_width, role_width = (max(len(row[index]) for row in cells) for index in range(2))
    yield from (f"  {name:<{name_width}}  {role:<{role_width}}  {unit}".rstrip() for name, role, unit in cells)
    if unused := [name for name in table.column_names if name not in role_by_name]:
        remainder = f", and {len(unused) - _MAX_LISTED_COUNT:,} more" * (len(unused) > _MAX_LISTED_COUNT)
        yield f"Unused: {', '.join(unused[:_MAX_LISTED_COUNT])}{remainder}."
