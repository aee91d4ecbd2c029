"""Write ECSV and FITS in bounded memory: Astropy writes the header, and the rows follow in batches."""

import io
import json
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np
import polars as pl
import polars.selectors as cs
from astropy import units
from astropy.io import fits

from hostcast.io.astropy_tables import UNITS, to_table
from hostcast.numerics.arrays import Array

_FITS_RECORD_BYTES = 2880
_NULL_INTEGER = np.iinfo(np.int64).min


def write_ecsv(
    batches: Iterable[pl.DataFrame], path: Path, metadata: Mapping[str, Any], column_units: Mapping[str, str]
) -> None:
    """Write ``batches`` as one comma-delimited ECSV table.

    Parameters
    ----------
    batches : iterable of polars.DataFrame
        At least one, all with the same schema and no nested column.
    path : Path
        The output file.
    metadata : mapping
        Stored in the header under the key ``hostcast``.
    column_units : mapping of str to str
        The units of columns that are not in ``UNITS``, by name.
    """
    with path.open("wb") as file:
        for index, batch in enumerate(batches):
            batch = batch.with_columns((~(cs.integer() | cs.float() | cs.boolean())).cast(pl.String))
            if index == 0:
                header = io.StringIO()
                table = to_table(batch.clear(), {**column_units, **UNITS})
                table.meta["hostcast"] = dict(metadata)
                table.write(header, format="ascii.ecsv", delimiter=",")
                file.write(header.getvalue().encode())
            # An unquoted first cell that starts with "#" would be parsed as a comment.
            needs_quotes = batch.to_series().cast(pl.String).str.contains(r"^\s*#").any()
            batch.with_columns(cs.boolean().cast(pl.String).str.to_titlecase()).write_csv(
                file, include_header=False, quote_style="non_numeric" if needs_quotes else "necessary"
            )


def write_fits(
    batches: Iterable[pl.DataFrame], path: Path, metadata: Mapping[str, Any], column_units: Mapping[str, str]
) -> None:
    """Write ``batches`` as one FITS binary table.

    The header needs the maximum width of each string column, so the batches are spooled to a temporary file first.

    Parameters
    ----------
    batches : iterable of polars.DataFrame
        At least one, all with the same schema and no nested column.
    path : Path
        The output file.
    metadata : mapping
        Stored as JSON in the header keyword ``HOSTCAST``.
    column_units : mapping of str to str
        The units of columns that are not in ``UNITS``, by name.
    """
    widths: dict[str, int] = {}
    batch_sizes, row_count = [], 0
    with tempfile.TemporaryFile(dir=path.parent) as spool:
        for batch in batches:
            batch = batch.with_columns(
                (~(cs.integer() | cs.float() | cs.boolean()) | cs.by_dtype(pl.UInt64)).cast(pl.String)
            )
            for name, width in batch.select(cs.string().str.len_bytes().max()).to_dicts()[0].items():
                widths[name] = max(widths.get(name, 1), width or 0)
            batch_sizes.append(spool.write(batch.write_ipc(None).getbuffer()))
            row_count += len(batch)
        columns = fits.ColDefs(
            [_create_fits_column(series, widths, {**column_units, **UNITS}.get(series.name)) for series in batch]
        )
        header = fits.BinTableHDU.from_columns(columns, nrows=0).header
        header["NAXIS2"], header["HOSTCAST"] = row_count, json.dumps(metadata)
        spool.seek(0)
        with path.open("wb") as file:
            file.write((fits.PrimaryHDU().header.tostring() + header.tostring()).encode())
            for size in batch_sizes:
                _write_records(pl.read_ipc(spool.read(size)), columns.dtype.newbyteorder(">"), file)
            file.write(bytes(-file.tell() % _FITS_RECORD_BYTES))


def _create_fits_column(series: pl.Series, widths: Mapping[str, int], unit: str | None) -> fits.Column:
    """Define the FITS column for ``series``. ``widths`` has the byte width of each string column."""
    name = series.name.encode("ascii", "backslashreplace").decode()[:68]
    if series.name in widths:
        return fits.Column(name, f"{widths[series.name]}A")
    if series.dtype == pl.Boolean:
        return fits.Column(name, "L")
    unit_name = unit and str(units.Unit(unit, parse_strict="silent")).encode("ascii", "ignore").decode()
    if series.dtype.is_integer():
        return fits.Column(name, "K", unit_name, null=_NULL_INTEGER)
    return fits.Column(name, "E" if series.dtype == pl.Float32 else "D", unit_name)


def _write_records(batch: pl.DataFrame, record_type: np.dtype[Any], file: IO[bytes]) -> None:
    records = np.empty(len(batch), record_type)
    for name, series in zip(record_type.names or (), batch, strict=True):
        if series.dtype == pl.String:
            records[name] = _encode_fixed_width(series, record_type[name].itemsize)
        elif series.dtype == pl.Boolean:
            records[name] = series.replace_strict({True: ord("T"), False: ord("F")}, default=0).to_numpy()
        elif series.dtype.is_integer():
            records[name] = series.cast(pl.Int64).fill_null(_NULL_INTEGER).to_numpy()
        else:
            records[name] = series.to_numpy()
    file.write(records.data)


def _encode_fixed_width(text: pl.Series, width: int) -> Array:
    """Encode ``text`` as NUL-padded strings of ``width`` bytes, without a Python object per cell."""
    text = text.fill_null("")
    lengths = text.str.len_bytes().to_numpy()
    cells = np.zeros((len(text), width), np.uint8)
    cells[np.arange(width) < lengths[:, None]] = np.frombuffer(text.str.join("").item().encode(), np.uint8)
    return cells.view(f"S{width}")[:, 0]
