"""Classify one transient as of each night of its light curve."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from hostcast.errors import HostcastError
from hostcast.io.result_schema import as_frame
from hostcast.io.table_adapters import wrap_row
from hostcast.lightcurves.events import clean_light_curves
from hostcast.lightcurves.points import Points
from hostcast.pipeline.engine import Engine
from hostcast.pipeline.list_sampling import fit_depth_to_rows
from hostcast.pipeline.options import TimeLike

_MAX_NIGHT_COUNT = 300
#: A longer gap between detections starts a new night.
_NIGHT_GAP_DAYS = 0.5


def compute_history(engine: Engine, row: Any, light_curves: Any, as_of: TimeLike | None) -> tuple[Points, pl.DataFrame]:
    """Classify one transient a day before its first detection, and after each night.

    Beyond ``_MAX_NIGHT_COUNT``, the nights are thinned evenly, keeping the last.

    Parameters
    ----------
    engine : Engine
        The model and catalogues.
    row, light_curves, as_of
        As for ``Classifier.history``.

    Returns
    -------
    points : Points
        The detections of the main event.
    history : polars.DataFrame
        The output columns and ``as_of_mjd``, one row per epoch.

    Raises
    ------
    HostcastError
        If the transient has no detections.
    """
    rows = wrap_row(row)
    engine, as_of = engine.restore_options(rows, as_of)
    reader = replace(engine.create_reader(rows.column_names, light_curves, as_of), run_options=None)
    raw_points = reader.read_points(rows)
    curves = clean_light_curves(raw_points or Points.create_empty(), 1)
    if not curves.point_count[0]:
        time_limit = "" if as_of is None else f" up to as_of={as_of}"
        raise HostcastError(f"the transient has no detections{time_limit}, so it has no history: give its light curve")
    points = curves.points.filter_by(curves.is_detection)
    night_mjds = points.mjd[np.r_[np.diff(points.mjd) > _NIGHT_GAP_DAYS, True]] + _NIGHT_GAP_DAYS / 2
    stride = len(night_mjds) // _MAX_NIGHT_COUNT + 1
    epoch_mjds = np.minimum([points.mjd[0] - 1, *night_mjds[::-stride][::-1]], reader.as_of_mjd or np.inf).tolist()
    engine = fit_depth_to_rows(engine, reader, rows)
    results = [as_frame(engine.classify_rows(replace(reader, as_of_mjd=mjd), rows)[1]) for mjd in epoch_mjds]
    return points, pl.concat(results).insert_column(1, pl.Series("as_of_mjd", epoch_mjds))
