"""The host networks of a model file in format 1 keep their outputs."""

import json
from pathlib import Path

import numpy as np
import pytest
from safetensors import safe_open

from hostcast.galaxies.hosts import BANDS, OPTIONAL_FIELDS, Hosts, Photometry
from hostcast.galaxies.properties import Properties, build_property_features
from hostcast.galaxies.redshifts import build_photoz_features
from hostcast.models.host_migration import add_host_inputs
from hostcast.models.host_term import build_host_features
from hostcast.numerics.mlp import Network

VERSION_1_PATH = Path(__file__).parents[1] / "regression" / "version_1" / "default.safetensors"


def build_random_features(network_name):
    rng, row_count = np.random.default_rng(0), 50
    hosts = Hosts.create_unknown(row_count).replace(
        mags=rng.normal(17, 0.3, (len(BANDS), row_count)),
        offset_arcsec=rng.uniform(0, 9, row_count),
        **{name: rng.integers(2, size=row_count).astype(float) for name in OPTIONAL_FIELDS},
    )
    photometry, redshift, modulus = Photometry.from_hosts(hosts), np.full(row_count, 0.05), np.full(row_count, 36.8)
    properties = Properties(*rng.normal(size=(2, 5, row_count)))
    return {
        "property_network": build_property_features(photometry, redshift, photometry.mag - modulus),
        "network": build_host_features(hosts, photometry, properties, redshift, modulus),
        "photoz_network": build_photoz_features(hosts, photometry),
    }[network_name]


@pytest.mark.parametrize("network_name", ["property_network", "network", "photoz_network"])
def test_migrated_network_takes_the_new_inputs_and_ignores_them(network_name):
    with safe_open(VERSION_1_PATH, "numpy") as file:
        fields = json.loads(file.metadata()["hostcast"])["fields"]
        arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    layer_keys = (fields | fields["host_term"])[network_name]
    stored = Network([arrays[key] for key in layer_keys])
    add_host_inputs(fields, arrays)
    migrated = Network([arrays[key] for key in layer_keys])
    features = np.vstack(build_random_features(network_name))
    stored_input_count = stored.layers[0].shape[1] - 1
    assert features[stored_input_count:].any()
    np.testing.assert_allclose(migrated([features]), stored([features[:stored_input_count]]), rtol=1e-5, atol=1e-5)
