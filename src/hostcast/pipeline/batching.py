"""Split a long table into batches, by sky tile if the catalogue is tiled, and run them on threads or on Dask."""

from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from functools import partial

import numpy as np

from hostcast.errors import require_extra
from hostcast.inputs.reader import RowReader
from hostcast.inputs.transients import Layout
from hostcast.io.batches import ResultBatch, RowBatch, merge_small_batches
from hostcast.io.column_parser import ColumnParser, is_on_sky
from hostcast.numerics.arrays import Array
from hostcast.numerics.threads import map_in_threads
from hostcast.pipeline.engine import Engine
lazy from hostcast.pipeline.dask_executor import open_cluster_map
lazy from hostcast.sky.healpix import compute_cells

#: Rows that are sorted by tile at once. A tiled catalogue is read once for each such group.
SORT_ROW_COUNT = 4_000_000
_SORT_HEALPIX_ORDER = 12

#: Maps a batch to its results and to the counts of dropped light-curve points, by cause.
type Job = Callable[[RowBatch], tuple[ResultBatch, Counter[str]]]
type BatchResults = Iterator[tuple[RowBatch, ResultBatch]]
type _Mapper = Callable[[Iterable[RowBatch]], Iterator[ResultBatch]]


def map_batches(
    engine: Engine, reader: RowReader, job: Job, batches: Iterable[RowBatch], batch_row_count: int
) -> BatchResults:
    """Run ``job`` over a table in parallel, in bounded memory.

    Parameters
    ----------
    engine : Engine
        Its options select threads or Dask, and its catalogue whether rows are sorted by tile.
    reader : RowReader
        Selects the columns that ``job`` receives. Its ``dropped_point_counts`` is updated.
    job : Job
        Must be thread-safe and picklable, and return one row per input row.
    batches : iterable of RowBatch
        The table, consumed lazily.
    batch_row_count : int
        Upper bound on the rows of one call of ``job``.

    Yields
    ------
    tuple of RowBatch and ResultBatch
        Consecutive rows of the table, with all their columns, and their results.
    """
    options, layout = engine.options, reader.layout
    with ExitStack() as stack:
        map_job = partial(map_in_threads, job)
        if options.uses_cluster:
            with require_extra("dask"):
                map_job = stack.enter_context(open_cluster_map(job, options.workers, options.scheduler))

        def compute_results(inputs: Iterable[RowBatch]) -> Iterator[ResultBatch]:
            for result, dropped_counts in map_job(batch.select_columns(layout.required_columns) for batch in inputs):
                reader.dropped_point_counts.update(+dropped_counts)
                yield result

        if engine.pipeline.source.is_tiled:
            yield from _map_in_tile_order(compute_results, batches, batch_row_count, layout)
        else:
            yield from _map_in_input_order(compute_results, batches, batch_row_count)


def _map_in_input_order(mapper: _Mapper, batches: Iterable[RowBatch], batch_row_count: int) -> BatchResults:
    pending: deque[RowBatch] = deque()  # itertools.tee would retain dozens of batches

    def iterate_inputs() -> Iterator[RowBatch]:
        for batch in batches:
            for part in batch.split_rows(batch_row_count):
                pending.append(part)
                yield part

    return ((pending.popleft(), result) for result in mapper(iterate_inputs()))


def _map_in_tile_order(
    mapper: _Mapper, batches: Iterable[RowBatch], batch_row_count: int, layout: Layout
) -> BatchResults:
    """Process rows in HEALPix order, so that a batch needs few tiles, and yield them in input order."""
    for group in merge_small_batches(batches, SORT_ROW_COUNT):
        order = sort_by_tile(group, layout)
        slices = [slice(start, start + batch_row_count) for start in range(0, max(len(group), 1), batch_row_count)]
        inputs = group.select_columns(layout.required_columns).merge_chunks()
        results = ResultBatch.concatenate(mapper(inputs[order[rows]] for rows in slices))
        inverse_order = np.empty_like(order)
        inverse_order[order] = np.arange(len(order))
        yield from ((group[rows], results[inverse_order[rows]]) for rows in slices)


def sort_by_tile(batch: RowBatch, layout: Layout) -> Array:
    """Order the rows of ``batch`` by the HEALPix cell of the transient, or else of its host, or else of (0, 0)."""
    parser = ColumnParser(batch.table.get_column, layout.column_names, len(batch))
    ra, dec = parser.parse_position("ra", "dec")
    host_ra, host_dec = parser.parse_position("host_ra", "host_dec", sentinels=True)
    ra, dec = np.where(is_on_sky(ra, dec), [ra, dec], np.where(is_on_sky(host_ra, host_dec), [host_ra, host_dec], 0))
    return np.argsort(compute_cells(ra, dec, _SORT_HEALPIX_ORDER))
