"""The ``lc_*`` columns, against hand calculations."""

import polars as pl
import pytest
from astropy.cosmology import Planck18
from simulated_curves import IA, ROW

import hostcast
from hostcast.sky.dust import lookup_ebv

CURVE = pl.DataFrame(
    [
        (60_000.0, "g", 20.5, None),
        (60_002.0, "r", 20.6, None),
        (60_004.0, "r", 19.6, 0.05),
        (60_005.0, "g", 19.1, 0.05),
        (60_008.0, "r", 18.8, 0.05),
        (60_009.0, "g", 18.3, 0.05),
        (60_010.0, "r", 18.4, 0.05),
        (60_011.0, "i", 18.0, None),
    ],
    ["mjd", "band", "mag", "mag_err"],
    orient="row",
)
EXPECTED = {
    "lc_detection_count": 5,
    "lc_first_detection_mjd": 60_004,
    "lc_last_nondetection_mjd": 60_002,
    "lc_latest_mjd": 60_010,
    "lc_latest_mag": 18.4,
    "lc_latest_band": "r",
    "lc_slope_mag_per_day": -0.2,
    "lc_peak_mjd": 60_009,
    "lc_peak_mag": 18.3,
}


def test_columns_describe_the_curve():
    result = hostcast.classify(pl.DataFrame({"redshift": 0.05}), light_curves=CURVE).row(0, named=True)
    # The bandwidth term of the K-correction is 2.5 log10(1.05).
    expected = EXPECTED | {"lc_peak_abs_mag": 18.3 - Planck18.distmod(0.05).value + 0.053}
    assert {name: result[name] for name in expected} == pytest.approx(expected, abs=0.005)


def test_apparent_magnitudes_are_as_observed_and_the_absolute_one_is_dereddened():
    table = pl.DataFrame({"redshift": 0.05, "ra": 70.0, "dec": 10.0})
    clear, dusty = (
        hostcast.classify(table, light_curves=CURVE, dereddened=dereddened).row(0, named=True)
        for dereddened in (True, False)
    )
    ebv = lookup_ebv(table["ra"].to_numpy(), table["dec"].to_numpy()).item()
    assert ebv > 0.1
    assert {name: dusty[name] for name in EXPECTED} == pytest.approx(EXPECTED, abs=0.005)
    assert clear["lc_peak_abs_mag"] - dusty["lc_peak_abs_mag"] == pytest.approx(3.2 * ebv, rel=0.1)


def test_reported_first_detection_precedes_the_curve():
    result = hostcast.classify(pl.DataFrame({"first_detection_mjd": 60_001.0}), light_curves=CURVE)
    assert result.select("lc_first_detection_mjd", "lc_last_nondetection_mjd").row(0) == (60_001, 60_000)


def test_columns_exist_only_in_a_run_with_light_curves():
    table = pl.DataFrame([ROW, ROW | {"name": "other"}])
    assert not hostcast.classify(table).select("^lc_.*$").columns
    columns = hostcast.classify(table, light_curves=IA).select("^lc_.*$")
    assert columns.row(1) == (0, *[None] * 9)
    assert columns["lc_detection_count"][0] == len(IA)
