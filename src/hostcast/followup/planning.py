"""Rank classified transients for one night at one telescope."""

import datetime
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Unpack

import numpy as np
import polars as pl

from hostcast.errors import HostcastError
from hostcast.followup.brightness import predict_mag
from hostcast.followup.cuts import Cuts, check_range, format_removed_counts, parse_date, read_probability
from hostcast.inputs.epochs import read_first_mjd
from hostcast.io.batches import ResultBatch, RowBatch
from hostcast.io.positions import read_positions
from hostcast.io.table_adapters import TableAdapter, wrap_table
from hostcast.io.value_parsing import as_text
from hostcast.numerics.arrays import Array, fill_nan
from hostcast.pipeline.options import ClassifierOptions
from hostcast.sky.night import Night, format_times
from hostcast.sky.sites import SiteLike, parse_site
lazy from hostcast.classifier import classify
lazy from hostcast.inputs.fetching import fetch_for_table
lazy from hostcast.inputs.transients import find_light_curve_columns

PLAN_COLUMNS = (
    "priority",
    "age_days",
    "predicted_mag",
    "best_time_utc",
    "min_airmass",
    "observable_hours",
    "moon_separation_deg",
)
#: The age that halves a priority, the age assumed where it is unknown, and the time that counts as fully observable.
_HALF_PRIORITY_AGE_DAYS, _UNKNOWN_AGE_DAYS, _FULL_PRIORITY_HOURS = 10.0, 20.0, 1.0


@dataclass(frozen=True, kw_only=True)
class Plan:
    """The result of ``plan``. It prints as a summary.

    Attributes
    ----------
    table : table
        The targets in order of decreasing priority, as the same type as the input, with ``PLAN_COLUMNS``.
    rows : ndarray
        Their indices in the input.
    of_class : str
    night : Night
        With ``dusk_mjd``, ``dawn_mjd`` and ``moon_illumination``.
    removed_counts : dict of str to int
        The number of rows that each cut removed, in the order of the cuts.
    """

    table: Any
    rows: Array
    of_class: str
    night: Night
    removed_counts: Mapping[str, int]

    def __str__(self) -> str:
        row_count = len(self.rows) + sum(self.removed_counts.values())
        return (
            f"{self.night}\nPlanned {len(self.rows):,} of {row_count:,} as {self.of_class}."
            f"{format_removed_counts(self.removed_counts)}"
        )


@dataclass(frozen=True, kw_only=True)
class Planner:
    """A night and the cuts on its targets. The attributes are as the parameters of ``plan``."""

    night: Night
    of_class: str
    top: int | None
    max_airmass: float
    max_mag: float | None
    max_age_days: float | None
    min_moon_separation: float
    vetted: bool

    def __post_init__(self) -> None:
        check_range("top", self.top, 1)
        check_range("max_airmass", self.max_airmass, 1)
        check_range("max_mag", self.max_mag, 0, 40)
        check_range("max_age_days", self.max_age_days, 0)
        check_range("min_moon_separation", self.min_moon_separation, 0, 180)

    def plan_table(self, table: Any) -> Plan:
        """Plan ``table``, an output of ``classify`` of any supported type."""
        adapter = wrap_table(table)
        if not {"ra", "dec"} <= set(adapter.column_names):
            raise HostcastError("table has no columns ra and dec: plan from the whole output of classify")
        columns, cuts = self._evaluate_rows(adapter)
        rows = self._rank_rows(columns["priority"], np.flatnonzero(cuts.is_kept), cuts.removed_counts)
        results: dict[str, Any] = {name: values[rows] for name, values in columns.items()}
        results["best_time_utc"] = pl.Series(format_times(results["best_time_utc"]), dtype=pl.String)
        selected = wrap_table(adapter.take(rows))
        if "name" in selected.column_names:
            results = {"name": as_text(selected.get_column("name"))} | results
        planned = selected.join_results(results, name_passthrough_columns(adapter.column_names))
        return self._create_plan(planned, rows, cuts.removed_counts)

    def plan_batches(self, batches: Iterable[tuple[ResultBatch, pl.Series | None]]) -> Plan:
        """Plan a table of any length, holding only the rows that pass.

        Parameters
        ----------
        batches : iterable of (ResultBatch, polars.Series or None)
            At least one batch, each with its row errors.

        Returns
        -------
        Plan
            Its ``table`` is a ``ResultBatch``.
        """
        parts, indices, removed_counts, row_offset = [], [], Counter[str](), 0
        for batch, row_errors in batches:
            part = self.plan_table(RowBatch(batch.table, row_errors))
            parts.append(replace(batch[part.rows], table=part.table))
            indices.append(part.rows + row_offset)
            removed_counts.update(part.removed_counts)
            row_offset += len(batch)
        merged = ResultBatch.concatenate(parts)
        order = self._rank_rows(merged.table["priority"].to_numpy(), np.arange(len(merged)), removed_counts)
        return self._create_plan(merged[order], np.concatenate(indices)[order], removed_counts)

    def _create_plan(self, table: Any, rows: Array, removed_counts: Counter[str]) -> Plan:
        return Plan(
            table=table, rows=rows, of_class=self.of_class, night=self.night, removed_counts=dict(removed_counts)
        )

    def _rank_rows(self, priority: Array, rows: Array, removed_counts: Counter[str]) -> Array:
        """Sort ``rows`` by ``priority`` and keep ``top`` of them. The others are added to ``removed_counts``."""
        if self.top is not None:
            removed_counts[f"below the top {self.top:,}"] += max(len(rows) - self.top, 0)
        return rows[np.argsort(-priority[rows], kind="stable")][: self.top]

    def _evaluate_rows(self, table: TableAdapter) -> tuple[dict[str, Array], Cuts]:
        """Compute the positions and ``PLAN_COLUMNS`` of every row, with times as MJD, and apply the cuts."""
        night, probability = self.night, read_probability(table, self.of_class, vetted=self.vetted)
        ra, dec = read_positions(table)
        visibility = night.compute_visibility(ra, dec, self.max_airmass)
        first_mjd = read_first_mjd(table)
        age_days = (night.midnight_mjd - first_mjd).clip(0)
        predicted_mag = predict_mag(table, visibility.best_mjd)

        cuts = Cuts(table)
        cuts.keep_rows(~np.isnan(probability), "without probabilities")
        cuts.keep_rows(~np.isnan(ra), "without a position")
        cuts.keep_rows(~(first_mjd > night.end_mjd), "first seen after that night")
        description = f"never within airmass {self.max_airmass:g} in the dark"
        cuts.keep_rows(visibility.min_airmass <= self.max_airmass, description)
        description = f"within {self.min_moon_separation:g}° of the Moon"
        cuts.keep_rows(visibility.moon_separation_deg >= self.min_moon_separation, description)
        cuts.limit_age_and_mag(age_days, self.max_age_days, predicted_mag, self.max_mag)
        values = (
            compute_priority(probability, age_days, visibility.observable_hours),
            age_days,
            predicted_mag,
            visibility.best_mjd,
            visibility.min_airmass,
            visibility.observable_hours,
            visibility.moon_separation_deg,
        )
        columns = {
            name: column if name == "best_time_utc" else column.astype(np.float32)
            for name, column in zip(PLAN_COLUMNS, values, strict=True)
        }
        return {"ra": ra, "dec": dec} | columns, cuts


def compute_priority(chance: Array, age_days: Array, observable_hours: Array) -> Array:
    """Compute ``chance / (1 + (age_days / 10)⁴) × min(1, observable_hours)``. An unknown age counts as 20 days."""
    age_factor = 1 / (1 + (fill_nan(age_days, _UNKNOWN_AGE_DAYS) / _HALF_PRIORITY_AGE_DAYS) ** 4)
    return chance * age_factor * np.minimum(1, observable_hours / _FULL_PRIORITY_HOURS)


def name_passthrough_columns(column_names: Iterable[str]) -> dict[str, str]:
    """Map each of ``column_names`` that follows ``PLAN_COLUMNS`` in a plan to its name there.

    The columns of an earlier plan are replaced. A user's column with a conflicting name gets the suffix ``_input``.
    """
    names = list(column_names)
    replaced = {"name", "ra", "dec", *(PLAN_COLUMNS if set(PLAN_COLUMNS) <= set(names) else ())}
    output_names = {}
    for name in (name for name in names if name not in replaced):
        output_name = name
        while output_name in PLAN_COLUMNS or (output_name != name and output_name in names):
            output_name += "_input"
        output_names[name] = output_name
    return output_names


def create_night(site: SiteLike, date: str | datetime.date | None) -> Night:
    """Create the night that starts on ``date`` at ``site``; without a date, the one in progress or the next."""
    if date is None:
        return Night.find_next(parse_site(site), datetime.datetime.now(datetime.UTC))
    return Night(parse_site(site), parse_date(date))


def needs_classification(column_names: Iterable[str], *, has_options: bool, has_curves: bool) -> bool:
    """Test whether a table must be classified before it is planned.

    Parameters
    ----------
    column_names : iterable of str
    has_options, has_curves : bool
        Whether any option of ``classify`` was given, and whether light curves are available to it.

    Returns
    -------
    bool
        False for an output of ``classify`` without options.

    Raises
    ------
    HostcastError
        If classifying again would discard the evidence of light curves.
    """
    names = set(column_names)
    if not names & {"best_class", "p_ia"}:
        return True
    if has_options and "lc_detection_count" in names and not has_curves:
        raise HostcastError(
            "the table was classified with light curves, and the options of classify would classify it again "
            "without them: omit those options, or give the light curves too"
        )
    return has_options


def plan(
    table: Any,
    site: SiteLike,
    date: str | datetime.date | None = None,
    *,
    of_class: str = "SN",
    top: int | None = None,
    max_airmass: float = 2.0,
    max_mag: float | None = None,
    max_age_days: float | None = None,
    min_moon_separation: float = 20.0,
    vetted: bool = False,
    light_curves: Any = None,
    fetch_light_curves: bool = False,
    **options: Unpack[ClassifierOptions],
) -> Plan:
    """Rank the transients that can be observed on one night, by ``compute_priority``.

    Parameters
    ----------
    table : table
        An output of ``classify``; or its input, which is classified first.
    site : str or (float, float, float)
        An observatory's name; or the latitude, the east longitude and the height in metres.
    date : str or datetime.date, optional
        The local date on which the night starts. By default, the night in progress or the next one.
    of_class : str
        A supernova class or ``"CC"``; or ``"SN"``, ``"TDE"``, ``"AGN"``, ``"star"`` or ``"nova"``.
    top : int, optional
        Keep at most this many rows.
    max_airmass, max_mag, max_age_days : float
        Upper limits on ``min_airmass``, ``predicted_mag`` and ``age_days``. A row that lacks the quantity fails.
    min_moon_separation : float
        The lower limit on ``moon_separation_deg``.
    vetted : bool
        As for ``select``.
    light_curves : LightCurves, table or path, optional
        As for ``classify``. No point after the night is used.
    fetch_light_curves : bool
        Whether to query ALeRCE for the position and photometry of each ZTF or Rubin name.
    **options
        As for ``Classifier``. With any of these, or light curves, an output of ``classify`` is classified again.

    Returns
    -------
    Plan

    Raises
    ------
    HostcastError
        If the site, the date or an option is invalid, or a needed column is missing.
    """
    planner = Planner(
        night=create_night(site, date),
        of_class=of_class,
        top=top,
        max_airmass=max_airmass,
        max_mag=max_mag,
        max_age_days=max_age_days,
        min_moon_separation=min_moon_separation,
        vetted=vetted,
    )
    adapter = wrap_table(table)
    if fetch_light_curves:
        fetched = fetch_for_table(table, light_curves)
        table, light_curves = fetched.rows, fetched.photometry
    has_curves = light_curves is not None or bool(find_light_curve_columns(adapter.column_names))
    has_options = bool(options) or light_curves is not None
    if needs_classification(adapter.column_names, has_options=has_options, has_curves=has_curves):
        table = classify(
            table, light_curves=light_curves, as_of=planner.night.end_mjd if has_curves else None, **options
        )
    return planner.plan_table(adapter.convert_from_polars(table) if fetch_light_curves else table)
