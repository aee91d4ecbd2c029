"""One adapter for each survey and broker, which declares the fields that it reads and maps them to input columns."""

from collections.abc import Container

from hostcast.brokers.adapters.base import SurveyAdapter
from hostcast.brokers.adapters.fink import FINK
from hostcast.brokers.adapters.lasair import LASAIR
from hostcast.brokers.adapters.rubin import RUBIN
from hostcast.brokers.adapters.ztf import ZTF

SURVEY_ADAPTERS = (ZTF, RUBIN)
#: Every alert passes through each of these, after its survey's adapter. A later value overrides an earlier one.
BROKER_ADAPTERS = (FINK, LASAIR)


def select_survey(field_names: Container[str]) -> SurveyAdapter:
    """Identify the survey of a record.

    Parameters
    ----------
    field_names : container of str
        The record's top-level fields.

    Returns
    -------
    SurveyAdapter
        The first whose ``marker_field`` is present, or else Rubin's.
    """
    return next((survey for survey in SURVEY_ADAPTERS if survey.marker_field in field_names), RUBIN)
