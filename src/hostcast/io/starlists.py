"""Read telescope starlists: a name, a sexagesimal position, an equinox, and optional ``key=value`` words."""

import re
from pathlib import Path

import polars as pl

from hostcast.io.batches import RowBatch

_ANGLE = r"\d{1,2}[ :]+\d{1,2}[ :]+\d{1,2}(?:\.\d*)?"
_LINE = (
    rf"^\s*(?P<name>\S.*?)\s+(?P<ra>{_ANGLE})\s+(?P<dec>[+−-]?\s?{_ANGLE})"
    r"(?:\s+[JB]?(?P<equinox>(?:19|20)\d\d(?:\.\d*)?)(?:\s+(?P<comment>.*?))?)?\s*$"
)
_REDSHIFT = r"(?i)\b(?:z|redshift)\s*=\s*([\d.]+)"
_MAX_LINE_LENGTH = 1000


def is_starlist(data_lines: list[str]) -> bool:
    """Test whether most of ``data_lines``, a file's first lines without its header and comments, are targets."""
    lines = data_lines[:20]
    return sum(bool(re.match(_LINE, line[:_MAX_LINE_LENGTH].expandtabs())) for line in lines) > len(lines) / 2


def read_starlist(path: Path, header_line_count: int) -> RowBatch:
    """Read a starlist.

    Parameters
    ----------
    path : Path
        UTF-8 text.
    header_line_count : int
        The leading lines to skip.

    Returns
    -------
    RowBatch
        ``name``, ``ra``, ``dec``, ``comment``, and ``redshift`` if a comment has ``z=``. A line that cannot be parsed,
        or whose equinox is not 2000, is a row error.
    """
    lines = [line.expandtabs() for line in path.read_text("utf-8-sig").splitlines()[header_line_count:]]
    text = pl.Series([line for line in lines if line.strip() and not line.lstrip().startswith("#")], dtype=pl.String)
    rows = text.str.extract_groups(_LINE).struct.unnest()
    errors = (
        pl.when(pl.col("ra").is_null())
        .then(pl.lit("the line is not a starlist's: name, hh mm ss, dd mm ss, equinox"))
        .when(pl.col("equinox").cast(pl.Float64) != 2000)
        .then(pl.format("the equinox is {}: give J2000 positions", "equinox"))
    )
    redshift = rows["comment"].str.extract(_REDSHIFT).alias("redshift")
    table = rows.drop("equinox").with_columns(pl.col("name").fill_null(text), *[redshift] * (redshift.count() > 0))
    return RowBatch(table, rows.select(errors).to_series())
