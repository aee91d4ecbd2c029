"""One interface to the lazy tables: Dask frames and LSDB catalogues."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, override


class PartitionedAdapter(ABC):
    """A lazy table whose partitions are pandas frames.

    Parameters
    ----------
    table : table
        A Dask frame or an LSDB catalogue.
    """

    def __init__(self, table: Any) -> None:
        self.table = table

    def get_empty_partition(self) -> Any:
        """Get a pandas frame with the columns that ``map_partitions`` passes, and no row."""
        return self._rename_columns(self.table._meta)

    def iterate_partitions(self) -> Iterator[Any]:
        """Compute the partitions one at a time, with the columns that ``map_partitions`` passes."""
        return (self._rename_columns(partition.compute()) for partition in self.table.to_delayed())

    def _rename_columns(self, partition: Any) -> Any:
        return partition

    @abstractmethod
    def map_partitions(self, function: Callable[[Any], Any]) -> Any:
        """Schedule a function on each partition, without computing any.

        Parameters
        ----------
        function : callable
            Maps a pandas frame to one with the same index. Must be picklable.

        Returns
        -------
        table
            Of this table's type.
        """


class DaskAdapter(PartitionedAdapter):
    """A Dask frame."""

    @override
    def map_partitions(self, function: Callable[[Any], Any]) -> Any:
        return self.table.map_partitions(function, meta=function(self.table._meta))


class LsdbAdapter(PartitionedAdapter):
    """An LSDB catalogue, whose position columns may have any names."""

    @override
    def get_empty_partition(self) -> Any:
        return self._rename_columns(self.table.meta)

    @override
    def _rename_columns(self, partition: Any) -> Any:
        info = self.table.hc_structure.catalog_info
        return partition.rename(columns={info.ra_column: "ra", info.dec_column: "dec"})

    @override
    def map_partitions(self, function: Callable[[Any], Any]) -> Any:
        info = self.table.hc_structure.catalog_info
        return self.table.map_partitions(partial(_map_lsdb_partition, function, info.ra_column, info.dec_column))


def _map_lsdb_partition(function: Callable[[Any], Any], ra_column: str, dec_column: str, partition: Any) -> Any:
    """Apply ``function``, and restore the position columns, which LSDB requires under their original names."""
    result = function(partition.rename(columns={ra_column: "ra", dec_column: "dec"}))
    result[ra_column], result[dec_column] = partition[ra_column].array, partition[dec_column].array
    return type(partition)(result)
