"""The output columns, and their compact representation inside the pipeline."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress, product

import numpy as np
import polars as pl

from hostcast.galaxies.redshifts import RedshiftSource
from hostcast.numerics.arrays import Array
from hostcast.transients.taxonomy import CLASSES
from hostcast.transients.types import TYPES


class Categories:
    """The values that a text column can hold. Code 0 is null.

    Parameters
    ----------
    *texts : str
        The values of codes 1 and up.
    """

    def __init__(self, *texts: str) -> None:
        self._texts = [None, *texts]

    @cached_property
    def series(self) -> pl.Series:
        """The values as Polars strings, indexed by code."""
        return pl.Series(self._texts, dtype=pl.String)

    @cached_property
    def objects(self) -> Array:
        """The values as a NumPy object array, indexed by code."""
        return np.array(self._texts, object)

    def get_code(self, text: str) -> int:
        """Look up the code of a value.

        Parameters
        ----------
        text : str
            One of the values.

        Returns
        -------
        int
            From 1.
        """
        return self._texts.index(text)

    @classmethod
    def from_subsets(cls, words: Sequence[str], separator: str, empty_text: str) -> Categories:
        """Enumerate every subset of some words.

        Parameters
        ----------
        words : sequence of str
            At most 8.
        separator : str
            Joins the words of a subset.
        empty_text : str
            The value of the empty subset.

        Returns
        -------
        Categories
            Each subset has the code that ``encode_subsets`` gives it.
        """
        subsets = (compress(words, reversed(bits)) for bits in product((0, 1), repeat=len(words)))
        return cls(*(separator.join(subset) or empty_text for subset in subsets))


def encode_subsets(masks: Sequence[Array]) -> Array:
    """Encode each row's subset of words, for ``Categories.from_subsets``.

    Parameters
    ----------
    masks : sequence of ndarray of bool, shape (row_count,)
        For each word, the rows that have it.

    Returns
    -------
    ndarray of uint32, shape (row_count,)
        The bit mask plus 1.
    """
    bits = np.array(masks).view(np.uint8) << np.arange(len(masks), dtype=np.uint8)[:, None]
    return bits.sum(axis=0, dtype=np.uint32) + 1


@dataclass(frozen=True)
class CategoricalColumn:
    """A text column whose strings are built only when the output type is known.

    Attributes
    ----------
    categories : Categories
    codes : ndarray of int, shape (row_count,)
        Indices into ``categories``.
    """

    categories: Categories
    codes: Array


#: A missing number is NaN.
type ResultColumn = Array | CategoricalColumn | pl.Series
type ResultColumns = dict[str, ResultColumn]


def as_series(name: str, column: ResultColumn) -> pl.Series:
    """Convert a result column to Polars.

    Parameters
    ----------
    name : str
        The name of the Series.
    column : ResultColumn
        The values.

    Returns
    -------
    polars.Series
        Null where a value is missing.
    """
    if isinstance(column, CategoricalColumn):
        texts, codes = column.categories.series, column.codes
        if len(codes) == 1 or (len(codes) and codes.min() == codes.max()):
            return texts.new_from_index(int(codes[0]), len(codes)).alias(name)
        return texts.gather(codes.astype(np.uint32, copy=False)).alias(name)
    if isinstance(column, pl.Series):
        return column if column.name == name else column.alias(name)
    return pl.Series(name, column, nan_to_null=True)


def as_numpy(column: ResultColumn) -> Array:
    """Convert a result column to NumPy.

    Parameters
    ----------
    column : ResultColumn
        The values.

    Returns
    -------
    ndarray
        Text has dtype object, with None where it is missing.
    """
    if isinstance(column, CategoricalColumn):
        return column.categories.objects[column.codes]
    return column.to_numpy() if isinstance(column, pl.Series) else column


def as_frame(results: Mapping[str, ResultColumn]) -> pl.DataFrame:
    """Convert result columns to a frame.

    Parameters
    ----------
    results : mapping
        Columns of equal length, by name.

    Returns
    -------
    polars.DataFrame
        With the columns in the same order.
    """
    return pl.DataFrame([as_series(name, column) for name, column in results.items()])


FLAGS = (
    "nuclear",
    "near_star",
    "low_galactic_latitude",
    "ambiguous_host",
    "high_extinction",
    "outside_training",
    "redshift_conflict",
)
EVIDENCE = ("curve", "host", "catalog_limit", "redshift", "discovery_mag")
STATUSES = Categories("ok", "invalid_input", "not_supernova", "declined")
HOST_STATUSES = Categories(
    "found", "given", "hostless", "not_in_catalog", "outside_coverage", "lookup_failed", "no_position"
)
REDSHIFT_SOURCES = Categories(*(source.name.lower() for source in RedshiftSource if source))


def get_probability_column(name: str) -> str:
    """Name the output column of a class's probability.

    Parameters
    ----------
    name : str
        The class, such as ``Ia``.

    Returns
    -------
    str
        Such as ``p_ia``.
    """
    return "p_" + "".join(letter if letter.isalnum() else "_" for letter in name.lower())


PROBABILITY_COLUMNS = [get_probability_column(name) for name in CLASSES]
TYPE_COLUMNS = [get_probability_column(name) for name in TYPES]
_TEXT, _FLOAT64, _FLOAT32 = pl.String(), pl.Float64(), pl.Float32()
#: The columns that follow COLUMN_TYPES in a run that has light curves.
LIGHT_CURVE_COLUMN_TYPES: dict[str, pl.DataType] = {
    "lc_detection_count": pl.Int64(),
    **dict.fromkeys(("lc_first_detection_mjd", "lc_last_nondetection_mjd", "lc_latest_mjd"), pl.Float64()),
    "lc_latest_mag": pl.Float32(),
    "lc_latest_band": pl.String(),
    "lc_slope_mag_per_day": pl.Float32(),
    "lc_peak_mjd": pl.Float64(),
    **dict.fromkeys(("lc_peak_mag", "lc_peak_abs_mag"), pl.Float32()),
}
COLUMN_TYPES: dict[str, pl.DataType] = {
    "name": _TEXT,
    "ra": _FLOAT64,
    "dec": _FLOAT64,
    **dict.fromkeys([*PROBABILITY_COLUMNS, "p_cc", *TYPE_COLUMNS], _FLOAT32),
    **dict.fromkeys(("best_class", "best_type", "evidence", "status", "message", "host_status", "flags"), _TEXT),
    "host_id": _TEXT,
    "host_catalog": _TEXT,
    "host_ra": _FLOAT64,
    "host_dec": _FLOAT64,
    "p_host": _FLOAT32,
    "offset_arcsec": _FLOAT64,
    "redshift_used": _FLOAT32,
    "redshift_used_err": _FLOAT32,
    "redshift_source": _TEXT,
    **dict.fromkeys(("log_mass", "log_mass_err", "log_sfr", "log_sfr_err"), _FLOAT32),
    "depth_used": _FLOAT64,
    "model_version": _TEXT,
}
