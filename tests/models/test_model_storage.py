"""The model file format. The keys below are in users' files, so a change needs a new format version."""

import json
from pathlib import Path

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import hostcast
from hostcast.models import storage
from hostcast.models.storage import get_bundled_path, load_model, serialize_model

VERSION_1_DIRECTORY = Path(__file__).parents[1] / "regression" / "version_1"


def add_prefix(prefix, keys):
    return [f"{prefix}.{key}" for key in keys]


def list_layer_keys(network_key, layer_count):
    return add_prefix(network_key, range(layer_count))


DEFAULT_TENSORS = [
    *add_prefix("population", ["rates", "abs_mags", "abs_mag_widths", "discovery", "k_corrections"]),
    *add_prefix("host_term", ["fractions", "luminosities"]),
    *list_layer_keys("host_term.property_network", 3),
    *list_layer_keys("host_term.network", 2),
    *list_layer_keys("photoz_network", 3),
    "association",
]
DEFAULT_VALUES = [
    "redshift_quantiles",
    "population.templates",
    "population.selection_width_mag",
    "host_term.taxonomy",
    "training_depth",
]
CURVE_LAYERS = ["input_layer", "hidden_layers", "output_layer"]
PUBLISHED_TENSORS = ["fractions", "donors", *add_prefix("base", DEFAULT_TENSORS)]
# The base of a published model has no light-curve term, which is stored as null.
PUBLISHED_VALUES = ["taxonomy", "base.curve_term", "base.type_term", *add_prefix("base", DEFAULT_VALUES)]
#: For each kind of model, the key paths of its tensors, and of the values that are stored in its header.
STORED_KEYS = {
    "default": (
        [
            *DEFAULT_TENSORS,
            *add_prefix("curve_term.bright", CURVE_LAYERS),
            *add_prefix("curve_term.faint", CURVE_LAYERS),
            *list_layer_keys("type_term.curve_network", 3),
            *list_layer_keys("type_term.host_network", 2),
            *list_layer_keys("type_term.latitude_network", 2),
        ],
        [*DEFAULT_VALUES, "type_term.records"],
    ),
    "splash": (
        [
            *PUBLISHED_TENSORS,
            *list_layer_keys("properties.network", 5),
            *add_prefix("properties", ["input_scale", "output_scale"]),
            *add_prefix("forest", ["roots", "kinds", "thresholds", "bounds"]),
        ],
        [*PUBLISHED_VALUES, "median_offset_arcsec", "forest.classes"],
    ),
    "whxe": (
        [
            *PUBLISHED_TENSORS,
            "weights",
            *list_layer_keys("with_redshift", 2),
            *list_layer_keys("without_redshift", 2),
            *list_layer_keys("curve_with_redshift", 2),
            *list_layer_keys("curve_without_redshift", 2),
        ],
        PUBLISHED_VALUES,
    ),
}


def read_header(path):
    with safe_open(path, "numpy") as file:
        return json.loads(file.metadata()["hostcast"])


def iterate_key_paths(value, key_path):
    """Yield the dotted path of each entry of a header. A taxonomy, or a list of plain values, is one entry."""
    if isinstance(value, dict | list) and not key_path.endswith(("taxonomy", "templates", "records", "quantiles")):
        for key, member in value.items() if isinstance(value, dict) else enumerate(value):
            yield from iterate_key_paths(member, f"{key_path}.{key}")
    else:
        yield key_path


def write_copy(source, output_directory):
    path = output_directory / "copy.safetensors"
    path.write_bytes(serialize_model(load_model(source).model))
    return path


@pytest.mark.parametrize("kind", STORED_KEYS)
def test_serialized_model_has_version_2_keys_and_tensor_names(kind, tmp_path):
    path = write_copy(kind, tmp_path)
    header = read_header(path)
    tensor_names, value_paths = (add_prefix("model", keys) for keys in STORED_KEYS[kind])
    assert list(header) == ["format", "kind", "fields", "sha256"]
    assert (header["format"], header["kind"]) == (2, kind)
    assert sorted(load_file(path)) == sorted(tensor_names)
    assert sorted(iterate_key_paths(header["fields"], "model")) == sorted(tensor_names + value_paths)


@pytest.mark.parametrize("name", ["default", "two_classes", "splash", "whxe"])
def test_migration_keeps_every_tensor_but_the_old_light_curve_term(name, tmp_path):
    original_path = VERSION_1_DIRECTORY / f"{name}.safetensors"
    original, copy = load_file(original_path), load_file(write_copy(original_path, tmp_path))
    for key, tensor in original.items():
        if ".curve_term." in key:
            continue
        if tensor.ndim == 2 and copy[key].shape[1] > tensor.shape[1]:  # new inputs have no weight, and precede the bias
            new_inputs = slice(tensor.shape[1] - 1, -1)
            assert not copy[key][:, new_inputs].any()
            copy[key] = np.delete(copy[key], new_inputs, axis=1)
        np.testing.assert_array_equal(copy[key][: len(tensor)], tensor)


def test_version_covers_the_method_and_the_bundled_parts(monkeypatch):
    path = VERSION_1_DIRECTORY / "default.safetensors"
    versions = [load_model(path).version]
    monkeypatch.setattr(storage, "METHOD_REVISION", storage.METHOD_REVISION + 1)
    versions.append(load_model(path).version)
    bundled = load_model("default")
    monkeypatch.setattr(storage, "_read_bundled_file", lambda _: storage.LoadedModel(bundled.model, "default-other"))
    assert len({*versions, load_model(path).version}) == 3


def test_damaged_model_file_is_rejected(tmp_path):
    contents = get_bundled_path("default").read_bytes()
    for damaged_contents in (contents[:-9], contents[:-1] + bytes([contents[-1] ^ 1]), b"", b"name,ra,dec\n" * 9):
        (tmp_path / "model").write_bytes(damaged_contents)
        with pytest.raises(hostcast.HostcastError, match="is damaged"):
            load_model(tmp_path / "model")


def test_later_format_version_is_rejected(tmp_path):
    header = read_header(get_bundled_path("default")) | {"format": 99}
    save_file({}, tmp_path / "model", {"hostcast": json.dumps(header)})
    with pytest.raises(hostcast.HostcastError, match="written by a newer hostcast"):
        load_model(tmp_path / "model")
