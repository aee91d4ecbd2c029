"""Hold any number of light-curve points in bounded memory."""

import tempfile
import threading
import weakref
from typing import Any

import numpy as np

from hostcast.lightcurves.points import Points
from hostcast.numerics.arrays import Array

_MAX_MEMORY_BYTES = 128_000_000
_RECORD = np.dtype([("mjd", "f8"), ("wavelength_nm", "f4"), ("flux", "f4"), ("flux_err", "f4")])


class PointStore:
    """An append-only list of points, which moves to an unnamed temporary file once it is large. It is thread-safe.

    Parameters
    ----------
    content : bytes
        The records to start with.
    """

    def __init__(self, content: bytes = b"") -> None:
        self._file, self._lock = tempfile.SpooledTemporaryFile(_MAX_MEMORY_BYTES), threading.Lock()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._point_count = self._file.write(content) // _RECORD.itemsize

    def __len__(self) -> int:
        return self._point_count

    def __reduce__(self) -> tuple[Any, ...]:
        with self._lock:
            self._file.seek(0)
            return PointStore, (self._file.read(),)

    def append_points(self, points: Points) -> None:
        """Store ``points``, without their ``transient_index``."""
        records = np.empty(len(points), _RECORD)
        for name in _RECORD.names or ():
            records[name] = getattr(points, name)
        with self._lock:
            self._file.seek(self._point_count * _RECORD.itemsize)
            self._file.write(records.view(np.uint8).data)
            self._point_count += len(points)

    def read_runs(self, start_index: Array, length: Array, transient_index: Array) -> Points:
        """Read runs of consecutive points.

        Parameters
        ----------
        start_index, length, transient_index : ndarray of int, shape (run_count,)
            Each run's first point, its number of points, and the transient to assign them to.

        Returns
        -------
        Points
            In the order in which they were stored.
        """
        order = np.argsort(start_index, kind="stable")
        start_index, length = start_index[order], length[order]
        records, end_offset = np.empty(length.sum(), _RECORD), np.cumsum(length) * _RECORD.itemsize
        # Adjacent runs are read together.
        first = np.flatnonzero(start_index != np.concatenate([[-1], (start_index + length)[:-1]])[: len(length)])
        offsets = [*(end_offset - length * _RECORD.itemsize)[first].tolist(), records.nbytes]
        buffer = records.view(np.uint8).data
        with self._lock:
            for index, start, end in zip(start_index[first].tolist(), offsets, offsets[1:], strict=False):
                self._file.seek(index * _RECORD.itemsize)
                self._file.readinto(buffer[start:end])
        columns = {name: np.ascontiguousarray(records[name]) for name in _RECORD.names or ()}
        return Points(transient_index=np.repeat(transient_index[order], length), **columns)
