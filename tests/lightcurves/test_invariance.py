"""Changes to a light curve that must not change its result."""

import numpy as np
import polars as pl
import pytest
from factories import get_probabilities
from hypothesis import given
from hypothesis import strategies as st
from simulated_curves import FLUXES, PLATEAU, ROW, convert_to_fluxes, make_baseline

POINTS = st.lists(
    st.tuples(
        st.integers(0, 12_000).map(lambda hundredths: 60_000 + hundredths / 100),
        st.sampled_from("ugrizy"),
        st.floats(-50, 900),
        st.sampled_from([7.0, 23.0, 61.0]),
    ),
    min_size=1,
    max_size=40,
)


@given(POINTS, st.floats(-9000, 9000), st.integers(0, 100), st.sampled_from([{}, {"redshift": 0.08}]))
def test_time_shift_and_order_change_nothing(classifier, points, shift_days, seed, row):
    table = pl.DataFrame(points, ["mjd", "band", "flux", "flux_err"], orient="row").with_columns(zp=25.0)
    moved = table.with_columns(pl.col("mjd") + shift_days).sample(fraction=1, shuffle=True, seed=seed)
    expected, actual = (classifier.classify(row | {"name": "a"}, light_curves=curve) for curve in (table, moved))
    assert get_probabilities(actual) == pytest.approx(get_probabilities(expected), abs=1e-4)
    assert actual["lc_detection_count"] == expected["lc_detection_count"]


@pytest.mark.parametrize("curve", [FLUXES, FLUXES.filter(pl.col("mjd") < 59_996), convert_to_fluxes(PLATEAU)])
@pytest.mark.parametrize("spike_index", [5, 40, 70])
@pytest.mark.parametrize("spike_flux", [80.0, 5000.0, -400.0])
def test_one_spike_among_non_detections_barely_matters(classifier, curve, spike_index, spike_flux):
    baseline = make_baseline(59_860, 59_980)
    spiked = baseline.with_columns(baseline["flux"].clone().scatter(spike_index, spike_flux))
    expected, actual = (classifier.classify(ROW, light_curves=pl.concat([part, curve])) for part in (baseline, spiked))
    assert get_probabilities(actual) == pytest.approx(get_probabilities(expected), abs=0.03)
    assert actual["lc_first_detection_mjd"] == expected["lc_first_detection_mjd"]


def test_non_detections_alone_give_exactly_the_hosts_result(classifier):
    result = classifier.classify(ROW, light_curves=make_baseline(59_900, 59_930).with_columns(pl.col("flux") / 3))
    assert (result["evidence"][0], result["lc_detection_count"][0]) == ("host+redshift", 0)
    assert np.array_equal(get_probabilities(result), get_probabilities(classifier.classify(ROW)))


def test_result_is_independent_of_other_rows(classifier):
    curves = [FLUXES.head(count).with_columns(name=pl.lit(f"T{count}")) for count in range(1, 40, 3)]
    together = classifier.classify({"name": [curve["name"][0] for curve in curves]}, light_curves=pl.concat(curves))
    alone = pl.concat([classifier.classify(curve.select("name").head(1), light_curves=curve) for curve in curves])
    assert get_probabilities(together) == pytest.approx(get_probabilities(alone), abs=1e-4)
