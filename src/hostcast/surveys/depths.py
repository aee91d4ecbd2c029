"""Parse the ``survey``, ``depth`` and ``prior`` options."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from hostcast.errors import HostcastError
from hostcast.numerics.arrays import Array
from hostcast.surveys.definitions import SURVEY_ALIASES, SURVEYS

#: The peak r magnitude at which each sample is about half complete.
SURVEY_DEPTHS = frozendict({name: survey.depth for name, survey in SURVEYS.items()})
_DEPTHS_BY_ALIAS = frozendict(
    (alias, depth)
    for name, depth in SURVEY_DEPTHS.items()
    for alias in (name.replace("-", ""), *SURVEY_ALIASES.get(name, "").split())
)
#: The value of the ``survey`` option that turns off the fit of a list's depth.
UNKNOWN_SURVEY = "unknown"
DEPTH_RANGE = (14.0, 28.0)
#: The accepted sum of a complete set of class fractions, which allows for rounding.
_MIN_FRACTION_SUM, _MAX_FRACTION_SUM = 0.985, 1.015


def lookup_survey_depth(name: str) -> float | None:
    """Look up a survey in ``SURVEY_DEPTHS``.

    Parameters
    ----------
    name : str
        Its name or one of ``SURVEY_ALIASES``, with any case and punctuation. Of a list, the first is taken.

    Returns
    -------
    float or None
        The depth in r magnitudes, or None for an unknown survey.
    """
    return _DEPTHS_BY_ALIAS.get(re.sub(r"[,;].*|[\W_]", "", name.lower()))


def resolve_depth(survey: str | None, depth: float | None) -> float | None:
    """Resolve the mutually exclusive ``survey`` and ``depth`` options to a depth.

    Parameters
    ----------
    survey : str or None
        A name in ``SURVEY_DEPTHS``.
    depth : float or None
        A peak r magnitude within ``DEPTH_RANGE``.

    Returns
    -------
    float or None
        None if neither option is set.

    Raises
    ------
    HostcastError
        If both are set, ``survey`` is unknown, or ``depth`` is out of range.
    """
    if survey is not None and depth is not None:
        raise HostcastError(f"give survey={survey!r} or depth={depth}, not both: a survey is a name for a depth")
    if survey is not None and (depth := lookup_survey_depth(survey)) is None:
        names = ", ".join([*SURVEY_DEPTHS, UNKNOWN_SURVEY])
        raise HostcastError(f"unknown survey {survey!r}: give a depth, or one of {names}")
    if depth is not None and not DEPTH_RANGE[0] <= depth <= DEPTH_RANGE[1]:
        raise HostcastError(f"depth {depth} is not a peak r magnitude from {DEPTH_RANGE[0]} to {DEPTH_RANGE[1]}")
    return depth


def parse_prior(prior: str | Mapping[str, float], classes: Sequence[str]) -> Array:
    """Parse the ``prior`` option into class fractions.

    Parameters
    ----------
    prior : str or mapping of str to float
        ``"survey"``, ``"balanced"``, or fractions such as ``"Ia=0.5,II=0.3"``. Names are case-insensitive.
    classes : sequence of str
        The model's classes.

    Returns
    -------
    ndarray, shape (class_count,)
        NaN for each class that ``prior`` does not specify.

    Raises
    ------
    HostcastError
        If ``prior`` is malformed or repeats a class, or its fractions cannot be part of a distribution.
    """
    if isinstance(prior, str):
        if prior.strip().lower() == "balanced":
            return np.full(len(classes), 1 / len(classes))
        items = [] if prior.strip().lower() == "survey" else [item.split("=") for item in prior.split(",")]
    else:
        items = [[name, str(value)] for name, value in prior.items()]
    class_names = [name.lower() for name in classes]
    try:
        fraction_by_index = {class_names.index(name.strip().lower()): float(value) for name, value in items}
    except ValueError:
        raise HostcastError(
            f"cannot read the prior {prior!r}: write survey, balanced, or fractions such as "
            f"{classes[0]}=0.5,{classes[1]}=0.3 for any of {', '.join(classes)}"
        ) from None
    values = list(fraction_by_index.values())
    if len(values) < len(items):
        raise HostcastError(f"the prior {prior!r} must name each class once")
    min_sum = _MIN_FRACTION_SUM if len(values) == len(classes) else 0
    if min(values, default=0) < 0 or not min_sum <= sum(values) <= _MAX_FRACTION_SUM:
        raise HostcastError(
            f"the fractions of the prior {prior!r} must be non-negative and sum to "
            f"{'1' if min_sum else 'at most 1'}, got a sum of {sum(values):g}"
        )
    fractions = np.full(len(classes), np.nan)
    fractions[list(fraction_by_index)] = values
    return fractions


def complete_fractions(given_fractions: Array, default_weights: Array) -> Array:
    """Distribute the remaining probability over the classes whose fraction is not given.

    Parameters
    ----------
    given_fractions : ndarray, shape (class_count,)
        NaN for each unspecified class.
    default_weights : ndarray, shape (class_count,)
        The proportions in which unspecified classes divide the remainder.

    Returns
    -------
    ndarray, shape (class_count,)
        Fractions that sum to 1.
    """
    weights = np.where(np.isnan(given_fractions), default_weights, 0)
    remainder = max(1 - np.nansum(given_fractions), 0)
    fractions = np.nan_to_num(given_fractions) + remainder * weights / max(weights.sum(), 1e-300)
    return fractions / fractions.sum()
