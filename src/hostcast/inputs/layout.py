"""Decide which columns of a table of transients are read, and which are copied to the output."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import lru_cache

from hostcast.errors import HostcastError
from hostcast.inputs.photometry_layout import resolve_photometry
from hostcast.io.column_aliases import (
    NO_OVERRIDES,
    ColumnOverrides,
    Resolution,
    format_unused_columns,
    normalize_column_name,
    resolve_columns,
)
from hostcast.io.column_roles import TRANSIENTS
from hostcast.io.result_schema import COLUMN_TYPES, LIGHT_CURVE_COLUMN_TYPES
from hostcast.io.table_formats import PLAIN_TABLE, TableFormat

#: The output column that records the options of a run, if any differs from its default.
OPTIONS_COLUMN = "run_options"
#: The inputs that the output repeats under the same name.
_REPEATED_COLUMNS = ("host_ra", "host_dec", "offset_arcsec", "host_morphology")
#: The roles that are no evidence on their own.
_CONTEXT_ROLES = frozenset(
    {
        "name",
        "survey",
        "depth",
        "first_detection_mjd",
        "counterpart",
        "alert_id",
        "host_name",
        "redshift_type",
        "equinox",
    }
)


@dataclass(frozen=True, kw_only=True)
class Layout:
    """The role of each column of a table.

    Attributes
    ----------
    column_names : frozendict
        Maps the standard name of each quantity in the table to its column.
    passthrough_columns : frozendict
        Maps each column that is copied to the output to its name there.
    is_output : bool
        Whether the table is an output of ``classify``.
    has_status : bool
        Whether it is such an output, and has ``status``, ``message`` and ``evidence``.
    light_curve_columns : tuple of str
        From ``find_light_curve_columns``.
    table_format : TableFormat
    unused_columns : frozendict
        As in ``Resolution``.
    pinned_columns : frozendict
        The overrides with which the output is read as this table is.
    """

    column_names: frozendict[str, str]
    passthrough_columns: frozendict[str, str]
    is_output: bool
    has_status: bool
    light_curve_columns: tuple[str, ...]
    table_format: TableFormat
    unused_columns: frozendict[str, str]
    pinned_columns: ColumnOverrides

    @property
    def required_columns(self) -> set[str]:
        """Every column that a ``RowReader`` may read."""
        status_columns = ["host_status"] * self.is_output + ["status", "message", "evidence"] * self.has_status
        return {*self.column_names.values(), *status_columns, *self.light_curve_columns}


@lru_cache(maxsize=64)
def find_light_curve_columns(names: tuple[str, ...], overrides: ColumnOverrides = NO_OVERRIDES) -> tuple[str, ...]:
    """Find the columns that may hold a light curve in each row.

    Parameters
    ----------
    names : tuple of str
        The table's columns.
    overrides : frozendict
        The photometry columns that the user chose, by role.

    Returns
    -------
    tuple of str
        One nested column, or one column for each photometric quantity, or nothing.
    """
    if "light_curve" in names:
        return ("light_curve",)
    layout = resolve_photometry(names, overrides)
    if layout.is_long:
        return tuple({name: None for role, name in layout.columns.items() if role != "name"})
    return tuple(name for name in names if normalize_column_name(name) in ("lightcurve", "lc", "photometry"))[:1]


def is_output(names: Collection[str]) -> bool:
    """Test whether a table with the columns ``names`` is an output of ``classify``."""
    return "host_status" in names and "model_version" in names


@lru_cache(maxsize=64)
def resolve_layout(
    names: tuple[str, ...],
    probability_columns: tuple[str, ...] = (),
    *,
    has_curves: bool = False,
    overrides: ColumnOverrides = NO_OVERRIDES,
    curve_overrides: ColumnOverrides = NO_OVERRIDES,
    format_name: str | None = None,
) -> Layout:
    """Assign a role to each column of a table.

    Parameters
    ----------
    names : tuple of str
        The table's columns.
    probability_columns : tuple of str
        The model's output columns, which a passthrough column must not overwrite.
    has_curves : bool
        Whether light curves are given separately, so that names alone suffice.
    overrides, format_name
        As for ``resolve_columns``.
    curve_overrides : frozendict
        As for ``find_light_curve_columns``.

    Returns
    -------
    Layout
        Cached and shared between callers.

    Raises
    ------
    HostcastError
        If no column holds evidence, a column is ambiguous, or only one of ra and dec is present.
    """
    resolution, curve_columns = (
        resolve_columns(names, TRANSIENTS, overrides, format_name),
        find_light_curve_columns(names, curve_overrides),
    )
    columns, has_results = dict(resolution.require_columns()), is_output(names)
    _check_evidence(resolution, names, has_curves=has_curves or bool(curve_columns))
    if has_results and "depth_used" in names:
        columns["depth_used"] = "depth_used"
    output_columns = {*COLUMN_TYPES, *probability_columns, OPTIONS_COLUMN}
    if has_results or has_curves or curve_columns:
        output_columns.update(LIGHT_CURVE_COLUMN_TYPES)
    replaced_columns = {columns[role] for role in ("name", "ra", "dec") if role in columns}
    replaced_columns |= output_columns if has_results else set(_REPEATED_COLUMNS) & set(columns.values())
    passthrough_columns = frozendict(
        (name, _choose_output_name(name, names, output_columns)) for name in names if name not in replaced_columns
    )
    return Layout(
        column_names=frozendict(columns),
        passthrough_columns=passthrough_columns,
        is_output=has_results,
        has_status=has_results and {"status", "message", "evidence"} <= set(names),
        light_curve_columns=curve_columns,
        table_format=resolution.table_format or PLAIN_TABLE,
        unused_columns=frozendict(
            (name, role)
            for name, role in resolution.unused_columns.items()
            # An alert's ``mag`` repeats the last point of its light curve.
            if name in passthrough_columns
            and name not in curve_columns
            and not (name == "mag" and "alert_id" in columns)
        ),
        pinned_columns=frozendict(
            (role, passthrough_columns.get(name, ""))
            for role, name in (overrides | resolution.inferred_columns).items()
            if role not in COLUMN_TYPES
        ),
    )


def _check_evidence(resolution: Resolution, names: tuple[str, ...], *, has_curves: bool) -> None:
    columns = resolution.columns
    if columns.keys() <= _CONTEXT_ROLES and not has_curves:
        unused = resolution.unused_columns
        raise HostcastError(
            f"found no position, host or redshift among the columns ({', '.join(names[:8])}): name them ra and dec, "
            "host_g … host_y, or redshift; give --column ROLE=NAME; or look names up with --tns"
            + (f". Not used: {format_unused_columns(unused, TRANSIENTS)}" if unused else "")
        )
    if ("ra" in columns) != ("dec" in columns):
        present, absent = ("ra", "dec") if "ra" in columns else ("dec", "ra")
        raise HostcastError(
            f"there is a column {columns[present]} but none for {absent}: give --column {absent}=NAME, or "
            f"--column {present}= if it is no coordinate"
        )


def _choose_output_name(name: str, input_columns: tuple[str, ...], output_columns: set[str]) -> str:
    """Append ``_input`` to ``name`` until it collides with no other column."""
    output_name = name
    while output_name in output_columns or (output_name != name and output_name in input_columns):
        output_name += "_input"
    return output_name
