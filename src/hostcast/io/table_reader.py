"""Read a table file of any size, in batches of rows."""

import codecs
import gzip
import json
import logging
import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from hostcast.errors import HostcastError
from hostcast.io.batches import RowBatch, merge_small_batches
from hostcast.io.column_aliases import NO_OVERRIDES, ColumnOverrides
from hostcast.io.column_roles import GALAXIES, TRANSIENTS
from hostcast.io.file_types import BATCH_ROW_COUNT, FileOpener, TableFile, read_prefix
from hostcast.io.snana import get_photometry_path, is_snana_text, read_snana_fits, read_snana_text
from hostcast.io.table_adapters import wrap_table

__all__ = [
    "BATCH_ROW_COUNT",
    "TableFile",
    "as_list",
    "contains_alerts",
    "list_data_files",
    "load_table",
    "open_table",
    "read_rows",
    "read_table",
    "rebatch_rows",
    "slice_rows",
    "wrap_read_errors",
]

_ALERT_JSON = re.compile(rb'"(diaSource|diaSourcesList|lasairData|candidate)"\s*:\s*[{\[]')
_DAMAGED_FILE_ERRORS = (EOFError, zlib.error, zipfile.BadZipFile, gzip.BadGzipFile, lzma.LZMAError)
_logger = logging.getLogger(__name__)


@contextmanager
def wrap_read_errors(path: Path) -> Iterator[None]:
    """Convert the errors of reading a file to one line that names it.

    Parameters
    ----------
    path : Path
        The file.

    Raises
    ------
    HostcastError
        With ``path`` set. An error that has a ``path`` already passes unchanged.
    """
    try:
        yield
    except HostcastError as error:
        if error.path is not None:
            raise
        raise HostcastError(f"{path}: {error}", path=path) from error
    except UnicodeError as error:
        raise HostcastError(
            f"{path} is not text in UTF-8, UTF-16 with a byte-order mark, or Windows-1252 ({error}): save it as "
            "CSV UTF-8, Parquet or FITS",
            path=path,
        ) from error
    except _DAMAGED_FILE_ERRORS as error:
        raise HostcastError(f"{path} is cut short or damaged ({error}): get a fresh copy", path=path) from error
    except (pl.exceptions.PolarsError, json.JSONDecodeError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise HostcastError(
            f"{path} cannot be parsed ({cause}): check that it is not cut short, or save it as CSV", path=path
        ) from error


@contextmanager
def open_table(path: Path, *, galaxies: bool = False, columns: ColumnOverrides = NO_OVERRIDES) -> Iterator[TableFile]:
    """Open a table, identifying its format by its content.

    Parameters
    ----------
    path : Path
        A file of a type that ``FileOpener`` reads, optionally compressed; a pipe; or a directory of SNANA files.
    galaxies : bool
        Whether the rows are galaxies instead of transients, which selects the columns whose units are converted.
    columns : frozendict
        The columns that the user gave roles, whose units are converted too.

    Yields
    ------
    TableFile
        Valid until the context exits.

    Raises
    ------
    HostcastError
        If the file is missing, damaged or in no supported format.
    """
    if not path.exists():
        raise HostcastError(f"{path} does not exist: give a table file", path=path)
    with ExitStack() as stack:
        with wrap_read_errors(path):
            opener = FileOpener(stack, GALAXIES if galaxies else TRANSIENTS, columns)
            table = _open_directory(path, opener) if path.is_dir() else opener.open_file(path)
            if {"SNID", "PTROBS_MIN"} <= set(table.column_names):
                table = _join_snana_photometry(table, path)

        def iterate_row_batches() -> Iterator[RowBatch]:
            with wrap_read_errors(path):
                yield from table.iterate_row_batches()

        yield replace(table, iterate_row_batches=iterate_row_batches)


def read_rows(path: Path, *, galaxies: bool = False) -> RowBatch:
    """Read every row of a table file, with the row errors.

    Parameters
    ----------
    path, galaxies
        As for ``open_table``.

    Returns
    -------
    RowBatch
        ``Classifier.classify`` takes it, and reports its errors as ``invalid_input``.
    """
    with open_table(path, galaxies=galaxies) as table:
        return RowBatch.concatenate(table.iterate_row_batches())


def read_table(path: Path, *, galaxies: bool = False) -> pl.DataFrame:
    """Read the valid rows of a table file, and log a warning if there are others.

    Parameters
    ----------
    path, galaxies
        As for ``open_table``.

    Returns
    -------
    polars.DataFrame
        Without the misaligned rows of a text file, whose cells may be in the wrong columns.
    """
    batch = read_rows(path, galaxies=galaxies)
    if batch.row_errors is not None and len(rows := batch.row_errors.is_not_null().arg_true()):
        error = batch.row_errors[rows[0]]
        _logger.warning("%s: skipped %d of %d rows, first row %d: %s", path, len(rows), len(batch), rows[0] + 1, error)
    return batch.drop_invalid_rows()


def load_table(source: Any, *, galaxies: bool = False) -> pl.DataFrame:
    """Read a file with ``read_table``, or convert a table in memory.

    Parameters
    ----------
    source : path or table
        The file or the table.
    galaxies : bool
        As for ``open_table``.

    Returns
    -------
    polars.DataFrame
        The valid rows.
    """
    if isinstance(source, str | Path):
        return read_table(Path(source), galaxies=galaxies)
    return wrap_table(source).to_polars()


def as_list(sources: Any) -> list[Any]:
    """Normalize an argument that takes any number of tables.

    Parameters
    ----------
    sources : table, path, list, tuple or None
        The argument.

    Returns
    -------
    list
        Empty if ``sources`` is None.
    """
    return list(sources) if isinstance(sources, list | tuple) else [] if sources is None else [sources]


def list_data_files(directory: Path) -> list[Path]:
    """List the tables in a directory.

    Parameters
    ----------
    directory : Path
        Its subdirectories are not searched.

    Returns
    -------
    list of Path
        Sorted. Hidden files, documentation, and the PHOT file of each SNANA HEAD file are excluded.
    """
    files = sorted(path for path in directory.iterdir() if path.is_file() and not path.name.startswith("."))
    photometry_files = {get_photometry_path(path) for path in files if get_photometry_path(path) != path}
    return [
        path
        for path in files
        if path not in photometry_files and not re.search(r"(?i)readme|\.(list|ignore|md)$", path.name)
    ]


def contains_alerts(path: Path) -> bool:
    """Test whether a path holds alerts instead of a table.

    Parameters
    ----------
    path : Path
        A file or a directory.

    Returns
    -------
    bool
        True for Avro, JSON alerts, a tar archive, and a directory that is empty or has Avro or JSON alerts.
    """
    if path.is_dir():
        files = (file for file in path.rglob("*.*") if file.suffix.lower() in (".avro", ".json", ".jsonl", ".ndjson"))
        return any(file.suffix.lower() == ".avro" or contains_alerts(file) for file in files) or not any(path.iterdir())
    if not path.is_file():
        return False
    prefix = read_prefix(path)
    is_rubin = prefix.startswith(b"\0\0\0") and any(prefix[:5])
    is_json = prefix.removeprefix(codecs.BOM_UTF8).lstrip().startswith((b"{", b"[")) and _ALERT_JSON.search(prefix)
    return bool(prefix.startswith(b"Obj\x01") or is_rubin or is_json or tarfile.is_tarfile(path))


def slice_rows(table: pl.DataFrame, max_row_count: int) -> Iterator[pl.DataFrame]:
    """Split a frame without copying it.

    Parameters
    ----------
    table : polars.DataFrame
        The frame.
    max_row_count : int
        The length of every slice but the last.

    Returns
    -------
    iterator of polars.DataFrame
        At least one slice, even if ``table`` is empty.
    """
    return (batch.table for batch in RowBatch(table).split_rows(max_row_count))


def rebatch_rows(tables: Iterable[pl.DataFrame], row_count: int) -> Iterator[pl.DataFrame]:
    """Join consecutive frames into larger ones, as ``merge_small_batches`` does.

    Parameters
    ----------
    tables : iterable of polars.DataFrame
        Consumed lazily.
    row_count : int
        The approximate length of a merged frame, which is shorter if its rows are wide.

    Returns
    -------
    iterator of polars.DataFrame
        The same rows, in order.
    """
    return (batch.table for batch in merge_small_batches(map(RowBatch, tables), row_count))


def _open_directory(directory: Path, opener: FileOpener) -> TableFile:
    files = list_data_files(directory)
    if files and all(get_photometry_path(path) != path for path in files):
        table = pl.concat(map(read_table, files), how="diagonal_relaxed")
        return TableFile.from_batch(RowBatch(table), "SNANA FITS")

    def read_text(path: Path) -> tuple[Path, str]:
        text = opener.read_text(path)
        if not is_snana_text(text.encode()):
            raise HostcastError(
                f"{directory} is a directory, and its {path.name} is not an SNANA file: give a table of transients, "
                "and a directory of their light curves as --light-curves",
                path=directory,
            )
        return path, text

    if not files:
        raise HostcastError(f"{directory} is a directory with no table in it: give a table file", path=directory)
    return TableFile.from_batch(RowBatch(read_snana_text(map(read_text, files))), "SNANA text")


def _join_snana_photometry(head: TableFile, path: Path) -> TableFile:
    table = read_snana_fits(pl.concat(head.iterate_batches()), path)
    notes = [] if "mjd" in table.columns else [f"{path.name} has no PHOT file beside it, and so no light curves."]
    return replace(TableFile.from_batch(RowBatch(table), "SNANA FITS"), notes=notes)
