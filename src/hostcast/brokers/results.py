"""The result columns that brokers receive."""

from collections.abc import Sequence

from hostcast.io.result_schema import COLUMN_TYPES


def select_probability_columns(column_names: Sequence[str]) -> list[str]:
    """Select the type and class probabilities among ``column_names``, those of an output of ``classify``.

    A class of the user's own model precedes ``best_class``, unlike a column that was copied from the input.
    """
    model_columns = {*COLUMN_TYPES, *column_names[: column_names.index("best_class")]} - {"p_host"}
    return [name for name in column_names if name.startswith("p_") and name in model_columns]
