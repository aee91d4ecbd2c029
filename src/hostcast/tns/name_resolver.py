"""Resolve names, such as 2023ixf, to the positions and other columns of TNS."""

import re
import tempfile
from pathlib import Path

import polars as pl

from hostcast.errors import HostcastError
from hostcast.io.batches import RowBatch
from hostcast.io.column_aliases import count_known_columns, find_columns
from hostcast.io.table_reader import read_rows, wrap_read_errors
from hostcast.io.value_parsing import as_text, normalize_names
from hostcast.tns.archive import ARCHIVE_NAME, open_archive
from hostcast.tns.client import read_dump


def resolve_names(source: Path, tns: Path) -> RowBatch:
    """Join a list of names to TNS objects, by IAU name or by a survey's internal name.

    Parameters
    ----------
    source : Path
        A name on each line, or a table with a name column. Its columns take precedence over those of TNS.
    tns : Path
        A site directory, an archive or a dump.

    Returns
    -------
    RowBatch
        One row for each of ``source``. An unknown name is a row error.

    Raises
    ------
    HostcastError
        If ``source`` has no name column, or has positions already.
    """
    batch = read_names(source)
    table, columns = batch.table, find_columns(tuple(batch.table.columns))
    if "name" not in columns or "ra" in columns:
        reason = f"the position column {columns['ra']}" if "ra" in columns else "no name column"
        raise HostcastError(f"--tns finds the positions of names, and {source} has {reason}", path=source)
    objects = _read_objects(tns / ARCHIVE_NAME if tns.is_dir() else tns).with_row_index("row")
    aliases = objects.select("row", name=pl.col("internal_names").str.split(",")).explode("name")
    keys = pl.concat([objects.select("row", "name"), aliases]).drop_nulls()
    keys = (
        keys.with_columns(name=normalize_names(keys["name"])).filter(pl.col("name") != "").unique("name", keep="first")
    )
    target_names = normalize_names(as_text(table[columns["name"]])).alias("name").to_frame()
    rows = target_names.join(keys, on="name", how="left", maintain_order="left")["row"]
    tns_columns = find_columns(tuple(objects.columns))
    unused = ["row", "objid", "name", *table.columns, *(tns_columns[role] for role in columns if role in tns_columns)]
    matches = objects.select(pl.all().gather(rows)).drop(unused, strict=False)
    errors = pl.coalesce(batch.row_errors, pl.when(rows.is_null()).then(pl.lit(f"{tns.name} has no such name")))
    return RowBatch(table.hstack(matches), pl.select(errors).to_series())


def read_names(source: Path) -> RowBatch:
    """Read ``source`` as a list of names, which may have a header line, or else as a table. ``-`` is standard input."""
    source = Path("/dev/stdin") if str(source) == "-" else source
    if source.is_fifo():  # a pipe can be read only once
        with tempfile.TemporaryDirectory() as temporary_directory:
            (path := Path(temporary_directory) / "input").write_bytes(source.read_bytes())
            return read_names(path)
    with wrap_read_errors(source):
        if source.suffix.lower() in ("", ".txt", ".csv", ".lis", ".list"):
            lines = [line.strip() for line in source.read_text("utf-8-sig").splitlines()]
            names = [line for line in lines if line and not line.startswith("#")]
            if all(re.fullmatch(r"((SN|AT|TDE|FRB) )?[\w.+-]+", name, re.IGNORECASE) for name in names):
                return RowBatch(pl.DataFrame({"name": names[count_known_columns(names[:1]) :]}, {"name": pl.String}))
    return read_rows(source)


def _read_objects(path: Path) -> pl.DataFrame:
    with path.open("rb") as file:
        if not file.read(16).startswith(b"SQLite"):
            return read_dump(path)
    with open_archive(path, write=False) as archive:
        return archive.read_objects()
