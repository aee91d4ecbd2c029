"""Class probabilities, option validation and row cuts, shared by ``select`` and ``plan``."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import date, datetime

import numpy as np

from hostcast.errors import HostcastError
from hostcast.inputs.epochs import read_numbers
from hostcast.io.result_schema import TYPE_COLUMNS, get_probability_column
from hostcast.io.table_adapters import TableAdapter
from hostcast.numerics.arrays import Array


class Cuts:
    """A sequence of cuts on one table. A row counts towards the first cut that removes it.

    Parameters
    ----------
    table : TableAdapter
        The rows that have a row error are removed first, since their cells may be in the wrong columns.

    Attributes
    ----------
    is_kept : ndarray of bool, shape (row_count,)
    removed_counts : Counter of str
        The number of rows that each cut removed, by its description, in order.
    """

    def __init__(self, table: TableAdapter) -> None:
        self.is_kept, self.removed_counts = np.ones(table.row_count, bool), Counter[str]()
        if table.row_errors is not None:
            self.keep_rows(table.row_errors.is_null().to_numpy(), "misaligned or unreadable")

    def keep_rows(self, passes: Array, description: str) -> None:
        """Remove the rows in which the Boolean array ``passes`` is false, and count them under ``description``."""
        self.removed_counts[description] += int((self.is_kept & ~passes).sum())
        self.is_kept &= passes

    def limit_age_and_mag(
        self, age_days: Array, max_age_days: float | None, predicted_mag: Array, max_mag: float | None
    ) -> None:
        """Apply ``max_age_days`` and ``max_mag`` unless they are None. A row that lacks the quantity fails its cut."""
        if max_age_days is not None:
            self.keep_rows(~np.isnan(age_days), "without a light curve or a discovery date")
            self.keep_rows(age_days <= max_age_days, f"older than {max_age_days:g} days")
        if max_mag is not None:
            self.keep_rows(~np.isnan(predicted_mag), "without a predicted magnitude")
            self.keep_rows(predicted_mag <= max_mag, f"fainter than magnitude {max_mag:g}")


def format_removed_counts(removed_counts: Mapping[str, int]) -> str:
    """Format the nonzero ``removed_counts`` as a line that starts with a newline, or as nothing."""
    parts = [f"{row_count:,} {description}" for description, row_count in removed_counts.items() if row_count]
    return f"\nRemoved: {'; '.join(parts)}." if parts else ""


def read_probability(table: TableAdapter, of_class: str, *, vetted: bool) -> Array:
    """Read each row's probability of belonging to a class or a type.

    Parameters
    ----------
    table : TableAdapter
        An output of ``classify``.
    of_class : str
        A supernova class, whose probability is multiplied by ``p_sn``; or SN, TDE, AGN, star or nova.
    vetted : bool
        Whether every row is known to be a supernova, so that the factor ``p_sn`` is omitted.

    Returns
    -------
    ndarray, shape (row_count,)
        NaN in a row without probabilities.

    Raises
    ------
    HostcastError
        If ``table`` has no such class, or ``vetted`` is set for a type.
    """
    column = _resolve_class_column(of_class, table.column_names)
    if vetted and column in TYPE_COLUMNS:
        raise HostcastError(f"vetted says that every row is a supernova, so it needs a supernova class, not {of_class}")
    is_conditional = column not in TYPE_COLUMNS and "p_sn" in table.column_names and not vetted
    return read_numbers(table, column) * (read_numbers(table, "p_sn") if is_conditional else 1)


def check_range(name: str, value: float | None, low: float, high: float = np.inf) -> None:
    """Raise ``HostcastError`` unless the option ``name`` has a ``value`` of None, or from ``low`` to ``high``."""
    if value is not None and not low <= value <= high:
        expected = f"from {low:g} to {high:g}" if high < np.inf else f"at least {low:g}"
        raise HostcastError(f"{name} must be {expected}, got {name}={value:g}")


def parse_date(value: str | date) -> date:
    """Parse ``value`` as a date from 1901 to 2099, the range of the ephemerides, or raise ``HostcastError``."""
    text = str(value.date() if isinstance(value, datetime) else value).strip()
    try:
        parsed = datetime.strptime(re.sub(r"[/.]", "-", text), "%Y-%m-%d").date()
    except ValueError:
        parsed = None
    if parsed is None or not 1901 <= parsed.year <= 2099:
        raise HostcastError(f"cannot read date={text!r}: write it as 2027-01-05, in the years 1901 to 2099")
    return parsed


def get_class_column(of_class: str) -> str:
    """Name the probability column of ``of_class``, as a user spells it."""
    return get_probability_column(of_class.strip().removeprefix("SN ").replace("core-collapse", "CC"))


def _resolve_class_column(of_class: str, column_names: Sequence[str]) -> str:
    class_column = get_class_column(of_class)
    if not any(name.startswith("p_") for name in column_names):
        raise HostcastError("table has no probability columns, such as p_ia: classify this table first")
    # Class probabilities precede best_class. Later p_* columns, such as p_host, are not classes.
    if "best_class" in column_names:
        column_names = column_names[: column_names.index("best_class")]
    if class_column not in column_names:
        classes = ", ".join(name.removeprefix("p_") for name in column_names if name.startswith("p_"))
        remedy = "classify it again, or " * (class_column in TYPE_COLUMNS)
        raise HostcastError(f"no class {of_class!r} in table: {remedy}give one of {classes}")
    return class_column
