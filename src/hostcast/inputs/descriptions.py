"""Describe how a table's columns are read."""

from collections.abc import Mapping

from hostcast.inputs.layout import Layout
from hostcast.inputs.photometry import DEFAULT_MAG_ERR
from hostcast.inputs.photometry_layout import PhotometryLayout
from hostcast.io.column_aliases import format_unused_columns
from hostcast.io.column_roles import PHOTOMETRY, TRANSIENTS
from hostcast.io.table_formats import TableFormat


def format_file_kind(table_format: TableFormat, file_type: str) -> str:
    """Name ``table_format``, if it is declared, and ``file_type``."""
    return f"{table_format.name} ({file_type})" if table_format.signatures else file_type


def _format_roles(columns: Mapping[str, str]) -> str:
    return ", ".join(name if name == role else f"{name} as {role}" for role, name in columns.items())


def describe_layout(layout: Layout, file_type: str) -> list[str]:
    """Describe the ``layout`` of a table of transients in a file of ``file_type``, as sentences."""
    columns = layout.column_names | {name: name for name in layout.light_curve_columns if name == "light_curve"}
    lines = [f"Input format: {format_file_kind(layout.table_format, file_type)}. Read {_format_roles(columns)}."]
    return lines + list_layout_warnings(layout)


def list_layout_warnings(layout: Layout) -> list[str]:
    """List, as sentences, the columns of ``layout`` that look relevant and are not used."""
    unused = layout.unused_columns
    return [f"Columns not used: {format_unused_columns(unused, TRANSIENTS)}."] if unused else []


def describe_photometry(layout: PhotometryLayout, file_type: str, subject: str = "") -> list[str]:
    """Describe the ``layout`` of photometry in a file of ``file_type``, as sentences that may name a ``subject``."""
    line = f"Light-curve format: {format_file_kind(layout.table_format, file_type)}."
    if layout.is_photometry:
        line += f" Read {subject}{': ' * bool(subject)}{_format_roles(layout.columns | layout.wide_columns)}."
    return [line, *list_photometry_warnings(layout)]


def list_photometry_warnings(layout: PhotometryLayout) -> list[str]:
    """List, as sentences, the columns of ``layout`` that are not used, and any error that is assumed."""
    if not layout.is_photometry:
        return []
    lines = []
    if layout.unused_columns:
        lines.append(f"Light-curve columns not used: {format_unused_columns(layout.unused_columns, PHOTOMETRY)}.")
    roles = {*layout.columns, *layout.constants, *layout.wide_columns}
    mag_roles = set() if "flux" in roles else roles & {"mag", *layout.wide_columns}
    if any(f"{role}_err" not in roles for role in mag_roles if not role.endswith("_err")):
        lines.append(f"Magnitudes that have no column of errors were given {DEFAULT_MAG_ERR} mag.")
    return lines
