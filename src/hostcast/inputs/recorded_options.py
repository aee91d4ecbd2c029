"""Read the options that an output of ``classify`` records in its column ``run_options``."""

import json
from typing import Any

from hostcast.errors import HostcastError
from hostcast.inputs.layout import OPTIONS_COLUMN, is_output
from hostcast.io.table_adapters import TableAdapter
from hostcast.io.value_parsing import as_text

_OPTION_TYPES: frozendict[str, Any] = frozendict(
    survey=str,
    prior=str | dict,
    sn_fraction=float | int,
    dereddened=bool,
    model=str,
    catalog=str,
    association=str,
    columns=dict,
    light_curve_columns=dict,
    format=str,
    as_of_mjd=float | int,
)
MIXED_OPTIONS_ERROR = (
    f"the rows were classified with different options, as their column {OPTIONS_COLUMN} shows: classify each group "
    "apart, or drop that column"
)


def read_recorded_options(rows: TableAdapter) -> dict[str, Any]:
    """Read the options with which some rows were classified.

    Parameters
    ----------
    rows : TableAdapter
        Any table.

    Returns
    -------
    dict
        The options that differed from their defaults. Empty unless ``rows`` is an output.

    Raises
    ------
    HostcastError
        If the rows record different options, or invalid ones.
    """
    if OPTIONS_COLUMN not in rows.column_names or not is_output(rows.column_names):
        return {}
    texts = as_text(rows.get_column(OPTIONS_COLUMN)).fill_null("").unique().to_list() or [""]
    if len(texts) > 1:
        raise HostcastError(MIXED_OPTIONS_ERROR)
    try:
        options = json.loads(texts[0] or "{}")
    except json.JSONDecodeError:
        options = None
    if not isinstance(options, dict) or not all(isinstance(v, _OPTION_TYPES.get(k, ())) for k, v in options.items()):
        raise HostcastError(
            f"{OPTIONS_COLUMN} is {texts[0]!r:.200}, which this hostcast did not write: drop that column"
        )
    return options
