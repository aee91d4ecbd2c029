"""Read the batches of one table, given its layout, its light curves and the user's options."""

from collections import Counter
from dataclasses import dataclass, field

import polars as pl

from hostcast.errors import HostcastError
from hostcast.inputs.light_curves import LightCurves
from hostcast.inputs.photometry import read_nested
from hostcast.inputs.times import MIN_MJD
from hostcast.inputs.transients import Layout, Transients, read_transients
from hostcast.io.column_aliases import NO_OVERRIDES, ColumnOverrides
from hostcast.io.table_adapters import TableAdapter
from hostcast.io.value_parsing import as_polars, as_text
from hostcast.lightcurves.points import Points


@dataclass(frozen=True, kw_only=True)
class RowReader:
    """How to read the rows of one table.

    Attributes
    ----------
    layout : Layout
        The role of each column.
    dereddened : bool
        Whether the magnitudes are already corrected for Milky Way dust.
    light_curves : LightCurves, optional
        Photometry from outside the table.
    as_of_mjd : float, optional
        Later light-curve points are ignored.
    curve_overrides : frozendict
        The roles that the user gave to the table's own light-curve columns.
    run_options : str, optional
        The value of the output column ``OPTIONS_COLUMN``, if it has one.
    dropped_point_counts : Counter
        The unusable points of the table's own light-curve columns, by cause. Reading updates it.
    """

    layout: Layout
    dereddened: bool
    light_curves: LightCurves | None = None
    as_of_mjd: float | None = None
    curve_overrides: ColumnOverrides = NO_OVERRIDES
    run_options: str | None = None
    dropped_point_counts: Counter[str] = field(default_factory=Counter)

    @property
    def has_curves(self) -> bool:
        """Whether any row may have a light curve."""
        return bool(self.light_curves or self.layout.light_curve_columns)

    def read_names(self, rows: TableAdapter) -> pl.Series | None:
        """Read the transients' names.

        Parameters
        ----------
        rows : TableAdapter
            A batch of the table.

        Returns
        -------
        polars.Series of str, or None
            None if the table has no name column.
        """
        column_name = self.layout.column_names.get("name")
        return None if column_name is None else as_text(rows.get_column(column_name))

    def read_transients(self, rows: TableAdapter) -> Transients:
        """Parse and validate a batch, with its light curves.

        Parameters
        ----------
        rows : TableAdapter
            A batch of the table. Its ``row_errors`` take precedence over parse errors.

        Returns
        -------
        Transients
            One for each row.
        """
        points = self.read_points(rows)
        if (
            self.layout.has_status
            and not (points or self.light_curves)
            and _used_light_curves(rows)
            and not self.as_of_mjd
        ):
            raise HostcastError(
                "the table is an output that was classified with light curves, which it does not hold: give them again "
                "with --light-curves, or drop its column evidence to classify it without them"
            )
        return read_transients(
            rows.get_column,
            self.layout,
            rows.row_count,
            dereddened=self.dereddened,
            points=points,
            row_errors=rows.row_errors,
        )

    def read_points(self, rows: TableAdapter) -> Points | None:
        """Collect the light-curve points from ``light_curves`` and from the table's own columns.

        Parameters
        ----------
        rows : TableAdapter
            A batch of the table.

        Returns
        -------
        Points or None
            None if there are none up to ``as_of_mjd``. ``clean_light_curves`` removes duplicates between the sources.
        """
        parts = [self.light_curves.get_points(self.read_names(rows), rows.row_count)] if self.light_curves else []
        if self.layout.light_curve_columns:
            columns = {name: as_polars(rows.get_column(name)) for name in self.layout.light_curve_columns}
            parts.append(read_nested(columns, self.dropped_point_counts, self.curve_overrides))
        if not parts:
            return None
        points = Points.concatenate(parts)
        if self.as_of_mjd is not None:
            if (points.mjd < MIN_MJD).any():
                raise HostcastError(
                    f"as_of needs absolute times, and a light curve has the time {points.mjd.min():g}: convert them to "
                    "MJD, or state their offset in the column's name, as in JD-2450000"
                )
            points = points.filter_by(points.mjd <= self.as_of_mjd)
        return points if len(points) else None


def _used_light_curves(rows: TableAdapter) -> bool:
    return as_text(rows.get_column("evidence")).str.starts_with("curve").any()
