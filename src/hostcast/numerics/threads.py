"""Map a function over batches on every core, in order and in bounded memory."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from itertools import chain, islice

lazy from threadpoolctl import threadpool_limits

_MAX_THREAD_COUNT = 8  # beyond this the global interpreter lock limits throughput
_lock = threading.Lock()
_blas_limit = ExitStack()
_caller_count = 0


def map_in_threads[Batch, Result](function: Callable[[Batch], Result], batches: Iterable[Batch]) -> Iterator[Result]:
    """Apply ``function`` to each batch on a thread pool, with one batch in flight per thread.

    Parameters
    ----------
    function : callable
        Must be thread-safe.
    batches : iterable
        Consumed lazily. A single batch is processed on the calling thread.

    Yields
    ------
    object
        The result for each batch, in input order.
    """
    remaining = iter(batches)
    first_batches = list(islice(remaining, 2))
    if len(first_batches) < 2:
        yield from map(function, first_batches)
        return
    thread_count = min(os.process_cpu_count() or 1, _MAX_THREAD_COUNT)
    with _limit_blas_threads(), ThreadPoolExecutor(thread_count) as executor:
        yield from executor.map(function, chain(first_batches, remaining), buffersize=2 * thread_count)


@contextmanager
def _limit_blas_threads() -> Iterator[None]:
    """Limit BLAS to one thread to avoid oversubscription.

    The limit is process-wide, so it is reference-counted and restored when the last caller exits.
    """
    global _caller_count
    with _lock:
        if not _caller_count:
            _blas_limit.enter_context(threadpool_limits(1, "blas"))
        _caller_count += 1
    try:
        yield
    finally:
        with _lock:
            _caller_count -= 1
            if not _caller_count:
                _blas_limit.close()
