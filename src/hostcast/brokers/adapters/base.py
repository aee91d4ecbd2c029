"""A decoded alert, and the interface of the adapters that interpret it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from hostcast.lightcurves.points import WAVELENGTHS_NM
from hostcast.numerics.arrays import Array

#: Values by dotted field path, or by column name.
type Values = dict[str, Any]
#: The MJD, the wavelength in nm, and the flux and its error at ``ZERO_POINT``. NaN in any marks an unusable point.
type PointArrays = tuple[Array, Array, Array, Array]

#: The reasons for a veto that every survey has.
SOLAR_SYSTEM_VETO, NEGATIVE_VETO = "a Solar System object", "fainter than in the reference image"


@dataclass(frozen=True)
class Alert:
    """The decoded fields of one alert.

    Attributes
    ----------
    survey : SurveyAdapter
    values : dict
        The declared fields that are neither null nor NaN, by dotted path.
    points : ndarray, shape (point_count, len(survey.point_fields))
        The photometry, including the history. A string is stored as the code of its first character.
    key : bytes or None
        The key of a Kafka message that holds only this alert.
    message : bytes or memoryview
        The value of that message.
    """

    survey: SurveyAdapter
    values: Values
    points: Array
    key: bytes | None = None
    message: bytes | memoryview = b""


@dataclass(frozen=True, kw_only=True, eq=False)
class Adapter:
    """The fields that a survey or a broker puts in an alert, and their meaning.

    Attributes
    ----------
    number_fields, text_fields : tuple of str
        The dotted paths to decode. An identifier is a text field, and stays an integer if it is one.
    read_columns : callable
        Maps an ``Alert`` to input columns, where None is a missing value. The key ``counterparts`` holds every
        word of ``COUNTERPARTS`` that applies.
    convert_json : callable
        Rearranges a JSON message to the survey's own layout.
    """

    number_fields: tuple[str, ...]
    text_fields: tuple[str, ...]
    read_columns: Callable[[Alert], Values]
    convert_json: Callable[[Values], Values] = lambda message: message


@dataclass(frozen=True, kw_only=True, eq=False)
class SurveyAdapter(Adapter):
    """An adapter that also reads photometry.

    Attributes
    ----------
    marker_field : str
        A top-level field that no other survey's alerts have.
    id_fields : tuple of str
        The paths of identifiers, of which a valid alert has at least one.
    point_paths : tuple of str
        The top-level records, and arrays of records, that hold one point each.
    point_fields : tuple of str
        For each column of ``Alert.points``, the space-separated fields of those records that fill it.
    convert_points : callable
        Takes those columns as positional arguments.
    """

    marker_field: str
    id_fields: tuple[str, ...]
    point_paths: tuple[str, ...]
    point_fields: tuple[str, ...]
    convert_points: Callable[..., PointArrays]

    @cached_property
    def column_index_by_field(self) -> Mapping[str, int]:
        """The column of ``Alert.points`` that each field fills."""
        return {name: index for index, names in enumerate(self.point_fields) for name in names.split()}


def build_paths(record_name: str, field_names: str) -> tuple[str, ...]:
    """Build the dotted path of each of the space-separated ``field_names`` in the record ``record_name``."""
    return tuple(f"{record_name}.{name}" for name in field_names.split())


def get_first_value(values: Values, *paths: str) -> Any:
    """Get the entry of ``values`` at the first of ``paths`` that it has, or None."""
    return next((values[path] for path in paths if path in values), None)


def format_bogus_veto(score_name: str, score: float) -> str:
    """Format the reason for vetoing a detection whose real-bogus score ``score_name`` has the value ``score``."""
    return f"probably a bogus detection: its {score_name} is {score:.2f}"


def encode_point_value(value: Any) -> float:
    """Convert ``value``, a string, a number or None, to an element of ``Alert.points``."""
    return ord(value[:1] or " ") if isinstance(value, str) else np.nan if value is None else value


def lookup_wavelengths_nm(codes: Array, band_by_code: Mapping[int, str]) -> Array:
    """Look up the wavelength of each of ``codes``, which is NaN unless ``band_by_code`` has it. Keys are 1 to 254."""
    wavelengths_nm = np.full(256, np.nan, np.float32)
    wavelengths_nm[list(band_by_code)] = [WAVELENGTHS_NM[band] for band in band_by_code.values()]
    return wavelengths_nm[np.fmin(np.fmax(codes, 0), 255).astype(np.intp)]
