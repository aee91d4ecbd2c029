"""Functions on column batches, in the form of Fink's science modules: the bodies of Spark's pandas UDFs.

A struct column arrives as a data frame. A column whose name starts with ``c`` holds an array for each alert: the
history and then the current value, as Fink's ``concat_col`` builds it. Arguments keep Fink's names.
"""

from collections.abc import Mapping
from functools import cache

import numpy as np
import pandas as pd

from hostcast.brokers.adapters.base import Alert, SurveyAdapter, Values, encode_point_value
from hostcast.brokers.adapters.rubin import RUBIN
from hostcast.brokers.adapters.ztf import ZTF
from hostcast.brokers.alert_table import build_alert_table
from hostcast.brokers.decoding import extract_values
from hostcast.brokers.results import select_probability_columns
from hostcast.classifier import Classifier
from hostcast.errors import HostcastError
from hostcast.numerics.arrays import Array

#: Fink's value for a score that was not computed.
_MISSING_SCORE = -1.0


def classify_ztf_alerts(
    candidate: pd.DataFrame,
    cjd: pd.Series,
    cfid: pd.Series,
    cmagpsf: pd.Series,
    csigmapsf: pd.Series,
    cisdiffpos: pd.Series,
    cdiffmaglim: pd.Series,
    xm: pd.DataFrame | None = None,
    *,
    classifier: Classifier | None = None,
) -> pd.Series:
    """Classify a batch of ZTF alerts.

    Parameters
    ----------
    candidate : pandas.DataFrame
        The struct of that name.
    cjd, cfid, cmagpsf, csigmapsf, cisdiffpos, cdiffmaglim : pandas.Series of arrays
        The detections and upper limits.
    xm : pandas.DataFrame, optional
        A struct of any of ``cdsxmatch``, ``DR3Name``, ``Plx``, ``e_Plx``, ``gaiaVarFlag``, ``vsx`` and ``gcvs``.
    classifier : Classifier, optional
        By default one with no options, which is loaded once in each process.

    Returns
    -------
    pandas.Series of dict
        For Spark's ``map<string,float>``: each probability column of ``classify``, or -1 where it has no value.

    Raises
    ------
    HostcastError
        If the arrays of one alert differ in length.
    """
    rows = zip(_convert_struct(candidate), _convert_struct(xm, len(candidate)), strict=True)
    records = [matches | {"candidate": detection} for detection, matches in rows]
    histories = {"jd": cjd, "fid": cfid, "magpsf": cmagpsf, "sigmapsf": csigmapsf}
    histories |= {"isdiffpos": cisdiffpos, "diffmaglim": cdiffmaglim}
    return _classify_records(ZTF, records, histories, classifier)


def classify_rubin_alerts(
    diaSource: pd.DataFrame,
    diaObject: pd.DataFrame,
    cmidpointMjdTai: pd.Series,
    cband: pd.Series,
    cpsfFlux: pd.Series,
    cpsfFluxErr: pd.Series,
    xm: pd.DataFrame | None = None,
    misc: pd.DataFrame | None = None,
    *,
    classifier: Classifier | None = None,
) -> pd.Series:
    """Classify a batch of Rubin alerts.

    Parameters
    ----------
    diaSource, diaObject : pandas.DataFrame
        The structs of those names.
    cmidpointMjdTai, cband, cpsfFlux, cpsfFluxErr : pandas.Series of arrays
        The detections, and any forced photometry, in any order.
    xm, misc : pandas.DataFrame, optional
        Fink's structs of those names, which hold the cross-matches and the time of the first detection.
    classifier : Classifier, optional
        As for ``classify_ztf_alerts``.

    Returns
    -------
    pandas.Series of dict
        As for ``classify_ztf_alerts``.

    Raises
    ------
    HostcastError
        If the arrays of one alert differ in length.
    """
    structs = {"diaSource": diaSource, "diaObject": diaObject, "xm": xm, "misc": misc}
    rows = zip(*(_convert_struct(struct, len(diaSource)) for struct in structs.values()), strict=True)
    records = [dict(zip(structs, row, strict=True)) for row in rows]
    histories = {"midpointMjdTai": cmidpointMjdTai, "band": cband, "psfFlux": cpsfFlux, "psfFluxErr": cpsfFluxErr}
    return _classify_records(RUBIN, records, histories, classifier)


@cache
def _load_default_classifier() -> Classifier:
    return Classifier()


def _convert_struct(struct: pd.DataFrame | None, row_count: int = 0) -> list[Values]:
    """Convert a struct column to dictionaries, or None to ``row_count`` empty ones."""
    return [{}] * row_count if struct is None else struct.to_dict("records")


def _classify_records(
    survey: SurveyAdapter, records: list[Values], histories: Mapping[str, pd.Series], classifier: Classifier | None
) -> pd.Series:
    alerts = [
        Alert(survey, extract_values(survey, record), _build_points(survey, dict(zip(histories, arrays, strict=True))))
        for record, *arrays in zip(records, *histories.values(), strict=True)
    ]
    results = (classifier or _load_default_classifier()).classify(build_alert_table(alerts))
    scores = results.select(select_probability_columns(results.columns)).fill_null(_MISSING_SCORE)
    return pd.Series(scores.to_dicts(), next(iter(histories.values())).index, dtype=object)


def _build_points(survey: SurveyAdapter, arrays: Mapping[str, Array | None]) -> Array:
    """Build ``Alert.points`` from one alert's ``arrays``, by field name. Spark's null array is None."""
    columns = {name: np.asarray(() if array is None else array) for name, array in arrays.items()}
    lengths = {name: len(column) for name, column in columns.items()}
    if len(set(lengths.values())) > 1:
        raise HostcastError(f"the history arrays of an alert must have one length, got {lengths}")
    points = np.full((max(lengths.values()), len(survey.point_fields)), np.nan)
    for name, column in columns.items():
        is_numeric = np.issubdtype(column.dtype, np.number)
        points[:, survey.column_index_by_field[name]] = column if is_numeric else list(map(encode_point_value, column))
    return points
