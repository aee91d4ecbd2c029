"""Look up galaxies around each transient in the Legacy Surveys and Pan-STARRS, with a disk cache."""

import gzip
import hashlib
import json
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
import polars as pl

from hostcast.catalogs.merge import clean_catalog, merge_catalogs
from hostcast.catalogs.schema import UNCOVERED, Catalog, SkyPosition, with_estimates
from hostcast.catalogs.services import (
    PANSTARRS_SOUTH_DEG,
    SEARCH_RADIUS_ARCSEC,
    SHARED_ARCSEC,
    Services,
    fetch_legacy_rows,
    fetch_panstarrs_rows,
    parse_response,
)
from hostcast.catalogs.survey_formats import LEGACY, PANSTARRS, SurveyFormat
from hostcast.catalogs.tables import convert_galaxies
from hostcast.io.atomic_write import write_atomically
from hostcast.io.http import MAX_CONCURRENT_REQUESTS, CircuitBreaker, HttpClient, ServiceError
from hostcast.numerics.arrays import Array
from hostcast.sky.zone_index import ZoneIndex, match_positions

_FETCHERS = frozendict({LEGACY: fetch_legacy_rows, PANSTARRS: fetch_panstarrs_rows})
_DISPLAY_NAMES = frozendict({LEGACY: "Legacy Surveys", PANSTARRS: "Pan-STARRS"})
_MAX_RECENT_CONES = 2000
#: Where the Legacy Surveys have coverage, fainter Pan-STARRS sources are either measured better there, or spurious.
_MAX_PANSTARRS_MAG = 21.0
_EMPTY_GALAXY_TABLE = pl.DataFrame(schema={"id": pl.String, "ra": pl.Float64, "dec": pl.Float64, "is_star": pl.Boolean})


@dataclass(frozen=True)
class _Cone:
    """The rows of each survey that covers a position, and the errors of the surveys whose request failed."""

    rows: dict[SurveyFormat, pl.DataFrame]
    error_message: str

    @property
    def limit_mag(self) -> float:
        return max((survey.limit_mag or np.nan for survey in self.rows), default=np.nan)


@dataclass(frozen=True)
class _ConeDepth:
    cones: dict[SkyPosition, _Cone]
    all_sky = False

    def get_limit_mag(self, ra: Array, dec: Array) -> Array:
        cones = (self.cones.get(position) for position in zip(ra.tolist(), dec.tolist(), strict=True))
        return np.array([cone.limit_mag if cone else np.nan for cone in cones], np.float32)


class OnlineSource:
    """A thread-safe client for both surveys.

    Parameters
    ----------
    services : Services, optional
        The URLs, timeout and cache directory.
    """

    def __init__(self, services: Services | None = None) -> None:
        self._services = services or Services()
        self._client, self._circuit_breakers = (
            HttpClient(self._services.timeout_seconds),
            {survey: CircuitBreaker() for survey in _FETCHERS},
        )
        self._recent_cones: dict[SkyPosition, _Cone] = {}
        self._lock = Lock()
        self._cache_directory = Path(self._services.cache)
        # Owner-only permissions, since the cache reveals unpublished positions.
        self._cache_directory.mkdir(0o700, parents=True, exist_ok=True)

    def query_positions(self, ra: Array, dec: Array, center_ra: Array, center_dec: Array) -> Catalog:
        """Look up the galaxies around transients, and around the centers of large galaxies outside their cones.

        Parameters
        ----------
        ra, dec : ndarray, shape (transient_count,)
            The transients' positions, in degrees.
        center_ra, center_dec : ndarray, shape (center_count,)
            The centers of large candidate hosts from other catalogs, in degrees.

        Returns
        -------
        Catalog
            Both surveys, merged. Failed requests are recorded in ``lookup_errors``, not raised.
        """
        is_outside = match_positions(center_ra, center_dec, ra, dec, 0.9 * SEARCH_RADIUS_ARCSEC) < 0
        query_coordinates = np.r_[ra, center_ra[is_outside]].tolist(), np.r_[dec, center_dec[is_outside]].tolist()
        positions = list(dict.fromkeys(zip(*query_coordinates, strict=True)))
        with self._lock:
            cones = self._get_cones(positions)
        lookup_errors = {
            position: cone.error_message or UNCOVERED
            for position, cone in cones.items()
            if cone.error_message or not cone.rows
        }
        legacy_cones = [cone for cone in cones.values() if LEGACY in cone.rows]
        bright_panstarrs = with_estimates(_collect_galaxies(legacy_cones, PANSTARRS)).filter(
            pl.col("r_mag") < _MAX_PANSTARRS_MAG
        )
        panstarrs_only = _collect_galaxies([cone for cone in cones.values() if LEGACY not in cone.rows], PANSTARRS)
        panstarrs = clean_catalog(
            pl.concat([bright_panstarrs, panstarrs_only], how="diagonal_relaxed"), has_duplicates=True
        )
        galaxies = merge_catalogs([_collect_galaxies(legacy_cones, LEGACY), panstarrs])
        search_radius = pl.lit(SEARCH_RADIUS_ARCSEC, pl.Float32)
        return Catalog(
            galaxies.with_columns(max_reach_arcsec=search_radius), _ConeDepth(cones), "online", lookup_errors
        )

    def _get_cones(self, positions: list[SkyPosition]) -> dict[SkyPosition, _Cone]:
        """Get the cone of each position. Positions within ``SHARED_ARCSEC``, such as repeated alerts, share one."""
        all_positions = [*self._recent_cones, *positions]
        ra, dec = np.array(all_positions).reshape(-1, 2).T
        pairs = ZoneIndex(ra, dec, np.full(len(ra), SHARED_ARCSEC)).find_pairs(ra, dec)
        # One step only. Connected components would let a chain of positions share a cone that does not cover them.
        center_index = np.arange(len(all_positions))
        np.minimum.at(center_index, pairs.point_index, pairs.disc_index)
        centers = [all_positions[index] for index in center_index[len(self._recent_cones) :]]
        new_centers = list(dict.fromkeys(center for center in centers if center not in self._recent_cones))
        pool = ThreadPoolExecutor(2 * MAX_CONCURRENT_REQUESTS)
        try:
            cones = self._recent_cones | dict(zip(new_centers, pool.map(self._fetch_cone, new_centers), strict=True))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
        self._recent_cones = dict([item for item in cones.items() if not item[1].error_message][-_MAX_RECENT_CONES:])
        return {position: cones[center] for position, center in zip(positions, centers, strict=True)}

    def _fetch_cone(self, position: SkyPosition) -> _Cone:
        """Query both surveys. Legacy covers a position if it has any source; Pan-STARRS has a declination limit."""
        rows_by_survey, errors = {}, []
        for survey, fetch_survey_rows in _FETCHERS.items():
            if survey is LEGACY or position[1] > PANSTARRS_SOUTH_DEG:
                try:
                    rows = fetch_survey_rows(self, self._services, *position)
                except ServiceError as error:
                    errors.append(f"{_DISPLAY_NAMES[survey]} failed: {error}")
                    continue
                if len(rows) or survey is PANSTARRS:
                    rows_by_survey[survey] = rows
        return _Cone(rows_by_survey, "; ".join(errors))

    def _get_cache_path(self, url: str, query: dict[str, Any]) -> Path:
        return self._cache_directory / f"{hashlib.sha256(json.dumps([url, query]).encode()).hexdigest()[:32]}.csv.gz"

    def read_cached_rows(self, survey: SurveyFormat, url: str, query: dict[str, Any]) -> pl.DataFrame | None:
        """Read the cached response of ``survey`` to ``url`` and ``query``, or None if it is absent or corrupt."""
        with suppress(OSError, EOFError, zlib.error, ServiceError):
            if compressed := self._get_cache_path(url, query).read_bytes():
                return parse_response(gzip.decompress(compressed), survey)
        return None

    def fetch_rows(self, survey: SurveyFormat, url: str, query: dict[str, Any]) -> pl.DataFrame:
        """Fetch the response of ``survey`` to ``url`` and ``query`` through the cache, which stores only valid ones."""
        if (rows := self.read_cached_rows(survey, url, query)) is not None:
            return rows
        with self._circuit_breakers[survey]:
            body, rows = self._client.send_request(
                lambda body: (body, parse_response(body, survey)), "GET", url, params=query
            )
        with write_atomically(self._get_cache_path(url, query)) as temporary_path:
            temporary_path.write_bytes(gzip.compress(body, 1))
        return rows


def _collect_galaxies(cones: list[_Cone], survey: SurveyFormat) -> pl.DataFrame:
    """Convert the rows of ``survey`` in ``cones`` to the galaxy schema, without the duplicates from overlaps."""
    tables = [cone.rows[survey] for cone in cones if len(cone.rows.get(survey, ()))]
    galaxies = (
        convert_galaxies(pl.concat(tables, how="diagonal"), survey, dereddened=False) if tables else _EMPTY_GALAXY_TABLE
    )
    return galaxies.unique(["id", "ra"], keep="first").sort("id", "ra").with_columns(catalog=pl.lit(survey.name))
