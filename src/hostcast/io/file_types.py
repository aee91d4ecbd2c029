"""Identify the type of a table file by its content, and open it with the library that reads that type."""

import gzip
import json
import re
import shutil
import tempfile
import warnings
import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import cached_property
from io import BufferedIOBase
from itertools import count, takewhile
from pathlib import Path
from typing import IO, Any
lazy import bz2
lazy import lzma

import polars as pl
lazy import fastexcel
lazy from astropy.table import Table
lazy from astropy.table.meta import YamlParseError, get_header_from_yaml

from hostcast.errors import HostcastError
from hostcast.io.batches import RowBatch
from hostcast.io.column_aliases import ColumnOverrides, count_known_columns, resolve_columns
from hostcast.io.column_roles import Vocabulary
from hostcast.io.record_formats import find_record_format, flatten_records
from hostcast.io.snana import is_snana_text, read_snana_text
from hostcast.io.starlists import read_starlist
from hostcast.io.text_files import convert_to_utf8, normalize_quotes
from hostcast.io.text_tables import extract_row_errors, find_header, infer_numeric_types, scan_text
lazy from hostcast.io.astropy_tables import UNITS, compute_unit_factor, convert_to_standard_units, to_series
lazy from hostcast.io.json_tables import is_json_lines, read_json, scan_json_lines

BATCH_ROW_COUNT = 32_768
_PREFIX_BYTES = 65_536
#: Upper bound on the size of a file whose type cannot be streamed.
_MAX_IN_MEMORY_BYTES = 500_000_000
_COMPRESSION_MAGIC = (b"\x1f\x8b", *(b"BZh%d" % level for level in range(1, 10)), b"\xfd7zXZ", b"PK\x03\x04")
_XLS_MAGIC, _WORKBOOK_MEMBERS = b"\xd0\xcf\x11\xe0", frozenset({"xl/workbook.xml", "xl/workbook.bin", "content.xml"})
#: The text that identifies each type that Astropy reads, and its name and Astropy format.
_ASTROPY_TEXT_TYPES = frozendict(
    {
        rb"\A(<\?xml|<VOTABLE)": ("VOTable", "votable"),
        rb"(?m)^Byte-by-byte Description of file": ("MRT", "ascii.mrt"),
        rb"(?m)^\s*\\begin\{deluxetable": ("AASTeX", "ascii.aastex"),
        rb"(?m)^[^%#\n]*\\begin\{tabular": ("LaTeX", "ascii.latex"),
        rb"(?mi)^\|.*\|\s*\n\|( *(c|char|d|double|i|int|l|long|r|real|f|float|date) *\|)+\s*$": ("IPAC", "ascii.ipac"),
    }
)
#: Substitutions that reduce LaTeX markup to plain cells.
_LATEX_SUBSTITUTIONS = (
    # Rows of units, and further header rows
    (r"(?s)(\\tablehead\{(?:(?!\\startdata).)*?)\\\\(?:(?!\\startdata).)*(?=\\startdata)", r"\1}\n"),
    (r"(?m)^[ \t]*(\([^)]*\))?[ \t]*&(?!.*\d\.\d).*\\\\[ \t]*$", ""),
    (r"\\(tablenotemark|footnote|label|cite\w*)\{[^}]*\}|\$\^\{?\\?[a-z*]+\}?\$|\\phn|\\phs|\\phd|\\nodata|\$", ""),
    (r"\\(?:text(?:bf|it|rm)?|math(?:rm|it)|emph)\{([^{}]*)\}|\\rm ", r"\1"),
    (r"\\[, ;]|~", " "),
    (r"\\(top|mid|bottom)rule|\\hline", ""),
    (r"\\(?:farcs|fs|fdg)(?![a-z]) ?", "."),
    (r"_\{([^{}]*)\}|\\_", r"_\1"),
    (r"\\(alpha|delta)", r"\1"),
    (r"\\l?dots", "..."),
)


@dataclass(frozen=True, kw_only=True)
class TableFile:
    """An open table, which can be read more than once.

    Attributes
    ----------
    column_names : list of str
    iterate_row_batches : callable
        Returns an iterator of at least one ``RowBatch``.
    count_rows : callable
        Returns the row count, or None if only decoding the file would tell. For text, it counts every line.
    units : dict
        The unit of each column that has one.
    text : polars.LazyFrame or None
        The rows of a text file, whose cells have no types.
    file_type : str
        Such as ``Parquet``, for display.
    notes : list of str
        Sentences on what was not read, or was assumed.
    read_settings : callable
        Returns the options that an output of hostcast stores in its header, or an empty dict.
    """

    column_names: list[str]
    iterate_row_batches: Callable[[], Iterator[RowBatch]]
    count_rows: Callable[[], int | None]
    units: dict[str, str] = field(default_factory=dict)
    text: pl.LazyFrame | None = None
    file_type: str = "alerts"
    notes: list[str] = field(default_factory=list)
    read_settings: Callable[[], dict[str, Any]] = dict

    @classmethod
    def from_batch(cls, batch: RowBatch, file_type: str = "rows") -> TableFile:
        """Present the rows of ``batch``, which were read from a file of ``file_type``, as a file."""
        return cls(
            column_names=batch.table.columns,
            iterate_row_batches=lambda: batch.split_rows(BATCH_ROW_COUNT),
            count_rows=batch.__len__,
            file_type=file_type,
        )

    def count_rows_beyond(self, limit: int) -> int:
        """Return the row count if ``count_rows`` shows that it exceeds ``limit``, and otherwise 0.

        Text of up to ``2 * limit`` lines is parsed, since some lines are not rows. For longer text, lines are counted.
        """
        if (row_count := self.count_rows() or 0) <= limit:
            return 0
        if self.text is not None and row_count <= 2 * limit:
            row_count = self.text.select(pl.len()).collect(engine="streaming").item()
        return row_count if row_count > limit else 0

    def iterate_batches(self) -> Iterator[pl.DataFrame]:
        """Iterate over at least one frame. Rows that have errors are included, and the errors are discarded."""
        return (batch.table for batch in self.iterate_row_batches())

    def infer_numeric_types(self, names: list[str]) -> dict[str, pl.DataType]:
        """Find the columns of a text file that can be cast to numbers without loss.

        Parameters
        ----------
        names : list of str
            The columns to test.

        Returns
        -------
        dict
            Maps each such column to its type. Empty if the format has types of its own.
        """
        return {} if self.text is None else infer_numeric_types(self.text, names)


def read_prefix(path: Path) -> bytes:
    """Read the first bytes of ``path``, which identify its type."""
    with path.open("rb") as file:
        return file.read(_PREFIX_BYTES)


@dataclass(frozen=True)
class FileOpener:
    """Opens Parquet, FITS, workbooks, VOTable, MRT, IPAC, LaTeX, JSON, SNANA text, starlists, ECSV and other text.

    Attributes
    ----------
    stack : ExitStack
        Deletes the temporary files.
    vocabulary, overrides
        As for ``resolve_columns``. They select the columns whose units are converted.
    """

    stack: ExitStack
    vocabulary: Vocabulary
    overrides: ColumnOverrides

    @cached_property
    def _temporary_paths(self) -> Iterator[Path]:
        directory = Path(self.stack.enter_context(tempfile.TemporaryDirectory()))
        return (directory / f"table{number}" for number in count())

    def _create_path(self) -> Path:
        return next(self._temporary_paths)

    def read_text(self, path: Path) -> str:
        """Read the text file ``path``, which may be compressed."""
        return convert_to_utf8(self._unpack_file(path), self._create_path).read_text("utf-8-sig")

    def open_file(self, path: Path) -> TableFile:
        """Open the file or pipe ``path``, which may be compressed."""
        path = self._unpack_file(path)
        prefix = read_prefix(path)
        if prefix.startswith(b"PAR1"):
            table = _wrap_lazy_frame(pl.scan_parquet(path, glob=False, hive_partitioning=False), "Parquet")
            return replace(
                table, read_settings=lambda: json.loads(pl.read_parquet_metadata(path).get("hostcast", "{}"))
            )
        if prefix.startswith(b"SIMPLE  ="):
            return self._open_with_astropy(path, "FITS", format="fits", memmap=True, unit_parse_strict="silent")
        if prefix.startswith((b"PK\x03\x04", _XLS_MAGIC)):
            return self._open_workbook(path)
        return self._open_text(convert_to_utf8(path, self._create_path))

    def _unpack_file(self, path: Path) -> Path:
        """Return ``path``, or a temporary copy if it is a pipe or is compressed."""
        prefix = read_prefix(path) if path.is_file() else b""
        if path.is_file() and not prefix.startswith(_COMPRESSION_MAGIC):
            return path
        with ExitStack() as stack:
            if not (source := _open_stream(path, prefix, stack)):
                return path
            with (output_path := self._create_path()).open("wb") as target:
                shutil.copyfileobj(source, target)
        return output_path if prefix else self._unpack_file(output_path)

    def _open_text(self, path: Path) -> TableFile:
        prefix = read_prefix(path).removeprefix(b"\xef\xbb\xbf").lstrip()
        if prefix.lower().startswith((b"<!doctype html", b"<html")):
            raise HostcastError("the file is a web page, perhaps an error saved by a download: fetch the table again")
        if re.match(rb'\{|\[\s*[\[{\]"\d]', prefix):
            if is_json_lines(path):
                return _wrap_lazy_frame(scan_json_lines(path, self._create_path), "JSON lines")
            _check_size(path, "JSON")
            table, file_type = read_json(path)
            return _wrap_lazy_frame(table.lazy(), file_type)
        if is_snana_text(prefix):
            return TableFile.from_batch(RowBatch(read_snana_text([(path, path.read_text("utf-8-sig"))])), "SNANA text")
        for pattern, (file_type, file_format) in _ASTROPY_TEXT_TYPES.items():
            if re.search(pattern, prefix):
                _check_size(path, file_type)
                return self._open_astropy_text(path, file_type, file_format)
        return self._open_delimited_text(path, "ECSV" if prefix.startswith(b"# %ECSV") else "text")

    def _open_astropy_text(self, path: Path, file_type: str, file_format: str) -> TableFile:
        if file_format == "votable":
            return self._open_with_astropy(path, file_type, format=file_format, use_names_over_ids=True)
        text, options = path.read_text("utf-8-sig"), dict[str, Any](guess=False)
        if file_type in ("LaTeX", "AASTeX"):
            for pattern, replacement in _LATEX_SUBSTITUTIONS:
                text = re.sub(pattern, replacement, text)
            options["converters"] = {"*": str}
        return self._open_with_astropy(text.splitlines(), file_type, format=file_format, **options)

    def _open_with_astropy(self, source: Path | list[str], file_type: str, **options: Any) -> TableFile:
        try:
            with warnings.catch_warnings(action="ignore"):
                table = Table.read(source, **options)
        except (ValueError, TypeError, OSError, IndexError) as error:
            cause = str(error).strip().partition("\n")[0]
            raise HostcastError(
                f"no {file_type} table can be read ({cause}): check that the file is not cut short, or save it as CSV"
            ) from error

        def convert_rows(start: int, stop: int) -> Table:
            return convert_to_standard_units(table[start:stop], self.vocabulary, self.overrides)

        def iterate_row_batches() -> Iterator[RowBatch]:
            for start in range(0, max(len(table), 1), BATCH_ROW_COUNT):
                part = convert_rows(start, start + BATCH_ROW_COUNT)
                yield RowBatch(pl.DataFrame({name: to_series(part[name]) for name in part.colnames}))

        empty = convert_rows(0, 0)
        return TableFile(
            column_names=empty.colnames,
            iterate_row_batches=iterate_row_batches,
            count_rows=table.__len__,
            units={name: str(empty[name].unit) for name in empty.colnames if getattr(empty[name], "unit", None)},
            file_type=file_type,
            read_settings=lambda: json.loads(table.meta.get("HOSTCAST", "{}")),
        )

    def _open_workbook(self, path: Path) -> TableFile:
        """Open the first of the sheets that have the most known column names, as text."""
        _check_size(path, "workbook")
        try:
            workbook = fastexcel.read_excel(path.read_bytes())
            sheets = {
                name: workbook.load_sheet(name, header_row=None, dtypes="string").to_polars()
                for name in workbook.sheet_names
            }
        except fastexcel.FastExcelError as error:
            cause = str(error).strip().partition("\n")[0]
            raise HostcastError(f"the workbook cannot be read ({cause}): save the sheet as CSV") from error
        scores = {
            name: max((count_known_columns(filter(None, row)) for row in sheet.head(100).iter_rows()), default=0)
            for name, sheet in sheets.items()
        }
        best_name = max(scores, key=scores.__getitem__)
        # A spreadsheet stores a typed 14:03:38.56 as a time of day.
        cells = sheets[best_name].select(pl.all().str.replace(r"^1899-12-3[01] ", ""))
        cells.write_csv(text_path := self._create_path(), include_header=False)
        other_names = [name for name, score in scores.items() if score > 1 and name != best_name]
        notes = [f"Read the sheet {best_name}, and not {', '.join(other_names)}."] if other_names else []
        return replace(self._open_delimited_text(text_path, "workbook"), notes=notes)

    def _open_delimited_text(self, path: Path, file_type: str) -> TableFile:
        header = find_header(path)
        if header.is_starlist:
            return TableFile.from_batch(read_starlist(path, header.line_count), "starlist")
        ecsv_header = _read_ecsv_header(path) if file_type == "ECSV" else {}
        units = {column["name"]: column["unit"] for column in ecsv_header.get("datatype", ()) if "unit" in column}
        if header.separator != " ":
            path = normalize_quotes(path, header.separator, header.line_count, self._create_path)
        rows, units = self._convert_text_units(scan_text(path, header), header.names, units or header.units)
        return TableFile(
            column_names=rows.collect_schema().names()[:-1],
            iterate_row_batches=lambda: map(extract_row_errors, _collect_batches(rows)),
            count_rows=lambda: pl.scan_lines(path, glob=False).select(pl.len()).collect().item(),
            units=units,
            text=rows,
            file_type=file_type,
            read_settings=lambda: dict(ecsv_header.get("meta", {})).get("hostcast", {}),
        )

    def _convert_text_units(
        self, rows: pl.LazyFrame, names: list[str], units: dict[str, str]
    ) -> tuple[pl.LazyFrame, dict[str, str]]:
        """Rescale known columns to the standard units. They stay text, so that an unparsable cell can be reported."""
        if not units:
            return rows, units
        for role, name in resolve_columns(tuple(names), self.vocabulary, self.overrides).columns.items():
            factor = compute_unit_factor(role, name, units.get(name, ""))
            if abs(factor - 1) > 1e-12:
                number = pl.col(name).str.strip_chars().cast(pl.Float64, strict=False) * factor
                rows = rows.with_columns(number.cast(pl.String).fill_null(pl.col(name)))
                units = units | {name: UNITS[role]}
        return rows, units


def _open_stream(path: Path, prefix: bytes, stack: ExitStack) -> IO[bytes] | BufferedIOBase | None:
    """Open a pipe, or the content of a compressed file that starts with ``prefix``. Return None for a workbook."""
    if prefix.startswith(b"PK"):
        archive = stack.enter_context(zipfile.ZipFile(path))
        members = [name for name in archive.namelist() if not name.endswith("/") and "__MACOSX" not in name]
        if not _WORKBOOK_MEMBERS.isdisjoint(members):
            return None
        if len(members) != 1:
            raise HostcastError(f"the file is an archive of {len(members)} files: extract the table")
        return stack.enter_context(archive.open(members[0]))
    if prefix.startswith(b"\x1f"):
        return stack.enter_context(gzip.GzipFile(path))
    if prefix:
        return stack.enter_context(bz2.BZ2File(path) if prefix.startswith(b"BZ") else lzma.LZMAFile(path))
    return stack.enter_context(path.open("rb"))


def _check_size(path: Path, file_type: str) -> None:
    if (size := path.stat().st_size) > _MAX_IN_MEMORY_BYTES:
        raise HostcastError(
            f"the file has {size // 10**6} MB, and a {file_type} file is read into memory, up to "
            f"{_MAX_IN_MEMORY_BYTES // 10**6} MB: use Parquet or FITS"
        )


def _wrap_lazy_frame(rows: pl.LazyFrame, file_type: str) -> TableFile:
    schema = rows.collect_schema()
    if record_format := find_record_format([name for name, dtype in schema.items() if dtype.is_nested()], schema):
        rows, file_type = flatten_records(rows, record_format), record_format.name
    return TableFile(
        column_names=rows.collect_schema().names(),
        iterate_row_batches=lambda: map(RowBatch, _collect_batches(rows)),
        count_rows=lambda: rows.select(pl.len()).collect().item(),
        file_type=file_type,
    )


def _collect_batches(rows: pl.LazyFrame) -> Iterator[pl.DataFrame]:
    """Yield at least one frame. The streaming engine's read-ahead is bounded, even if the consumer is slow."""
    batches = rows.collect_batches(chunk_size=BATCH_ROW_COUNT, engine="streaming")
    first = next(batches, None)
    yield pl.DataFrame(schema=rows.collect_schema()) if first is None else first
    yield from batches


def _read_ecsv_header(path: Path) -> dict[str, Any]:
    with path.open(encoding="utf-8-sig") as file:
        lines = [line[2:].rstrip() for line in takewhile(lambda line: line.startswith("#"), file)]
    try:
        return dict(get_header_from_yaml(lines[1:]))
    except (YamlParseError, TypeError) as error:
        raise HostcastError("the ECSV header is not valid YAML: correct it, or get a fresh copy") from error
