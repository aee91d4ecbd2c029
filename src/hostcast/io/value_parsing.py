"""Parse numbers, Booleans and angles from columns of any type, in their common text formats."""

import numpy as np
import polars as pl

from hostcast.numerics.arrays import Array

type Column = pl.Series | Array

_NULL_STRINGS = (
    *("", "-", "--", "---", "—", ".", "...", "…", "?", "nan", "na", "n/a", "n.a.", "#n/a", "null", "none", "<na>"),
    *("masked", "unknown", "indef", "\\n"),
)
#: Digit groups that no decimal comma explains: 1,234.5 and 1,234,567; 1.234,5 and 1.234.567; 1 234,5 and 1'234.5.
_COMMA_GROUPS = r"^[+-]?[1-9]\d{0,2}((,\d{3})+\.\d*|(,\d{3}){2,})$"
_POINT_GROUPS = r"^[+-]?[1-9]\d{0,2}((\.\d{3})+,\d*|(\.\d{3}){2,})$"
_SPACE_GROUPS = r"^[+-]?[1-9]\d{0,2}([\s'’]\d{3})+([.,]\d*)?$"
_ONE_COMMA_GROUP = r"^[+-]?[1-9]\d{0,2},\d{3}$"
_SEPARATOR = r"\s*[:hd°m'′’\s]\s*"
_SEXAGESIMAL = (
    rf"^(?<sign>[+-]?)\s*(?<integer>\d{{1,3}})(?<unit>{_SEPARATOR})(?<minutes>\d{{1,2}}(?:\.\d*)?)"
    rf"(?:{_SEPARATOR}(?<seconds>\d{{1,2}}(?:\.\d*)?))?\s*(?:[sm\"″”'′]|'')?$"
)
#: ZTF's ``isdiffpos`` is -1 for a negative subtraction in some exports.
_BOOLEANS = frozendict(
    dict.fromkeys(("1", "1.0", "t", "true", "y", "yes"), True)
    | dict.fromkeys(("0", "0.0", "-1", "f", "false", "n", "no"), False)
)
_ASCII_CHARACTERS = dict(zip("−–－＋．：０１２３４５６７８９", "---+.:0123456789", strict=True))  # noqa: RUF001
_NO_ROWS = np.zeros(0, np.intp)


def as_text(column: Column) -> pl.Series:
    """Convert a column to strings.

    Parameters
    ----------
    column : polars.Series or ndarray, shape (row_count,)
        Values of any type.

    Returns
    -------
    polars.Series
        Null where ``column`` is null, None or NaN.
    """
    if isinstance(column, pl.Series):
        if column.dtype == pl.String:
            return column
        return (column.fill_nan(None) if column.dtype.is_float() else column).cast(pl.String)
    if column.dtype.kind == "O":
        # pandas represents a missing string as NaN, the only value that is unequal to itself.
        return pl.Series([None if item is None or item != item else str(item) for item in column], dtype=pl.String)
    if column.dtype.kind == "S":
        return pl.Series(column.tolist(), dtype=pl.Binary).cast(pl.String)
    return as_text(pl.Series(column))


def normalize_names(names: pl.Series) -> pl.Series:
    """Normalize transient names for matching, so that SN 2023ixf, AT2023ixf and 2023ixf are equal.

    Parameters
    ----------
    names : polars.Series of str
        The names as given.

    Returns
    -------
    polars.Series of str
        In lower case, without surrounding whitespace or an IAU prefix.
    """
    stripped = pl.first().str.replace_all("\N{NO-BREAK SPACE}", " ", literal=True).str.strip_chars()
    normalized = stripped.str.to_lowercase().str.replace(r"^(sn|at|tde|frb)[ _]?(\d{4,8}[a-z]+)$", "${2}")
    return names.to_frame().select(normalized).to_series()  # one query, since each has a fixed overhead


def as_polars(column: Column) -> pl.Series:
    """Convert a column to Polars.

    Parameters
    ----------
    column : polars.Series or ndarray, shape (row_count,)
        Values of any type.

    Returns
    -------
    polars.Series
        NaN in an array becomes null. An object array becomes lists, structs or strings, according to its first 100
        items.
    """
    if isinstance(column, pl.Series):
        return column
    if column.dtype.kind == "O" and any(isinstance(item, list | np.ndarray) for item in column[:100]):
        return pl.Series([np.asarray(item).tolist() if np.ndim(item) else None for item in column], strict=False)
    if column.dtype.kind == "O" and any(isinstance(item, dict) for item in column[:100]):
        return pl.Series([item if isinstance(item, dict) else None for item in column], strict=False)
    return as_text(column) if column.dtype.kind in "OS" else pl.Series(column, nan_to_null=True)


def parse_numbers(column: Column, *, is_large: bool = False) -> tuple[Array, Array]:
    """Parse a column as floating-point numbers.

    Parameters
    ----------
    column : polars.Series or ndarray, shape (row_count,)
        Values of any type.
    is_large : bool
        Whether values are in the thousands, so that 60,486 is an integer. Otherwise that comma is a decimal mark,
        unless other cells have both a thousands separator and a decimal point.

    Returns
    -------
    values : ndarray of float64, shape (row_count,)
        NaN where the cell is blank or cannot be parsed.
    failed_rows : ndarray of int
        The indices of the cells that are not blank and cannot be parsed.
    """
    if isinstance(column, np.ndarray) and column.dtype.kind in "fiu":
        return column.astype(np.float64, copy=False), _NO_ROWS
    if isinstance(column, pl.Series) and column.dtype.is_numeric():
        return (column if column.dtype == pl.Float64 else column.cast(pl.Float64)).to_numpy(), _NO_ROWS
    text = as_text(column)
    numbers = text.cast(pl.Float64, strict=False)
    if numbers.null_count() == text.null_count():
        return numbers.to_numpy(), _NO_ROWS
    failed_rows = (numbers.is_null() & text.is_not_null()).arg_true().to_numpy()
    normalized = _normalize_number_text(text.gather(failed_rows))
    retried = _remove_digit_groups(normalized, is_large).cast(pl.Float64, strict=False)
    values = numbers.to_numpy(writable=True)
    values[failed_rows] = retried.to_numpy()
    return values, failed_rows[(retried.is_null() & ~normalized.is_in(_NULL_STRINGS)).to_numpy()]


def parse_booleans(text: pl.Expr) -> pl.Expr:
    """Parse Boolean values as tables spell them, in any letter case.

    Parameters
    ----------
    text : polars.Expr
        A column of any scalar type.

    Returns
    -------
    polars.Expr
        Boolean, and null where the cell is empty or is no Boolean.
    """
    return (
        text.cast(pl.String)
        .str.strip_chars()
        .str.to_lowercase()
        .replace_strict(_BOOLEANS, default=None, return_dtype=pl.Boolean)
    )


def parse_angles(column: Column, *, hours: bool, decimal_hours: bool = False) -> tuple[Array, Array]:
    """Parse a column of decimal or sexagesimal angles.

    Parameters
    ----------
    column : polars.Series or ndarray, shape (row_count,)
        Values of any type.
    hours : bool
        Whether sexagesimal text with no unit symbol is in hours instead of degrees.
    decimal_hours : bool
        Whether plain numbers are in hours instead of degrees.

    Returns
    -------
    degrees : ndarray of float64, shape (row_count,)
        NaN where the cell is blank or cannot be parsed.
    failed_rows : ndarray of int
        The indices of the cells that are not blank and cannot be parsed.
    """
    degrees, failed_rows = parse_numbers(column)
    if decimal_hours:
        degrees = degrees * 15
    if not len(failed_rows):
        return degrees, failed_rows
    text = _normalize_number_text(as_text(column).gather(failed_rows)).str.replace_all(",", ".", literal=True)
    parts = text.str.extract_groups(_SEXAGESIMAL).struct.unnest()
    integer_part, minutes, seconds = (pl.col(name).cast(pl.Float64) for name in ("integer", "minutes", "seconds"))
    in_hours = ~pl.col("unit").str.contains("[d°]") if hours else pl.col("unit").str.contains("h")
    value = (integer_part + minutes / 60 + seconds.fill_null(0) / 3600) * pl.when(in_hours).then(15).otherwise(1)
    # Accept seconds == 60, which rounding produces in many catalogs.
    is_valid = (minutes < 60) & (seconds.is_null() | (seconds <= 60) & (minutes == minutes.floor()))
    sexagesimal = parts.select(pl.when(is_valid).then(pl.when(pl.col("sign") == "-").then(-value).otherwise(value)))
    suffixed_decimal = text.str.extract(r"^([+-]?[\d.]+)\s*(?:°|d|deg)$").cast(pl.Float64, strict=False)
    degrees[failed_rows] = sexagesimal.to_series().fill_null(suffixed_decimal).to_numpy()
    return degrees, failed_rows[np.isnan(degrees[failed_rows])]


def split_coordinates(text: pl.Series) -> pl.DataFrame:
    """Split positions at the declination's sign, or else into two halves of equally many words.

    Parameters
    ----------
    text : polars.Series of str
        Such as ``14:03:38.56 +54:18:42.0`` or ``210.9107, 54.3117``.

    Returns
    -------
    polars.DataFrame
        The text columns ``ra`` and ``dec``. A cell that cannot be split is all in ``ra``.
    """
    cell = pl.lit(text).str.strip_chars(" \t()[]").str.replace(r"^([^,]*),([^,]*)$", "${1} ${2}")
    patterns = [r"^(.*?[^\s,eE])[\s,]*([+−–-].*)$"]
    patterns += [rf"^((?:\S+\s+){{{count}}}\S+)\s+((?:\S+\s+){{{count}}}\S+)$" for count in range(3)]
    return pl.select(
        ra=pl.coalesce(*(cell.str.extract(pattern, 1) for pattern in patterns), cell),
        dec=pl.coalesce(cell.str.extract(pattern, 2) for pattern in patterns),
    )


def _normalize_number_text(text: pl.Series) -> pl.Series:
    # A spreadsheet marks a number that is stored as text with a leading apostrophe.
    return text.str.strip_chars().str.strip_prefix("'").str.to_lowercase().str.replace_many(_ASCII_CHARACTERS)


def _remove_digit_groups(text: pl.Series, is_large: bool) -> pl.Series:
    """Remove thousands separators, and convert a decimal comma to a point."""
    if (
        text.str.contains(":", literal=True).all()
        or not text.str.contains(r"^[+-]?\d*[,.\s'’][\d,.]\S*$|^[+-]?\d+\s\d{3}").any()
    ):
        return text
    cell = pl.lit(text)
    has_comma_groups = cell.str.contains(_COMMA_GROUPS)
    return pl.select(
        pl.when(has_comma_groups | (cell.str.contains(_ONE_COMMA_GROUP) & (has_comma_groups.any() | is_large)))
        .then(cell.str.replace_all(",", ""))
        .when(cell.str.contains(_POINT_GROUPS))
        .then(cell.str.replace_all(r"\.", ""))
        .when(cell.str.contains(_SPACE_GROUPS))
        .then(cell.str.replace_all(r"[\s'’]", ""))
        .otherwise(cell)
        .str.replace(",", ".")
    ).to_series()
