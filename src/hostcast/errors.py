"""The one exception that hostcast raises for errors that a user can correct."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class HostcastError(ValueError):
    """An invalid input, option or file.

    Parameters
    ----------
    message : str
        Names the cause and the remedy.
    path : Path, optional
        The file that ``message`` already names. Without it, ``wrap_read_errors`` prefixes the file being read.
    """

    def __init__(self, message: str, *, path: Path | None = None) -> None:
        super().__init__(message)
        self.path = path


@contextmanager
def require_extra(extra: str) -> Iterator[None]:
    """Convert a failed import into an error that says what to install.

    Use it as a context manager or a decorator, around the first use of a lazily imported name.

    Parameters
    ----------
    extra : str
        The optional dependency group that provides the library.

    Raises
    ------
    HostcastError
        If the wrapped code raises ``ModuleNotFoundError``.
    """
    try:
        yield
    except ModuleNotFoundError as error:
        raise HostcastError(
            f"missing dependency: this needs {error.name}, from the '{extra}' extra: "
            f"run  pip install '.[{extra}]'  in a clone of hostcast"
        ) from error
