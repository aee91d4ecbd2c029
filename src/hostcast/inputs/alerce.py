"""A client of the ALeRCE broker's light-curve APIs, which need no account.

The routes are those of the ``alerce`` package 2.4.0, and the fields those of the broker's ``web-services`` source.
"""

import gzip
import hashlib
import json
import os
import time
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any

import polars as pl

from hostcast.catalogs.services import Services
from hostcast.io.atomic_write import write_atomically
from hostcast.io.http import CircuitBreaker, HttpClient, ServiceError
from hostcast.lightcurves.points import LIMIT_SIGMAS, ZERO_POINT
from hostcast.sky.magnitudes import MAG_PER_LN_FLUX, NANOJANSKY_ZERO_POINT, VALID_MAG_RANGE

#: Light curves grow, so a cached response expires.
_CACHE_LIFETIME_SECONDS = 3600
_ZTF_BANDS = frozendict({1: "g", 2: "r", 3: "i"})
#: Fluxes are at ``ZERO_POINT``. Only a detection has a position.
POINT_SCHEMA = pl.Schema(
    {"mjd": pl.Float64, "band": pl.String} | dict.fromkeys(("flux", "flux_err", "ra", "dec"), pl.Float64)
)


class AlerceClient:
    """A thread-safe client with a disk cache.

    ``HOSTCAST_ALERCE_ZTF_URL`` and ``HOSTCAST_ALERCE_RUBIN_URL`` override the base URLs.

    Parameters
    ----------
    services : Services, optional
        The timeout and the cache directory.
    """

    def __init__(self, services: Services | None = None) -> None:
        services = services or Services()
        self._ztf_url = (os.environ.get("HOSTCAST_ALERCE_ZTF_URL") or "https://api.alerce.online").rstrip("/")
        self._rubin_url = (os.environ.get("HOSTCAST_ALERCE_RUBIN_URL") or "https://api-lsst.alerce.online").rstrip("/")
        self._http = HttpClient(services.timeout_seconds)
        self._circuit_breakers = {is_ztf: CircuitBreaker() for is_ztf in (True, False)}
        self._cache_directory = Path(services.cache)
        self._cache_directory.mkdir(0o700, parents=True, exist_ok=True)

    def fetch_points(self, object_id: str) -> pl.DataFrame:
        """Fetch one light curve through the cache.

        Parameters
        ----------
        object_id : str
            A ZTF name, or the digits of a Rubin ``diaObjectId``.

        Returns
        -------
        polars.DataFrame
            With ``POINT_SCHEMA``. Empty if the broker does not know the object.

        Raises
        ------
        ServiceError
            If the request fails, or its response is not a light curve.
        """
        is_ztf = object_id.startswith("ZTF")
        url = (
            f"{self._ztf_url}/ztf/v1/objects/{object_id}/lightcurve"
            if is_ztf
            else f"{self._rubin_url}/lightcurve_api/lightcurve?survey_id=lsst&oid={object_id}"
        )
        path = self._cache_directory / f"{hashlib.sha256(url.encode()).hexdigest()[:32]}.json.gz"
        with suppress(OSError, EOFError, zlib.error, ServiceError):
            if time.time() - path.stat().st_mtime < _CACHE_LIFETIME_SECONDS:
                return _parse_response(gzip.decompress(path.read_bytes()), is_ztf)
        with self._circuit_breakers[is_ztf]:
            try:
                body, points = self._http.send_request(lambda body: (body, _parse_response(body, is_ztf)), "GET", url)
            except ServiceError as error:
                if error.status != 404:
                    raise
                return POINT_SCHEMA.to_frame()
        if len(points):
            with write_atomically(path) as temporary_path:
                temporary_path.write_bytes(gzip.compress(body, 1))
        return points


def _parse_response(body: bytes, is_ztf: bool) -> pl.DataFrame:
    try:
        points = (_parse_ztf_points if is_ztf else _parse_rubin_points)(json.loads(body))
    except (ValueError, KeyError, TypeError, pl.exceptions.PolarsError) as error:
        raise ServiceError(f"the response is not a light curve ({type(error).__name__})") from None
    return points.select(POINT_SCHEMA.names()).drop_nulls(["mjd", "band", "flux", "flux_err"])


def _tabulate_fields(records: list[dict[str, Any]], *names: str) -> pl.DataFrame:
    """Read the numeric fields ``names``, which every record must have."""
    return pl.DataFrame({name: pl.Series([record[name] for record in records], dtype=pl.Float64) for name in names})


def _convert_mag_column(name: str) -> pl.Expr:
    """Convert to flux. ZTF's sentinels, such as -999 and 100, become null."""
    return pl.when(pl.col(name).is_between(*VALID_MAG_RANGE)).then(10 ** (0.4 * (ZERO_POINT - pl.col(name))))


def _parse_ztf_points(response: dict[str, Any]) -> pl.DataFrame:
    """Read difference magnitudes, whose ``isdiffpos`` is 1 or -1, and 5σ limits."""
    detections = _tabulate_fields(response["detections"], "mjd", "fid", "magpsf", "sigmapsf", "isdiffpos", "ra", "dec")
    flux = _convert_mag_column("magpsf")
    detections = detections.with_columns(
        flux=pl.when(pl.col("isdiffpos") > 0).then(flux).otherwise(-flux),
        flux_err=flux * pl.col("sigmapsf") / MAG_PER_LN_FLUX,
    )
    limits = _tabulate_fields(response["non_detections"], "mjd", "fid", "diffmaglim")
    limits = limits.with_columns(flux=0.0, flux_err=_convert_mag_column("diffmaglim") / LIMIT_SIGMAS)
    band = pl.col("fid").cast(pl.Int64).replace_strict(dict(_ZTF_BANDS), default=None, return_dtype=pl.String)
    return pl.concat([detections, limits], how="diagonal").with_columns(band=band)


def _parse_rubin_points(response: dict[str, Any]) -> pl.DataFrame:
    """Read difference fluxes in nJy. The forced photometry of a visit that has a detection is a duplicate."""
    parts = [
        _tabulate_fields(response[key], "mjd", "psfFlux", "psfFluxErr", *position_fields).with_columns(
            band=pl.Series([record["band_map"][str(record["band"])] for record in response[key]], dtype=pl.String)
        )
        for key, position_fields in (("detections", ("ra", "dec")), ("forced_photometry", ()))
    ]
    scale = 10 ** (0.4 * (ZERO_POINT - NANOJANSKY_ZERO_POINT))
    points = pl.concat(parts, how="diagonal").unique(["mjd", "band"], keep="first", maintain_order=True)
    return points.with_columns(flux=scale * pl.col("psfFlux"), flux_err=scale * pl.col("psfFluxErr"))
