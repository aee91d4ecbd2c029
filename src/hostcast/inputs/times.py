"""Convert MJDs, JDs and dates."""

from datetime import UTC, date, datetime

import numpy as np
import polars as pl

from hostcast.errors import HostcastError
from hostcast.io.value_parsing import as_text, parse_numbers
from hostcast.numerics.arrays import Array

JD_OF_MJD_0, _MJD_OF_1970 = 2_400_000.5, 40_587
#: A smaller time is relative to some epoch, such as a peak or JD 2450000.
MIN_MJD, _MAX_MJD = 15_000, 100_000
_DATE_PATTERN = (
    r"^(?<date>\d{4}[-/.]\d\d?[-/.]\d\d?)(?<fraction>\.\d+)?(?:[T ]+(?<clock>\d\d?:\d\d(?::[\d.]+)?))?"
    r"\s*(?:Z|UTC?|(?<sign>[+-])(?<hours>\d\d):?(?<minutes>\d\d))?$"
)
#: Dates that name the month. 01/02/2024 is ambiguous, and is not read.
_NAMED_MONTH_FORMATS = ("%d %b %Y", "%d-%b-%Y", "%b %d, %Y", "%d %B %Y", "%B %d, %Y", "%Y %b %d")


def parse_mjd(times: pl.Series, offset_days: float = 0) -> Array:
    """Parse times.

    Parameters
    ----------
    times : polars.Series
        MJDs, JDs, or dates that start with the year or name the month, in UTC unless they state an offset.
    offset_days : float
        Added to each number, as 2450000 is for JD − 2450000.

    Returns
    -------
    ndarray of float64
        MJDs, with NaN for invalid values.
    """
    values, text_rows = parse_numbers(times, is_large=True)
    values = values + offset_days if offset_days else values
    if len(text_rows):
        values[text_rows] = _parse_dates(as_text(times[text_rows]).str.strip_chars())
    return np.where(values > JD_OF_MJD_0, values - JD_OF_MJD_0, values)


def _parse_dates(text: pl.Series) -> Array:
    def get_number(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.Float64).fill_null(0)

    day = pl.coalesce(
        pl.col("date").str.replace_all("[/.]", "-").str.to_date("%Y-%m-%d", strict=False),
        *(pl.lit(text).str.to_date(pattern, strict=False) for pattern in _NAMED_MONTH_FORMATS),
    )
    clock = pl.col("clock").str.split(":").cast(pl.List(pl.Float64), strict=False)
    seconds = pl.sum_horizontal(clock.list.get(index, null_on_oob=True) * 60 ** (2 - index) for index in range(3))
    zone_minutes = (get_number("hours") * 60 + get_number("minutes")) * pl.when(sign="-").then(-1).otherwise(1)
    mjd = day.cast(pl.Int32) + _MJD_OF_1970 + get_number("fraction") + (seconds - 60 * zone_minutes) / 86_400
    return text.str.extract_groups(_DATE_PATTERN).struct.unnest().select(mjd).to_series().to_numpy()


def as_mjd(time: float | str | date) -> float:
    """Convert a time to a Modified Julian Date.

    Parameters
    ----------
    time : float or str or datetime.date
        An MJD, a JD, or a date with an optional time of day, in UTC unless it has a time zone.

    Returns
    -------
    float
        The MJD.

    Raises
    ------
    HostcastError
        If ``time`` cannot be parsed, or is outside MJD 15,000 to 100,000.
    """
    if isinstance(time, datetime) and time.tzinfo:
        time = time.astimezone(UTC).replace(tzinfo=None)
    mjd = float(parse_mjd(pl.Series([str(time)]))[0])
    if not MIN_MJD < mjd < _MAX_MJD:
        raise HostcastError(f"cannot read {time!r} as a time: give an MJD, a JD or a date such as 2027-01-05")
    return mjd


def as_dates(times: pl.Series) -> pl.Series:
    """Convert times to ISO dates, such as 2027-01-05.

    Parameters
    ----------
    times : polars.Series
        MJDs, JDs or dates.

    Returns
    -------
    polars.Series of str
        Null where a time cannot be parsed, or is more than 30,000 days from 1970.
    """
    days = pl.Series(parse_mjd(times) - _MJD_OF_1970, nan_to_null=True)
    return days.set(days.abs().fill_null(0) > 30_000, None).floor().cast(pl.Int32).cast(pl.Date).cast(pl.String)
