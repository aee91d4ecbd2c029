"""The input of a command that has ``--fetch-light-curves``."""

import sys
from pathlib import Path
from typing import Any

from hostcast.inputs.fetching import fetch_for_table
from hostcast.inputs.light_curves import LightCurves
from hostcast.io.table_reader import TableFile
from hostcast.tns.name_resolver import read_names, resolve_names


def fetch_input(source: Path, tns: Path | None, light_curves: Any) -> tuple[TableFile, LightCurves]:
    """Read names, fetch their positions and photometry, and print a summary to standard error.

    Parameters
    ----------
    source : Path
        A list of names or a table. The path ``-`` is standard input.
    tns : Path or None
        Where to look the names up first.
    light_curves : object or None
        The value of ``--light-curves``, which must be None.

    Returns
    -------
    table : TableFile
    light_curves : LightCurves
    """
    fetched = fetch_for_table(resolve_names(source, tns) if tns else read_names(source), light_curves)
    print(fetched, file=sys.stderr)
    return TableFile.from_batch(fetched.rows), LightCurves(fetched.photometry)
