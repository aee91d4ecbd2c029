"""The nightly archive: the current state of each TNS object, and the first prediction made for each."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import date
from pathlib import Path

import polars as pl

from hostcast.errors import HostcastError
from hostcast.tns.client import DUMP_COLUMNS

FORMAT_VERSION = 2
ARCHIVE_NAME = "archive.sqlite"
_APPLICATION_ID = int.from_bytes(b"hcst")
_SCHEMA_VERSION_1 = (
    """CREATE TABLE objects (
        objid TEXT, name_prefix TEXT, name TEXT, ra TEXT, declination TEXT, redshift TEXT, type TEXT,
        discoverydate TEXT, lastmodified TEXT, discoverymag TEXT, source_group TEXT, internal_names TEXT,
        PRIMARY KEY (objid)
    ) WITHOUT ROWID""",
    """CREATE TABLE first_predictions (
        objid TEXT, p_ia REAL, p_ibc REAL, p_ii REAL, p_iin REAL, p_slsn REAL, p_sn REAL,
        best_class TEXT, evidence TEXT, model_version TEXT, type TEXT, lastmodified TEXT,
        PRIMARY KEY (objid)
    ) WITHOUT ROWID""",
    "CREATE TABLE state (key TEXT PRIMARY KEY, value TEXT) WITHOUT ROWID",
)
#: The statements that take each format to the next, from an empty database. Rows of format 1 get null types.
_MIGRATIONS = (
    _SCHEMA_VERSION_1,
    tuple(
        f"ALTER TABLE first_predictions ADD COLUMN {column}"
        for column in ("p_tde REAL", "p_agn REAL", "p_star REAL", "p_nova REAL", "best_type TEXT")
    ),
)
_PREDICTION_SCHEMA = {
    "objid": pl.String,
    **dict.fromkeys(
        ("p_ia", "p_ibc", "p_ii", "p_iin", "p_slsn", "p_sn", "p_tde", "p_agn", "p_star", "p_nova"), pl.Float64
    ),
    **dict.fromkeys(("best_class", "best_type", "evidence", "model_version", "type", "lastmodified"), pl.String),
}


@contextmanager
def open_archive(path: Path, *, write: bool) -> Iterator[Archive]:
    """Open the archive for one transaction, which any exception rolls back.

    Parameters
    ----------
    path : Path
        The SQLite file.
    write : bool
        Whether to take the write lock, and to create or migrate the archive. Without it, only ``read_objects`` is
        valid for every format.

    Yields
    ------
    Archive
        Valid until the context exits.

    Raises
    ------
    HostcastError
        If the file is damaged, locked, not an archive, or in a newer format.
    """
    uri = f"{path.absolute().as_uri()}?mode={'rwc' if write else 'rw'}"
    try:
        with closing(sqlite3.connect(uri, uri=True, isolation_level=None)) as database:
            database.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            _check_format(database, path, write)
            yield Archive(database)
            database.execute("COMMIT")
    except sqlite3.Error as error:
        raise HostcastError(f"cannot use the archive {path}: {error}. Nothing was changed", path=path) from error


def _check_format(database: sqlite3.Connection, path: Path, write: bool) -> None:
    """Verify the application id and version. With ``write``, bring an empty or older database to the current format."""
    application_id, version, table_count = (
        database.execute(query).fetchone()[0]
        for query in ("PRAGMA application_id", "PRAGMA user_version", "SELECT count(*) FROM sqlite_master")
    )
    if write and not table_count:
        database.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
        version = 0
    elif application_id != _APPLICATION_ID:
        raise HostcastError(f"{path} is not a hostcast archive: name another file", path=path)
    elif version > FORMAT_VERSION:
        raise HostcastError(
            f"{path} was written by a newer hostcast, in format {version}: upgrade hostcast to read it", path=path
        )
    if write and version < FORMAT_VERSION:
        for statements in _MIGRATIONS[version:]:
            for statement in statements:
                database.execute(statement)
        database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")


class Archive:
    """The tables of an open archive.

    Parameters
    ----------
    database : sqlite3.Connection
        Inside a transaction.
    """

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    @property
    def last_day(self) -> date | None:
        """The last day whose changes have all been fetched."""
        row = self._database.execute("SELECT value FROM state WHERE key = 'last_day'").fetchone()
        return date.fromisoformat(row[0]) if row else None

    def store_objects(self, objects: pl.DataFrame, last_day: date | None = None) -> None:
        """Insert or update objects. A row never replaces one with a later ``lastmodified``.

        Parameters
        ----------
        objects : polars.DataFrame
            From ``read_dump``.
        last_day : date, optional
            The new value of ``last_day``.
        """
        new_values = ", ".join(f"excluded.{name}" for name in DUMP_COLUMNS)
        self._database.executemany(
            f"INSERT INTO objects ({', '.join(DUMP_COLUMNS)}) VALUES ({', '.join('?' * len(DUMP_COLUMNS))}) "
            "ON CONFLICT (objid) DO UPDATE "
            f"SET ({', '.join(DUMP_COLUMNS)}) = ({new_values}) "
            f"WHERE excluded.lastmodified >= lastmodified AND ({', '.join(DUMP_COLUMNS)}) IS NOT ({new_values})",
            objects.select(DUMP_COLUMNS).iter_rows(),
        )
        if last_day and last_day != self.last_day:
            self._database.execute("REPLACE INTO state VALUES ('last_day', ?)", [last_day.isoformat()])

    def store_first_predictions(self, predictions: pl.DataFrame) -> None:
        """Insert the predictions of the objects that have none yet.

        Parameters
        ----------
        predictions : polars.DataFrame
            The output of ``classify`` for rows of ``read_objects``.
        """
        self._database.executemany(
            f"INSERT OR IGNORE INTO first_predictions ({', '.join(_PREDICTION_SCHEMA)}) "
            f"VALUES ({', '.join('?' * len(_PREDICTION_SCHEMA))})",
            predictions.match_to_schema(
                _PREDICTION_SCHEMA, missing_columns="insert", extra_columns="ignore", float_cast="upcast"
            ).iter_rows(),
        )

    def read_objects(self) -> pl.DataFrame:
        """Read every object, with ``DUMP_COLUMNS`` as text."""
        rows = self._database.execute(f"SELECT {', '.join(DUMP_COLUMNS)} FROM objects").fetchall()
        return pl.DataFrame(rows, dict.fromkeys(DUMP_COLUMNS, pl.String), orient="row")

    def read_first_predictions(self) -> pl.DataFrame:
        """Read every first prediction, with the object's ``type`` and ``lastmodified`` when it was made."""
        return pl.DataFrame(
            self._database.execute(f"SELECT {', '.join(_PREDICTION_SCHEMA)} FROM first_predictions").fetchall(),
            _PREDICTION_SCHEMA,
            orient="row",
        )
