"""Convert decoded alerts to rows that ``classify`` reads: one per alert, with its history as the light curve."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from hostcast.brokers.adapters import BROKER_ADAPTERS, SURVEY_ADAPTERS
from hostcast.brokers.adapters.base import Alert, SurveyAdapter, Values
from hostcast.galaxies.hosts import OPTICAL_BANDS
from hostcast.inputs.photometry import tabulate_points
from hostcast.io.batches import RowBatch
from hostcast.lightcurves.points import Points
from hostcast.transients.counterparts import COUNTERPARTS

_SCHEMA = pl.Schema(
    {
        "name": pl.String,
        "alert_id": pl.String,
        "mjd": pl.Float64,
        "survey": pl.String,
        "not_supernova": pl.String,
        **dict.fromkeys(("ra", "dec", "mag", "first_detection_mjd"), pl.Float64),
        **{f"neighbor_{name}": pl.Float64 for name in (*"griz", "offset_arcsec")},
        "counterpart": pl.String,
        "host_name": pl.String,
        **{f"host_{name}": pl.Float64 for name in ("ra", "dec", *OPTICAL_BANDS)},
        "redshift": pl.Float64,
        "redshift_err": pl.Float64,
    }
)
#: The largest flux or error at ``ZERO_POINT`` that is a measurement: a magnitude of about -2.
_MAX_FLUX = 1e12


@dataclass(frozen=True)
class InvalidAlert:
    """A placeholder for a file or a line that could not be decoded, which becomes an ``invalid_input`` row.

    Attributes
    ----------
    name : str
        The file's name.
    error : str
        Why decoding failed.
    """

    name: str
    error: str


def build_alert_batch(alerts: Sequence[Alert | InvalidAlert]) -> RowBatch:
    """Tabulate alerts, some of which may be invalid.

    Parameters
    ----------
    alerts : sequence of Alert or InvalidAlert
        May be empty.

    Returns
    -------
    RowBatch
        The table of ``build_alert_table``, with the error of each ``InvalidAlert``.
    """
    errors = [alert.error if isinstance(alert, InvalidAlert) else None for alert in alerts]
    return RowBatch(build_alert_table(alerts), pl.Series(errors, dtype=pl.String) if any(errors) else None)


def build_alert_table(alerts: Sequence[Alert | InvalidAlert]) -> pl.DataFrame:
    """Tabulate alerts.

    Parameters
    ----------
    alerts : sequence of Alert or InvalidAlert
        May be empty.

    Returns
    -------
    polars.DataFrame
        One row per alert, with its photometry in the nested column ``light_curve``. The row of an ``InvalidAlert``
        has only a name.
    """
    rows = pl.DataFrame([_build_row(alert) for alert in alerts], _SCHEMA)
    curves = pl.concat(_build_light_curves(alerts, survey) for survey in SURVEY_ADAPTERS)
    return rows.with_row_index("row").join(curves, on="row", how="left", maintain_order="left").drop("row")


def _build_row(alert: Alert | InvalidAlert) -> Values:
    """Merge the columns of the survey's adapter and the brokers', and select the counterpart of highest precedence."""
    if isinstance(alert, InvalidAlert):
        return {"name": alert.name}
    row: Values = {}
    counterparts = set()
    for adapter in (alert.survey, *BROKER_ADAPTERS):
        columns = adapter.read_columns(alert)
        counterparts.update(columns.pop("counterparts", ()))
        row |= {name: value for name, value in columns.items() if value is not None}
    row["counterpart"] = min(counterparts, key=COUNTERPARTS.index, default=None)
    row["name"], row["alert_id"] = row.get("name", row.get("alert_id")), row.get("alert_id", row.get("name"))
    return row | {name: str(row[name]) for name in ("name", "alert_id", "host_name") if row.get(name) is not None}


def _build_light_curves(alerts: Sequence[Alert | InvalidAlert], survey: SurveyAdapter) -> pl.DataFrame:
    """Tabulate ``row``, an index into ``alerts``, and ``light_curve``, for each alert of ``survey`` with points."""
    points_by_row = {
        row: alert.points for row, alert in enumerate(alerts) if isinstance(alert, Alert) and alert.survey is survey
    }
    raw_points = np.concatenate([np.zeros((0, len(survey.point_fields))), *points_by_row.values()])
    with np.errstate(over="ignore", invalid="ignore"):  # A corrupt message can hold any bit pattern.
        mjd, wavelength_nm, flux, flux_err = survey.convert_points(*raw_points.T)
        points = Points(
            transient_index=np.repeat(np.fromiter(points_by_row, np.intp), list(map(len, points_by_row.values()))),
            mjd=mjd,
            wavelength_nm=wavelength_nm,
            flux=flux.astype(np.float32),
            flux_err=flux_err.astype(np.float32),
        )
    has_flux = (np.abs(points.flux) < _MAX_FLUX) & (points.flux_err > 1 / _MAX_FLUX) & (points.flux_err < _MAX_FLUX)
    table = tabulate_points(points.filter_by(has_flux & np.isfinite(mjd) & (wavelength_nm > 0)))
    return table.set_sorted("row").group_by("row", maintain_order=True).agg(light_curve=pl.struct(pl.exclude("row")))
