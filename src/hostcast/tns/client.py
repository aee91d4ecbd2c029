"""The Transient Name Server's public dumps: read one, or download those that an archive lacks."""

import json
import os
import tempfile
from collections.abc import Iterator
from datetime import date, timedelta
from pathlib import Path

import polars as pl

from hostcast.errors import HostcastError
from hostcast.io.table_reader import read_rows
lazy from hostcast.io.http import HttpClient, ServiceError, read_timeout_seconds

_REQUIRED_COLUMNS = (
    "objid",
    "name_prefix",
    "name",
    "ra",
    "declination",
    "redshift",
    "type",
    "discoverydate",
    "lastmodified",
)
#: The columns that are kept, as TNS names them. Reporters' names are not among them.
DUMP_COLUMNS = (*_REQUIRED_COLUMNS, "discoverymag", "source_group", "internal_names")
#: TNS is said to keep daily files for a month. After a gap of more days than this, the full dump is downloaded.
_MAX_DAILY_FILE_COUNT = 14
_REMEDIES = frozendict(
    {
        401: "Check the credentials",
        403: "Either the credentials are wrong, or TNS refuses this machine's address, as is reported of GitHub's "
        "runners: check the bot's allowed addresses, or run from another machine",
    }
)


def read_dump(path: Path) -> pl.DataFrame:
    """Read a full or daily dump.

    Parameters
    ----------
    path : Path
        The CSV file, zipped or not.

    Returns
    -------
    polars.DataFrame
        ``DUMP_COLUMNS`` as text, without the rows that are misaligned or lack an ``objid`` or ``lastmodified``.

    Raises
    ------
    HostcastError
        If the file is truncated, or lacks a required column: reading that as null would corrupt the archive.
    """
    table = read_rows(path).drop_invalid_rows().rename(str.lower)
    if missing_columns := [name for name in _REQUIRED_COLUMNS if name not in table.columns]:
        raise HostcastError(
            f"{path} is not a TNS dump as hostcast knows it: it lacks {', '.join(missing_columns)}", path=path
        )
    rows = table.select(
        (pl.col(name) if name in table.columns else pl.lit(None)).cast(pl.String).replace("", None).alias(name)
        for name in DUMP_COLUMNS
    )
    is_complete = pl.col("objid").str.contains(r"^\d{1,18}$") & (pl.col("lastmodified").str.len_chars() >= 19)
    if len(rows) and not rows.select(is_complete.fill_null(False).last()).item():
        raise HostcastError(
            f"{path} is cut short, or its dates are not as TNS writes them: get a fresh copy", path=path
        )
    return rows.filter(is_complete)


class TnsClient:
    """Downloads dumps. The credentials come from the ``TNS_*`` environment variables, and appear only in requests.

    Raises
    ------
    HostcastError
        If the credentials are not set.
    """

    def __init__(self) -> None:
        self._api_key = os.environ.get("TNS_API_KEY")
        account_type = "bot" if self._api_key else "user"
        account_id, name = (os.environ.get(f"TNS_{account_type.upper()}_{key}", "").strip() for key in ("ID", "NAME"))
        if not account_id or not name:
            raise HostcastError(
                "set TNS_BOT_ID, TNS_BOT_NAME and TNS_API_KEY, or TNS_USER_ID and TNS_USER_NAME; or give a "
                "dump with --from"
            )
        marker = json.dumps({"tns_id": account_id, "type": account_type, "name": name}, separators=(",", ":"))
        self._http = HttpClient(read_timeout_seconds(300), f"tns_marker{marker}")
        self._base_url = (os.environ.get("HOSTCAST_TNS_URL") or "https://www.wis-tns.org").rstrip("/")

    def fetch_updates(self, last_day: date | None, today: date) -> Iterator[tuple[pl.DataFrame, date]]:
        """Download the daily dumps after ``last_day``; or the full dump, if they are too many or one is missing.

        Parameters
        ----------
        last_day : date or None
            ``Archive.last_day``.
        today : date
            In UTC.

        Yields
        ------
        tuple of polars.DataFrame and date
            Each dump in order, and the last day that is complete once it is stored.

        Raises
        ------
        HostcastError
            If a request fails.
        """
        yesterday = today - timedelta(1)
        if last_day and (yesterday - last_day).days <= _MAX_DAILY_FILE_COUNT:
            while last_day < yesterday:
                last_day += timedelta(1)
                if (rows := self._download_dump(f"_{last_day:%Y%m%d}")) is None:
                    if last_day == yesterday:  # not published yet
                        return
                    break
                yield rows, last_day
            else:
                return
        if (rows := self._download_dump("")) is None:
            raise HostcastError("TNS has no tns_public_objects.csv.zip (HTTP 404). The site is unchanged")
        # The day of the dump's last change may be incomplete, so that day's file is still to be downloaded.
        last_modified = str(rows["lastmodified"].max() or today)
        yield rows, min(date.fromisoformat(last_modified[:10]), today) - timedelta(1)

    def _download_dump(self, suffix: str) -> pl.DataFrame | None:
        """Download and read the dump whose name has ``suffix``, or return None on HTTP 404."""
        name = f"tns_public_objects{suffix}.csv.zip"
        url = f"{self._base_url}/system/files/tns_public_objects/{name}"
        try:
            body = self._http.send_request(
                _check_zip_body,
                "POST" if self._api_key else "GET",
                url,
                data=self._api_key and {"api_key": self._api_key},
            )
        except ServiceError as error:
            if error.status == 404:
                return None
            remedy = _REMEDIES.get(error.status, "Try again later")
            raise HostcastError(f"TNS failed to send {name}: {error}. {remedy}; the site is unchanged") from None
        with tempfile.TemporaryDirectory() as temporary_directory:
            path = Path(temporary_directory) / name
            path.write_bytes(body)
            return read_dump(path)


def _check_zip_body(body: bytes) -> bytes:
    """Return ``body`` if it is a zip file. TNS can report an error or a rate limit with HTTP status 200."""
    if not body.startswith(b"PK"):
        is_rate_limited = body.startswith(b"{") and b"429" in body
        raise ServiceError("the response is a page instead of a zip file", wait_seconds=60 * is_rate_limited)
    return body
