"""Tabulate each transient's light curve, for a page to draw."""

import numpy as np
import polars as pl

from hostcast.inputs.transients import Transients
from hostcast.lightcurves.events import clean_light_curves
from hostcast.lightcurves.points import FIRM_SNR, LIMIT_SIGMAS, MIN_SNR, Points, convert_to_mag
from hostcast.numerics.arrays import take_or_default

_MAX_POINT_COUNT = 400
#: Points are drawn from this long before the main event's first detection to this long after its last.
_MARGIN_DAYS = 30


def build_curve_series(transients: Transients) -> pl.Series:
    """Describe the main event of each cleaned light curve, in magnitudes as observed.

    Parameters
    ----------
    transients : Transients
        One batch.

    Returns
    -------
    polars.Series of struct
        For each row, null or the lists ``mjd``, ``nm``, ``mag`` and ``err`` of its latest ``_MAX_POINT_COUNT`` points.
        A point under ``MIN_SNR`` has its 5σ limit as ``mag``, and a null ``err``.
    """
    row_count = len(transients.removed_ebv)
    curves = transients.curves or clean_light_curves(Points.create_empty(), row_count)
    points = curves.points
    first_mjd, last_mjd = (
        take_or_default(points.mjd, index, np.nan)[points.transient_index] for index in curves.find_detection_range()
    )
    points = points.filter_by((points.mjd > first_mjd - _MARGIN_DAYS) & (points.mjd < last_mjd + _MARGIN_DAYS))
    is_detection = points.snr >= MIN_SNR
    limit_flux = points.flux_err * np.where(points.flux == 0, LIMIT_SIGMAS, FIRM_SNR)
    mag = convert_to_mag(np.where(is_detection, points.flux, limit_flux)) + points.compute_extinction(
        transients.removed_ebv
    )
    columns = {"mjd": points.mjd, "mag": mag, "err": np.where(is_detection, points.mag_err, np.nan)}
    table = pl.DataFrame(columns, nan_to_null=True).select(
        pl.all().cast(pl.Float64).round(2), nm=points.wavelength_nm.astype(np.int32), row=points.transient_index
    )
    lists = table.group_by("row").agg(pl.all().tail(_MAX_POINT_COUNT)).select("row", curve=pl.struct(pl.exclude("row")))
    return pl.DataFrame({"row": np.arange(row_count)}).join(lists, on="row", how="left", maintain_order="left")["curve"]
