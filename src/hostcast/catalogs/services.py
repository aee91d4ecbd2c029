"""Queries to the Legacy Surveys and Pan-STARRS for one position, and parsing of their responses."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import polars as pl
lazy from platformdirs import user_cache_path

from hostcast.catalogs.survey_formats import LEGACY, PANSTARRS, SurveyFormat, detect_survey_format
from hostcast.errors import require_extra
from hostcast.galaxies.hosts import OPTICAL_BANDS
from hostcast.sky.geometry import compute_sin_galactic_latitude
lazy from hostcast.io.http import ServiceError, read_timeout_seconds

#: Galaxies are candidates out to SEARCH_RADIUS_ARCSEC. The queried cone is wider by SHARED_ARCSEC, so that it is
#: complete for every position within SHARED_ARCSEC of its center.
SEARCH_RADIUS_ARCSEC, SHARED_ARCSEC = 60.0, 3.0
_CONE_ARCSEC = SEARCH_RADIUS_ARCSEC + SHARED_ARCSEC
PANSTARRS_SOUTH_DEG = -30.0
_LEGACY_NORTH_DEG = 32.375
_MAX_ROWS, _VERSION_1_PAGE_ROWS = 10_000, 500


class RowFetcher(Protocol):
    """Gets the rows of one request to a survey, given its URL and query parameters."""

    def fetch_rows(self, survey: SurveyFormat, url: str, query: dict[str, Any]) -> pl.DataFrame:
        """Get the rows from the cache, or else from the service."""

    def read_cached_rows(self, survey: SurveyFormat, url: str, query: dict[str, Any]) -> pl.DataFrame | None:
        """Get the rows from the cache, or None."""


def _create_environment_field(name: str, default: str) -> Any:
    """Create a dataclass field that defaults to the variable ``HOSTCAST_<name>``, or else to ``default``."""
    return field(default_factory=lambda: os.environ.get(f"HOSTCAST_{name}") or default)


@require_extra("online")
def _read_default_timeout_seconds() -> float:
    return read_timeout_seconds(30)


@require_extra("online")
def _get_default_cache_directory() -> Path | str:
    return os.environ.get("HOSTCAST_CACHE") or user_cache_path("hostcast") / "online"


@dataclass(frozen=True)
class Services:
    """The settings of online host lookups. The defaults need the ``online`` extra.

    The environment variable ``HOSTCAST_<ATTRIBUTE>``, such as ``HOSTCAST_CACHE``, overrides each default.

    Attributes
    ----------
    legacy_url : str
        The synchronous TAP endpoint of the Legacy Surveys.
    panstarrs_url : str
        The base URL of MAST's Pan-STARRS catalog API.
    timeout_seconds : float
        The time limit of each attempt at a request.
    cache : Path or str
        The directory in which responses are cached.
    """

    legacy_url: str = _create_environment_field("LEGACY_URL", "https://datalab.noirlab.edu/tap/sync")
    panstarrs_url: str = _create_environment_field(
        "PANSTARRS_URL", "https://catalogs.mast.stsci.edu/api/v0.1/panstarrs/dr2"
    )
    timeout_seconds: float = field(default_factory=_read_default_timeout_seconds)
    cache: Path | str = field(default_factory=_get_default_cache_directory)


def parse_response(body: bytes, survey: SurveyFormat) -> pl.DataFrame:
    """Parse a CSV response.

    Parameters
    ----------
    body : bytes
        The response body.
    survey : SurveyFormat
        The survey that was queried.

    Returns
    -------
    polars.DataFrame
        All columns are strings, so that long ids stay exact.

    Raises
    ------
    ServiceError
        If ``body`` is not a table of ``survey``. Both services can send an error with status 200.
    """
    if survey is PANSTARRS and not body.strip():
        return pl.DataFrame()
    try:
        rows = pl.read_csv(body, infer_schema=False)
    except pl.exceptions.PolarsError:
        rows = pl.DataFrame()
    if detect_survey_format(rows.columns) is not survey:
        raise ServiceError(f"the response is not a {survey.name} table ({len(body):,} bytes)")
    return rows


def fetch_legacy_rows(fetcher: RowFetcher, services: Services, ra: float, dec: float) -> pl.DataFrame:
    """Fetch the Legacy Surveys sources around a position, with their redshifts.

    The query is the form of cone that Data Lab indexes. The northern sky is only in DR9.

    Parameters
    ----------
    fetcher : RowFetcher
    services : Services
        Supplies the URL.
    ra, dec : float
        The center, in degrees.

    Returns
    -------
    polars.DataFrame
        The rows in the survey's own columns.

    Raises
    ------
    ServiceError
        If a request fails, or the result reaches 10,000 rows.
    """
    is_north = dec >= _LEGACY_NORTH_DEG and compute_sin_galactic_latitude(np.array(ra), np.array(dec)) > 0
    release, bands = ("ls_dr9", "grz") if is_north else ("ls_dr10", "griz")
    names = "ls_id release ra dec type brick_primary ebv parallax parallax_ivar shape_r shape_e1 shape_e2"
    columns = [f"t.{name}" for name in names.split()] + [
        f"t.flux_{infix}{band}" for band in bands for infix in ("", "ivar_")
    ]
    select = (
        f"SELECT TOP {_MAX_ROWS} {', '.join(columns)}, p.z_spec, p.z_phot_median, p.z_phot_std "
        f"FROM {release}.tractor AS t LEFT JOIN {release}.photo_z AS p ON t.ls_id = p.ls_id WHERE "
    )
    query, url = {"REQUEST": "doQuery", "LANG": "ADQL", "FORMAT": "csv"}, services.legacy_url
    rows = fetcher.read_cached_rows(LEGACY, url, query | {"QUERY": select + _format_version_1_box(ra, dec)})
    if rows is None:
        cone = f"'t' = q3c_radial_query(t.ra, t.dec, {ra:.6f}, {dec:.6f}, {_CONE_ARCSEC / 3600:.6f})"
        rows = fetcher.fetch_rows(LEGACY, url, query | {"QUERY": select + cone})
    return _check_row_count(rows)


def _format_version_1_box(ra: float, dec: float) -> str:
    """Format the condition that release 0.1.0 sent, under which its cache holds the rows."""
    half_width_deg = _CONE_ARCSEC / 3600
    condition = f"t.dec BETWEEN {dec - half_width_deg:.6f} AND {dec + half_width_deg:.6f}"
    if abs(dec) + half_width_deg < 89.9:
        west, east = (ra + np.array([-1, 1]) * half_width_deg / np.cos(np.radians(abs(dec) + half_width_deg))) % 360
        wrapped_condition = f" AND (t.ra >= {west:.6f} OR t.ra <= {east:.6f})"
        condition += f" AND t.ra BETWEEN {west:.6f} AND {east:.6f}" if west < east else wrapped_condition
    return condition


def _check_row_count(rows: pl.DataFrame) -> pl.DataFrame:
    if len(rows) >= _MAX_ROWS:
        raise ServiceError(f"the field is too crowded: the query reached the limit of {_MAX_ROWS:,} rows")
    return rows


def fetch_panstarrs_rows(fetcher: RowFetcher, services: Services, ra: float, dec: float) -> pl.DataFrame:
    """Fetch the Pan-STARRS stack sources in a cone, in one request: the number of the first page is undocumented.

    Parameters
    ----------
    fetcher : RowFetcher
    services : Services
        Supplies the URL.
    ra, dec : float
        The center, in degrees.

    Returns
    -------
    polars.DataFrame
        The rows in the survey's own columns.

    Raises
    ------
    ServiceError
        If a request fails, or the result reaches 10,000 rows.
    """
    columns = ["objID", "raStack", "decStack", "raMean", "decMean", "primaryDetection"]
    columns += [band + name for band in OPTICAL_BANDS for name in ("KronMag", "KronMagErr", "PSFMag", "KronRad")]
    query = {
        "ra": f"{ra:.6f}",
        "dec": f"{dec:.6f}",
        "radius": f"{_CONE_ARCSEC / 3600:.6f}",
        "columns": f"[{','.join(columns)}]",
        "sort_by": "objID",
    }
    url = f"{services.panstarrs_url.rstrip('/')}/stack.csv"
    rows = _read_version_1_pages(fetcher, url, query)
    return _check_row_count(
        fetcher.fetch_rows(PANSTARRS, url, query | {"pagesize": _MAX_ROWS}) if rows is None else rows
    )


def _read_version_1_pages(fetcher: RowFetcher, url: str, query: dict[str, Any]) -> pl.DataFrame | None:
    """Join the pages that release 0.1.0 cached for ``query``, or return None unless the cache has them all."""
    pages: list[pl.DataFrame] = []
    while not pages or len(pages[-1]) >= _VERSION_1_PAGE_ROWS:
        page_query = query | {"pagesize": _VERSION_1_PAGE_ROWS, "page": len(pages) + 1}
        if (page := fetcher.read_cached_rows(PANSTARRS, url, page_query)) is None:
            return None
        pages.append(page)
    return pl.concat(pages, how="diagonal")
