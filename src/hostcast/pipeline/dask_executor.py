"""Map a function over batches on a Dask cluster, in order and in bounded memory."""

import logging
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor
from contextlib import ExitStack, closing, contextmanager
from itertools import repeat
from typing import Any

import dask
from distributed import Client, KilledWorker, LocalCluster

from hostcast.errors import HostcastError

_CONNECT_TIMEOUT_SECONDS, _WORKER_TIMEOUT_SECONDS = 10, 120
_BATCHES_PER_THREAD = 3
#: Lower bound on the thread count assumed of an external cluster, whose workers may join after the first has.
_MIN_EXTERNAL_THREAD_COUNT = 8
#: Dask's own malloc setting returns every large array to the system at once, which halves the throughput.
_WORKER_ENVIRONMENT = frozendict(POLARS_MAX_THREADS=1, MALLOC_TRIM_THRESHOLD_=2**30, MALLOC_MMAP_THRESHOLD_=2**25)


@contextmanager
def open_cluster_map(job: Callable[[Any], Any], workers: int | None, scheduler: str | None) -> Iterator[Any]:
    """Connect to a Dask cluster, or start a local one. Dask reruns the tasks of a lost worker.

    Parameters
    ----------
    job : callable
        Must be picklable.
    workers : int or None
        The size of the local cluster, if ``scheduler`` is None.
    scheduler : str or None
        The address of an external cluster's scheduler.

    Yields
    ------
    callable
        Maps an iterable of batches to an iterator of the results of ``job``, in input order.

    Raises
    ------
    HostcastError
        If the scheduler is unreachable or has no workers, or one batch repeatedly kills its worker.
    """
    with ExitStack() as stack:
        address = scheduler or stack.enter_context(_start_local_cluster(workers or 1))
        client = stack.enter_context(_connect_client(address))
        # Send the job once, as a task: unlike scattered data, the scheduler can recompute it.
        job_future = client.submit(_get_argument, job, pure=False)
        executor = client.get_executor(pure=False)

        def map_job(batches: Iterable[Any]) -> Iterator[Any]:
            thread_count = workers or max(sum(client.nthreads().values()), _MIN_EXTERNAL_THREAD_COUNT)
            try:
                # Dask's override of Executor.map has no buffersize, and would submit every batch at once.
                yield from Executor.map(
                    executor, _call_job, repeat(job_future), batches, buffersize=_BATCHES_PER_THREAD * thread_count
                )
            except KilledWorker as error:
                raise HostcastError(
                    f"the workers of {address} repeatedly died on the same rows: give each more memory"
                ) from error

        yield map_job


@contextmanager
def _start_local_cluster(worker_count: int) -> Iterator[str]:
    """Yield the address of a cluster that listens only on loopback and has no dashboard."""
    config = {f"distributed.nanny.pre-spawn-environ.{name}": value for name, value in _WORKER_ENVIRONMENT.items()}
    with (
        dask.config.set(config),
        LocalCluster(
            n_workers=worker_count,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            worker_dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            silence_logs=logging.ERROR,
            memory_limit=None,
        ) as cluster,
    ):
        yield cluster.scheduler_address


@contextmanager
def _connect_client(address: str) -> Iterator[Any]:
    """Yield a client of the scheduler at ``address``, once that has a worker."""
    try:
        client = Client(address, timeout=_CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise HostcastError(f"no Dask scheduler answers at {address}: check that address") from error
    # Client.__exit__ must run on the thread that ran __enter__, and a table writer may switch threads.
    with closing(client):
        try:
            client.wait_for_workers(1, _WORKER_TIMEOUT_SECONDS)
        except TimeoutError:
            raise HostcastError(f"the scheduler at {address} has no workers: start one with  dask worker") from None
        yield client


def _get_argument(argument: Any) -> Any:
    return argument


def _call_job(job: Callable[[Any], Any], batch: Any) -> Any:
    return job(batch)
