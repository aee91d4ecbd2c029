"""Morphological classes of galaxies: their numeric codes, and conversion from and to text."""

import numpy as np
import polars as pl

from hostcast.numerics.arrays import Array

#: The values of ``host_morphology``. A morphology code is an index into this tuple, as a float, or NaN if unknown.
MORPHOLOGIES = ("E", "S0", "spiral", "irregular")
#: Matched against lower-case text without whitespace or the qualifiers of ``_QUALIFIER_PATTERN``. Transition types
#: (E-S0, S0/a) are lenticular, and Magellanic spirals (Sm) are irregular.
_PATTERNS = frozendict(
    E=r"ell(iptical)?|[cdg]?e[0-7]?(-[0-7])?|cd",
    S0=r"lenticular|d?(e[0-7]?[-/])?sa?b?[0o]([-/]?a)?",
    spiral=r"(barred)?spiral|sp|s(a|b|ab)?([a-d]{1,2}([-/][a-d])?)?",
    irregular=r"irregular|d?irr(i|ii)?|d?ia?b?m?|sa?b?d?m",
)
#: Rings, peculiarity and uncertainty marks of de Vaucouleurs' notation, as in ``(R')SAB(rs)bc pec?``.
_QUALIFIER_PATTERN = r"\([^)]*\)|pec(uliar)?|galaxy|[\s?:^+]|-\^?$"


def encode_morphology(text: pl.Expr) -> pl.Expr:
    """Convert class names or Hubble types to morphology codes.

    Parameters
    ----------
    text : polars.Expr
        Strings in any case: one of ``MORPHOLOGIES``, ``elliptical``, ``lenticular``, or a type such as ``SBbc``.

    Returns
    -------
    polars.Expr
        Float32. Null for text that names no class.
    """
    normalized = text.str.to_lowercase().str.replace_all(_QUALIFIER_PATTERN, "")
    return pl.coalesce(
        pl.when(normalized.str.contains(f"^({_PATTERNS[name]})$")).then(pl.lit(code, pl.Float32))
        for code, name in enumerate(MORPHOLOGIES)
    )


def parse_morphology(text: pl.Series) -> tuple[Array, Array]:
    """Parse a ``host_morphology`` column.

    Parameters
    ----------
    text : polars.Series of str
        As for ``encode_morphology``.

    Returns
    -------
    codes : ndarray of float32, shape (row_count,)
        NaN for a blank or unrecognized cell.
    unrecognized_rows : ndarray of int
        The indices of the cells that contain a letter or digit but name no class, except ``unknown`` and its synonyms.
    """
    distinct = text.drop_nulls().unique().to_frame("text").with_columns(code=encode_morphology(pl.col("text")))
    codes = text.replace_strict(distinct["text"], distinct["code"], default=None, return_dtype=pl.Float32)
    is_blank = text.str.contains(r"(?i)^\W*(unknown|uncertain|none|null|nan|n/?a|-99+(\.0*)?)?\W*$").fill_null(True)
    return codes.cast(pl.Float32).to_numpy(), np.flatnonzero((codes.is_null() & ~is_blank).to_numpy())


def format_morphology(codes: Array) -> pl.Series:
    """Convert morphology codes to the values of ``host_morphology``.

    Parameters
    ----------
    codes : ndarray, shape (row_count,)

    Returns
    -------
    polars.Series of str
        Null where the code is NaN.
    """
    return pl.Series("host_morphology", MORPHOLOGIES).gather(pl.Series(codes, nan_to_null=True).cast(pl.UInt32))
