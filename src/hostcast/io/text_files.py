"""Rewrite text files that Polars cannot scan: those in other encodings, and CSV with irregular quotes."""

import csv
import re
import shutil
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, islice
from pathlib import Path

import polars as pl
lazy from charset_normalizer import from_bytes

from hostcast.errors import HostcastError

#: Returns the path of a new temporary file, which lasts while its table is open.
type PathFactory = Callable[[], Path]

_CHUNK_BYTES = 1 << 20
#: In order of precedence. The first two need a byte-order mark.
_ENCODINGS = ("utf_32", "utf_16", "utf_8", "cp1252")
_END_MARKER = "end of file"


def _iterate_chunks(path: Path) -> Iterator[bytes]:
    """Yield the file in parts that split no character."""
    with path.open("rb") as file:
        for chunk in iter(partial(file.read, _CHUNK_BYTES), b""):
            yield chunk if b"\0" in chunk else chunk + file.readline(_CHUNK_BYTES)


def contains_bytes(path: Path, *patterns: bytes) -> bool:
    """Test whether the text file ``path`` contains any of ``patterns``, none of which spans lines."""
    return any(pattern in chunk for chunk in _iterate_chunks(path) for pattern in patterns)


def convert_to_utf8(path: Path, create_path: PathFactory) -> Path:
    """Provide a text file as UTF-8 whose lines end in LF or CRLF.

    Parameters
    ----------
    path : Path
        UTF-8, UTF-16 or Windows-1252 text, with any line endings.
    create_path : callable
        Provides the path of the copy.

    Returns
    -------
    Path
        ``path`` itself if it needs no conversion.

    Raises
    ------
    UnicodeError
        If the file is in none of those encodings.
    """
    encoding = "utf_8"
    if sample := next((chunk for chunk in _iterate_chunks(path) if not chunk.isascii()), None):
        matches = from_bytes(sample, threshold=float("inf"), cp_isolation=list(_ENCODINGS))
        if not (encodings := [name for match in matches for name in match.could_be_from_charset]):
            raise UnicodeError(f"the text is in none of {', '.join(_ENCODINGS)}")
        encoding = min(encodings, key=_ENCODINGS.index)
    if encoding == "utf_8" and not re.search(rb"\r[^\n]", next(_iterate_chunks(path), b"")):
        return path
    output_path = create_path()
    with path.open(encoding=encoding) as source, output_path.open("w", encoding="utf-8") as target:
        shutil.copyfileobj(source, target)
    return output_path


def normalize_quotes(path: Path, separator: str, header_line_count: int, create_path: PathFactory) -> Path:
    """Provide a CSV file whose quotes follow RFC 4180. A quote inside a cell, as in ``2" east``, is a character.

    Parameters
    ----------
    path : Path
        UTF-8 text.
    separator : str
        One character.
    header_line_count : int
        The leading lines that are copied unchanged.
    create_path : callable
        Provides the path of the copy.

    Returns
    -------
    Path
        ``path`` itself if every line is regular.

    Raises
    ------
    HostcastError
        If a quoted cell is never closed.
    """
    if not contains_bytes(path, b'"'):
        return path
    escaped = f"\\x{ord(separator):02x}"
    cell = f'(?:"(?:[^"]|"")*"|[^"{escaped}]*)'
    is_regular = pl.col("line").str.contains(f"^{cell}(?:{escaped}{cell})*\r?$")
    lines = pl.scan_lines(path, glob=False).slice(header_line_count)
    if lines.select(is_regular.all()).collect(engine="streaming").item():
        return path
    output_path = create_path()
    with path.open(encoding="utf-8") as source, output_path.open("w", encoding="utf-8", newline="") as target:
        target.writelines(islice(source, header_line_count))
        reader = csv.reader(chain(source, ["\n", _END_MARKER]), delimiter=separator, skipinitialspace=True)
        writer, line_number = csv.writer(target, delimiter=separator, lineterminator="\n"), header_line_count + 1
        try:
            for row in reader:
                if row == [_END_MARKER]:
                    return output_path
                if row and row[-1].endswith(f"\n{_END_MARKER}"):
                    break
                writer.writerow(row)
                line_number = header_line_count + reader.line_num + 1
        except csv.Error:  # The cell exceeds csv.field_size_limit().
            pass
    raise HostcastError(f"line {line_number} opens a quote that is never closed: close it, or remove it")
