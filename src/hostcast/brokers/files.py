"""Read alerts from a file, a directory or a night's tar archive."""

import io
import lzma
import tarfile
import zlib
from codecs import BOM_UTF8
from collections.abc import Iterator
from gzip import BadGzipFile
from itertools import batched, islice
from pathlib import Path, PurePath
from typing import IO

from hostcast.brokers.adapters.base import Alert
from hostcast.brokers.alert_table import InvalidAlert, build_alert_batch, build_alert_table
from hostcast.brokers.decoding import AlertDecodeError, decode_file, decode_message
from hostcast.errors import HostcastError, require_extra
from hostcast.io.batches import RowBatch
from hostcast.io.table_reader import TableFile, wrap_read_errors

_ALERT_SUFFIXES = (".avro", ".json", ".jsonl", ".ndjson")
_BATCH_ALERT_COUNT = 1024
_PREFIX_BYTES, _CHUNK_BYTES = 256, 1 << 20
_ARCHIVE_ERRORS = (tarfile.TarError, EOFError, BadGzipFile, zlib.error, lzma.LZMAError)


def open_alert_table(path: Path) -> TableFile:
    """Present alerts as a table with one row per alert.

    Parameters
    ----------
    path : Path
        As for ``iterate_alerts``.

    Returns
    -------
    TableFile
        It decodes the alerts as it is read, and does not know its row count.
    """

    def iterate_row_batches() -> Iterator[RowBatch]:
        with require_extra("alerts"), wrap_read_errors(path):
            batches = batched(iterate_alerts(path), _BATCH_ALERT_COUNT, strict=False)
            yield build_alert_batch(next(batches, ()))
            yield from map(build_alert_batch, batches)

    return TableFile(
        column_names=build_alert_table([]).columns, iterate_row_batches=iterate_row_batches, count_rows=lambda: None
    )


def iterate_alerts(path: Path) -> Iterator[Alert | InvalidAlert]:
    """Decode every alert under a path.

    Parameters
    ----------
    path : Path
        An Avro, JSON or JSON lines file, or a directory or tar archive of them.

    Yields
    ------
    Alert or InvalidAlert
        An undecodable line, or file of a directory or archive, yields one ``InvalidAlert``, and raises nothing.

    Raises
    ------
    HostcastError
        If ``path`` itself is a damaged file or archive.
    """
    if path.is_dir():
        for member_path in sorted(path.rglob("*")):
            if _is_alert_name(member_path.name) and member_path.is_file():
                with member_path.open("rb") as file:
                    yield from _decode_member(file, member_path.name)
    elif tarfile.is_tarfile(path):
        yield from _iterate_archive(path)
    else:
        with path.open("rb") as file:
            yield from _decode_file_or_lines(file, path.name)


def _iterate_archive(path: Path) -> Iterator[Alert | InvalidAlert]:
    try:
        with tarfile.open(path) as archive:
            while member := archive.next():
                archive.members.clear()  # type: ignore[attr-defined]  # tarfile caches every member's header
                name = PurePath(member.name).name
                if member.isfile() and _is_alert_name(name) and (file := archive.extractfile(member)):
                    yield from _decode_member(io.BytesIO(file.read()), name)
            _verify_archive_end(archive)
    except _ARCHIVE_ERRORS as error:
        raise HostcastError(f"{path} is cut short or damaged ({error}): get a fresh copy", path=path) from error


def _verify_archive_end(archive: tarfile.TarFile) -> None:
    """Raise unless an end-of-archive block, or the valid end of a compressed stream, follows the last member."""
    file = archive.fileobj
    file.seek(archive.offset)
    block, is_compressed = file.read(tarfile.BLOCKSIZE), not isinstance(file, io.BufferedReader)
    if any(block) or not (is_compressed or len(block) == tarfile.BLOCKSIZE):
        raise tarfile.ReadError("no end-of-archive block")
    while is_compressed and file.read(_CHUNK_BYTES):  # The decompressor verifies its checksum at the end.
        pass


def _is_alert_name(name: str) -> bool:
    return name.lower().endswith(_ALERT_SUFFIXES) and not name.startswith(".")


def _decode_member(file: IO[bytes], name: str) -> Iterator[Alert | InvalidAlert]:
    """Decode one file of a directory or archive, yielding a decode error as an ``InvalidAlert``."""
    try:
        yield from _decode_file_or_lines(file, name)
    except AlertDecodeError as error:
        yield InvalidAlert(name, str(error))


def _decode_file_or_lines(file: IO[bytes], name: str) -> Iterator[Alert | InvalidAlert]:
    """Decode a file. JSON lines are read one at a time, so that an invalid line affects only its own row."""
    if not _is_json_lines(file):
        yield from decode_file(file)
        return
    for line_number, line in enumerate(file, 1):
        try:
            yield from decode_message(line) if line.strip() else ()
        except AlertDecodeError as error:
            yield InvalidAlert(name, f"line {line_number}: {error}")


def _is_json_lines(file: IO[bytes]) -> bool:
    """Test whether the first two non-blank lines each start a JSON object, and rewind ``file``."""
    lines = []
    if file.read(_PREFIX_BYTES).removeprefix(BOM_UTF8).lstrip().startswith(b"{"):
        file.seek(0)
        lines = list(islice(filter(bytes.strip, file), 2))
    file.seek(0)
    return len(lines) == 2 and lines[1].lstrip().startswith(b"{") and not lines[0].rstrip().endswith((b"[", b":", b","))
