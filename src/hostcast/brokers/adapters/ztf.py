"""ZTF's alerts."""

import numpy as np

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
from hostcast.inputs.alert_fields import COUNTERPART_ARCSEC, NEIGHBOR_ARCSEC, NEIGHBOR_MAG, UNCLASSIFIED_SCORE
from hostcast.inputs.photometry import JD_OF_MJD_0
from hostcast.lightcurves.points import LIMIT_SIGMAS, convert_to_flux
from hostcast.numerics.arrays import Array
from hostcast.sky.magnitudes import MAG_PER_LN_FLUX, VALID_MAG_RANGE

_MIN_REAL_BOGUS_SCORE = 0.3
_ASTEROID_ARCSEC, _ASTEROID_DAYS = 3.0, 0.1
_STAR_SCORE = 0.8
_NEIGHBOR_FIELDS = " ".join(
    f"{name}{rank}" for name in ("distpsnr", "sgscore", "sgmag", "srmag", "simag", "szmag") for rank in (1, 2, 3)
)
_BAND_BY_CODE = frozendict({1: "g", 2: "r", 3: "i"} | dict(zip(b"123gri", "grigri", strict=True)))
#: ``isdiffpos`` of a negative detection: ZTF's "f" and "0", and the false, 0 and -1 of conversions to JSON.
_NEGATIVE_CODES, _NEGATIVE_TEXTS = (*b"fF0-", 0, -1), ("f", "false", "0", "-1")
_FLUX_SENTINELS = (-999, -99_999)
#: A larger magnitude error marks an upper limit.
_MAX_MAG_ERR = 3.0


def _read_columns(alert: Alert) -> Values:
    values = alert.values
    time, first_time = (
        None if time is None else float(_convert_to_mjd(time))
        for time in (get_first_value(values, "candidate.jd", "candidate.mjd"), values.get("candidate.jdstarthist"))
    )
    is_counterpart = {
        "point_source": _get_star_score(values) > UNCLASSIFIED_SCORE,
        "gaia": 0 <= values.get("candidate.neargaia", -1) < COUNTERPART_ARCSEC,
    }
    return {
        "name": values.get("objectId"),
        "alert_id": get_first_value(values, "candid", "candidate.candid"),
        "survey": "ztf",
        "mjd": time,
        "first_detection_mjd": first_time,
        "ra": values.get("candidate.ra"),
        "dec": get_first_value(values, "candidate.dec", "candidate.decl"),
        "mag": values.get("candidate.magpsf"),
        "not_supernova": _get_veto_reason(alert),
        "counterparts": [word for word, is_match in is_counterpart.items() if is_match],
        **_select_neighbor(values),
    }


def _convert_to_mjd(time: Array) -> Array:
    return time - JD_OF_MJD_0 * (time > JD_OF_MJD_0)


def _get_star_score(values: Values) -> float:
    """Get the star-galaxy score of the Pan-STARRS source at the alert's position, or 0 if there is none."""
    is_coincident = 0 <= values.get("candidate.distpsnr1", -1) < COUNTERPART_ARCSEC
    return values.get("candidate.sgscore1", 0) if is_coincident else 0


def _get_veto_reason(alert: Alert) -> str | None:
    """Return why the alert is not a supernova, or None if it may be one."""
    values = alert.values
    if 0 <= values.get("candidate.ssdistnr", -1) < _ASTEROID_ARCSEC:
        time, _, _, mag_err = alert.points.T[:4]
        detection_times = time[mag_err > 0]
        # With a longer baseline the source is stationary, and the asteroid only passed in front of it.
        if not len(detection_times) or np.ptp(detection_times) < _ASTEROID_DAYS:
            return SOLAR_SYSTEM_VETO
    score_name = next((name for name in ("drb", "rb") if values.get(f"candidate.{name}", -1) >= 0), None)
    if score_name and (score := values[f"candidate.{score_name}"]) < _MIN_REAL_BOGUS_SCORE:
        return format_bogus_veto(score_name, score)
    if _get_star_score(values) > _STAR_SCORE:
        return "a variable star: Pan-STARRS lists a star there"
    return NEGATIVE_VETO if str(values.get("candidate.isdiffpos")).lower() in _NEGATIVE_TEXTS else None


def _select_neighbor(values: Values) -> Values:
    """Select the nearest of the three Pan-STARRS sources that is a galaxy and an unlikely chance coincidence."""
    for rank in (1, 2, 3):
        offset_arcsec, star_score, r_mag = (
            values.get(f"candidate.{name}{rank}", -1) for name in ("distpsnr", "sgscore", "srmag")
        )
        if 0 <= offset_arcsec < NEIGHBOR_ARCSEC and 0 <= star_score < UNCLASSIFIED_SCORE and 0 < r_mag < NEIGHBOR_MAG:
            mags = {f"neighbor_{band}": values.get(f"candidate.s{band}mag{rank}", -1) for band in "griz"}
            valid_mags = {name: mag for name, mag in mags.items() if mag > VALID_MAG_RANGE[0]}
            return valid_mags | {"neighbor_offset_arcsec": offset_arcsec}
    return {}


def _convert_points(*columns: Array) -> PointArrays:
    """Read each point as a forced flux, a signed detection or an upper limit, in that order of preference."""
    time, filter_id, mag, mag_err, sign_code, limit_mag, forced_flux, forced_err, zero_point, status_code = columns
    mag, limit_mag, zero_point = (
        np.where((values > VALID_MAG_RANGE[0]) & (values < VALID_MAG_RANGE[1]), values, np.nan)
        for values in (mag, limit_mag, zero_point)
    )
    scale, magnitude_flux = convert_to_flux(zero_point), convert_to_flux(mag)
    is_forced = np.isfinite(forced_flux * scale) & (forced_err > 0) & ~np.isin(forced_flux, _FLUX_SENTINELS)
    is_detection = (mag > 0) & (mag_err > 0) & (mag_err < _MAX_MAG_ERR)
    signed_flux = np.where(np.isin(sign_code, _NEGATIVE_CODES), -magnitude_flux, magnitude_flux)
    flux = np.select([is_forced, is_detection], [forced_flux * scale, signed_flux], 0)
    flux_err = np.select(
        [is_forced, is_detection],
        [forced_err * scale, magnitude_flux * mag_err / MAG_PER_LN_FLUX],
        np.where(mag > 0, magnitude_flux, convert_to_flux(limit_mag)) / LIMIT_SIGMAS,
    )
    flux[(status_code > 0) & (status_code != ord("0"))] = np.nan
    return _convert_to_mjd(time), lookup_wavelengths_nm(filter_id, _BAND_BY_CODE), flux, flux_err


ZTF = SurveyAdapter(
    marker_field="objectId",
    id_fields=("objectId",),
    number_fields=build_paths(
        "candidate", f"ra dec decl jd mjd jdstarthist magpsf drb rb ssdistnr neargaia {_NEIGHBOR_FIELDS}"
    ),
    text_fields=("objectId", "candid", "candidate.candid", "candidate.isdiffpos"),
    read_columns=_read_columns,
    point_paths=("candidate", "prv_candidates", "fp_hists"),
    point_fields=(
        *("jd mjd", "fid", "magpsf", "sigmapsf", "isdiffpos", "diffmaglim"),
        *("forcediffimflux", "forcediffimfluxunc", "magzpsci", "procstatus"),
    ),
    convert_points=_convert_points,
)
