"""Write batches of rows to a table file atomically."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import IO, Any

import polars as pl
import polars.selectors as cs
from polars.io.plugins import register_io_source

from hostcast.errors import HostcastError
from hostcast.io.atomic_write import write_atomically
from hostcast.io.text_tables import FORMULA
lazy from hostcast.io.fits_ecsv import write_ecsv, write_fits


@dataclass(frozen=True)
class TableMetadata:
    """The information that a file stores in addition to its rows, where the format supports it.

    Attributes
    ----------
    metadata : mapping
        The JSON-serializable settings that produced the rows.
    units : mapping of str to str
        The unit of each column, by name.
    """

    metadata: Mapping[str, Any] = field(default_factory=dict)
    units: Mapping[str, str] = field(default_factory=dict)


type Batches = Iterable[pl.DataFrame]
type Writer = Callable[[Batches, Path, TableMetadata], None]


def get_writer(path: Path) -> Writer:
    """Get the writer for the format of a file name.

    Parameters
    ----------
    path : Path
        The output file, whose suffix selects the format.

    Returns
    -------
    callable
        Takes the arguments of ``write_table``, and is not atomic.

    Raises
    ------
    HostcastError
        If the suffix is not supported.
    """
    if path.suffix.lower() not in _WRITERS:
        raise HostcastError(
            f"cannot infer a format from the file name {path}: use the suffix {', '.join(_WRITERS)}, .starlist or .html"
        )
    return _WRITERS[path.suffix.lower()]


def write_table(batches: Batches, path: Path, table_metadata: TableMetadata) -> None:
    """Write ``batches`` to one file atomically.

    Parameters
    ----------
    batches : iterable of polars.DataFrame
        At least one, all with the same schema.
    path : Path
        The output file, whose suffix selects the format.
    table_metadata : TableMetadata
        Not stored in CSV or JSON Lines.

    Raises
    ------
    HostcastError
        If the suffix is not supported, or ``path`` cannot be written.
    """
    write = get_writer(path)
    with write_atomically(path) as temporary_path:
        write(batches, temporary_path, table_metadata)


def flatten_cells(batch: pl.DataFrame) -> pl.DataFrame:
    """Convert the types in ``batch`` that text formats and FITS lack to strings, and nested types to JSON."""
    return batch.with_columns(
        *(
            pl.when(pl.col(name).is_not_null())
            .then(pl.struct(v=name).struct.json_encode().str.slice(5).str.head(-1))
            .alias(name)
            for name, dtype in batch.schema.items()
            if dtype.is_nested()
        ),
        cs.binary().bin.encode("hex"),
        cs.duration().dt.to_string(),
        cs.by_dtype(pl.Null).cast(pl.String),
    )


def write_csv(batches: Batches, file: IO[bytes]) -> None:
    """Write ``batches`` as CSV.

    A string that a spreadsheet would evaluate as a formula is prefixed with an apostrophe, which hostcast strips
    when it reads the file.

    Parameters
    ----------
    batches : iterable of polars.DataFrame
        At least one, all with the same schema.
    file : binary file
        Open for writing.
    """
    for index, batch in enumerate(batches):
        batch = flatten_cells(batch)
        has_formula = batch.select(cs.string().str.contains(f"^(?:{FORMULA})").any())
        escaped = [pl.col(column.name).str.replace(f"^({FORMULA})", "'${1}") for column in has_formula if column.item()]
        # Polars would write an empty string as a pair of quotes.
        empty_as_null = (cs.by_name("message", "flags", require_all=False) & cs.string()).replace("", None)
        batch.with_columns(escaped).with_columns(empty_as_null).write_csv(file, include_header=index == 0)


def _write_csv_file(batches: Batches, path: Path, table_metadata: TableMetadata) -> None:
    with path.open("wb") as file:
        write_csv(batches, file)


def _write_jsonl_file(batches: Batches, path: Path, table_metadata: TableMetadata) -> None:
    with path.open("wb") as file:
        for batch in batches:
            batch.with_columns(cs.binary().bin.encode("hex")).write_ndjson(file)


def _write_parquet_file(batches: Batches, path: Path, table_metadata: TableMetadata) -> None:
    remaining = iter(batches)
    first = next(remaining)
    errors: list[BaseException] = []

    def iterate_batches(*_: object) -> Iterator[pl.DataFrame]:
        try:
            yield from chain([first], remaining)
        except BaseException as error:  # Re-raised below, since Polars would wrap it in its own type.
            errors.append(error)

    register_io_source(iterate_batches, schema=first.schema).sink_parquet(
        path, compression="lz4", statistics=False, metadata={"hostcast": json.dumps(table_metadata.metadata)}
    )
    if errors:
        raise errors[0]


def _write_ecsv_file(batches: Batches, path: Path, table_metadata: TableMetadata) -> None:
    write_ecsv(map(flatten_cells, batches), path, table_metadata.metadata, table_metadata.units)


def _write_fits_file(batches: Batches, path: Path, table_metadata: TableMetadata) -> None:
    write_fits(map(flatten_cells, batches), path, table_metadata.metadata, table_metadata.units)


_WRITERS: Mapping[str, Writer] = frozendict(
    {
        ".csv": _write_csv_file,
        ".parquet": _write_parquet_file,
        ".fits": _write_fits_file,
        ".ecsv": _write_ecsv_file,
        ".jsonl": _write_jsonl_file,
    }
)
