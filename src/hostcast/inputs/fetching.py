"""Complete a table of ZTF or Rubin names with positions and photometry from a broker."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from hostcast.catalogs.services import Services
from hostcast.errors import HostcastError, require_extra
from hostcast.io.batches import RowBatch
from hostcast.io.column_aliases import find_columns, is_in_hours, normalize_column_name
from hostcast.io.table_adapters import wrap_table
from hostcast.io.value_parsing import as_text, parse_numbers
from hostcast.lightcurves.points import ZERO_POINT
lazy from hostcast.inputs.alerce import POINT_SCHEMA, AlerceClient
lazy from hostcast.io.http import MAX_CONCURRENT_REQUESTS, ServiceError

MAX_FETCH_ROW_COUNT = 20_000
#: The column that says why a row has no fetched light curve.
MESSAGE_COLUMN = "fetch_message"
#: The columns that are searched for object ids, besides the name.
_ID_COLUMN_ALIASES = ("internalnames", "ztfname", "ztfid", "oid", "objectid", "diaobjectid")
_ID_PATTERN = r"\b(?:ztf\d{2}[a-z]{7}|\d{15,19})\b"


@dataclass(frozen=True, kw_only=True)
class FetchResult:
    """The result of ``LightCurveFetcher.fetch_light_curves``.

    Attributes
    ----------
    rows : RowBatch
        The input with ``ra`` and ``dec`` where it lacked them, and ``MESSAGE_COLUMN``. A row that has neither a
        position nor a light curve has its message as a row error.
    photometry : polars.DataFrame
        A long table for ``LightCurves``: ``name``, ``mjd``, ``band``, ``flux``, ``flux_err`` and ``zp``.
    has_failed : polars.Series of bool
        Whether a request for each row failed, so that a retry may succeed.
    """

    rows: RowBatch
    photometry: pl.DataFrame
    has_failed: pl.Series

    def __str__(self) -> str:
        messages = self.rows.table[MESSAGE_COLUMN]
        text = f"Fetched {messages.null_count():,} of {len(messages):,} light curves from ALeRCE."
        if self.has_failed.any():
            first_message = messages.filter(self.has_failed)[0]
            text += f" Requests failed for {self.has_failed.sum():,}: run again to retry. The first: {first_message}."
        return text


class LightCurveFetcher:
    """Fetches each object once, however many tables name it.

    Parameters
    ----------
    services : Services, optional
        The timeout and the cache directory.

    Raises
    ------
    HostcastError
        If the ``online`` extra is missing.
    """

    def __init__(self, services: Services | None = None) -> None:
        with require_extra("online"):
            self._client = AlerceClient(services)
        #: The points of each object id, or the error of its request.
        self._responses: dict[str, pl.DataFrame | str] = {}

    def fetch_light_curves(self, table: Any) -> FetchResult:
        """Fetch the light curve of every ZTF name and Rubin ``diaObjectId`` in a table.

        Parameters
        ----------
        table : table or RowBatch
            With a name column. Columns such as ``internal_names`` and ``ztf_name`` are searched for ids too.

        Returns
        -------
        FetchResult
            A failed request is recorded in its row, and not raised.

        Raises
        ------
        HostcastError
            If ``table`` has no name column, or more than ``MAX_FETCH_ROW_COUNT`` rows.
        """
        adapter = wrap_table(table)
        columns = find_columns(adapter.column_names)
        if "name" not in columns:
            raise HostcastError("fetching light curves needs a name column, with ZTF names or Rubin diaObjectIds")
        if ("ra" in columns) != ("dec" in columns):
            raise HostcastError("the table has only one of the columns ra and dec: give both, or neither")
        if adapter.row_count > MAX_FETCH_ROW_COUNT:
            raise HostcastError(
                f"light curves can be fetched for up to {MAX_FETCH_ROW_COUNT:,} rows, got {adapter.row_count:,}: "
                "select fewer, or give a broker's bulk export as the light curves"
            )
        batch = adapter.to_row_batch(name for name in adapter.column_names if name != MESSAGE_COLUMN)
        row_ids = _extract_object_ids(batch, columns["name"])
        self._fetch_new_objects(list(dict.fromkeys(object_id for ids in row_ids for object_id in ids)))
        outcomes = [self._summarize_row(object_ids) for object_ids in row_ids]
        summary = pl.DataFrame(
            outcomes,
            {"ra": pl.Float64, "dec": pl.Float64, "message": pl.String, "has_failed": pl.Boolean},
            orient="row",
        )
        rows = _fill_positions(batch.table, columns, summary).with_columns(summary["message"].alias(MESSAGE_COLUMN))
        lacks_position = _is_blank(rows[columns.get("ra", "ra")])
        errors = pl.select(pl.coalesce(batch.row_errors, pl.when(lacks_position).then(summary["message"]))).to_series()
        return FetchResult(
            rows=RowBatch(rows, errors),
            photometry=self._collect_photometry(as_text(rows[columns["name"]]), row_ids),
            has_failed=summary["has_failed"],
        )

    def _fetch_new_objects(self, object_ids: list[str]) -> None:
        def fetch_response(object_id: str) -> pl.DataFrame | str:
            try:
                return self._client.fetch_points(object_id)
            except ServiceError as error:
                return f"ALeRCE failed: {error}"

        new_ids = [object_id for object_id in object_ids if object_id not in self._responses]
        pool = ThreadPoolExecutor(MAX_CONCURRENT_REQUESTS)
        try:
            self._responses |= zip(new_ids, pool.map(fetch_response, new_ids), strict=True)
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def _summarize_row(self, object_ids: list[str]) -> tuple[float | None, float | None, str | None, bool]:
        """Return the median position of the first object with detections, a message, and whether a request failed."""
        responses = [self._responses[object_id] for object_id in object_ids]
        error = next((response for response in responses if isinstance(response, str)), None)
        for response in responses:
            if isinstance(response, pl.DataFrame) and len(detections := response.drop_nulls(["ra", "dec"])):
                ra, dec = detections["ra"].to_numpy(), detections["dec"].to_numpy()
                return float(np.median(np.unwrap(ra, period=360))) % 360, float(np.median(dec)), error, bool(error)
        message = (
            f"ALeRCE has no detection of {', '.join(object_ids)}" if object_ids else "no ZTF or Rubin name to fetch"
        )
        return None, None, error or message, bool(error)

    def _collect_photometry(self, names: pl.Series, row_ids: list[list[str]]) -> pl.DataFrame:
        pairs = dict.fromkeys((name, object_id) for name, ids in zip(names, row_ids, strict=True) for object_id in ids)
        parts = [
            response.with_columns(name=pl.lit(name, pl.String))
            for name, object_id in pairs
            if isinstance(response := self._responses[object_id], pl.DataFrame)
        ]
        points = pl.concat([POINT_SCHEMA.to_frame().with_columns(name=pl.lit(None, pl.String)), *parts])
        return points.select("name", "mjd", "band", "flux", "flux_err", zp=pl.lit(ZERO_POINT))


def fetch_for_table(table: Any, light_curves: Any = None) -> FetchResult:
    """Fetch the light curves of ``table``, or raise a ``HostcastError`` if ``light_curves`` is not None."""
    if light_curves is not None:
        raise HostcastError("light curves were both given and asked to be fetched: choose one")
    return LightCurveFetcher().fetch_light_curves(table)


def _extract_object_ids(batch: RowBatch, name_column: str) -> list[list[str]]:
    """List each row's ids as the broker spells them. A row with an error, or without a name, has none."""
    id_columns = [name for name in batch.table.columns if normalize_column_name(name) in _ID_COLUMN_ALIASES]
    text = pl.concat_str(
        [as_text(batch.table[name]) for name in (name_column, *id_columns)], separator=" ", ignore_nulls=True
    )
    is_usable = pl.col(name_column).is_not_null() & pl.lit(batch.row_errors).is_null()
    matches = batch.table.select(pl.when(is_usable).then(text.str.to_lowercase().str.extract_all(_ID_PATTERN)))
    return [
        list(dict.fromkeys(match.replace("ztf", "ZTF", 1) for match in row or ())) for (row,) in matches.iter_rows()
    ]


def _is_blank(column: pl.Series) -> pl.Series:
    values, text_rows = parse_numbers(column)
    return pl.Series(np.isnan(values) & ~np.isin(np.arange(len(values)), text_rows))


def _fill_positions(table: pl.DataFrame, columns: dict[str, str], positions: pl.DataFrame) -> pl.DataFrame:
    """Add ``ra`` and ``dec``, or fill the rows in which both are blank."""
    if "ra" not in columns:
        return table.hstack(positions.select("ra", "dec"))
    is_blank = _is_blank(table[columns["ra"]]) & _is_blank(table[columns["dec"]])
    if is_in_hours(columns["ra"]):
        positions = positions.with_columns(pl.col("ra") / 15)
    return table.with_columns(
        pl.when(is_blank).then(positions[axis]).otherwise(columns[axis]).alias(columns[axis]) for axis in ("ra", "dec")
    )
