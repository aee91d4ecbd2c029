"""The Rubin Observatory's alerts."""

import math

from hostcast.brokers.adapters.base import (
    NEGATIVE_VETO,
    SOLAR_SYSTEM_VETO,
    Alert,
    PointArrays,
    SurveyAdapter,
    Values,
    build_paths,
    format_bogus_veto,
    get_first_value,
    lookup_wavelengths_nm,
)
from hostcast.lightcurves.points import ZERO_POINT
from hostcast.numerics.arrays import Array
from hostcast.sky.magnitudes import NANOJANSKY_ZERO_POINT

_MIN_RELIABILITY = 0.1
#: Early schemas write the y band as Y.
_BAND_BY_CODE = frozendict({ord(letter): letter.lower() for letter in "ugrizyY"})


def _read_columns(alert: Alert) -> Values:
    values = alert.values
    name = get_first_value(values, "diaObjectId", "diaSource.diaObjectId", "diaObject.diaObjectId")
    # An object's mean position is more precise than one detection's, but an asteroid has none.
    records = ("diaObject", "diaSource") if name else ("diaSource",)
    flux = get_first_value(values, "diaSource.psfFlux", "diaSource.psFlux") or 0
    return {
        "name": name or values.get("diaSource.ssObjectId") or None,
        "alert_id": values.get("diaSource.diaSourceId"),
        "survey": "rubin",
        "mjd": get_first_value(values, "diaSource.midpointMjdTai", "diaSource.midPointTai"),
        "first_detection_mjd": values.get("diaObject.firstDiaSourceMjdTai"),
        "ra": get_first_value(values, *(f"{record}.ra" for record in records)),
        "dec": get_first_value(values, *(f"{record}.{key}" for record in records for key in ("dec", "decl"))),
        "mag": NANOJANSKY_ZERO_POINT - 2.5 * math.log10(flux) if flux > 0 else None,
        "not_supernova": _get_veto_reason(values, flux),
    }


def _get_veto_reason(values: Values, flux: float) -> str | None:
    """Return why the alert is not a supernova, or None if it may be one."""
    if "diaSource.diaSourceId" in values and (
        values.get("diaSource.ssObjectId")
        or not values.get("diaObject.diaObjectId")
        or values.get("diaSource.diaObjectId") == 0
    ):
        return SOLAR_SYSTEM_VETO
    if 0 <= (reliability := values.get("diaSource.reliability", -1)) < _MIN_RELIABILITY:
        return format_bogus_veto("reliability", reliability)
    return NEGATIVE_VETO if flux < 0 else None


def _convert_points(mjd: Array, band_code: Array, flux_njy: Array, flux_err_njy: Array) -> PointArrays:
    scale = 10 ** (0.4 * (ZERO_POINT - NANOJANSKY_ZERO_POINT))
    return mjd, lookup_wavelengths_nm(band_code, _BAND_BY_CODE), flux_njy * scale, flux_err_njy * scale


RUBIN = SurveyAdapter(
    marker_field="diaSource",
    id_fields=("diaObjectId", "diaSource.diaSourceId"),
    number_fields=(
        *build_paths("diaSource", "ra dec decl midpointMjdTai midPointTai psfFlux psFlux reliability"),
        *build_paths("diaObject", "ra dec decl firstDiaSourceMjdTai"),
    ),
    text_fields=(
        "diaObjectId",
        "diaObject.diaObjectId",
        *build_paths("diaSource", "diaSourceId diaObjectId ssObjectId"),
    ),
    read_columns=_read_columns,
    point_paths=("diaSource", "prvDiaSources", "prvDiaForcedSources"),
    point_fields=("midpointMjdTai midPointTai", "band filterName", "psfFlux psFlux", "psfFluxErr psFluxErr"),
    convert_points=_convert_points,
)
