"""Find the rows of a labeled table that a model was trained on."""

from os import PathLike

import polars as pl

from hostcast.inputs.labels import shipped_labels
from hostcast.models.storage import MODEL_KINDS, get_bundled_path
from hostcast.models.training_record import hash_rows, match_rows, read_training_record
from hostcast.numerics.arrays import Array


def find_training_rows(model: str | PathLike[str], table: pl.DataFrame) -> Array | None:
    """Test which supernovae a model was trained on.

    Parameters
    ----------
    model : str or path-like
        A bundled model's name, or a model file that loads.
    table : polars.DataFrame
        From ``read_labeled_table``.

    Returns
    -------
    ndarray of bool, shape (row_count,), or None
        None for a user's model file that records no training rows.
    """
    kind = model.lower() if isinstance(model, str) and model.lower() in MODEL_KINDS else None
    record = read_training_record(model if kind is None else get_bundled_path(kind))
    if record is None and kind is not None:
        record = hash_rows(shipped_labels() if kind == "default" else shipped_labels().filter(sample="fleet"))
    return None if record is None else match_rows(table, record)
