"""A smoke test of ``rebuild_all`` on the real sources, with few training steps and small samples."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy.optimize import minimize

import hostcast
from hostcast.catalogs.embedded import EMBEDDED_PATH
from hostcast.inputs.labels import LABELS_PATH
from hostcast.io.result_schema import PROBABILITY_COLUMNS
from hostcast.sky.dust import DUST_MAP_PATH
from hostcast.training import fit_association, fit_rates, fit_whxe, optimizer, rebuild
from hostcast.training.fit_light_curve_term import CurveSchedule
from hostcast.training.fit_photoz import COLOR_TRACKS_PATH

REDUCED_CONSTANTS = {
    "curve_training._PRETRAINING": CurveSchedule(step_count=32, learning_rate=1e-3, batch_sizes=(512,)),
    "curve_training._PRETRAINING_CURVE_COUNT": 800,
    "curve_training._TUNING": CurveSchedule(step_count=32, learning_rate=1e-3, batch_sizes=(256, 128, 128)),
    "curve_training._TUNING_CURVE_COUNTS": (800, 200, 200),
    "curve_training._WIDTHS": (16, 16),
    "fit_default._PHOTOZ_COPY_COUNT": 1,
    "fit_host_term._COPY_COUNT": 1,
    "fit_photoz._SIMULATED_ROW_COUNT": 1000,
    "fit_properties._SIMULATED_ROW_COUNT": 2000,
    "fit_splash._MAX_EPOCH_COUNT": 2,
    "fit_splash._START_COUNT": 1,
    "fit_splash._TREE_COUNT": 5,
    "fit_type_term._CURVE_COUNT": 800,
    "fit_type_term._VIEW_COUNT": 1,
    "fit_whxe_curves._VIEW_COUNT": 500,
    "rebuild._TRACK_GALAXY_COUNT": 500,
}
SUBSAMPLING_STEPS = {"fit_default": 10, "read_labeled_transients": 20}


def wrap_with_subsampling(function, step):
    """Wrap ``function`` so that it receives one in ``step`` rows of each positional DataFrame."""

    def call_function(*arguments):
        return function(*(value[::step] if isinstance(value, pl.DataFrame) else value for value in arguments))

    return call_function


@pytest.fixture
def reduced_training(monkeypatch):
    fit_members, write_parquet = optimizer.fit_members, pl.DataFrame.write_parquet

    def fit_members_in_20_steps(data, output_count, loss, schedule, *arguments):
        return fit_members(data, output_count, loss, replace(schedule, step_count=20), *arguments)

    def run_three_iterations(*arguments, options=(), **keywords):
        return minimize(*arguments, options=dict(options, maxiter=3), **keywords)

    def write_uncompressed_parquet(table, path, **options):
        write_parquet(table, path, **options | {"compression": "uncompressed", "compression_level": None})

    for module in (optimizer, fit_whxe):
        monkeypatch.setattr(module, "fit_members", fit_members_in_20_steps)
    for module in (fit_association, fit_rates):
        monkeypatch.setattr(module, "minimize", run_three_iterations)
    monkeypatch.setattr(pl.DataFrame, "write_parquet", write_uncompressed_parquet)
    for name, step in SUBSAMPLING_STEPS.items():
        monkeypatch.setattr(rebuild, name, wrap_with_subsampling(getattr(rebuild, name), step))
    for name, value in REDUCED_CONSTANTS.items():
        monkeypatch.setattr(f"hostcast.training.{name}", value)


def assert_probabilities_are_normalized(model_path, *, has_curve_term):
    hosts = hostcast.shipped_labels().drop_nulls(["host_g", "host_r", "host_i"]).head(20)
    hosts = hosts.select("name", "redshift", "host_g", "host_r", "host_i", "offset_arcsec")
    days = np.arange(-10.0, 30.0, 2.0)
    points = pl.DataFrame(
        {"mjd": 60_000 + days, "band": ["g", "r"] * 10, "mag": 18 + (days / 25) ** 2, "mag_err": 0.05}
    )
    light_curves = hosts.select("name").head(10).join(points, how="cross") if has_curve_term else None
    for table in (hosts, hosts.drop("redshift")):
        results = hostcast.classify(table, model=model_path, light_curves=light_curves).filter(status="ok")
        probabilities = results.select(PROBABILITY_COLUMNS).to_numpy()
        assert len(results) >= 15
        assert results["evidence"].str.contains("curve").any() == has_curve_term
        assert results["p_sn"].is_between(0, 1).all()
        assert (probabilities >= 0).all()
        assert probabilities.sum(axis=1) == pytest.approx(1, abs=1e-4)


@pytest.mark.usefixtures("reduced_training")
def test_rebuild_all_writes_every_bundled_file(cache, tmp_path):
    list(rebuild.rebuild_all(cache, tmp_path))
    assert {path.name for path in tmp_path.iterdir()} == {path.name for path in EMBEDDED_PATH.parent.iterdir()}

    # These files do not depend on training, so they must equal the bundled ones.
    for path in (EMBEDDED_PATH, LABELS_PATH):
        assert_frame_equal(pl.read_parquet(tmp_path / path.name), pl.read_parquet(path))
    np.testing.assert_allclose(np.load(tmp_path / DUST_MAP_PATH.name), np.load(DUST_MAP_PATH), rtol=2e-3)

    assert np.load(tmp_path / COLOR_TRACKS_PATH.name).shape == np.load(COLOR_TRACKS_PATH).shape
    for kind in ("default", "splash", "whxe"):
        assert_probabilities_are_normalized(tmp_path / f"{kind}.safetensors", has_curve_term=kind != "splash")
