"""Write targets as a Keck starlist: a name in columns 1 to 15, and from column 17 the position and its equinox."""

import re
from collections.abc import Iterable
from itertools import count
from pathlib import Path
from typing import Any

import polars as pl

from hostcast.errors import HostcastError
from hostcast.io.atomic_write import write_atomically
from hostcast.io.positions import format_positions, read_positions
from hostcast.io.table_adapters import wrap_table

_NAME_WIDTH = 15
#: The columns that a line's comment holds, if the table has them.
_COMMENT_COLUMNS = ("best_type", "best_class", "predicted_mag", "age_days", "best_time_utc", "min_airmass")


def write_starlist(tables: Iterable[pl.DataFrame], path: Path) -> None:
    """Write one line for each row, atomically.

    Parameters
    ----------
    tables : iterable of polars.DataFrame
        With ``ra`` and ``dec``. A name that does not fit is shortened, and repeated in the line's comment.
    path : Path
        The file.

    Raises
    ------
    HostcastError
        If a row has no position.
    """
    labels: set[str] = set()
    with write_atomically(path) as temporary_path, temporary_path.open("w", encoding="utf-8", newline="\n") as file:
        for table in tables:
            positions = format_positions(*read_positions(wrap_table(table)), separator=" ")
            rows = table.select(pl.selectors.by_name("name", "ra", *_COMMENT_COLUMNS, require_all=False))
            for row, position in zip(rows.iter_rows(named=True), positions, strict=True):
                name = _format_value(row.get("name") or f"target{len(labels) + 1}")
                if position is None:
                    raise HostcastError(f"a starlist needs positions, and {name} has none: choose another format")
                labels.add(label := _choose_label(name, labels))
                notes = {"name": None if label == name else name} | {key: row.get(key) for key in _COMMENT_COLUMNS}
                comment = " ".join(f"{key}={_format_value(value)}" for key, value in notes.items() if value is not None)
                file.write(f"{label:<{_NAME_WIDTH}} {position} 2000.0{' # ' * bool(comment)}{comment}\n")


def _format_value(value: Any) -> str:
    return f"{value:.2f}" if isinstance(value, float) else " ".join(str(value).split())


def _choose_label(name: str, used_labels: set[str]) -> str:
    """Make ``name`` unique, ASCII and short. Its end is kept, since long survey ids share their first digits."""
    stem = re.sub(r"[^ -~]|#", "_", name) or "target"
    # The number of labels is a suffix that is almost always free, so that repeated names take constant time.
    suffixes = (f"_{len(used_labels) + attempt}" if attempt else "" for attempt in count())
    candidates = ((stem + suffix)[-_NAME_WIDTH:].lstrip() for suffix in suffixes)
    return next(label for label in candidates if label not in used_labels)
