"""One interface to every supported table type, so that a result has the type of its input."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from typing import Any, override

import numpy as np
import polars as pl
lazy import pandas as pd
lazy from pandas.api.internals import create_dataframe_from_blocks

from hostcast.errors import HostcastError
from hostcast.io.batches import RowBatch
from hostcast.io.column_aliases import ColumnOverrides
from hostcast.io.partitioned_adapters import DaskAdapter, LsdbAdapter, PartitionedAdapter
from hostcast.io.result_schema import CategoricalColumn, Categories, ResultColumn, as_frame, as_numpy, as_series
from hostcast.io.value_parsing import Column, as_polars
from hostcast.numerics.arrays import Array
lazy from hostcast.io.astropy_tables import UNITS, convert_to_standard_units, to_column, to_series, to_table

_NO_CATEGORIES = Categories()


class TableAdapter(ABC):
    """A table in memory.

    Parameters
    ----------
    table : table
        The user's table, which is never modified.
    labels : list
        Its column labels, which need not be strings.
    row_count : int
        Its length.

    Attributes
    ----------
    column_names : tuple of str
        The labels as text.
    row_errors : polars.Series of str, or None
        ``RowBatch.row_errors``, if the table is a ``RowBatch``.
    """

    row_errors: pl.Series | None = None

    def __init__(self, table: Any, labels: list[Any], row_count: int) -> None:
        self.table, self.row_count = table, row_count
        self.column_names = tuple(map(str, labels))
        self._labels = dict(zip(self.column_names, labels, strict=True))
        if len(self._labels) < len(labels):
            duplicate = next(name for name in self.column_names if self.column_names.count(name) > 1)
            raise HostcastError(f"the table has two columns named {duplicate}: rename or drop one")

    @abstractmethod
    def get_column(self, name: str) -> Column:
        """Read one column.

        Parameters
        ----------
        name : str
            One of ``column_names``.

        Returns
        -------
        polars.Series or ndarray
            It may share memory with the table.
        """

    @abstractmethod
    def join_results(self, results: Mapping[str, ResultColumn], passthrough_columns: Mapping[str, str]) -> Any:
        """Build the output for this table's rows.

        Parameters
        ----------
        results : mapping
            The leading columns, each of length ``row_count``.
        passthrough_columns : mapping
            Maps each column of this table that follows them to its output name.

        Returns
        -------
        table
            Of this table's type.
        """

    @abstractmethod
    def convert_from_polars(self, frame: pl.DataFrame) -> Any:
        """Convert a frame to this table's type.

        Parameters
        ----------
        frame : polars.DataFrame
            Its rows need not correspond to this table's.

        Returns
        -------
        table
            Of this table's type.
        """

    def apply_units(self, overrides: ColumnOverrides) -> None:  # noqa: B027
        """Convert the columns that ``overrides`` gives roles to standard units, if this type of table has units."""

    def take(self, rows: Array) -> Any:
        """Select the rows whose indices are ``rows``, as a table of this one's type."""
        return self.table[rows]

    def to_polars(self) -> pl.DataFrame:
        """Convert every column to Polars."""
        return self.to_row_batch(self.column_names).table

    def to_row_batch(self, names: Iterable[str]) -> RowBatch:
        """Convert some columns to Polars.

        Parameters
        ----------
        names : iterable of str
            The columns to convert.

        Returns
        -------
        RowBatch
            With this table's ``row_errors``.
        """
        return RowBatch(pl.DataFrame({name: as_polars(self.get_column(name)) for name in names}), self.row_errors)


class _PolarsAdapter(TableAdapter):
    def __init__(self, table: pl.DataFrame, row_errors: pl.Series | None = None) -> None:
        super().__init__(table, table.columns, len(table))
        self.row_errors = row_errors

    @override
    def get_column(self, name: str) -> Column:
        return self.table.get_column(name)

    @override
    def join_results(self, results: Mapping[str, ResultColumn], passthrough_columns: Mapping[str, str]) -> Any:
        return as_frame({**results, **{new: self.table.get_column(old) for old, new in passthrough_columns.items()}})

    @override
    def convert_from_polars(self, frame: pl.DataFrame) -> Any:
        return frame

    @override
    def to_polars(self) -> pl.DataFrame:
        return self.table


class _ArrowAdapter(TableAdapter):
    def __init__(self, table: Any) -> None:
        super().__init__(table, table.column_names, table.num_rows)

    @override
    def get_column(self, name: str) -> Column:
        return pl.Series(self.table[name])

    @override
    def take(self, rows: Array) -> Any:
        return self.table.take(rows)

    @override
    def join_results(self, results: Mapping[str, ResultColumn], passthrough_columns: Mapping[str, str]) -> Any:
        table = self.convert_from_polars(as_frame(results))
        for old, new in passthrough_columns.items():
            table = table.append_column(self.table.field(old).with_name(new), self.table[old])
        return table

    @override
    def convert_from_polars(self, frame: pl.DataFrame) -> Any:
        table = frame.to_arrow()
        if isinstance(self.table, type(table)):
            return table
        return type(self.table).from_arrays([column.combine_chunks() for column in table.columns], table.column_names)


class _DictAdapter(TableAdapter):
    """A mapping from labels to columns. A scalar is broadcast to every row."""

    def __init__(self, table: Mapping[Any, Any]) -> None:
        columns = {label: _as_array(label, values) for label, values in table.items()}
        lengths = {len(column) for column in columns.values() if column.ndim}
        if len(lengths) > 1:
            raise HostcastError(f"the table's columns differ in length: {sorted(lengths)}")
        row_count = lengths.pop() if lengths else 1
        columns = {label: column if column.ndim else column.repeat(row_count) for label, column in columns.items()}
        super().__init__(columns, list(table), row_count)

    @override
    def get_column(self, name: str) -> Column:
        column = self.table[self._labels[name]]
        if not isinstance(column, np.ma.MaskedArray):
            return column
        return np.where(column.mask, np.nan, column.data if column.dtype.kind == "f" else column.data.astype(object))

    @override
    def take(self, rows: Array) -> Any:
        return {label: column[rows] for label, column in self.table.items()}

    @override
    def join_results(self, results: Mapping[str, ResultColumn], passthrough_columns: Mapping[str, str]) -> Any:
        columns = {name: as_numpy(column) for name, column in results.items()}
        return columns | {new: self.table[self._labels[old]] for old, new in passthrough_columns.items()}

    @override
    def convert_from_polars(self, frame: pl.DataFrame) -> Any:
        return {series.name: series.to_numpy() for series in frame}


def _as_array(label: Any, values: Any) -> Array:
    if (unit := getattr(values, "unit", None)) is not None:
        raise HostcastError(
            f"a dict's columns must be plain numbers, and {label} is in {unit}: "
            "put quantities with units in an Astropy table"
        )
    if isinstance(values, list | tuple) and any(isinstance(item, str | list | dict | np.ndarray) for item in values):
        # np.asarray would convert numbers among strings to strings, and reject lists of unequal length.
        return np.fromiter(values, object, len(values))
    return np.asanyarray(values)


class _RowAdapter(_DictAdapter):
    """One row. If any value is a scalar, then a list is one cell, such as a light curve, and not a column."""

    def __init__(self, row: Any) -> None:
        cells = dict(row)
        has_scalar = any(np.ndim(value) == 0 for value in cells.values())
        super().__init__({label: [value] for label, value in cells.items()} if has_scalar else cells)


class _PandasAdapter(TableAdapter):
    """The cost of a small frame is per column, so each column is accessed once and the output is built from blocks."""

    def __init__(self, table: Any) -> None:
        super().__init__(table, table.columns.tolist(), len(table))
        self._arrays = {
            name: _get_pandas_array(series) for name, (_, series) in zip(self.column_names, table.items(), strict=True)
        }

    @override
    def get_column(self, name: str) -> Column:
        array = self._arrays[name]
        if isinstance(array, np.ndarray):
            return array
        if _is_arrow_backed(array):
            return pl.Series(array.__arrow_array__())
        if isinstance(array.dtype, pd.DatetimeTZDtype):
            return array.tz_convert(None).to_numpy()
        return array.to_numpy(float if array.dtype.kind == "f" else object, na_value=np.nan)

    @override
    def take(self, rows: Array) -> Any:
        return self.table.iloc[rows]

    @override
    def join_results(self, results: Mapping[str, ResultColumn], passthrough_columns: Mapping[str, str]) -> Any:
        columns: dict[Any, Any] = {name: _as_pandas_array(column) for name, column in results.items()}
        for old, new in passthrough_columns.items():
            label, array = self._labels[old], self._arrays[old]
            if array.dtype.kind in "Mm":  # pandas stores times and durations as extension arrays
                array = self.table[label].array
            columns[label if new == old else new] = array
        return _build_pandas_frame(columns, self.table.index)

    @override
    def convert_from_polars(self, frame: pl.DataFrame) -> Any:
        columns = {series.name: _as_pandas_array(series) for series in frame}
        return _build_pandas_frame(columns, pd.RangeIndex(len(frame)))


def _get_pandas_array(series: Any) -> Any:
    """Return the ndarray or extension array behind ``series``. ``values`` is deprecated for some extension types."""
    return series.values if isinstance(series.dtype, np.dtype) else series.array


def _is_arrow_backed(array: Any) -> bool:
    return getattr(array.dtype, "storage", None) == "pyarrow"


def _as_pandas_array(column: ResultColumn) -> Any:
    """Convert a column. Text gets pandas' default string type, even if every value is missing."""
    if isinstance(column, CategoricalColumn):
        texts, codes = _build_pandas_categories(column.categories), column.codes
        return texts[codes[0] : codes[0] + 1] if len(codes) == 1 else texts.take(codes)
    if isinstance(column, pl.Series) and column.dtype == pl.String:
        template = _build_pandas_categories(_NO_CATEGORIES)
        if _is_arrow_backed(template):
            return type(template)(column.to_arrow(), dtype=template.dtype)
    return as_numpy(column)


@lru_cache(maxsize=64)
def _build_pandas_categories(categories: Categories) -> Any:
    # The trailing string makes pandas infer its string type.
    return _get_pandas_array(pd.Series([*categories.objects, ""]))


def _build_pandas_frame(columns: dict[Any, Any], index: Any) -> Any:
    """Copy ``columns`` into one block per NumPy dtype and per extension array, which is faster than ``DataFrame``."""
    arrays, blocks = list(columns.values()), []
    indices_by_dtype: dict[Any, list[int]] = {}
    for column_index, array in enumerate(arrays):
        if isinstance(array, np.ndarray):
            indices_by_dtype.setdefault(array.dtype, []).append(column_index)
        else:
            blocks.append((array.copy(), np.array([column_index])))
    blocks += [(np.array([arrays[i] for i in indices]), np.array(indices)) for indices in indices_by_dtype.values()]
    return create_dataframe_from_blocks(blocks, index, _build_pandas_labels(tuple(columns)).view())


@lru_cache(maxsize=64)
def _build_pandas_labels(labels: tuple[Any, ...]) -> Any:
    return pd.Index(labels, tupleize_cols=False)


class _AstropyAdapter(TableAdapter):
    def __init__(self, table: Any) -> None:
        self._standard_table = convert_to_standard_units(table)
        super().__init__(table, self._standard_table.colnames, len(table))

    @override
    def apply_units(self, overrides: ColumnOverrides) -> None:
        self._standard_table = convert_to_standard_units(self.table, overrides=overrides)

    @override
    def get_column(self, name: str) -> Column:
        return to_series(self._standard_table[name])

    @override
    def join_results(self, results: Mapping[str, ResultColumn], passthrough_columns: Mapping[str, str]) -> Any:
        columns = {name: to_column(as_series(name, column), UNITS.get(name)) for name, column in results.items()}
        for old, new in passthrough_columns.items():
            columns[new] = (self.table if old in self.table.colnames else self._standard_table)[old].copy()
        return type(self.table)(list(columns.values()), names=list(columns), meta=self.table.meta, copy=False)

    @override
    def convert_from_polars(self, frame: pl.DataFrame) -> Any:
        return type(self.table)(to_table(frame), meta=self.table.meta, copy=False)


type _AdapterFactory = Callable[[Any], TableAdapter | PartitionedAdapter]

#: The adapter of each supported type, by module and class name. An instance of a class can exist only if its module
#: is loaded, so the lookup imports nothing.
_ADAPTERS: frozendict[tuple[str, str], _AdapterFactory] = frozendict(
    {
        ("polars", "DataFrame"): _PolarsAdapter,
        ("collections.abc", "Mapping"): _DictAdapter,
        ("pandas", "DataFrame"): _PandasAdapter,
        (RowBatch.__module__, "RowBatch"): lambda batch: _PolarsAdapter(batch.table, batch.row_errors),
        ("polars", "LazyFrame"): lambda frame: _PolarsAdapter(frame.collect()),
        ("pyarrow", "Table"): _ArrowAdapter,
        ("pyarrow", "RecordBatch"): _ArrowAdapter,
        ("astropy.table", "Table"): _AstropyAdapter,
        ("pandas", "Series"): _RowAdapter,
        ("astropy.table", "Row"): _RowAdapter,
        ("dask.dataframe", "DataFrame"): DaskAdapter,
        ("lsdb", "Catalog"): LsdbAdapter,
    }
)


def _find_adapter_factory(table: Any) -> _AdapterFactory | None:
    for (module_name, class_name), factory in _ADAPTERS.items():
        if isinstance(table, getattr(sys.modules.get(module_name), class_name, ())):
            return factory
    return None


def _create_type_error(table: Any) -> HostcastError:
    return HostcastError(
        f"cannot read a {type(table).__name__} as a table: give pandas, Polars, Arrow, Astropy or a dict of arrays"
    )


def wrap_any_table(table: Any) -> TableAdapter | PartitionedAdapter:
    """Wrap a table in memory or a partitioned one.

    Parameters
    ----------
    table : table
        Anything that ``wrap_table`` takes, a Dask frame or an LSDB catalogue.

    Returns
    -------
    TableAdapter or PartitionedAdapter
        The adapter of its type.

    Raises
    ------
    HostcastError
        If the type is unsupported, or two columns have one name.
    """
    factory = _find_adapter_factory(table)
    if factory is None or factory is _RowAdapter:
        raise _create_type_error(table)
    return factory(table)


def wrap_table(table: Any) -> TableAdapter:
    """Wrap a table in memory.

    Parameters
    ----------
    table : table
        pandas, Polars, Arrow, Astropy, a dict of arrays or a ``RowBatch``.

    Returns
    -------
    TableAdapter
        The adapter of its type.

    Raises
    ------
    HostcastError
        If the type is unsupported, or two columns have one name.
    """
    adapter = wrap_any_table(table)
    if isinstance(adapter, PartitionedAdapter):
        raise _create_type_error(table)
    return adapter


def wrap_row(row: Any) -> TableAdapter:
    """Wrap one transient.

    Parameters
    ----------
    row : dict, table row or one-row table
        A table row is a pandas Series or an Astropy Row.

    Returns
    -------
    TableAdapter
        With one row.

    Raises
    ------
    HostcastError
        If the type is unsupported, or the row count is not 1.
    """
    adapter = _RowAdapter(row) if _find_adapter_factory(row) in (_DictAdapter, _RowAdapter) else wrap_table(row)
    if adapter.row_count != 1:
        raise HostcastError(f"row must be one transient, got {adapter.row_count} rows")
    return adapter
