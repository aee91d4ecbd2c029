"""The corrections that surveys leave to the users of their forced photometry."""

import polars as pl

from hostcast.lightcurves.points import Points
from hostcast.numerics.arrays import Array

#: An exposure is an outlier this many errors from the median of its visit, with a floor of a fraction of that median.
_OUTLIER_SIGMAS, _OUTLIER_FRACTION, _VISIT_GAP_DAYS = 5.0, 0.1, 0.2
#: The epochs outside this range of days from the peak measure the baseline.
_EVENT_DAYS = (-60.0, 250.0)
_BASELINE_SIGMAS = 3.0
#: The fewest points whose median is used.
_MIN_POINT_COUNT = 3


def find_outlying_exposures(points: Points, names: pl.Series) -> Array:
    """Mark the points that disagree with the other exposures of their visit, as cosmic rays do.

    Parameters
    ----------
    points : Points
    names : polars.Series
        Each point's transient.

    Returns
    -------
    ndarray of bool, shape (point_count,)
    """
    table = pl.DataFrame({"name": names, **vars(points)}).with_row_index().sort("name", "wavelength_nm", "mjd")
    visit = (pl.col("mjd").diff().abs() > _VISIT_GAP_DAYS).fill_null(False).cum_sum()
    keys = ("name", "wavelength_nm", "visit")
    median = pl.col("flux").median().over(keys)
    variance = pl.col("flux_err") ** 2 + pl.col("flux_err").median().over(keys) ** 2 / 2
    is_outlier = (pl.col("flux") - median) ** 2 > _OUTLIER_SIGMAS**2 * (variance + (_OUTLIER_FRACTION * median) ** 2)
    is_outlier &= pl.len().over(keys) >= _MIN_POINT_COUNT
    return table.with_columns(visit=visit).select(is_outlier.sort_by("index")).to_series().to_numpy()


def measure_reference_flux(points: Points, names: pl.Series, reference_ids: pl.Series) -> Array:
    """Measure the transient's flux in each reference image, which makes its baseline negative.

    Parameters
    ----------
    points : Points
    names, reference_ids : polars.Series
        Each point's transient, and what identifies its reference image within a band.

    Returns
    -------
    ndarray, shape (point_count,)
        The flux to add to each point. It is 0 unless the baseline is measured, and significantly negative.
    """
    table = pl.DataFrame({"name": names, "reference": reference_ids, **vars(points)}).with_row_index().sort("mjd")
    smoothed_flux = pl.col("flux").rolling_median(_MIN_POINT_COUNT, center=True)
    peak_mjd = pl.col("mjd").sort_by(smoothed_flux, nulls_last=False).last().over("name")
    table = table.with_columns(is_baseline=~(pl.col("mjd") - peak_mjd).is_between(*_EVENT_DAYS))
    keys = ("name", "wavelength_nm", "reference")
    baseline, error = (pl.col(name).filter("is_baseline").median().over(keys) for name in ("flux", "flux_err"))
    is_measured = (pl.col("is_baseline").sum().over(keys) >= _MIN_POINT_COUNT) & (baseline < -_BASELINE_SIGMAS * error)
    return table.select(pl.when(is_measured).then(-baseline).otherwise(0).sort_by("index")).to_series().to_numpy()
