"""Which supernovae a model was trained on, so that they are not taken for a test of it.

A model file stores a short hash of each supernova's name, position and measurements, beside the model and outside its
checksum. A hash of 26 bits matches about a hundred cells on the sky, so the file does not reveal the positions.
"""

import base64
import hashlib
from os import PathLike
from pathlib import Path

import numpy as np
import polars as pl
from safetensors import safe_open
from safetensors.numpy import load, save

from hostcast.numerics.arrays import Array

_METADATA_KEY = "hostcast_training_rows"
_HASH_BIT_COUNT = 26
_CELL_DEG = 8 / 3600
#: A position matches a cell within this many cell widths of it, which is 2″.
_MATCH_CELLS = 0.25
#: The columns that identify a row that has neither a name nor a position. No dust correction changes them.
_MEASUREMENT_COLUMNS = ("redshift", "offset_arcsec")


def hash_rows(table: pl.DataFrame) -> Array:
    """Compute the record of some supernovae.

    Parameters
    ----------
    table : polars.DataFrame
        With ``name``, ``ra``, ``dec``, ``redshift`` and ``offset_arcsec``, and optionally ``ztf_name``.

    Returns
    -------
    ndarray of uint32
        Sorted and distinct.
    """
    keys = _build_keys(table, [(0, 0)]).unpivot()["value"].drop_nulls()
    return np.unique(np.array([_hash_key(key) for key in keys], np.uint32))


def match_rows(table: pl.DataFrame, record: Array) -> Array:
    """Test which supernovae are in a record, by position or name, or else by measurements.

    Parameters
    ----------
    table : polars.DataFrame
        As for ``hash_rows``.
    record : ndarray of uint32
        From ``hash_rows``.

    Returns
    -------
    ndarray of bool, shape (row_count,)
        About 1 in 1,000 other rows matches by chance.
    """
    corners = [(east, north) for east in (-_MATCH_CELLS, _MATCH_CELLS) for north in (-_MATCH_CELLS, _MATCH_CELLS)]
    hashes = set(record.tolist())
    # Rounded measurements often coincide, so they identify only a row that has no position.
    table = table.with_columns(pl.when(pl.col("ra").is_null()).then("offset_arcsec"))
    rows = _build_keys(table, corners).iter_rows()
    return np.array([any(_hash_key(key) in hashes for key in set(keys) - {None}) for keys in rows], bool)


def _build_keys(table: pl.DataFrame, offsets: list[tuple[float, float]]) -> pl.DataFrame:
    """Build one column of text for each name, for the measurements, and for the position shifted by each offset."""
    keys = []
    for east, north in offsets:
        band = (pl.col("dec") / _CELL_DEG + north).floor()
        column = (pl.col("ra") * (band * _CELL_DEG).radians().cos() / _CELL_DEG + east).floor()
        keys.append(pl.format("cell {} {}", band, column))
    for name in sorted({"name", "ztf_name"} & set(table.columns)):
        # Only a survey's designation identifies a supernova. A row number or a label such as "sn1" does not.
        designation = pl.col(name).str.to_lowercase().str.replace_all(r"^(sn|at)[\s_]*|\s", "")
        keys.append(pl.when(designation.str.contains(r"\d\d-?[a-z]")).then(designation))
    values = [pl.col(name).cast(pl.Float32).round(4) for name in _MEASUREMENT_COLUMNS]
    keys.append(pl.when(pl.col("offset_arcsec") > 0).then(pl.format("values {} {}", *values)))
    return table.select(key.alias(str(index)) for index, key in enumerate(keys))


def _hash_key(key: str) -> int:
    return int.from_bytes(hashlib.blake2s(key.encode(), digest_size=4).digest()) >> (32 - _HASH_BIT_COUNT)


def write_training_record(path: Path, table: pl.DataFrame) -> None:
    """Add the record of the supernovae in ``table`` to the model file at ``path``, in place."""
    with safe_open(path, "numpy") as file:
        metadata = file.metadata()
    record = base64.b64encode(hash_rows(table).astype("<u4").tobytes()).decode()
    path.write_bytes(save(load(path.read_bytes()), metadata | {_METADATA_KEY: record}))


def read_training_record(path: str | PathLike[str]) -> Array | None:
    """Read the record of the model file at ``path``, or None if it has none."""
    with safe_open(Path(path), "numpy") as file:
        record = file.metadata().get(_METADATA_KEY)
    return None if record is None else np.frombuffer(base64.b64decode(record), "<u4")
