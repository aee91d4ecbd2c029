"""Selection of a sample from classified transients, with its expected purity and completeness."""

import datetime
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hostcast.errors import HostcastError
from hostcast.followup.cuts import Cuts, check_range, format_removed_counts, parse_date, read_probability
from hostcast.inputs.epochs import list_epoch_columns, read_first_mjd, read_numbers
from hostcast.inputs.photometry import as_mjd
from hostcast.io.table_adapters import TableAdapter, wrap_table
from hostcast.numerics.arrays import Array
lazy from hostcast.followup.brightness import predict_mag

#: Inclusive lower and upper bound; None is unbounded.
type Range = tuple[float | None, float | None]


@dataclass(frozen=True, kw_only=True)
class Selection:
    """The result of ``select``. The expected values assume that the probabilities are calibrated.

    Attributes
    ----------
    table : table
        The selected rows in order of decreasing probability, as the same type as the input.
    rows : ndarray
        Their indices in the input.
    of_class : str
        The requested class.
    purity, purity_err : float
        Expected fraction of the selected rows that belong to the class, and its standard deviation.
    completeness : float
        Expected fraction of the class that is selected, among the rows that pass the cuts.
    removed_counts : dict of str to int
        The number of rows that each cut removed, in the order of the cuts.
    """

    table: Any
    rows: Array
    of_class: str
    purity: float
    purity_err: float
    completeness: float
    removed_counts: Mapping[str, int]

    def __str__(self) -> str:
        if not len(self.rows):
            return "Selected nothing: no transient passes." + format_removed_counts(self.removed_counts)
        return (
            f"Selected {len(self.rows):,} as {self.of_class}. Expected purity {self.purity:.1%} ± "
            f"{self.purity_err:.1%}, completeness {self.completeness:.1%}.{format_removed_counts(self.removed_counts)}"
        )


def select(
    table: Any,
    of_class: str,
    *,
    purity: float | None = None,
    top: int | None = None,
    min_probability: float | None = None,
    log_mass: Range | None = None,
    log_sfr: Range | None = None,
    redshift: Range | None = None,
    dec: Range | None = None,
    max_age_days: float | None = None,
    max_mag: float | None = None,
    date: str | datetime.date | None = None,
    vetted: bool = False,
) -> Selection:
    """Select the most probable members of a class.

    Parameters
    ----------
    table : table
        Output of ``classify``.
    of_class : str
        A supernova class or ``"CC"``; or ``"SN"``, ``"TDE"``, ``"AGN"``, ``"star"`` or ``"nova"``.
    purity : float, optional
        Select the largest sample whose expected purity is at least this, from 0 to 1.
    top : int, optional
        Select at most this many rows.
    min_probability : float, optional
        Select only rows with at least this probability.
    log_mass, log_sfr, redshift, dec : (float or None, float or None), optional
        Inclusive bounds. A row that lacks the quantity fails the cut.
    max_age_days, max_mag : float, optional
        Upper limits on the days since the first detection and on the predicted magnitude, as in ``plan``.
    date : str or datetime.date, optional
        Those two cuts apply at the end of this day in UTC. By default they apply now.
    vetted : bool
        Whether every row is known to be a supernova. If not, a class's probability is multiplied by ``p_sn``.

    Returns
    -------
    Selection

    Raises
    ------
    HostcastError
        If an option is invalid, a needed column is missing, or no sample reaches ``purity``.
    """
    adapter = wrap_table(table)
    probability = read_probability(adapter, of_class, vetted=vetted)
    check_range("purity", purity, 0, 1)
    check_range("min_probability", min_probability, 0, 1)
    check_range("top", top, 1)
    cuts = Cuts(adapter)
    cuts.keep_rows(~np.isnan(probability), "without probabilities")
    for name, bounds in (("log_mass", log_mass), ("log_sfr", log_sfr), ("redshift_used", redshift), ("dec", dec)):
        if bounds is not None:
            cuts.keep_rows(_is_in_range(adapter, name, bounds), f"by the cut on {name}")
    _cut_on_age_and_mag(cuts, adapter, max_age_days, max_mag, date)
    ranked_rows = np.flatnonzero(cuts.is_kept)
    ranked_rows = ranked_rows[np.argsort(-probability[ranked_rows], kind="stable")]
    probability = probability[ranked_rows]
    row_count = min(top or len(probability), int((probability >= (min_probability or 0)).sum()))
    if purity is not None and len(probability):
        if probability[0] < purity:
            raise HostcastError(
                f"purity={purity:g} is unattainable for class {of_class}: the highest probability is "
                f"{probability[0]:.1%}. Lower purity, or use top instead"
            )
        row_count = min(row_count, count_rows_at_purity(probability, purity))
    rows, selected = ranked_rows[:row_count], probability[:row_count]
    return Selection(
        table=adapter.take(rows),
        rows=rows,
        of_class=of_class,
        purity=float(selected.sum()) / (row_count or np.nan),
        purity_err=float(np.sqrt(selected @ (1 - selected))) / max(row_count, 1),
        completeness=float(selected.sum() / (probability.sum() or np.nan)),
        removed_counts=dict(cuts.removed_counts),
    )


def count_rows_at_purity(probability: Array, purity: float) -> int:
    """Count the leading rows whose mean probability is at least ``purity``.

    Parameters
    ----------
    probability : ndarray, shape (row_count,)
        Probabilities in decreasing order.
    purity : float
        Minimum mean probability.

    Returns
    -------
    int
    """
    return int((np.cumsum(probability) >= purity * np.arange(1, len(probability) + 1)).sum())


def list_selection_columns(column_names: Sequence[str], *, uses_time: bool) -> list[str]:
    """List those of ``column_names`` that ``select`` reads. ``uses_time`` says that it cuts on age or magnitude."""
    names = {"best_class", "log_mass", "log_sfr", "redshift_used", "dec"}
    names.update(list_epoch_columns(column_names) if uses_time else ())
    return [name for name in column_names if name in names or name.startswith("p_")]


def _cut_on_age_and_mag(
    cuts: Cuts, table: TableAdapter, max_age_days: float | None, max_mag: float | None, date: str | datetime.date | None
) -> None:
    check_range("max_age_days", max_age_days, 0)
    check_range("max_mag", max_mag, 0, 40)
    if max_age_days is None and max_mag is None:
        if date is not None:
            raise HostcastError(f"date={date} is the time of max_age_days and max_mag: give one of them, or omit date")
        return
    mjd = as_mjd(datetime.datetime.now(datetime.UTC)) if date is None else as_mjd(parse_date(date)) + 1
    age_days = mjd - read_first_mjd(table)
    cuts.keep_rows(~(age_days < 0), "first seen after that date")
    cuts.limit_age_and_mag(age_days, max_age_days, predict_mag(table, mjd), max_mag)


def _is_in_range(table: TableAdapter, column_name: str, bounds: Range) -> Array:
    if column_name not in table.column_names:
        raise HostcastError(f"table has no column {column_name} to cut on: select from the output of classify")
    low, high = -np.inf if bounds[0] is None else bounds[0], np.inf if bounds[1] is None else bounds[1]
    if not low <= high:
        raise HostcastError(f"the cut on {column_name} from {low:g} to {high:g} is empty: give the lower bound first")
    values = read_numbers(table, column_name)
    return (values >= low) & (values <= high)
