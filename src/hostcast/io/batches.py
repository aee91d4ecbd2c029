"""Consecutive rows of a table, with per-row values that are not among its columns."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from typing import Self

import polars as pl

from hostcast.numerics.arrays import Array

_MAX_MERGED_BYTES = 500_000_000


@dataclass(frozen=True)
class _Batch:
    """A ``table``. Each field that a subclass adds is None, or a Series with one value per row."""

    table: pl.DataFrame

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, rows: slice | Array) -> Self:
        return replace(self, **{name: values[rows] for name, values in vars(self).items() if values is not None})

    def split_rows(self, max_row_count: int) -> Iterator[Self]:
        """Split the batch without copying it.

        Parameters
        ----------
        max_row_count : int
            The length of every part but the last.

        Returns
        -------
        iterator of batch
            At least one part, even if the batch is empty.
        """
        return (self[start : start + max_row_count] for start in range(0, max(len(self), 1), max_row_count))

    @classmethod
    def concatenate(cls, batches: Iterable[Self]) -> Self:
        """Join batches in order.

        Parameters
        ----------
        batches : iterable of batch
            At least one.

        Returns
        -------
        batch
            A column or field is null in the rows of the batches that lack it.
        """
        parts = list(batches)
        series = {field.name: _concatenate_field(parts, field.name) for field in fields(cls)[1:]}
        return cls(pl.concat([part.table for part in parts], how="diagonal"), **series)


def _concatenate_field(batches: Sequence[_Batch], name: str) -> pl.Series | None:
    parts = [getattr(batch, name) for batch in batches]
    template = next((part for part in parts if part is not None), None)
    if template is None:
        return None
    return pl.concat(
        template.clear(len(batch)) if part is None else part for batch, part in zip(batches, parts, strict=True)
    )


@dataclass(frozen=True)
class RowBatch(_Batch):
    """Input rows, and the errors that their reader found in them.

    Attributes
    ----------
    table : polars.DataFrame
        Every row, valid or not.
    row_errors : polars.Series of str, optional
        Why each row cannot be used, or null. None if every row is valid.
    """

    row_errors: pl.Series | None = None

    def select_columns(self, names: Iterable[str]) -> Self:
        """Drop the other columns.

        Parameters
        ----------
        names : iterable of str
            The columns to keep.

        Returns
        -------
        RowBatch
            With the same rows. If ``names`` is empty, the first column is kept to preserve the row count.
        """
        return replace(self, table=self.table.select(list(names) or self.table.columns[:1]))

    def merge_chunks(self) -> Self:
        """Copy the batch into contiguous memory, which makes indexing by an array fast."""
        return replace(self, **{name: values.rechunk() for name, values in vars(self).items() if values is not None})

    def drop_invalid_rows(self) -> pl.DataFrame:
        """Return the rows of ``table`` that have no error."""
        return self.table if self.row_errors is None else self.table.filter(self.row_errors.is_null())


@dataclass(frozen=True)
class ResultBatch(_Batch):
    """Output rows, and the details that only a page shows.

    Attributes
    ----------
    table : polars.DataFrame
        The columns that are written.
    explanations : polars.Series of str, optional
        The text of each row's ``Explanation``.
    candidates : polars.Series of list of struct, optional
        Each row's likeliest hosts, from ``build_page_details``.
    """

    explanations: pl.Series | None = None
    candidates: pl.Series | None = None


def merge_small_batches(batches: Iterable[RowBatch], row_count: int) -> Iterator[RowBatch]:
    """Join consecutive batches into larger ones.

    Parameters
    ----------
    batches : iterable of RowBatch
        Consumed lazily.
    row_count : int
        The approximate length of a merged batch. It is shorter if it exceeds ``_MAX_MERGED_BYTES``.

    Yields
    ------
    RowBatch
        The same rows, in order.
    """
    pending: list[RowBatch] = []
    pending_row_count = pending_bytes = 0.0
    for batch in batches:
        for part in batch.split_rows(row_count):
            pending.append(part)
            pending_row_count += len(part)
            pending_bytes += part.table.estimated_size()
            if pending_row_count >= row_count or pending_bytes > _MAX_MERGED_BYTES:
                yield RowBatch.concatenate(pending)
                pending, pending_row_count, pending_bytes = [], 0, 0
    if pending:
        yield RowBatch.concatenate(pending)
