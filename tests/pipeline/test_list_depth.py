"""The depth of a list, on simulated lists and on the bundled supernovae."""

import pickle
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from factories import make_mixed_rows
from hypothesis import given, settings
from hypothesis import strategies as st
from simulated_curves import DAYS, ROW, make_light_curve
from simulated_lists import simulate_list

import hostcast
from hostcast.analysis.metrics import compute_log_loss
from hostcast.inputs.labels import encode_classes
from hostcast.io.table_adapters import wrap_table
from hostcast.pipeline.depth_evidence import collect_depth_evidence
from hostcast.pipeline.engine import Engine
from hostcast.pipeline.list_depth import ListDepth, fit_list_depth, report_row_depths
from hostcast.pipeline.options import Options
from hostcast.surveys.depth_likelihood import TRIAL_DEPTH, DepthLikelihood


@pytest.fixture(scope="module")
def engine():
    return Engine(Options(dereddened=True))


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def read_table(engine, table, light_curves=None):
    return engine.create_reader(table.columns, light_curves).read_transients(wrap_table(table))


def fit_table(engine, table, depth=None):
    return fit_list_depth(replace(engine.pipeline, depth=depth), read_table(engine, table))


@pytest.mark.parametrize("depth", [18.6, 22.0])
def test_likelihood_reproduces_the_probabilities_of_a_named_depth(engine, depth):
    """Compare with the pipeline, which integrates in another order, for rows with and without redshifts and curves."""
    hosts = hostcast.shipped_labels().drop_nulls("host_r").head(60).drop("ra", "dec")
    table = pl.concat(
        [
            hosts,
            hosts.drop("redshift"),
            hosts.with_columns(discovery_mag=pl.col("peak_mag") + 0.5),
            pl.DataFrame([ROW]),
        ],
        how="diagonal_relaxed",
    )
    curve = make_light_curve(np.abs(DAYS) / 15, 0.02 * DAYS, 18.0).filter(pl.col("mjd") < 59_993)
    transients, model = read_table(engine, table, curve), engine.pipeline.model
    likelihood = collect_depth_evidence(engine.pipeline, model, transients).compute_likelihood(model.rate_model)
    joint = (likelihood * DepthLikelihood(model.rate_model).class_fractions[:, None])[
        ..., TRIAL_DEPTH.find_nearest(depth)
    ]
    errors = np.abs(joint / joint.sum(axis=0) - replace(engine.pipeline, depth=depth)(transients).probabilities)
    assert transients.curves.point_count[-1] > 0
    assert errors[:, :60].max() < 1e-3
    assert errors[:, -1].max() < 0.01
    assert np.quantile(errors.max(axis=0), 0.95) < 0.04


@pytest.mark.parametrize("depth", [18.6, 20.5, 23.3])
def test_redshifts_give_the_depth_of_a_simulated_survey(engine, rng, depth):
    assert fit_table(engine, simulate_list(depth, 500, rng)).fit.depth == pytest.approx(depth, abs=0.2)


@pytest.mark.parametrize("columns", [("redshift",), ("host_g", "host_r", "host_i"), ("ra", "dec")], ids="+".join)
def test_any_evidence_gives_the_depth_of_fleet(engine, columns):
    table = hostcast.shipped_labels().filter(sample="fleet").sample(400, seed=0).select(columns)
    assert fit_table(engine, table).fit.depth == pytest.approx(engine.pipeline.model.training_depth, abs=0.3)


def test_positions_without_cataloged_hosts_are_a_deep_list(engine, rng):
    table = pl.DataFrame({"ra": rng.uniform(140, 220, 300), "dec": rng.uniform(0, 50, 300)})
    assert fit_table(engine, table).fit.depth_range[0] > 21


def test_only_magnitudes_give_a_depth_below_a_bright_surveys(engine, rng):
    table = simulate_list(16.5, 300, rng)
    assert fit_table(engine, table).fit.depth_range[0] >= 18.6
    with_mags = table.with_columns(discovery_mag=pl.col("peak_mag") + rng.uniform(0, 1.5, 300))
    assert fit_table(engine, with_mags).fit.depth_range[1] < 17.5


def test_a_cut_on_redshift_is_not_taken_for_a_shallower_survey(engine, rng):
    table = simulate_list(23.3, 20_000, rng).filter(pl.col("redshift") < 0.25).head(800)
    assert fit_table(engine, table).fit.depth_range[1] > 22.5
    assert fit_table(engine, table, depth=23.3).warnings == ()


def test_a_single_fitted_depth_is_that_of_each_row_that_names_none(engine, rng):
    table = simulate_list(21.0, 300, rng).with_columns(depth=pl.Series([24.0] + [None] * 299))
    list_depth, transients = pickle.loads(pickle.dumps(fit_table(engine, table))), read_table(engine, table)
    result = list_depth.apply(engine.pipeline)(transients)
    assert result.depth.tolist() == [24.0] + [list_depth.fit.depth] * 299
    assert list_depth.notes == (f"No survey was named. A fit to 299 rows gives a depth of {result.depth[1]:g}.",)
    named = engine.pipeline(replace(transients, depth=result.depth))
    np.testing.assert_array_equal(result.probabilities, named.probabilities)
    np.testing.assert_array_equal(result.types.probabilities, named.types.probabilities)


def test_a_mixed_list_gets_weights_and_a_depth_for_each_row(engine, rng):
    table = pl.concat([simulate_list(18.6, 300, rng), simulate_list(21.5, 700, rng)])
    list_depth, transients = fit_table(engine, table), read_table(engine, table)
    weights, pipeline = list_depth.fit.weights, list_depth.apply(engine.pipeline)
    assert list_depth.fit.depth is None
    assert sum(weights.values()) == pytest.approx(1)
    assert sum(weight for depth, weight in weights.items() if depth < 20) == pytest.approx(0.3, abs=0.06)
    result, labels = pipeline(transients), encode_classes(table)
    unknown = engine.pipeline(transients)
    assert compute_log_loss(result.probabilities.T, labels) < compute_log_loss(unknown.probabilities.T, labels) - 0.03
    depths = report_row_depths(pipeline, result)
    assert np.median(depths[:300]) < 20 < 21 < np.median(depths[300:])
    assert np.isnan(report_row_depths(engine.pipeline, unknown)).all()


def test_a_named_depth_that_plainly_does_not_fit_is_reported(engine):
    table = hostcast.shipped_labels().filter(sample="bts").sample(300, seed=0)
    assert fit_table(engine, table, depth=18.6) == ListDepth()
    (warning,) = fit_table(engine, table, depth=19.7).warnings
    assert warning.startswith("A depth of 19.7 does not fit these rows, which have a depth of 18.")


@pytest.mark.parametrize("columns", [{"redshift": [0.3]}, {"redshift": ["0.3", "text"]}, {"redshift": np.zeros(0)}])
def test_fewer_than_two_usable_rows_keep_the_default_prior(engine, columns):
    assert fit_table(engine, pl.DataFrame(columns)).apply(engine.pipeline) is engine.pipeline


@settings(max_examples=12)
@given(row_count=st.integers(2, 40), seed=st.integers(0, 1000))
def test_any_short_list_gives_valid_probabilities(engine, row_count, seed):
    transients = read_table(engine, make_mixed_rows(row_count, seed))
    probabilities = fit_list_depth(engine.pipeline, transients).apply(engine.pipeline)(transients).probabilities
    assert probabilities.sum(axis=0) == pytest.approx(1, abs=1e-5)
