"""Model files: plain arrays in a safetensors file, with a JSON header. Loading one executes no code from it.

Each dataclass field is stored under its ``metadata["key"]``. Python names are not stored.
"""

import hashlib
import json
from dataclasses import dataclass, fields, is_dataclass, replace
from functools import cache
from os import PathLike
from pathlib import Path
from typing import Any, get_args, get_origin, get_type_hints

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from hostcast.errors import HostcastError
from hostcast.models.base import Model
from hostcast.models.default import DefaultModel
from hostcast.models.migrations import migrate_version_1
from hostcast.models.published.base import PublishedModel
from hostcast.models.published.splash import SplashModel
from hostcast.models.published.whxe import WhxeModel
from hostcast.models.type_term import TypeTerm
from hostcast.numerics.arrays import Array
from hostcast.numerics.mlp import Network
from hostcast.transients.taxonomy import Taxonomy

FORMAT_VERSION = 2
#: Incremented when a change to the code or to the embedded catalog moves a probability. The golden tests enforce that.
METHOD_REVISION = 1
BUNDLED_DIRECTORY = Path(__file__).parents[1] / "data"
MODEL_KINDS: frozendict[str, type] = frozendict(default=DefaultModel, splash=SplashModel, whxe=WhxeModel)


@dataclass(frozen=True)
class LoadedModel:
    """A model and its identifier.

    Attributes
    ----------
    model : Model
    version : str
        The kind, and a hash of the file, of any bundled part that completes it, and of ``METHOD_REVISION``.
    """

    model: Model
    version: str


def get_bundled_path(kind: str, directory: Path = BUNDLED_DIRECTORY) -> Path:
    """Get the path of a bundled model.

    Parameters
    ----------
    kind : str
        A key of ``MODEL_KINDS``.
    directory : Path
        By default, the package's data directory.

    Returns
    -------
    Path
    """
    return directory / f"{kind}.safetensors"


def serialize_model(model: Model) -> bytes:
    """Serialize a model in the current file format.

    Parameters
    ----------
    model : Model
        An instance of one of ``MODEL_KINDS``.

    Returns
    -------
    bytes
        The contents of a safetensors file.
    """
    arrays: dict[str, Array] = {}
    kind = next(name for name, model_type in MODEL_KINDS.items() if isinstance(model, model_type))
    stored_fields = _serialize_value(model, "model", arrays)
    checksum = _compute_checksum(stored_fields, arrays)
    header = {"format": FORMAT_VERSION, "kind": kind, "fields": stored_fields, "sha256": checksum}
    return save(arrays, {"hostcast": json.dumps(header)})


def load_model(source: str | PathLike[str] | LoadedModel) -> LoadedModel:
    """Load a bundled model or a model file.

    Parameters
    ----------
    source : str, path-like or LoadedModel
        A key of ``MODEL_KINDS`` in any case, or the path of a file from ``train``. A ``LoadedModel`` is returned as is.

    Returns
    -------
    LoadedModel

    Raises
    ------
    HostcastError
        If the file is missing, damaged, or in a later format.
    """
    if isinstance(source, LoadedModel):
        return source
    if isinstance(source, str) and source.lower() in MODEL_KINDS:
        return _read_bundled_file(source.lower())
    if not Path(source).is_file():
        raise HostcastError(f"no model {str(source)!r}: give a model file, or one of {', '.join(MODEL_KINDS)}")
    return _read_model_file(Path(source))


def load_bundled_model[ModelType](kind: str, model_type: type[ModelType]) -> ModelType:
    """Load a bundled model as its concrete type, for code that uses its fields.

    Parameters
    ----------
    kind : str
        A key of ``MODEL_KINDS``.
    model_type : type
        ``MODEL_KINDS[kind]``.

    Returns
    -------
    object
        A cached instance of ``model_type``.
    """
    model = _read_bundled_file(kind).model
    assert isinstance(model, model_type)
    return model


def get_default_model(model: Model) -> DefaultModel:
    """Get ``model`` if it is a default model, and otherwise the one that it is based on."""
    base = model.base if isinstance(model, PublishedModel) else model
    assert isinstance(base, DefaultModel)
    return base


def get_type_term(model: Model) -> TypeTerm:
    """Get the type term of ``model``, or else the bundled one."""
    term = get_default_model(model).type_term or load_bundled_model("default", DefaultModel).type_term
    assert term is not None
    return term


@cache
def _read_bundled_file(kind: str) -> LoadedModel:
    return _read_model_file(get_bundled_path(kind))


def _read_model_file(path: Path) -> LoadedModel:
    """Read a model file, and verify its format version and checksum."""
    damaged_error = HostcastError(f"{path} is damaged, or is not a hostcast model: copy or train it again")
    try:
        with safe_open(path, "numpy") as file:
            header = json.loads(file.metadata()["hostcast"])
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        is_newer = header["format"] > FORMAT_VERSION or header["kind"] not in MODEL_KINDS
        is_intact = is_newer or header["sha256"] == _compute_checksum(header["fields"], arrays)
    except SafetensorError, KeyError, TypeError, ValueError:
        raise damaged_error from None
    if is_newer:
        raise HostcastError(f"{path} was written by a newer hostcast: upgrade hostcast to read it")
    if not is_intact:
        raise damaged_error
    needs_curve_term = header["format"] == 1 and migrate_version_1(header["fields"], arrays)
    model = _deserialize_value(MODEL_KINDS[header["kind"]], header["fields"], arrays)
    if needs_curve_term:
        model = replace(model, light_curve_term=load_bundled_model("default", DefaultModel).light_curve_term)
    is_complete = header["fields"].get("type_term") is not None
    parts = [header["sha256"], METHOD_REVISION, "" if is_complete else _read_bundled_file("default").version]
    return LoadedModel(model, f"{header['kind']}-{hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:8]}")


def _compute_checksum(stored_fields: Any, arrays: dict[str, Array]) -> str:
    """Compute the SHA-256 of the header's fields and of each array's name, shape, dtype and contents."""
    digest = hashlib.sha256(json.dumps(stored_fields).encode())
    for name in sorted(arrays):
        digest.update(f"{name}{arrays[name].shape}{arrays[name].dtype}".encode() + arrays[name].tobytes())
    return digest.hexdigest()


def _serialize_value(value: Any, key_path: str, arrays: dict[str, Array]) -> Any:
    """Convert ``value`` to JSON types. Each array is added to ``arrays``, and replaced by its dotted key path."""
    if isinstance(value, np.ndarray):
        arrays[key_path] = np.ascontiguousarray(value)
        return key_path
    if isinstance(value, Network):
        return [_serialize_value(layer, f"{key_path}.{index}", arrays) for index, layer in enumerate(value.layers)]
    if isinstance(value, Taxonomy):
        return value.children
    if isinstance(value, tuple):
        return [_serialize_value(member, f"{key_path}.{index}", arrays) for index, member in enumerate(value)]
    if is_dataclass(value):
        members = {field.metadata["key"]: getattr(value, field.name) for field in fields(value)}
        return {key: _serialize_value(member, f"{key_path}.{key}", arrays) for key, member in members.items()}
    return value


def _deserialize_value(value_type: Any, stored_value: Any, arrays: dict[str, Array]) -> Any:
    """Invert ``_serialize_value`` for a value whose annotation is ``value_type``."""
    if stored_value is None:
        return None
    if type(None) in get_args(value_type):
        value_type = get_args(value_type)[0]
    if value_type == Array:
        return arrays[stored_value]
    if value_type is Network:
        return Network([arrays[key_path] for key_path in stored_value])
    if get_origin(value_type) is tuple:
        return tuple(_deserialize_value(get_args(value_type)[0], member, arrays) for member in stored_value)
    if isinstance(value_type, type) and is_dataclass(value_type):
        type_hints = get_type_hints(value_type)
        field_names = {field.metadata["key"]: field.name for field in fields(value_type)}
        members = {field_names[key]: member for key, member in stored_value.items()}
        return value_type(**{name: _deserialize_value(type_hints[name], members[name], arrays) for name in members})
    return value_type(stored_value)
