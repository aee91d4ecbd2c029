"""The catalog of nearby galaxies that is bundled with hostcast."""

import json
import threading
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from hostcast.catalogs.depth import DepthMap
from hostcast.catalogs.schema import Catalog, with_estimates
from hostcast.numerics.arrays import Array

EMBEDDED_NAME = "nearby"
EMBEDDED_PATH = Path(__file__).parents[1] / "data" / "nearby.parquet"
#: Columns are multiplied by these factors and stored as integers, which halves the file size.
_STEPS_PER_UNIT = frozendict(
    {
        "ra": 100_000,
        "dec": 100_000,
        "B": 20,
        "B_err": 10,
        "mass_mag": 20,
        "radius_arcsec": 10,
        "axis_ratio": 50,
        "position_angle_deg": 0.5,
        "redshift": 10_000,
        "redshift_err": 2000,
        "distance_mpc": 100,
        "morphology": 1,
        "is_passive": 1,
    }
)


def write_embedded(galaxies: pl.DataFrame, path: Path) -> None:
    """Write the embedded catalog, quantized and in search-index order, with its depth map.

    Parameters
    ----------
    galaxies : polars.DataFrame
        Has ``id``, ``redshift_conflict`` and every column in ``_STEPS_PER_UNIT``.
    path : Path
        The output Parquet file.
    """
    quantized = galaxies.select(
        "id",
        "redshift_conflict",
        *[(pl.col(name) * steps).round().cast(pl.Int32) for name, steps in _STEPS_PER_UNIT.items()],
    ).with_columns(pl.col("ra") % (360 * int(_STEPS_PER_UNIT["ra"])))
    restored = with_estimates(_decode_columns(quantized))
    depth = DepthMap.from_galaxies(restored, all_sky=True)
    header = {
        "version": f"{quantized.hash_rows().sum() % 16**8:08x}",
        "cell_deg": depth.cell_deg,
        "cells": depth.cells.tolist(),
        "limit_mags": depth.limit_mags.astype(float).round(1).tolist(),
    }
    quantized[Catalog(restored, depth, EMBEDDED_NAME).index.order].write_parquet(
        path,
        compression_level=19,
        statistics=False,
        row_group_size=500_000,
        metadata={"hostcast": json.dumps(header)},
    )


def _read_versioned_name(path: Path = EMBEDDED_PATH) -> str:
    return f"{EMBEDDED_NAME}-{_read_header(path)['version']}"


def _read_header(path: Path) -> dict[str, Any]:
    return json.loads(pl.read_parquet_metadata(path)["hostcast"])


@cache
def load_embedded_catalog(path: Path = EMBEDDED_PATH) -> Catalog:
    """Load the embedded catalog, once per process.

    Parameters
    ----------
    path : Path
        A file written by ``write_embedded``.

    Returns
    -------
    Catalog
        A shared instance.
    """
    header = _read_header(path)
    depth = DepthMap(header["cell_deg"], np.array(header["cells"]), np.array(header["limit_mags"], np.float32), True)
    return Catalog(_decode_columns(pl.read_parquet(path, glob=False)), depth, _read_versioned_name(path))


def _decode_columns(quantized: pl.DataFrame) -> pl.DataFrame:
    return quantized.with_columns(
        *[
            pl.col(name).cast(pl.Float64 if name in ("ra", "dec") else pl.Float32) / steps
            for name, steps in _STEPS_PER_UNIT.items()
        ],
        catalog=pl.lit(EMBEDDED_NAME, pl.Enum([EMBEDDED_NAME])),
    ).with_columns(pl.col("ra", "dec").round(5))


class EmbeddedSource:
    """A ``GalaxySource`` that defers loading the embedded catalog until it is searched."""

    is_tiled = False
    _lock = threading.Lock()

    @property
    def name(self) -> str:
        """The catalog's name and version."""
        return _read_versioned_name()

    def load_near(self, ra: Array, dec: Array) -> Catalog:
        """Load and index the entire embedded catalog.

        Parameters
        ----------
        ra, dec : ndarray, shape (position_count,)
            Ignored.

        Returns
        -------
        Catalog
            A shared instance.
        """
        with self._lock:
            return load_embedded_catalog().load_near(ra, dec)
