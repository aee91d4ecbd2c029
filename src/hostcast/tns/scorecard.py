"""Score the archive's first predictions against the spectroscopic types that came later."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import polars as pl

from hostcast.io.result_schema import get_probability_column
from hostcast.transients.taxonomy import CLASSES, parse_class
from hostcast.transients.types import TYPES

#: TNS's spellings of each type. Its Nova includes our Galaxy's, which hostcast counts as stars.
_TYPE_PATTERNS = frozendict(
    SN=r"(SL)?SN\b.*", TDE=r"TDE\b.*", AGN=r"AGN|QSO|Blazar", star=r"CV|Varstar|M dwarf", nova="Nova"
)


def compute_scorecard(objects: pl.DataFrame, first_predictions: pl.DataFrame) -> dict[str, Any]:
    """Score the predictions that were made before their objects had a spectroscopic type.

    Parameters
    ----------
    objects, first_predictions : polars.DataFrame
        The tables of the archive.

    Returns
    -------
    dict
        ``count`` of scored objects, ``others`` whose type is outside ``CLASSES``, ``right`` best classes, and
        for each of the ``classes`` the ``expected``, ``observed``, ``called`` and ``right`` counts. ``types`` has the
        same keys for ``TYPES``, over the predictions that have a ``best_type``.
    """
    unlabeled = first_predictions.filter(pl.col("type").is_null()).drop("type")
    labeled = unlabeled.join(objects.select("objid", "type").drop_nulls(), on="objid")
    return _score_predictions(labeled, "best_class", CLASSES, parse_class) | {
        "types": _score_predictions(labeled, "best_type", TYPES, _parse_type)
    }


def _parse_type(spelling: str) -> str | None:
    return next((name for name, pattern in _TYPE_PATTERNS.items() if re.fullmatch(pattern, spelling, re.I)), None)


def _score_predictions(
    labeled: pl.DataFrame, best_column: str, names: Sequence[str], parse_label: Callable[[str], str | None]
) -> dict[str, Any]:
    labeled = labeled.drop_nulls(best_column)
    labels_by_type = {spelling: parse_label(spelling) for spelling in labeled["type"].unique()}
    label = pl.col("type").replace_strict(labels_by_type, return_dtype=pl.String)
    scored = labeled.with_columns(label=label, best=best_column).drop_nulls("label")
    return {
        "count": len(scored),
        "others": len(labeled) - len(scored),
        "right": int((scored["label"] == scored["best"]).sum()),
        "classes": [
            {
                "name": name,
                "expected": round(float(scored[get_probability_column(name)].sum()), 1),
                "observed": len(scored.filter(label=name)),
                "called": len(scored.filter(best=name)),
                "right": len(scored.filter(label=name, best=name)),
            }
            for name in names
        ],
    }
