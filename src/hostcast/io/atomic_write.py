"""Write a file atomically."""

import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import polars as pl

from hostcast.errors import HostcastError


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Provide a temporary file that replaces ``path`` on success and is removed on failure.

    Parameters
    ----------
    path : Path
        The output file. A symbolic link is followed.

    Yields
    ------
    Path
        An empty file in the same directory.

    Raises
    ------
    HostcastError
        If ``path`` cannot be written.
    """
    target = path.resolve()
    if target.exists() and not target.is_file():
        raise HostcastError(f"cannot write {path}: the path exists and is not a regular file")
    temporary_path = target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}.part")
    try:
        mode = target.stat().st_mode & 0o777 | 0o200 if target.exists() else 0o666
        temporary_path.touch(mode, exist_ok=False)
    except OSError as error:
        raise HostcastError(f"cannot write {path}: {error.strerror}. Choose a writable directory") from error
    try:
        with wrap_write_errors(path):
            yield temporary_path
            with temporary_path.open("rb") as file:
                os.fsync(file.fileno())
            temporary_path.replace(target)
    finally:
        temporary_path.unlink(missing_ok=True)


@contextmanager
def wrap_write_errors(path: Path) -> Iterator[None]:
    """Convert operating-system and Polars errors to ``HostcastError``.

    Parameters
    ----------
    path : Path
        The output file, which the message names.
    """
    try:
        yield
    except (OSError, pl.exceptions.PolarsError) as error:
        cause = getattr(error, "strerror", None) or str(error).partition("\n")[0]
        raise HostcastError(f"cannot write {path}: {cause}. Nothing was changed") from error


def check_output(path: Path, input_paths: Iterable[Path]) -> None:
    """Check that writing ``path`` would not overwrite an input.

    Parameters
    ----------
    path : Path
        The output file.
    input_paths : iterable of Path
        The input files.

    Raises
    ------
    HostcastError
        If ``path`` is the same file as one of ``input_paths``.
    """
    if path.exists() and any(source.exists() and path.samefile(source) for source in input_paths):
        raise HostcastError(f"{path} is also an input: choose another name for the output")
